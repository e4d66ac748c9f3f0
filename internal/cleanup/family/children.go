package family

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// entry is one item of `children`: a table, and the columns of one of its keys if it has several.
type entry struct {
	text string
	// table is the top of the partition tree, and partition is set if the entry names something below it.
	table, partition uint32
	columns          []string
}

var (
	withColumns = regexp.MustCompile(`^((?:"[^"]*"|[^"(])+)\((.+)\)\s*$`)
	columnName  = regexp.MustCompile(`(?:"[^"]*")+|[^\s,"]+`)
)

func readEntry(ctx context.Context, tx pgx.Tx, text string) (e entry, err error) {
	e.text = text
	table := text
	if parts := withColumns.FindStringSubmatch(text); parts != nil {
		table = parts[1]
		for _, name := range columnName.FindAllString(parts[2], -1) {
			if strings.HasPrefix(name, `"`) {
				e.columns = append(e.columns, strings.ReplaceAll(name[1:len(name)-1], `""`, `"`))
			} else {
				e.columns = append(e.columns, strings.ToLower(name))
			}
		}
	}
	table = strings.TrimSpace(table)
	e.table, err = RootOf(ctx, tx, table)
	if err != nil {
		return e, err
	}
	err = tx.QueryRow(ctx, "SELECT coalesce(nullif($1::text::regclass::oid, $2), 0)", table, e.table).Scan(&e.partition)
	return e, err
}

// names reports whether the entry stands for a key. A table's key to itself must be spelled out, and is then a cycle.
func (e entry) names(r *Reference) bool {
	if e.partition != 0 && e.partition != r.On {
		return false
	}
	if e.columns == nil {
		return r.ChildOID == e.table && r.Parent != r.ChildOID
	}
	return r.ChildOID == e.table && slices.Equal(e.columns, r.BareColumns)
}

// lists is names, but for where partitions have the same key with different actions. Then the entry is meant for those
// that would keep the parent.
func (e entry) lists(r *Reference, siblings []*Reference) bool {
	return e.names(r) && !(r.Changes && slices.ContainsFunc(siblings, func(other *Reference) bool {
		return e.names(other) && !other.Changes && spell(other) == spell(r)
	}))
}

// WithChildren returns the table with the named keys listed. Its errors name the setting.
func (t *Table) WithChildren(ctx context.Context, tx pgx.Tx, setting string, children []string) (*Table, error) {
	if len(children) == 0 {
		return t, nil
	}
	var entries []entry
	for _, text := range children {
		e, err := readEntry(ctx, tx, text)
		if err != nil {
			return nil, postgres.BlameUnrun(setting, err)
		}
		entries = append(entries, e)
	}
	with, err := t.following(ctx, tx, func(_ *Table, r *Reference, siblings []*Reference) bool {
		return slices.ContainsFunc(entries, func(e entry) bool { return e.lists(r, siblings) })
	})
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		if err := with.check(e); err != nil {
			return nil, failure.InSetting(setting, "%q %w", e.text, err)
		}
	}
	return with, nil
}

// check refuses an entry that does not stand for exactly one key that can be followed.
func (t *Table) check(e entry) error {
	named := t.Where(e.names)
	spelled := spellAll(named)
	cycle := slices.IndexFunc(named, func(r *Reference) bool { return t.leadsTo(r.ChildOID, r.Parent) })
	switch {
	case e.table == t.Root || slices.Contains(t.Members, e.table):
		return fmt.Errorf("is the job's own table, whose rows go only if `where` matches them")
	case len(named) == 0:
		return fmt.Errorf("names no foreign key into %s or into a table that loses rows with it", t.Name)
	case len(spelled) > 1:
		return fmt.Errorf("has several foreign keys that lead to %s; name each that is to be followed, from: %s",
			t.Name, strings.Join(spelled, ", "))
	case cycle >= 0:
		return fmt.Errorf(
			"closes a cycle with the foreign key %s, so there is no bottom to start from", named[cycle].Constraint,
		)
	}
	return nil
}

func spell(r *Reference) string { return r.Child + "(" + strings.Join(r.Columns, ", ") + ")" }

// spellAll gives each key once, also if several partitions have it.
func spellAll(keys []*Reference) (spelled []string) {
	for _, r := range keys {
		if !slices.Contains(spelled, spell(r)) {
			spelled = append(spelled, spell(r))
		}
	}
	return spelled
}

// Children returns the entries of `children` that list this description's keys.
func (t *Table) Children() (entries []string) {
	for _, r := range t.Where(func(r *Reference) bool { return r.Listed }) {
		text := r.Child
		if len(spellAll(t.Where(entry{table: r.ChildOID}.names))) > 1 {
			text = spell(r)
		}
		if !slices.Contains(entries, text) {
			entries = append(entries, text)
		}
	}
	return entries
}

// Suggested returns the table with the keys listed that are likely to be wanted, beside those that are already and the
// one that is named. Of a table's several keys, those that are NOT NULL are taken to say whose a row is.
func (t *Table) Suggested(ctx context.Context, tx pgx.Tx, constraint string) (*Table, error) {
	already := spellAll(t.Where(func(r *Reference) bool { return r.Listed }))
	return t.following(ctx, tx, func(sofar *Table, r *Reference, siblings []*Reference) bool {
		hasOwner := sofar.Takes(r.ChildOID) || slices.ContainsFunc(siblings, func(other *Reference) bool {
			return other.ChildOID == r.ChildOID && (other.Required || other.Cascades)
		})
		wanted := r.Required || !hasOwner || r.Constraint == constraint
		return slices.Contains(already, spell(r)) || wanted && !r.Changes && !sofar.leadsTo(r.ChildOID, r.Parent)
	})
}
