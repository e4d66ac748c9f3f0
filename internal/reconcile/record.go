package reconcile

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/run"
)

type side string

const (
	providerSide side = "provider"
	internalSide side = "internal"
)

// kind is what a record is, in the words of Stripe's reporting categories.
type kind string

// compared lists the kinds that move a customer's money, and so are matched; any other is only totalled. Those marked
// true take money back, and are compared without their sign, on which systems differ.
var compared = map[kind]bool{
	"charge": false, "refund": true, "dispute": true,
	"charge_failure": true, "refund_failure": true, "dispute_reversal": true, "partial_capture_reversal": true,
}

const comparedKinds = "charge, refund, dispute, charge_failure, refund_failure, dispute_reversal and partial_capture_reversal"

func parseKind(text string) kind {
	return kind(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(text)), " ", "_"))
}

func (k kind) compared() bool {
	_, ok := compared[k]
	return ok
}

// record is one movement of money, on either side.
type record struct {
	// id is the provider's own, by which a record that is read twice is known.
	id        string
	kind      kind
	reference string
	// currency and amount are what the customer was charged.
	currency Currency
	amount   Amount
	at       time.Time
	// settled, gross and fee are what moved in the provider's balance.
	settled    Currency
	gross, fee Amount
}

const (
	maxText   = 500
	chunkSize = 10_000
	// undatedOverlap is how far back to look for an earlier copy of a record that has no time.
	undatedOverlap = 7 * 24 * time.Hour
)

var errText = errors.New("an id, kind or reference is over 500 bytes or is not UTF-8 text")

func (r *record) check() error {
	for _, text := range []string{r.id, string(r.kind), r.reference} {
		if len(text) > maxText || !utf8.ValidString(text) || strings.IndexByte(text, 0) >= 0 {
			return errText
		}
	}
	return nil
}

// stage collects records and stores them a chunk at a time, in a page's transaction.
type stage struct {
	tx    pgx.Tx
	run   run.Run
	chunk recordsInsertParams
}

func newStage(tx pgx.Tx, r run.Run, s side) *stage {
	return &stage{tx, r, recordsInsertParams{
		RunID: r.ID, Job: r.Job, Account: r.Account, Side: s, Ids: []string{}, Lines: []string{}, Gross: []int64{}, Fees: []int64{},
	}}
}

func (s *stage) add(ctx context.Context, r *record) error {
	c := &s.chunk
	earliest := r.at
	if r.at.IsZero() {
		r.at, earliest = s.run.WindowStart, s.run.WindowStart.Add(-undatedOverlap)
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
	if len(c.Keys) < chunkSize {
		return nil
	}
	return s.flush(ctx)
}

func (s *stage) flush(ctx context.Context) error {
	c := &s.chunk
	if len(c.Keys) == 0 {
		return nil
	}
	err := New(s.tx).recordsInsert(ctx, *c)
	c.Ids, c.Keys, c.Amounts, c.Times, c.Lines, c.Gross, c.Fees = c.Ids[:0], c.Keys[:0], c.Amounts[:0], c.Times[:0], c.Lines[:0], c.Gross[:0], c.Fees[:0]
	return err
}

// stageAll stores one page of a provider's records.
func stageAll(ctx context.Context, tx pgx.Tx, r run.Run, records []record) error {
	s := newStage(tx, r, providerSide)
	for i := range records {
		if err := s.add(ctx, &records[i]); err != nil {
			return err
		}
	}
	return s.flush(ctx)
}
