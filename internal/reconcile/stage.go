package reconcile

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
	"github.com/nightjar-run/nightjar/internal/run"
)

const (
	chunkSize = 2500
	// undatedOverlap is how far back to look for an earlier copy of a record that has no time.
	undatedOverlap = 7 * 24 * time.Hour
)

// side says whose books a record is from.
type side string

const (
	providerSide side = "provider"
	internalSide side = "internal"
)

// chunk is the records that are stored as one row.
type chunk recordsInsertParams

// stage stores the records that scan gives, in a page's transaction. One chunk is stored while the next is read, so
// scan must not use tx.
func stage(ctx context.Context, tx pgx.Tx, r run.Run, s side, scan provider.Scan) error {
	filling := chunk{
		RunID: r.ID, Job: r.Job, Account: r.Account, Side: s,
		Ids: []string{}, Lines: []string{}, Gross: []int64{}, Fees: []int64{},
	}
	stored := filling
	var storing errgroup.Group
	flush := func() error {
		if err := storing.Wait(); err != nil || len(filling.Keys) == 0 {
			return err
		}
		stored, filling = filling, stored.emptied()
		storing.Go(func() error { return queries(tx).recordsInsert(ctx, recordsInsertParams(stored)) })
		return nil
	}
	err := scan(func(record provider.Record) error {
		filling.add(record, r.WindowStart)
		if len(filling.Keys) < chunkSize {
			return nil
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	return cmp.Or(storing.Wait(), err)
}

func (c *chunk) add(r provider.Record, windowStart time.Time) {
	earliest := r.At
	if r.At.IsZero() {
		r.At = windowStart
		earliest = windowStart.Add(-undatedOverlap)
	}
	if len(c.Keys) == 0 || earliest.Before(c.FirstAt) {
		c.FirstAt = earliest
	}
	if len(c.Keys) == 0 || r.At.After(c.LastAt) {
		c.LastAt = r.At
	}
	key := ""
	if r.Kind.Compared() {
		// A record with no reference must still show up, so it goes by its id.
		key = string(r.Kind) + " " + string(r.Currency) + " " + cmp.Or(r.Reference, r.ID)
	}
	if r.Kind.Unsigned() {
		r.Amount = max(r.Amount, -r.Amount)
	}
	c.Keys = append(c.Keys, key)
	c.Amounts = append(c.Amounts, int64(r.Amount))
	c.Times = append(c.Times, r.At)
	if c.Side == providerSide {
		c.Ids = append(c.Ids, r.ID)
		c.Lines = append(c.Lines, string(r.Settled)+" "+string(cmp.Or(r.Kind, "unknown")))
		c.Gross = append(c.Gross, int64(r.Gross))
		c.Fees = append(c.Fees, int64(r.Fee))
	}
}

// emptied keeps the chunk's memory.
func (c chunk) emptied() chunk {
	c.Keys = c.Keys[:0]
	c.Amounts = c.Amounts[:0]
	c.Times = c.Times[:0]
	c.Ids = c.Ids[:0]
	c.Lines = c.Lines[:0]
	c.Gross = c.Gross[:0]
	c.Fees = c.Fees[:0]
	return c
}
