package undo

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/nightjar-run/nightjar/internal/cleanup/family"
)

// follow goes down the keys, one generation at a time, until it meets no further row. A row that two families share
// belongs to the first that reaches it.
func (c *Capture) follow(ctx context.Context, tx pgx.Tx, heads []member) error {
	type generation struct {
		target
		rows []member
	}
	for queue := []generation{{c.own(), heads}}; len(queue) > 0; queue = queue[1:] {
		parents := queue[0]
		for _, r := range c.followed() {
			if r.Parent != parents.oid {
				continue
			}
			found, err := lockReferrers(ctx, tx, r, parents.name, parents.rows)
			if err != nil {
				return err
			}
			child := target{r.ChildOID, r.ChildOID, r.Qualified}
			if r.Unlinks() {
				p := c.partFor(child, unlinked, r)
				p.rows = append(p.rows, found...)
			} else if found = c.take(found); len(found) > 0 {
				p := c.partFor(child, deleted, nil)
				p.rows = append(p.rows, found...)
				queue = append(queue, generation{child, found})
			}
		}
	}
	return nil
}

// take returns those of the rows that no family has yet.
func (c *Capture) take(rows []member) (fresh []member) {
	for _, m := range rows {
		if !c.taken[m.position] {
			c.taken[m.position] = true
			fresh = append(fresh, m)
		}
	}
	return fresh
}

// given returns the FROM list and the parameters that stand for some rows of a table.
func given(table string, rows []member) (from string, args []any) {
	members := make([]uint32, len(rows))
	places := make(pgtype.FlatArray[pgtype.TID], len(rows))
	families := make([]int32, len(rows))
	accounts := make([]string, len(rows))
	for i, m := range rows {
		members[i] = m.table
		places[i] = m.place
		families[i] = int32(m.family)
		accounts[i] = m.account
	}
	return rowsAt(table, "$1", "$2", "$3::integer[]", "$4::text[]"), []any{members, places, families, accounts}
}

func lockReferrers(
	ctx context.Context, tx pgx.Tx, r *family.Reference, parent string, parents []member,
) (referrers []member, err error) {
	if r.OnlyInto != nil {
		parents = slices.DeleteFunc(slices.Clone(parents), func(m member) bool {
			return !slices.Contains(r.OnlyInto, m.table)
		})
	}
	from, args := given(parent, parents)
	query := fmt.Sprintf(`SELECT child.tableoid, child.ctid, given.family, given.account
		FROM %s JOIN %s child ON (child.%s) = (t.%s) FOR UPDATE OF child`,
		from, r.From, strings.Join(r.Columns, ", child."), strings.Join(r.ParentColumns, ", t."))
	var m member
	found, _ := tx.Query(ctx, query, args...)
	_, err = pgx.ForEachRow(found, []any{&m.table, &m.place, &m.family, &m.account}, func() error {
		referrers = append(referrers, m)
		return nil
	})
	return referrers, err
}
