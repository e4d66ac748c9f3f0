package undo

import (
	"context"
	_ "embed"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
)

//go:embed sql/counters.sql
var countersSQL string

// counter is what the server has counted of one table and its partitions.
type counter struct {
	name              string
	deleted, inserted int64
}

// watch finds out whether a page has deleted just what it has copied. It goes by the connection's own counters, which
// see cascades and triggers too.
type watch struct {
	start map[uint32]counter
	// copied counts the deleted rows that have a copy, and updated has the tables whose rows were changed.
	copied  map[uint32]int64
	updated map[uint32]bool
}

func startWatch(ctx context.Context, tx pgx.Tx) (watch, error) {
	start, err := readCounters(ctx, tx)
	return watch{start: start, copied: map[uint32]int64{}, updated: map[uint32]bool{}}, err
}

func readCounters(ctx context.Context, tx pgx.Tx) (map[uint32]counter, error) {
	counters := map[uint32]counter{}
	var table uint32
	var c counter
	found, _ := tx.Query(ctx, countersSQL)
	_, err := pgx.ForEachRow(found, []any{&table, &c.name, &c.deleted, &c.inserted}, func() error {
		counters[table] = c
		return nil
	})
	return counters, err
}

func (w watch) check(ctx context.Context, tx pgx.Tx) error {
	now, err := readCounters(ctx, tx)
	for table, c := range now {
		gone := c.deleted - w.start[table].deleted
		if w.updated[table] { // A row that moves to another partition counts as deleted and as inserted.
			gone = max(w.copied[table], gone-(c.inserted-w.start[table].inserted))
		}
		if gone > w.copied[table] {
			return failure.Hold.Errorf("the page was rolled back, because it would have deleted rows of %s of which "+
				"`undo` has no copy, as a trigger or a rule does; turn that into a cascade or list it in `children`, "+
				"or do without `undo`", c.name)
		}
	}
	return err
}
