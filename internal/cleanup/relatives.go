package cleanup

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/cleanup/family"
	"github.com/nightjar-run/nightjar/internal/run"
)

// descend selects the rows that a path leads to from some of the job's rows. The result has the rowID of the job's row
// as id, and the given columns as k1, k2 and so on. Any members narrow it to those partitions or inheritance children.
func (s statements) descend(sel selection, path family.Path, columns []string, members []uint32) string {
	narrowed := "true"
	if members != nil {
		narrowed = "tableoid IN (" + strings.ReplaceAll(strings.Trim(fmt.Sprint(members), "[]"), " ", ", ") + ")"
	}
	listed := func(prefix string) (list string) {
		for i, column := range columns {
			list += fmt.Sprintf(", %s%s AS k%d", prefix, column, i+1)
		}
		return list
	}
	if len(path) == 0 {
		return s.from(s.rowID(sel.addressing)+" AS id"+listed(""), sel.sql, narrowed)
	}
	last := path[len(path)-1]
	above := s.descend(sel, path[:len(path)-1], last.ParentColumns, last.OnlyInto)
	return fmt.Sprintf("SELECT above.id%s FROM %s child JOIN (%s) above ON (child.%s) = (%s) WHERE %s",
		listed("child."), last.From, above, strings.Join(last.Columns, ", child."), keyAliases("above.", last),
		narrowed)
}

func keyAliases(prefix string, r *family.Reference) string {
	aliases := make([]string, len(r.Columns))
	for i := range aliases {
		aliases[i] = fmt.Sprintf("%sk%d", prefix, i+1)
	}
	return strings.Join(aliases, ", ")
}

// tiedTo returns the end of a statement, from FROM on, over the rows that a key ties to what goes with some rows.
func (s statements) tiedTo(sel selection, r *family.Reference) string {
	parents := s.descendAll(sel, s.table.PathsTo(r.Parent), r.ParentColumns, r.OnlyInto)
	return fmt.Sprintf("FROM %s WHERE (%s) IN (SELECT %s FROM (%s) parents)",
		r.From, strings.Join(r.Columns, ", "), keyAliases("", r), parents)
}

// deletion returns the statements that remove some locked rows and their listed children, from the bottom up. The rows
// in between are locked first, or one that the application moved to another parent would survive without its children.
func (s statements) deletion(sel selection) (all []string) {
	for _, r := range s.table.AboveListed() {
		all = append(all, "SELECT count(*) FROM (SELECT "+s.tiedTo(sel, r)+" FOR UPDATE) locked")
	}
	var together []string
	for i, r := range s.table.BottomUp() {
		if s.goesWithItsChildren() {
			together = append(together, fmt.Sprintf("nightjar_child%d AS (DELETE %s)", i, s.tiedTo(sel, r)))
		} else {
			all = append(all, "DELETE "+s.tiedTo(sel, r))
		}
	}
	if len(together) == 0 {
		return append(all, s.change(sel.sql))
	}
	return append(all, "WITH "+strings.Join(together, ", ")+" "+s.change(sel.sql))
}

// goesWithItsChildren reports whether a row and its children must go in one statement. It may refer to one of them, as
// a user does to an avatar. Or it has no key, and could not be found again once a child's trigger had updated it.
func (s statements) goesWithItsChildren() bool {
	return len(s.table.Key) == 0 || s.table.Has(func(r *family.Reference) bool {
		return r.Own && r.Parent != s.table.OID
	})
}

// deleteWithChildren returns how many of the job's own rows have gone.
func (s statements) deleteWithChildren(ctx context.Context, tx pgx.Tx, sel selection) (deleted int64, err error) {
	for _, statement := range s.deletion(sel) {
		tag, err := tx.Exec(ctx, statement, sel.args...)
		if err != nil {
			return 0, err
		}
		deleted = tag.RowsAffected()
	}
	return deleted, nil
}

//go:embed sql/deleted_so_far.sql
var deletedSoFarSQL string

// countingRelatives runs a delete, and counts what went with it from each other table. It fails if a cascade has taken
// a row of the job's own table after all.
func (s statements) countingRelatives(ctx context.Context, tx pgx.Tx, f *fate, remove func() error) error {
	keys := s.table.Where(func(r *family.Reference) bool { return r.Cascades || r.Listed })
	if len(keys) == 0 {
		return remove()
	}
	before, err := s.deletedSoFar(ctx, tx, keys)
	if err != nil {
		return err
	}
	if err := remove(); err != nil {
		return err
	}
	after, err := s.deletedSoFar(ctx, tx, keys)
	f.relatives = run.Counts{}
	for _, r := range keys {
		var deleted int64
		for _, member := range s.membersOf(r) {
			deleted += after[member] - before[member]
		}
		if r.Own && deleted > f.removed {
			return wouldTake{r}
		} else if !r.Own && deleted > 0 {
			f.relatives[run.RemovedFrom(r.Qualified)] = deleted
		}
	}
	return err
}

// membersOf returns the tables whose rows count as those of a key's child. The job's own has its inheritance children.
func (s statements) membersOf(r *family.Reference) []uint32 {
	if !r.Own {
		return r.Members
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Members, s.table.Members))))
}

// deletedSoFar reads this connection's own counters, which see cascades too. They may still hold earlier transactions.
func (s statements) deletedSoFar(ctx context.Context, tx pgx.Tx, keys []*family.Reference) (map[uint32]int64, error) {
	var members []uint32
	for _, r := range keys {
		members = append(members, s.membersOf(r)...)
	}
	deleted := map[uint32]int64{}
	var member uint32
	var count int64
	found, _ := tx.Query(ctx, deletedSoFarSQL, members)
	_, err := pgx.ForEachRow(found, []any{&member, &count}, func() error {
		deleted[member] = count
		return nil
	})
	return deleted, err
}
