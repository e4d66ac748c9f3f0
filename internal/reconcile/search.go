package reconcile

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile/money"
	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Record is one side's record, as operators see it.
type Record struct {
	Job, Account string
	// Side is "Provider" or "Ledger", and Source says what the record was read from.
	Side, Source string
	Kind         string
	// Amount has its currency. Money that goes out is negative.
	Amount     string
	OccurredAt time.Time
}

func newRecord(of side, file string, date schedule.Date, currency string, amount int64) Record {
	r := Record{
		Side: "Ledger", Source: "your table, read for " + string(date),
		Amount: money.Amount(amount).In(money.Currency(currency)) + " " + currency,
	}
	if of == providerSide {
		r.Side = "Provider"
		r.Source = cmp.Or(file, "the provider's API") + ", read for " + string(date)
	}
	return r
}

// RecordsOf returns the records that a difference is made of.
func RecordsOf(ctx context.Context, db postgres.DB, d Difference) ([]Record, error) {
	rows, err := queries(db).differenceRecords(ctx, differenceRecordsParams{Job: d.Job, Account: d.Account, ID: d.ID})
	records := make([]Record, len(rows))
	for i, row := range rows {
		r := newRecord(row.Side, row.File, row.Date, row.Currency, row.Amount)
		r.Job = d.Job
		r.Account = d.Account
		r.Kind = row.Kind
		r.OccurredAt = row.OccurredAt
		records[i] = r
	}
	return records, failure.While("reading the records of a difference", err)
}

// chunksAtOnce bounds the time of a search. Records have no index, since that would cost more than matching them does.
const chunksAtOnce = 1_000_000 / chunkSize

// Found is what one stretch of a search has found.
type Found struct {
	Records []Record
	// From and To are the days that it has looked at. More says that it did not reach the oldest record.
	From, To schedule.Date
	More     bool
}

// FindRecords looks for the filter's reference among the stored records, whether they are matched or not. It goes back
// from the filter's last date in stretches of up to a million records, and the first stretch has the number 0.
func FindRecords(ctx context.Context, db postgres.DB, f Filter, stretch int) (found Found, err error) {
	chunks, err := queries(db).chunksToSearch(ctx, chunksToSearchParams{
		Job: f.Job, Account: f.Account, Last: string(cmp.Or(f.To, lastDate)),
		Skip: stretch * chunksAtOnce, Most: chunksAtOnce + 1,
	})
	if err != nil || len(chunks) == 0 {
		return found, failure.While("searching the records", err)
	}
	found.More = len(chunks) > chunksAtOnce
	chunks = chunks[:min(len(chunks), chunksAtOnce)]
	found.From = chunks[len(chunks)-1].Date
	found.To = chunks[0].Date
	wanted := recordsWithReferenceParams{Reference: f.Reference}
	for _, c := range chunks {
		wanted.Chunks = append(wanted.Chunks, c.ID)
	}
	for _, kind := range provider.Compared {
		wanted.Hashes = append(wanted.Hashes, hashOf(kind, f.Reference))
	}
	rows, err := queries(db).recordsWithReference(ctx, wanted)
	for _, row := range rows {
		kind, rest, _ := strings.Cut(row.Key, " ")
		currency, _, _ := strings.Cut(rest, " ")
		r := newRecord(row.Side, row.File, row.Date, currency, row.Amount)
		r.Job = row.Job
		r.Account = row.Account
		r.Kind = kind
		r.OccurredAt = row.OccurredAt
		found.Records = append(found.Records, r)
	}
	return found, failure.While("searching the records", err)
}
