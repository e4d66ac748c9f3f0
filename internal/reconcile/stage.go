package reconcile

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/nightjar-run/nightjar/internal/run"
)

const (
	chunkSize = 2500
	// undatedOverlap is how far back to look for an earlier copy of a record that has no time.
	undatedOverlap = 7 * 24 * time.Hour
)

// chunk is the records that are stored as one row.
type chunk recordsInsertParams

// stage stores the records that scan gives, in a page's transaction. One chunk is stored while the next is read, so
// scan must not use tx.
func stage(ctx context.Context, tx pgx.Tx, night run.Run, s side, scan func(each func(record) error) error) error {
	empty := chunk{RunID: night.ID, Job: night.Job, Account: night.Account, Side: s, Ids: []string{}, Lines: []string{}, Gross: []int64{}, Fees: []int64{}}
	filling, stored := empty, empty
	var storing errgroup.Group
	flush := func() error {
		if err := storing.Wait(); err != nil || len(filling.Keys) == 0 {
			return err
		}
		stored, filling = filling, stored.emptied()
		storing.Go(func() error { return New(tx).recordsInsert(ctx, recordsInsertParams(stored)) })
		return nil
	}
	err := scan(func(r record) error {
		if filling.add(r, night.WindowStart); len(filling.Keys) < chunkSize {
			return nil
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	return cmp.Or(storing.Wait(), err)
}

// stageAll stores one page of a provider's records.
func stageAll(ctx context.Context, tx pgx.Tx, night run.Run, records []record) error {
	return stage(ctx, tx, night, providerSide, func(each func(record) error) (err error) {
		for i := 0; i < len(records) && err == nil; i++ {
			err = each(records[i])
		}
		return err
	})
}

func (c *chunk) add(r record, windowStart time.Time) {
	earliest := r.at
	if r.at.IsZero() {
		r.at, earliest = windowStart, windowStart.Add(-undatedOverlap)
	}
	if len(c.Keys) == 0 || earliest.Before(c.FirstAt) {
		c.FirstAt = earliest
	}
	if len(c.Keys) == 0 || r.at.After(c.LastAt) {
		c.LastAt = r.at
	}
	key, amount := "", r.amount
	if unsigned, ok := compared[r.kind]; ok {
		// A record with no reference must still show up, so it goes by its id.
		key = string(r.kind) + " " + string(r.currency) + " " + cmp.Or(r.reference, r.id)
		if unsigned {
			amount = max(amount, -amount)
		}
	}
	c.Keys, c.Amounts, c.Times = append(c.Keys, key), append(c.Amounts, int64(amount)), append(c.Times, r.at)
	if c.Side == providerSide {
		c.Ids, c.Lines = append(c.Ids, r.id), append(c.Lines, string(r.settled)+" "+string(cmp.Or(r.kind, "unknown")))
		c.Gross, c.Fees = append(c.Gross, int64(r.gross)), append(c.Fees, int64(r.fee))
	}
}

// emptied keeps the chunk's memory.
func (c chunk) emptied() chunk {
	c.Ids, c.Keys, c.Amounts, c.Times, c.Lines, c.Gross, c.Fees = c.Ids[:0], c.Keys[:0], c.Amounts[:0], c.Times[:0], c.Lines[:0], c.Gross[:0], c.Fees[:0]
	return c
}
