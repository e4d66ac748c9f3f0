// Package undo keeps exact copies of what a cleanup removes or changes, and puts them back.
//
// A page's copies commit with its delete, and a page that has deleted any row without a copy does not commit. A row is
// copied as its text form, which reads back exactly. Restoring never overwrites, and treats each of the job's rows and
// all that went with it as one family, which returns whole or not at all. A copy goes in the transaction that restores
// it, so no row returns twice. Nothing that is stored is run as SQL: names are looked up in the catalog first.
package undo

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// change is what a page has done to some rows.
type change string

const (
	deleted change = "deleted"
	// updated is a job's `set`, and unlinked a foreign key's SET NULL or SET DEFAULT.
	updated  change = "set"
	unlinked change = "unlinked"
)

// familyID numbers the job's rows within a page.
type familyID int32

// column is one column of a table, as columns.sql describes it.
type column struct {
	Number int
	Name   string
	// Type has any length or precision, and Base does not.
	Type, Base string
	Generated  bool
	// Required says that an insert must give a value.
	Required bool
}

//go:embed sql/columns.sql
var columnsSQL string

// columnsOf returns a subquery that describes a table's columns.
func columnsOf(table uint32) string { return "(" + fmt.Sprintf(columnsSQL, table) + ")" }

// fields lists columns, each after a prefix.
func fields(prefix string, names []string) string {
	listed := make([]string, len(names))
	for i, name := range names {
		listed[i] = prefix + pgx.Identifier{name}.Sanitize()
	}
	return strings.Join(listed, ", ")
}

// rowsAt is a FROM list with the rows of a table, as t, that lie at the positions in two parameters.
func rowsAt(table, members, places string, more ...string) string {
	arrays := append([]string{members + "::oid[]", places + "::tid[]"}, more...)
	names := []string{"member", "place", "family", "account"}[:len(arrays)]
	return fmt.Sprintf(`unnest(%s) AS given (%s) CROSS JOIN
		LATERAL (SELECT * FROM %s WHERE ctid = given.place AND tableoid = given.member OFFSET 0) t`,
		strings.Join(arrays, ", "), strings.Join(names, ", "), table)
}
