package cleanup

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// table is what the catalog says of a job's table. Every name in it is quoted for SQL.
type table struct {
	oid uint32
	// root is the top of the table's partition tree, or the table itself.
	root uint32
	name string
	key  []column
	// references are the foreign keys that a delete sets off, directly or through cascades.
	references []*reference
	// bytewise says that the database's encoding is SQL_ASCII, in which every byte counts as a character.
	bytewise bool
}

type column struct {
	Name, Bare, Type string
	IsArray          bool
}

// reference is a foreign key into the job's table, or into a table that its deletes cascade to.
type reference struct {
	Constraint    string
	ChildOID      uint32
	Child         string
	Columns       []string
	ParentColumns []string
	OnDelete      string
	Indexed       bool
	// via is the cascade that reaches this key's parent, or nil if the parent is the job's table.
	via *reference
}

func (r *reference) cascades() bool { return r.OnDelete == "c" }

// changes reports whether a delete changes the child's rows, as opposed to being stopped by them.
func (r *reference) changes() bool { return strings.Contains("cnd", r.OnDelete) }

// inspect reads the catalog. Its errors name the setting that the table's name came from.
func inspect(ctx context.Context, tx pgx.Tx, setting, name string) (*table, error) {
	t := new(table)
	var problem string
	err := tx.QueryRow(ctx, `
		SELECT c.oid, coalesce(pg_partition_root(c.oid), c.oid)::oid, format('%I.%I', n.nspname, c.relname), CASE
			WHEN c.relkind NOT IN ('r', 'p') THEN 'is not a table'
			WHEN n.nspname IN ('nightjar', 'pg_catalog') THEN 'is not one of the application''s tables'
			WHEN c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid)
				THEN 'has inheritance children, across which its key is not unique; give each child a job'
			ELSE '' END, current_setting('server_encoding') = 'SQL_ASCII'
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass($1)`,
		name).Scan(&t.oid, &t.root, &t.name, &problem, &t.bytewise)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return nil, noSuchTable(ctx, tx, setting, name)
	case err != nil:
		return nil, postgres.BlameUnrun(setting, err)
	case problem != "":
		return nil, exit.Setting(setting, "%s %s", t.name, problem)
	}
	rows, _ := tx.Query(ctx, `
		SELECT quote_ident(a.attname), a.attname::text, format_type(a.atttypid, a.atttypmod), y.typcategory = 'A'
		FROM pg_constraint c, unnest(c.conkey) WITH ORDINALITY k (attnum, n), pg_attribute a, pg_type y
		WHERE c.conrelid = $1 AND c.contype = 'p' AND a.attrelid = c.conrelid AND a.attnum = k.attnum AND y.oid = a.atttypid
		ORDER BY k.n`, t.oid)
	if t.key, err = pgx.CollectRows(rows, pgx.RowToStructByPos[column]); err != nil {
		return nil, err
	}
	if len(t.key) == 0 {
		return nil, exit.Setting(setting, "%s has no primary key, which is how its rows are told apart", t.name)
	}
	return t, t.follow(ctx, tx, t.oid, nil)
}

// noSuchTable names a table that differs only in its schema or its capitals, if there is one.
func noSuchTable(ctx context.Context, tx pgx.Tx, setting, name string) error {
	like := `app."MyTable"`
	_ = tx.QueryRow(ctx, `SELECT oid::regclass::text FROM pg_class
		WHERE relkind IN ('r', 'p') AND lower(relname) = lower((SELECT part FROM unnest(parse_ident($1)) WITH ORDINALITY p (part, n) ORDER BY n DESC LIMIT 1))
			AND relnamespace IS DISTINCT FROM to_regnamespace('nightjar')`, name).Scan(&like) // The example serves otherwise.
	return exit.Setting(setting, "there is no table %s on the search path; names are read as in SQL, so write a schema or capitals as '%s'", name, like)
}

// follow collects the foreign keys into parent or its partitions, and goes on down each cascade that is new.
func (t *table) follow(ctx context.Context, tx pgx.Tx, parent uint32, via *reference) error {
	rows, _ := tx.Query(ctx, `
		WITH family AS (SELECT $1::oid AS oid UNION SELECT relid FROM pg_partition_tree($1::oid))
		SELECT c.conname::text, child.oid, child.oid::regclass::text,
			ARRAY(SELECT quote_ident(attname) FROM unnest(c.conkey) WITH ORDINALITY k (num, n)
			      JOIN pg_attribute ON attrelid = c.conrelid AND attnum = num ORDER BY n),
			ARRAY(SELECT quote_ident(attname) FROM unnest(c.confkey) WITH ORDINALITY k (num, n)
			      JOIN pg_attribute ON attrelid = c.confrelid AND attnum = num ORDER BY n),
			c.confdeltype::text,
			EXISTS (SELECT FROM pg_index i WHERE i.indrelid = c.conrelid AND i.indisvalid AND i.indkey[0] = ANY(c.conkey))
		FROM pg_constraint c, LATERAL (SELECT coalesce(pg_partition_root(c.conrelid), c.conrelid)::oid AS oid) child
		WHERE c.contype = 'f' AND c.confrelid IN (SELECT oid FROM family)
			AND NOT EXISTS (SELECT FROM pg_constraint p WHERE p.oid = c.conparentid AND p.confrelid IN (SELECT oid FROM family))
		ORDER BY 3, 1`, parent)
	found, err := pgx.CollectRows(rows, pgx.RowToAddrOfStructByPos[reference])
	if err != nil {
		return err
	}
	for _, r := range found {
		seen := r.ChildOID == t.root || slices.ContainsFunc(t.references, func(other *reference) bool {
			return other.cascades() && other.ChildOID == r.ChildOID
		})
		r.via, t.references = via, append(t.references, r)
		if r.cascades() && !seen {
			if err := t.follow(ctx, tx, r.ChildOID, r); err != nil {
				return err
			}
		}
	}
	return nil
}

// reached returns the tables whose rows a delete would remove or change.
func (t *table) reached() []string {
	var names []string
	for _, r := range t.references {
		if r.changes() && !slices.Contains(names, r.Child) {
			names = append(names, r.Child)
		}
	}
	return names
}

// recheckCascades reads the catalog again, since a migration may have added a foreign key. It is called after a
// page's delete, whose locks keep any more from being added to the tables that it reached.
func (b *Bound) recheckCascades(ctx context.Context, tx pgx.Tx) error {
	if !b.Set.Empty() {
		return nil
	}
	t := &table{oid: b.table.oid, root: b.table.root, name: b.table.name}
	if err := t.follow(ctx, tx, t.oid, nil); err != nil {
		return err
	}
	return b.checkCascades(ctx, tx, t)
}

// checkCascades refuses a delete that would reach rows which the job has not named. Those rows are counted nowhere,
// and `where` does not protect them.
func (b *Bound) checkCascades(ctx context.Context, tx pgx.Tx, t *table) error {
	if !b.Set.Empty() {
		return nil
	}
	var allowed []uint32
	for _, name := range b.Cascades {
		var oid uint32
		err := tx.QueryRow(ctx, "SELECT coalesce(pg_partition_root($1::text::regclass), $1::text::regclass)::oid", name).Scan(&oid)
		if err != nil {
			return postgres.BlameUnrun(b.spec.Setting("cascades"), err)
		}
		allowed = append(allowed, oid)
	}
	for _, r := range t.references {
		if r.cascades() && r.ChildOID == t.root {
			return b.wrong("table", "the foreign key %s cascades back into %s, so a delete could take rows that `where` protects; "+
				"use `set`, or change the key to NO ACTION or SET NULL", r.Constraint, r.Child)
		}
	}
	for _, r := range t.references {
		if r.changes() && !slices.Contains(allowed, r.ChildOID) {
			return b.wrong("cascades", "deleting from %s also changes %s, through the foreign key %s; if that is meant, write cascades = %s",
				t.name, r.Child, r.Constraint, tomlList(t.reached()))
		}
	}
	return nil
}

// tomlText quotes text, without backslashes where that can be done.
func tomlText(text string) string {
	if strings.Contains(text, `"`) && !strings.Contains(text, "'") && strconv.CanBackquote(text) {
		return "'" + text + "'"
	}
	return strconv.Quote(text)
}

func tomlList(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = tomlText(name)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
