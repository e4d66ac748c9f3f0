package reconcile

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/reconcile/money"
	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// unmatched is a row of the table of that name. A zero id or time stands for NULL.
type unmatched struct {
	ID         int64
	SourceID   int64
	Date       schedule.Date
	Hash       int32
	Side       side
	Kind       provider.Kind
	Reference  string
	Currency   money.Currency
	Amount     money.Amount
	OccurredAt time.Time
	Position   int
	GraceEnds  time.Time
	difference
	ClearedAt time.Time
	Resolved  bool
	Withdrawn bool

	isFrozen bool
}

// difference is a row's part in a difference. The first row has the type and the sums, and the others name that row.
type difference struct {
	Type             Type
	ProviderSum      money.Amount
	InternalSum      money.Amount
	InternalCurrency money.Currency
	ListedAt         time.Time
	PartnerID        int64
}

func (u *unmatched) isResolved() bool { return u.Resolved }

func (u *unmatched) differenceID() int64 { return cmp.Or(u.PartnerID, u.ID) }

// record returns what the row knows of its record.
func (u *unmatched) record() *record {
	return &record{side: u.Side, currency: u.Currency, amount: u.Amount, at: u.OccurredAt, position: u.Position}
}

// rowWriter collects changes to one account's unmatched records, and writes only the rows that differ.
type rowWriter struct {
	tx      pgx.Tx
	run     run.Run
	puts    []*put
	deleted []int64
}

// put is a row as it should be. It is new if old is nil, and head is the first row of its difference.
type put struct {
	old  *unmatched
	row  unmatched
	head *put
}

func (w *rowWriter) put(old *unmatched, row unmatched, head *put) *put {
	p := &put{old, row, head}
	w.puts = append(w.puts, p)
	return p
}

func (w *rowWriter) delete(old *unmatched) { w.deleted = append(w.deleted, old.ID) }

// flush writes the first rows of differences before the others, which need their ids.
func (w *rowWriter) flush(ctx context.Context) error {
	others, heads := partition(w.puts, func(p *put) bool { return p.head != nil })
	if err := w.write(ctx, heads); err != nil {
		return err
	}
	for _, p := range others {
		p.row.PartnerID = p.head.row.ID
	}
	if err := w.write(ctx, others); err != nil {
		return err
	}
	deleted := w.deleted
	w.puts = nil
	w.deleted = nil
	if len(deleted) == 0 {
		return nil
	}
	return queries(w.tx).unmatchedDelete(ctx, deleted)
}

func (w *rowWriter) write(ctx context.Context, puts []*put) error {
	rows := unmatchedPutParams{RunID: w.run.ID, Job: w.run.Job, Account: w.run.Account}
	var added []*put
	for _, p := range puts {
		if p.old == nil {
			added = append(added, p)
		}
		if p.old == nil || p.row != *p.old {
			rows.add(&p.row)
		}
	}
	if len(rows.Ids) == 0 {
		return nil
	}
	ids, err := queries(w.tx).unmatchedPut(ctx, rows)
	slices.Sort(ids) // They were given out in the order of the rows.
	for i, id := range ids {
		added[i].row.ID = id
	}
	return err
}

func (p *unmatchedPutParams) add(u *unmatched) {
	p.Ids = append(p.Ids, u.ID)
	p.Sources = append(p.Sources, u.SourceID)
	p.Dates = append(p.Dates, string(u.Date))
	p.Hashes = append(p.Hashes, u.Hash)
	p.Sides = append(p.Sides, string(u.Side))
	p.Kinds = append(p.Kinds, string(u.Kind))
	p.Refs = append(p.Refs, u.Reference)
	p.Currencies = append(p.Currencies, string(u.Currency))
	p.Amounts = append(p.Amounts, int64(u.Amount))
	p.Times = append(p.Times, u.OccurredAt)
	p.Positions = append(p.Positions, u.Position)
	p.GraceEnds = append(p.GraceEnds, u.GraceEnds)
	p.Types = append(p.Types, string(u.Type))
	p.Partners = append(p.Partners, u.PartnerID)
	p.ProviderSums = append(p.ProviderSums, int64(u.ProviderSum))
	p.InternalSums = append(p.InternalSums, int64(u.InternalSum))
	p.InternalCurrencies = append(p.InternalCurrencies, string(u.InternalCurrency))
	p.Listed = append(p.Listed, u.ListedAt)
	p.Cleared = append(p.Cleared, u.ClearedAt)
	p.Withdrawn = append(p.Withdrawn, u.Withdrawn)
}
