package undo

import (
	"context"
	_ "embed"

	"github.com/jackc/pgx/v5"
)

//go:embed sql/counters.sql
var countersSQL string

// counter is what the server has counted of one table and its partitions.
type counter struct {
	name              string
	deleted, inserted int64
	seized            bool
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
	_, err := pgx.ForEachRow(found, []any{&table, &c.name, &c.deleted, &c.inserted, &c.seized}, func() error {
		counters[table] = c
		return nil
	})
	return counters, err
}

// uncopied names a table that has lost rows without a copy, if there is one.
func (w watch) uncopied(ctx context.Context, tx pgx.Tx) (string, error) {
	now, err := readCounters(ctx, tx)
	for table, c := range now {
		gone := c.deleted - w.start[table].deleted
		if w.updated[table] {
			gone -= c.inserted - w.start[table].inserted
		}
		if gone > w.copied[table] || c.seized {
			return c.name, err
		}
	}
	return "", err
}
