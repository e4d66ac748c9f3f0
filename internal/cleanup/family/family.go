// Package family reads from the catalog what a delete from a table reaches: its key, its partitions, and the foreign
// keys that lead to it directly, through cascades or through the children that a job lists. It reads no row of the
// application's, and changes nothing.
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
	//go:embed sql/similar_table.sql
	similarTableSQL string
	//go:embed sql/key.sql
	keySQL string
	//go:embed sql/references.sql
	referencesSQL string
	//go:embed sql/root.sql
	rootSQL string
	//go:embed sql/stamp.sql
	stampSQL string
)

// Table is what the catalog says of a job's table. Every name in it is quoted for SQL.
type Table struct {
	OID uint32
	// Root is the top of the table's partition tree, or the table itself.
	Root uint32
	// Name has the schema, and Alias does not.
	Name, Alias string
	// Members is the table with all its partitions or inheritance children.
	Members     []uint32
	Partitioned bool
	// ShowsPositions says that this role may read where a row is stored. A grant on single columns does not allow that.
	ShowsPositions bool
	// Bytewise says that the database's encoding is SQL_ASCII, in which every byte counts as a character.
	Bytewise bool
	// Key is empty if the table has none.
	Key []Column
	// References are the foreign keys into the tables that lose rows. Each comes after one that leads to its parent.
	References []*Reference

	stamp string
}

// Column is a column of a key. Bare is its name without quotes.
type Column struct {
	Name, Bare, Type string
	IsArray          bool
}

// Reference is a foreign key into the job's table, or into a table that loses rows with it.
type Reference struct {
	Constraint string
	// On is the table or the single partition that has the key.
	On uint32
	// A partition counts as the top of its tree here. Child is its shortest name, and Qualified has the schema.
	ChildOID         uint32
	Child, Qualified string
	// From names just the rows that the key applies to, and Members is all of the child's tree.
	From    string
	Members []uint32

	Columns, BareColumns []string
	// Required says that the columns are NOT NULL.
	Required      bool
	ParentColumns []string
	// OnlyInto is set if the key points into only some of its parent's members.
	OnlyInto []uint32
	// Cascades says that a delete removes the child's rows.
	Cascades bool
	// Changes says that a delete removes or updates the child's rows, as opposed to being stopped by them.
	Changes bool
	Indexed bool

	// Parent is the OID of the job's table, or the ChildOID of another reference.
	Parent uint32 `db:"-"`
	// Listed says that the job's `children` name this key.
	Listed bool `db:"-"`
	// Own says that the child is the job's table.
	Own bool `db:"-"`
}

// Takes reports whether the child's rows go with their parent. Those of the job's own table never do.
func (r *Reference) Takes() bool { return (r.Cascades || r.Listed) && !r.Own }

// Keeps reports whether a row of the child keeps its parent, unless it goes too.
func (r *Reference) Keeps() bool { return !r.Changes && !r.Listed || r.Own && r.Cascades }

// Inspect reads the catalog, with no child listed. Its errors name the setting that the table's name came from.
func Inspect(ctx context.Context, tx pgx.Tx, setting, name string) (*Table, error) {
	t := new(Table)
	var problem string
	err := tx.QueryRow(ctx, tableSQL, name).Scan(
		&t.OID, &t.Root, &t.Name, &t.Alias, &t.Members, &t.Partitioned, &t.ShowsPositions, &t.Bytewise, &problem)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return nil, noSuchTable(ctx, tx, setting, name)
	case err != nil:
		return nil, postgres.BlameUnrun(setting, err)
	case problem != "":
		return nil, failure.InSetting(setting, "%s %s", t.Name, problem)
	}
	t.Key, err = KeyOf(ctx, tx, t.OID)
	if err != nil {
		return nil, failure.While("reading the key of "+t.Name, err)
	}
	return t.following(ctx, tx, func(*Table, *Reference, []*Reference) bool { return false })
}

// KeyOf returns the columns that tell a table's rows apart, if it has any.
func KeyOf(ctx context.Context, tx pgx.Tx, table uint32) ([]Column, error) {
	rows, _ := tx.Query(ctx, keySQL, table)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Column])
}

// Changed returns the ids of all the tables and partitions whose rows a delete removes or updates.
func (t *Table) Changed() []uint32 {
	members := slices.Clone(t.Members)
	for _, r := range t.Where(func(r *Reference) bool { return r.Changes || r.Listed }) {
		members = append(members, r.Members...)
	}
	return members
}

// Unlinks reports whether a delete sets the key's columns to null or to their default.
func (r *Reference) Unlinks() bool { return r.Changes && !r.Cascades && !r.Listed }

// Touches reports whether a delete takes or unlinks the child's rows.
func (r *Reference) Touches() bool { return r.Takes() || r.Unlinks() }

// chooser says whether a key is listed, given the family so far and all the keys into the same parent.
type chooser func(t *Table, r *Reference, siblings []*Reference) bool

// following returns the table with the references that a choice of children leads to.
func (t Table) following(ctx context.Context, tx pgx.Tx, listed chooser) (_ *Table, err error) {
	t.References = nil
	if err := t.follow(ctx, tx, t.OID, t.Members, listed); err != nil {
		return nil, err
	}
	t.stamp, err = t.readStamp(ctx, tx)
	return &t, err
}

// follow collects the foreign keys into a table, and goes on to each table that they newly take rows of.
func (t *Table) follow(ctx context.Context, tx pgx.Tx, parent uint32, members []uint32, listed chooser) error {
	rows, _ := tx.Query(ctx, referencesSQL, members)
	found, err := pgx.CollectRows(rows, pgx.RowToAddrOfStructByPos[Reference])
	if err != nil {
		return failure.While("reading the foreign keys", err)
	}
	for _, r := range found {
		r.Parent = parent
		r.Own = r.ChildOID == t.Root || slices.Contains(t.Members, r.ChildOID)
		r.Listed = !r.Own && listed(t, r, found)
		isNew := !t.Takes(r.ChildOID)
		t.References = append(t.References, r)
		if !r.Takes() || !isNew {
			continue
		}
		if err := t.follow(ctx, tx, r.ChildOID, r.Members, listed); err != nil {
			return err
		}
	}
	return nil
}

// Takes reports whether another table loses rows with this one.
func (t *Table) Takes(child uint32) bool {
	return t.Has(func(r *Reference) bool { return r.Takes() && r.ChildOID == child })
}

// Has reports whether any reference passes the test.
func (t *Table) Has(test func(*Reference) bool) bool { return slices.ContainsFunc(t.References, test) }

// Where returns the references that pass the test.
func (t *Table) Where(test func(*Reference) bool) []*Reference {
	return slices.DeleteFunc(slices.Clone(t.References), func(r *Reference) bool { return !test(r) })
}

func (t *Table) readStamp(ctx context.Context, tx pgx.Tx) (stamp string, err error) {
	members := slices.Clone(t.Members)
	for _, r := range t.Where((*Reference).Takes) {
		members = append(members, r.Members...)
	}
	err = tx.QueryRow(ctx, stampSQL, t.Name, members).Scan(&stamp)
	return stamp, failure.While("reading the catalog", err)
}

// Holds reports whether the description is still true. It can be trusted only if it was read in one snapshot.
func (t *Table) Holds(ctx context.Context, tx pgx.Tx) (bool, error) {
	stamp, err := t.readStamp(ctx, tx)
	return stamp == t.stamp, err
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

// NeedsConsent reports whether the key changes rows by itself, so that the job must name its table in `cascades`.
func (r *Reference) NeedsConsent() bool { return r.Changes && !r.Listed && !r.Keeps() }

// Reached returns the tables that the job must name in `cascades`.
func (t *Table) Reached() (names []string) {
	for _, r := range t.Where((*Reference).NeedsConsent) {
		if !slices.Contains(names, r.Child) {
			names = append(names, r.Child)
		}
	}
	return names
}
