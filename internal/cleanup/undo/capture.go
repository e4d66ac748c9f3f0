package undo

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/nightjar-run/nightjar/internal/cleanup/family"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

var (
	//go:embed sql/copy.sql
	copySQL string
	//go:embed sql/copy_new_rows.sql
	copyNewRowsSQL string
	//go:embed sql/table_name.sql
	tableNameSQL string
)

// Capture makes one page's copies, within its transaction.
type Capture struct {
	Scope
	task  *run.Task
	keep  time.Duration
	watch watch
	parts []*part
	// taken has the rows that are to be deleted.
	taken map[position]bool
}

// Begin starts a capture, before the page has changed anything.
func (s Scope) Begin(ctx context.Context, tx pgx.Tx, task *run.Task, keep time.Duration) (*Capture, error) {
	w, err := startWatch(ctx, tx)
	return &Capture{Scope: s, task: task, keep: keep, watch: w, taken: map[position]bool{}}, err
}

// target is a table whose rows are copied. Tree is the top of its partitions.
type target struct {
	oid, tree uint32
	name      string
}

func (s Scope) own() target { return target{s.Table.OID, s.Table.Root, s.Table.Name} }

// part is the rows of one table that are changed in one way.
type part struct {
	target
	change change
	// link is set for unlinked rows.
	link *family.Reference
	rows []member
	id   int64
}

type position struct {
	table uint32
	place pgtype.TID
}

// member is a row of a family.
type member struct {
	position
	family  familyID
	account string
}

// insert stores the rows of a query as a part.
func (c *Capture) insert(p *part, query string) string {
	var link []string
	if p.link != nil {
		for _, name := range p.link.BareColumns {
			link = append(link, postgres.Literal(name))
		}
	}
	r := c.task.Run
	values := fmt.Sprintf("%d, %d, %s, %s, now() + interval '%d milliseconds', '%s', %s, %d, %s, ARRAY[%s]::text[]",
		r.ID, c.task.ID, postgres.Literal(r.Job), postgres.Literal(string(r.Date)), c.keep.Milliseconds(), p.change,
		postgres.Literal(p.name), p.oid, columnsOf(p.oid), strings.Join(link, ", "))
	return fmt.Sprintf(copySQL, values, query, !c.IsPlain(), c.HasAccounts)
}

// Returning is the column that the delete of a plain job must return, beside one that is named account.
func (c *Capture) Returning() string { return "ROW(" + c.Table.Alias + ".*)::text AS copy" }

// CopyReturned is the statement that stores what such a delete has returned under the given name.
func (c *Capture) CopyReturned(name string) string {
	return c.insert(&part{target: c.own(), change: deleted}, "SELECT 0 AS family, account, copy FROM "+name)
}

// CopyFamilies locks and copies all that goes or changes with some locked rows. Their query must give each one's
// tableoid, ctid and account.
func (c *Capture) CopyFamilies(ctx context.Context, tx pgx.Tx, query string, args []any) error {
	var heads []member
	var m member
	found, _ := tx.Query(ctx, query, args...)
	_, err := pgx.ForEachRow(found, []any{&m.table, &m.place, &m.account}, func() error {
		m.family = familyID(len(heads)) //nolint:gosec // A page is far smaller.
		heads = append(heads, m)
		c.taken[m.position] = true
		return nil
	})
	if err != nil {
		return err
	}
	if err := c.addHeads(ctx, tx, heads); err != nil {
		return err
	}
	if err := c.follow(ctx, tx, heads); err != nil {
		return err
	}
	for _, p := range c.parts {
		if err := c.store(ctx, tx, p); err != nil {
			return err
		}
	}
	return nil
}

// addHeads adds the job's own rows. Those of an inheritance child are copied in that child's form.
func (c *Capture) addHeads(ctx context.Context, tx pgx.Tx, heads []member) error {
	how := deleted
	if c.Sets {
		how = updated
	}
	if !c.hasHeirs() {
		c.partFor(c.own(), how, nil).rows = heads
		return nil
	}
	for _, m := range heads {
		p := c.partFor(target{oid: m.table, tree: m.table}, how, nil)
		p.rows = append(p.rows, m)
	}
	for _, p := range c.parts {
		if err := tx.QueryRow(ctx, tableNameSQL, p.oid).Scan(&p.name); err != nil {
			return err
		}
	}
	return nil
}

func (c *Capture) partFor(t target, how change, link *family.Reference) *part {
	at := slices.IndexFunc(c.parts, func(p *part) bool { return p.oid == t.oid && p.change == how && p.link == link })
	if at < 0 {
		at = len(c.parts)
		c.parts = append(c.parts, &part{target: t, change: how, link: link})
	}
	return c.parts[at]
}

func (c *Capture) store(ctx context.Context, tx pgx.Tx, p *part) error {
	if p.change == unlinked { // A row that goes has a whole copy.
		p.rows = slices.DeleteFunc(p.rows, func(m member) bool { return c.taken[m.position] })
	}
	if len(p.rows) == 0 {
		return nil
	}
	from, args := given(p.name, p.rows)
	query := "SELECT given.family, given.account, ROW(t.*)::text AS copy FROM " + from
	return tx.QueryRow(ctx, c.insert(p, query)+" RETURNING id", args...).Scan(&p.id)
}

// End completes the copies once the page has changed so many of the job's rows. It fails if a row has gone that has no
// copy.
func (c *Capture) End(ctx context.Context, tx pgx.Tx, changed int64) error {
	if c.IsPlain() {
		c.watch.copied[c.Table.Root] = changed
	}
	for _, p := range c.parts {
		if p.change == deleted {
			c.watch.copied[p.tree] += int64(len(p.rows))
		} else if len(p.rows) > 0 {
			c.watch.updated[p.tree] = true
			if err := storeNewRows(ctx, tx, p); err != nil {
				return err
			}
		}
	}
	table, err := c.watch.uncopied(ctx, tx)
	if table != "" {
		return failure.Hold.Errorf("the page was rolled back, because it would have deleted rows of %s of which "+
			"`undo` has no copy, as a trigger or a rule does; turn that into a cascade or list it in `children`, "+
			"or do without `undo`", table)
	}
	return err
}

func storeNewRows(ctx context.Context, tx pgx.Tx, p *part) error {
	key, err := keyNames(ctx, tx, p.oid)
	if err != nil {
		return err
	}
	if len(key) == 0 {
		return failure.Hold.Errorf("%s has lost its key, by which `undo` takes an update back", p.name)
	}
	var kept []string
	now := "t.*"
	old := "(e.old).*"
	if p.link != nil { // The rest of such a row stays where it is, and may be another account's.
		kept = union(key, p.link.BareColumns)
		now = fields("t.", kept)
		old = fields("(e.old).", kept)
	}
	statement := fmt.Sprintf(copyNewRowsSQL, p.name, fields("t.", key), fields("(e.old).", key), now, old)
	_, err = tx.Exec(ctx, statement, p.id, kept)
	return err
}

func keyNames(ctx context.Context, tx pgx.Tx, table uint32) (names []string, err error) {
	key, err := family.KeyOf(ctx, tx, table)
	for _, c := range key {
		names = append(names, c.Bare)
	}
	return names, err
}
