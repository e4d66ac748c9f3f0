// Package family reads from the catalog what a delete from a table reaches: its key, and the foreign keys that lead
// to it directly or through cascades. It reads no row of the application's, and changes nothing.
package family

import (
	"context"
	_ "embed"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

var (
	//go:embed sql/table.sql
	tableSQL string
	//go:embed sql/primary_key.sql
	primaryKeySQL string
	//go:embed sql/similar_table.sql
	similarTableSQL string
	//go:embed sql/references.sql
	referencesSQL string
	//go:embed sql/root.sql
	rootSQL string
)

// Table is what the catalog says of a job's table. Every name in it is quoted for SQL.
type Table struct {
	OID uint32
	// Root is the top of the table's partition tree, or the table itself.
	Root uint32
	Name string
	Key  []Column
	// References are the foreign keys that a delete sets off, directly or through cascades.
	References []*Reference
	// Bytewise says that the database's encoding is SQL_ASCII, in which every byte counts as a character.
	Bytewise bool
}

// Column is a column of a key. Bare is its name without quotes.
type Column struct {
	Name, Bare, Type string
	IsArray          bool
}

// Reference is a foreign key into the job's table, or into a table that its deletes cascade to.
type Reference struct {
	Constraint    string
	ChildOID      uint32
	Child         string
	Columns       []string
	ParentColumns []string
	// Cascades says that a delete removes the child's rows.
	Cascades bool
	// Changes says that a delete removes or updates the child's rows, as opposed to being stopped by them.
	Changes bool
	Indexed bool
	// Via is the cascade that reaches this key's parent, or nil if the parent is the job's table.
	Via *Reference `db:"-"`
}

// Inspect reads the catalog. Its errors name the setting that the table's name came from.
func Inspect(ctx context.Context, tx pgx.Tx, setting, name string) (*Table, error) {
	t := new(Table)
	var problem string
	err := tx.QueryRow(ctx, tableSQL, name).Scan(&t.OID, &t.Root, &t.Name, &problem, &t.Bytewise)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return nil, noSuchTable(ctx, tx, setting, name)
	case err != nil:
		return nil, postgres.BlameUnrun(setting, err)
	case problem != "":
		return nil, failure.InSetting(setting, "%s %s", t.Name, problem)
	}
	rows, _ := tx.Query(ctx, primaryKeySQL, t.OID)
	t.Key, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Column])
	if err != nil {
		return nil, failure.While("reading the key of "+t.Name, err)
	}
	if len(t.Key) == 0 {
		return nil, failure.InSetting(setting, "%s has no primary key, which is how its rows are told apart", t.Name)
	}
	return t, t.follow(ctx, tx, t.OID, nil)
}

// Reread returns the table with its references as they are now.
func (t Table) Reread(ctx context.Context, tx pgx.Tx) (*Table, error) {
	t.References = nil
	return &t, t.follow(ctx, tx, t.OID, nil)
}

// RootOf returns the id of a named table, or of the top of its partition tree.
func RootOf(ctx context.Context, tx pgx.Tx, name string) (oid uint32, err error) {
	err = tx.QueryRow(ctx, rootSQL, name).Scan(&oid)
	return oid, err
}

// noSuchTable names a table that differs only in its schema or its capitals, if there is one.
func noSuchTable(ctx context.Context, tx pgx.Tx, setting, name string) error {
	similar := `app."MyTable"`
	_ = tx.QueryRow(ctx, similarTableSQL, name).Scan(&similar) // The example serves otherwise.
	return failure.InSetting(setting,
		"there is no table %s on the search path; names are read as in SQL, so write a schema or capitals as '%s'",
		name, similar)
}

// follow collects the foreign keys into parent or its partitions, and goes on down each cascade that is new.
func (t *Table) follow(ctx context.Context, tx pgx.Tx, parent uint32, via *Reference) error {
	rows, _ := tx.Query(ctx, referencesSQL, parent)
	found, err := pgx.CollectRows(rows, pgx.RowToAddrOfStructByPos[Reference])
	if err != nil {
		return failure.While("reading the foreign keys", err)
	}
	for _, r := range found {
		isNew := r.ChildOID != t.Root && !t.cascadesTo(r.ChildOID)
		r.Via = via
		t.References = append(t.References, r)
		if !r.Cascades || !isNew {
			continue
		}
		if err := t.follow(ctx, tx, r.ChildOID, r); err != nil {
			return err
		}
	}
	return nil
}

func (t *Table) cascadesTo(child uint32) bool {
	return slices.ContainsFunc(t.References, func(r *Reference) bool { return r.Cascades && r.ChildOID == child })
}

// Reached returns the tables whose rows a delete would remove or change.
func (t *Table) Reached() []string {
	var names []string
	for _, r := range t.References {
		if r.Changes && !slices.Contains(names, r.Child) {
			names = append(names, r.Child)
		}
	}
	return names
}
