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
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nightjar-run/nightjar/internal/exit"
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
func Differences(ctx context.Context, db DBTX, f Filter) iter.Seq2[Difference, error] {
	return func(yield func(Difference, error) bool) {
		p := differenceListParams{Status: string(f.Status), Job: f.Job, Account: f.Account, Date: string(f.Date), Most: 200}
		for ; ; p.Most = 5000 {
			rows, err := New(db).differenceList(ctx, p)
			if err != nil {
				yield(Difference{}, err)
				return
			}
			for _, row := range rows {
				if p.After = row.ID; !yield(row.difference(), nil) {
					return
				}
			}
			if len(rows) < p.Most {
				return
			}
		}
	}
}

func (row differenceListRow) difference() Difference {
	d := Difference{
		ID: row.ID, Type: row.Type, Job: row.Job, Account: row.Account, Date: row.Date, Kind: row.Kind, Reference: row.Reference,
		OccurredAt: row.OccurredAt.UTC(), ResolvedAt: row.ResolvedAt, ResolvedBy: row.ResolvedBy, Resolution: row.Resolution,
	}
	money := func(amount int64, code string) (string, string) {
		return formatAmount(strconv.FormatInt(amount, 10), code), code
	}
	switch side(row.Side) {
	case providerSide:
		d.ProviderAmount, d.ProviderCurrency = money(row.Amount, row.Currency)
	case internalSide:
		d.InternalAmount, d.InternalCurrency = money(row.Amount, row.Currency)
	}
	if row.PartnerAmount != nil {
		d.InternalAmount, d.InternalCurrency = money(*row.PartnerAmount, *row.PartnerCurrency)
	}
	return d
}

// Resolve closes all of the differences or none, noting who did and why.
func Resolve(ctx context.Context, pool *pgxpool.Pool, ids []int64, who, why string) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		resolved, err := New(tx).differenceResolve(ctx, differenceResolveParams{Ids: ids, Who: who, Why: why})
		for _, id := range ids {
			if err == nil && !slices.Contains(resolved, id) {
				return exit.BadUsage.Errorf("%d is not an unresolved difference, so none was resolved; `nightjar differences` lists them", id)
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
			strconv.FormatInt(d.ID, 10), d.Type, d.Job, d.Account, string(d.Date), d.Kind, inert(d.Reference), d.ProviderAmount,
			d.ProviderCurrency, d.InternalAmount, d.InternalCurrency, d.OccurredAt.Format(time.RFC3339), inert(d.ResolvedBy), inert(d.Resolution),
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
