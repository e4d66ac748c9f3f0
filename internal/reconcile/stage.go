package reconcile

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"golang.org/x/sync/errgroup"

	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
)

const (
	chunkSize = 2500
	// undatedOverlap is how far back to look for an earlier copy of a record that has no time.
	undatedOverlap = 7 * 24 * time.Hour
)

// instants is a chunk's times, which are NULL for a provider's record that has none.
type instants = pgtype.FlatArray[pgtype.Timestamptz]

// chunk is the records that are stored as one row.
type chunk chunkInsertParams

// stage stores the records that scan gives, in a page's transaction, and returns their number. One chunk is stored
// while the next is read, so scan must not use tx.
func stage(ctx context.Context, tx pgx.Tx, s source, scan provider.Scan) (records int64, err error) {
	filling := chunk{SourceID: s.ID, Ids: []string{}, Lines: []string{}, Gross: []int64{}, Fees: []int64{}}
	stored := filling
	var storing errgroup.Group
	flush := func() error {
		if err := storing.Wait(); err != nil || len(filling.Keys) == 0 {
			return err
		}
		stored, filling = filling, stored.emptied()
		storing.Go(func() error { return queries(tx).chunkInsert(ctx, chunkInsertParams(stored)) })
		return nil
	}
	err = scan(func(record provider.Record) error {
		records++
		filling.add(record, &s)
		if len(filling.Keys) < chunkSize {
			return nil
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	return records, cmp.Or(storing.Wait(), err)
}

func (c *chunk) add(r provider.Record, s *source) {
	earliest, latest := r.At, r.At
	if r.At.IsZero() {
		earliest = s.WindowStart.Add(-undatedOverlap)
		latest = s.WindowStart
	}
	if len(c.Keys) == 0 || earliest.Before(c.FirstAt) {
		c.FirstAt = earliest
	}
	if len(c.Keys) == 0 || latest.After(c.LastAt) {
		c.LastAt = latest
	}
	// A record with no reference must still show up, so it goes by its id.
	r.Reference = cmp.Or(r.Reference, r.ID)
	c.Keys = append(c.Keys, keyOf(r))
	c.Hashes = append(c.Hashes, hashOf(r.Kind, r.Reference))
	c.Times = append(c.Times, pgtype.Timestamptz{Time: r.At, Valid: !r.At.IsZero()})
	if s.Side == internalSide {
		c.Amounts = append(c.Amounts, int64(r.Amount))
		return
	}
	// A provider's amount is stored as positive if the money moved the way that its kind says.
	c.Amounts = append(c.Amounts, int64(r.Amount*cmp.Or(r.Kind.Direction(), 1)))
	c.Ids = append(c.Ids, r.ID)
	c.Lines = append(c.Lines, string(r.Settled)+" "+string(cmp.Or(r.Kind, "unknown")))
	c.Gross = append(c.Gross, int64(r.Gross))
	c.Fees = append(c.Fees, int64(r.Fee))
}

// keyOf is empty for a record that is only totalled.
func keyOf(r provider.Record) string {
	if !r.Kind.Compared() {
		return ""
	}
	return string(r.Kind) + " " + string(r.Currency) + " " + r.Reference
}

// hashOf is how a group's records are looked for. It is stored, so it must never change. Groups that share a hash are
// only read together, and are still matched apart.
func hashOf(kind provider.Kind, reference string) int32 {
	text := make([]byte, 0, 128)
	text = append(text, kind...)
	text = append(text, ' ')
	sum := sha256.Sum256(append(text, reference...))
	return int32(binary.BigEndian.Uint32(sum[:])) //nolint:gosec // Any 32 bits will do.
}

// emptied keeps the chunk's memory.
func (c chunk) emptied() chunk {
	c.Hashes = c.Hashes[:0]
	c.Keys = c.Keys[:0]
	c.Amounts = c.Amounts[:0]
	c.Times = c.Times[:0]
	c.Ids = c.Ids[:0]
	c.Lines = c.Lines[:0]
	c.Gross = c.Gross[:0]
	c.Fees = c.Fees[:0]
	return c
}
