package undo

import (
	"context"
	_ "embed"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
)

// piece is a stored part that is being restored, and writes the SQL for that.
type piece struct {
	*mapping
	id      int64
	rowType string
	// assigned names the columns that an update puts back.
	assigned []string
	entries  []entry
}

// entry is one copied row. N is its place in its part.
type entry struct {
	n        int64
	family   familyID
	account  string
	old, new []byte
}

//go:embed sql/entries.sql
var entriesSQL string

// load reads the rows of one account, or of all if that is nil.
func (p *piece) load(ctx context.Context, tx pgx.Tx, account *string) (err error) {
	var e entry
	found, _ := tx.Query(ctx, entriesSQL, p.id, account)
	_, err = pgx.ForEachRow(found, []any{&e.n, &e.family, &e.account, &e.old, &e.new}, func() error {
		p.entries = append(p.entries, e)
		return nil
	})
	if err != nil || len(p.entries) == 0 {
		return err
	}
	p.rowType, err = p.mapping.rowType(ctx, tx, fmt.Sprint("nightjar_copy_", p.id))
	if err != nil || p.Change == deleted {
		return err
	}
	return p.findAssigned(ctx, tx)
}

// watched names the columns that must be as the page left them, or the row has been edited since.
func (p *piece) watched() []string {
	if p.Change != unlinked {
		return p.written
	}
	return slices.DeleteFunc(slices.Clone(p.written), func(name string) bool { return !slices.Contains(p.Link, name) })
}

// findAssigned finds the columns that the page has changed in any row.
func (p *piece) findAssigned(ctx context.Context, tx pgx.Tx) error {
	watched := p.watched()
	tests := "false"
	for _, name := range watched {
		one := []string{name}
		tests += fmt.Sprintf(
			", bool_or(ROW(%s)::text <> ROW(%s)::text)", fields("(e.old).", one), fields("(e.new).", one),
		)
	}
	var differs []bool
	from, args := p.source(p.entries, nil)
	query := "SELECT array_replace(ARRAY[" + tests + "], NULL, false) FROM " + from + " WHERE e.is_known"
	if err := tx.QueryRow(ctx, query, args...).Scan(&differs); err != nil {
		return err
	}
	for i, name := range watched {
		if differs[i+1] {
			p.assigned = append(p.assigned, name)
		}
	}
	return nil
}

// source returns a FROM item e with the columns n, old and new, and the parameters so far with its own added.
func (p *piece) source(some []entry, args []any) (string, []any) {
	olds := make([][]byte, len(some))
	var news [][]byte
	for i, e := range some {
		olds[i] = e.old
		if p.Change != deleted {
			news = append(news, e.new)
		}
	}
	from := fmt.Sprintf(`(
		SELECT n, convert_from(old, getdatabaseencoding())::%[1]s AS old, new IS NOT NULL AS is_known,
			convert_from(new, getdatabaseencoding())::%[1]s AS new
		FROM (SELECT generate_series(1, %[4]d) AS n,
			unnest($%[2]d::bytea[]) AS old, unnest($%[3]d::bytea[]) AS new) texts
		OFFSET 0) e`, p.rowType, len(args)+1, len(args)+2, len(some))
	return from, append(args, olds, news)
}

func (p *piece) insert(from string) string {
	return fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s RETURNING tableoid, ctid",
		p.name, fields("", p.written), fields("(e.old).", p.written), from)
}

// isLike is true if the row t is the one that a version of the copy is of, and has not changed from it.
func (p *piece) isLike(version string) string {
	prefix := "(e." + version + ")."
	return fmt.Sprintf("(%s) = (%s) AND ROW(%s)::text = ROW(%s)::text",
		fields("t.", p.key), fields(prefix, p.key), fields("t.", p.watched()), fields(prefix, p.watched()))
}

func (p *piece) update(from string) string {
	return fmt.Sprintf("UPDATE %s t SET (%s) = ROW(%s) FROM %s WHERE %s",
		p.only, fields("", p.assigned), fields("(e.old).", p.assigned), from, p.isLike("new"))
}

// keys gives n and the key's text for each row of the source that meets a condition.
func (p *piece) keys(from, condition string) string {
	key := "''"
	if len(p.key) > 0 {
		key = "concat_ws(', ', " + fields("(e.old).", p.key) + ")"
	}
	return "SELECT n, " + key + " FROM " + from + " WHERE " + condition + " ORDER BY n"
}

// differing gives the keys of the rows that are not as their copies say, once they have been written. Inserted rows are
// looked for where they were put, since a table may have no key and any further change moves a row.
func (p *piece) differing(some []entry, at placement) (string, []any) {
	if p.Change != deleted {
		from, args := p.source(some, nil)
		return p.keys(from, "NOT EXISTS (SELECT FROM "+p.only+" t WHERE "+p.isLike("old")+")"), args
	}
	from, args := p.source(some, []any{at.members, at.places})
	return p.keys(from, fmt.Sprintf(`NOT EXISTS (
		SELECT FROM (SELECT ROW(%s)::text AS text FROM %s OFFSET 0) now WHERE now.text = ROW(%s)::text)`,
		fields("t.", p.written), rowsAt(p.name, "$1", "$2"), fields("(e.old).", p.written))), args
}

// absent returns the numbers of the rows that are not in their table. Only an unlinked row is asked after.
func (p *piece) absent(ctx context.Context, tx pgx.Tx) (map[int64]bool, error) {
	absent := map[int64]bool{}
	if p.Change != unlinked || len(p.entries) == 0 {
		return absent, nil
	}
	from, args := p.source(p.entries, nil)
	query := p.keys(from, fmt.Sprintf("NOT EXISTS (SELECT FROM %s t WHERE (%s) = (%s))",
		p.only, fields("t.", p.key), fields("(e.old).", p.key)))
	return absent, eachKey(ctx, tx, query, args, func(i int, _ string) { absent[p.entries[i].n] = true })
}

// placement is where an insert has put its rows, as the text of two arrays.
type placement struct{ members, places string }
