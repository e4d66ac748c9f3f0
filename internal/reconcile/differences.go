package reconcile

import (
	"context"
	"encoding/csv"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile/money"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Difference is a record that has no exact partner. Amounts are in major units, and blank for a side with no record.
type Difference struct {
	ID               int64         `json:"id"`
	Type             string        `json:"type"`
	Job              string        `json:"job"`
	Account          string        `json:"account"`
	Date             schedule.Date `json:"date"`
	Kind             string        `json:"kind"`
	Reference        string        `json:"reference"`
	ProviderAmount   string        `json:"provider_amount"`
	ProviderCurrency string        `json:"provider_currency"`
	InternalAmount   string        `json:"internal_amount"`
	InternalCurrency string        `json:"internal_currency"`
	OccurredAt       time.Time     `json:"occurred_at"`
	ResolvedAt       *time.Time    `json:"resolved_at,omitempty"`
	ResolvedBy       string        `json:"resolved_by,omitempty"`
	Resolution       string        `json:"resolution,omitempty"`
}

// Status is where a difference stands.
type Status string

// The statuses.
const (
	Open     Status = "open"
	Waiting  Status = "waiting" // Within its grace.
	Resolved Status = "resolved"
)

// Filter picks differences. What it leaves empty, but for the status, does not narrow it.
type Filter struct {
	Status       Status
	Job, Account string
	Date         schedule.Date
}

// Differences yields the matching differences, oldest first, reading a few at a time.
func Differences(ctx context.Context, db postgres.DB, f Filter) iter.Seq2[Difference, error] {
	return func(yield func(Difference, error) bool) {
		next := differenceListParams{Status: string(f.Status), Job: f.Job, Account: f.Account, Most: 200}
		next.AnyRun = f.Date == ""
		if f.Date != "" {
			var err error
			next.Runs, err = run.In(db).IDsOnDate(ctx, f.Date)
			if err != nil {
				yield(Difference{}, err)
				return
			}
		}
		for {
			batch, err := listDifferences(ctx, db, next)
			if err != nil {
				yield(Difference{}, failure.While("listing the differences", err))
				return
			}
			for _, d := range batch {
				if !yield(d, nil) {
					return
				}
			}
			if len(batch) < next.Most {
				return
			}
			next.After = batch[len(batch)-1].ID
			next.Most = 5000
		}
	}
}

func listDifferences(ctx context.Context, db postgres.DB, which differenceListParams) ([]Difference, error) {
	rows, err := queries(db).differenceList(ctx, which)
	if err != nil {
		return nil, err
	}
	runs := make([]int64, len(rows))
	for i, row := range rows {
		runs[i] = row.RunID
	}
	dates, err := run.In(db).Dates(ctx, slices.Compact(runs))
	batch := make([]Difference, len(rows))
	for i, row := range rows {
		batch[i] = row.difference(dates[row.RunID])
	}
	return batch, err
}

func (row differenceListRow) difference(date schedule.Date) Difference {
	d := Difference{
		ID: row.ID, Type: row.Type, Job: row.Job, Account: row.Account, Date: date,
		Kind: row.Kind, Reference: row.Reference,
		OccurredAt: row.OccurredAt.UTC(), ResolvedAt: row.ResolvedAt, ResolvedBy: row.ResolvedBy,
		Resolution: row.Resolution,
	}
	written := func(amount int64, code string) (string, string) {
		return money.Format(strconv.FormatInt(amount, 10), code), code
	}
	switch side(row.Side) {
	case providerSide:
		d.ProviderAmount, d.ProviderCurrency = written(row.Amount, row.Currency)
	case internalSide:
		d.InternalAmount, d.InternalCurrency = written(row.Amount, row.Currency)
	}
	if row.PartnerAmount != nil {
		d.InternalAmount, d.InternalCurrency = written(*row.PartnerAmount, *row.PartnerCurrency)
	}
	return d
}

// Resolve closes all of the differences or none, noting who did and why.
func Resolve(ctx context.Context, pool *postgres.Pool, ids []int64, who, why string) error {
	return postgres.Tx(ctx, pool, postgres.Limits{Silence: 10 * time.Second}, func(tx pgx.Tx) error {
		resolved, err := queries(tx).differenceResolve(ctx, differenceResolveParams{Ids: ids, Who: who, Why: why})
		for _, id := range ids {
			if err == nil && !slices.Contains(resolved, id) {
				return failure.Usage.Errorf(
					"%d is not an unresolved difference, so none was resolved; `nightjar differences` lists them", id,
				)
			}
		}
		return err
	})
}

// WriteCSV exports differences. No cell starts with a character that a spreadsheet would run as a formula.
func WriteCSV(w io.Writer, differences iter.Seq2[Difference, error]) error {
	out := csv.NewWriter(w)
	_ = out.Write([]string{ // Error reports any failed write.
		"id", "type", "job", "account", "date", "kind", "reference", "provider_amount", "provider_currency",
		"internal_amount", "internal_currency", "occurred_at", "resolved_by", "resolution",
	})
	for d, err := range differences {
		if err != nil {
			return err
		}
		_ = out.Write([]string{
			strconv.FormatInt(d.ID, 10), d.Type, d.Job, d.Account, string(d.Date), d.Kind, inert(d.Reference),
			d.ProviderAmount,
			d.ProviderCurrency, d.InternalAmount, d.InternalCurrency, d.OccurredAt.Format(time.RFC3339),
			inert(d.ResolvedBy), inert(d.Resolution),
		})
	}
	out.Flush()
	return out.Error()
}

func inert(text string) string {
	if strings.IndexAny(strings.TrimLeft(text, " \n"), "=+-@\t\r＝＋－＠") == 0 {
		return "'" + text
	}
	return text
}
