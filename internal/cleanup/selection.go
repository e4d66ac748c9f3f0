package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/nightjar-run/nightjar/internal/cleanup/family"
)

// selection is a condition on the job's table, with its parameters.
type selection struct {
	sql  string
	args []any
	// addressing is how the selected rows are to be named.
	addressing addressing
}

// and narrows the selection.
func (sel selection) and(condition string) selection {
	sel.sql = sel.sql + " AND " + condition
	return sel
}

// selecting is true of just the given rows.
func (s statements) selecting(some rows) selection {
	if some.addressing() == byKey {
		return s.selectingKeys(some.keys())
	}
	var tables []uint32
	positions := map[uint32]pgtype.FlatArray[pgtype.TID]{}
	for len(some) > 0 {
		table := some[0].table
		found, known := positions[table]
		if !known {
			tables = append(tables, table)
			found = make(pgtype.FlatArray[pgtype.TID], 0, len(some))
		}
		for ; len(some) > 0 && some[0].table == table; some = some[1:] {
			found = append(found, pgtype.TID{BlockNumber: some[0].block, OffsetNumber: some[0].offset, Valid: true})
		}
		positions[table] = found
	}
	sel := selection{}
	conditions := []string{}
	for _, table := range tables {
		sel.args = append(sel.args, positions[table])
		list := fmt.Sprintf("$%d::tid[]", len(sel.args))
		if !s.mustLockFirst() { // With nothing to join, the planner is spared from weighing each position.
			list = "(SELECT " + list + ")::tid[]"
		}
		conditions = append(conditions, fmt.Sprintf("ctid = ANY(%s) AND tableoid = %d%s", list, table, s.within(table)))
	}
	sel.sql = "(" + cmp.Or(strings.Join(conditions, " OR "), "false") + ")"
	return sel
}

// within repeats a partition's bounds, by which the planner leaves out the other partitions.
func (s statements) within(partition uint32) string {
	if condition, known := s.bounds.Load(partition); known {
		return fmt.Sprint(" AND ", condition)
	}
	return ""
}

// prepareToFind sees to it that selecting some rows reads no others.
func (s statements) prepareToFind(ctx context.Context, tx pgx.Tx, some rows) error {
	// The planner takes each named row for a read from disk, and would sooner scan the whole table. What a page
	// returns should fit in memory.
	if _, err := tx.Exec(ctx, "SET LOCAL random_page_cost = 0.1; SET LOCAL work_mem = '32MB'"); err != nil {
		return err
	}
	if !s.table.Partitioned || some.addressing() == byKey {
		return nil
	}
	for i, r := range some {
		if i > 0 && r.table == some[i-1].table || s.within(r.table) != "" {
			continue
		}
		condition, err := family.ConditionOf(ctx, tx, r.table)
		if err != nil {
			return err
		}
		s.bounds.Store(r.table, condition)
	}
	return nil
}

// selectingKeys passes one array literal for each column. The server reads it as the column's own type, whatever that
// is.
func (s statements) selectingKeys(columns [][]string) selection {
	sel := selection{addressing: byKey}
	for _, column := range columns {
		sel.args = append(sel.args, arrayLiteral(column))
	}
	if first := s.table.Key[0]; len(s.table.Key) == 1 && !first.IsArray {
		sel.sql = fmt.Sprintf("%s = ANY($1::%s[])", first.Name, first.Type)
		return sel
	}
	sel.sql = fmt.Sprintf("(%s) IN (SELECT %s FROM unnest(%s) AS k (%s))", s.order(byKey),
		s.eachKey(func(n int, c family.Column) string { return fmt.Sprintf("k%d::%s", n, c.Type) }),
		s.eachKey(func(n int, _ family.Column) string { return fmt.Sprintf("$%d::text[]", n) }),
		s.eachKey(func(n int, _ family.Column) string { return fmt.Sprintf("k%d", n) }))
	return sel
}

var arrayEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func arrayLiteral(values []string) string {
	var literal strings.Builder
	literal.WriteByte('{')
	for i, value := range values {
		if i > 0 {
			literal.WriteByte(',')
		}
		literal.WriteByte('"')
		literal.WriteString(arrayEscapes.Replace(value))
		literal.WriteByte('"')
	}
	literal.WriteByte('}')
	return literal.String()
}

func (s statements) eachKey(format func(n int, c family.Column) string) string {
	parts := make([]string, len(s.table.Key))
	for i, c := range s.table.Key {
		parts[i] = format(i+1, c)
	}
	return strings.Join(parts, ", ")
}

// name returns the columns that readRow reads.
func (s statements) name(a addressing) string {
	if a == byPosition {
		return "tableoid, ctid"
	}
	return s.eachKey(func(_ int, c family.Column) string { return c.Name + "::text" })
}

// order returns the columns to sort by. They are qualified, so that they mean the columns and not their text.
func (s statements) order(a addressing) string {
	if a == byPosition {
		return s.table.Name + ".tableoid, " + s.table.Name + ".ctid"
	}
	return s.eachKey(func(_ int, c family.Column) string { return s.table.Name + "." + c.Name })
}

// rowID is a row's name as one text.
type rowID string

func (s statements) rowID(a addressing) string {
	if a == byPosition {
		return "tableoid::text || ctid::text"
	}
	return "concat(" + s.eachKey(func(_ int, c family.Column) string {
		return "encode(convert_to(" + c.Name + "::text, 'UTF8'), 'hex'), '00'"
	}) + ")"
}

// planAddressing is how a plan names its rows. A row is known by its key during its teardown call, since the service
// may update it.
func (s statements) planAddressing() addressing {
	if s.Teardown != nil || !s.table.ShowsPositions && len(s.table.Key) > 0 {
		return byKey
	}
	return byPosition
}

// eachRow runs a query whose first columns are a row's name, and gives each row with the columns that follow.
func (s statements) eachRow(
	ctx context.Context, tx pgx.Tx, query string, sel selection, each func(r row, rest [][]byte) error,
) error {
	binaryResults := pgx.QueryResultFormats{pgx.BinaryFormatCode}
	found, _ := tx.Query(ctx, query, append([]any{binaryResults}, sel.args...)...)
	defer found.Close()
	for found.Next() {
		if err := each(s.readRow(sel.addressing, found.RawValues())); err != nil {
			return err
		}
	}
	return found.Err()
}

// collect returns the rows that such a query gives.
func (s statements) collect(ctx context.Context, tx pgx.Tx, query string, sel selection) (found rows, err error) {
	err = s.eachRow(ctx, tx, query, sel, func(r row, _ [][]byte) error {
		found = append(found, r)
		return nil
	})
	return found, err
}

// matching returns those of the rows that are due to go.
func (s statements) matching(ctx context.Context, tx pgx.Tx, among rows) (rows, error) {
	if len(among) == 0 {
		return nil, nil
	}
	sel := s.selecting(among).and(s.recheck())
	return s.collect(ctx, tx, s.from(s.name(sel.addressing), sel.sql), sel)
}
