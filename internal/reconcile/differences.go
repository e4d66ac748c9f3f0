package reconcile

import (
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/evidence"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile/money"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Type is what is wrong in a difference.
type Type string

// The types.
const (
	MissingInternal Type = "missing_internal"
	MissingProvider Type = "missing_provider"
	Duplicate       Type = "duplicate"
	Amount          Type = "amount"
	Currency        Type = "currency"
)

// Types is all the types.
var Types = []Type{MissingInternal, MissingProvider, Duplicate, Amount, Currency}

// Meaning explains the type in a sentence.
func (t Type) Meaning() string {
	return map[Type]string{
		MissingInternal: "The provider has this payment, and your ledger does not.",
		MissingProvider: "Your ledger has this payment, and the provider does not.",
		Duplicate:       "One side has this payment more often than the other.",
		Amount:          "Both sides have this payment, and their amounts differ.",
		Currency:        "Both sides have this payment, in different currencies.",
	}[t]
}

// UnmarshalText accepts only the types.
func (t *Type) UnmarshalText(text []byte) error {
	*t = Type(text)
	if !slices.Contains(Types, *t) {
		return fmt.Errorf("%q is none of missing_internal, missing_provider, duplicate, amount and currency", text)
	}
	return nil
}

func (t Type) isTwoSided() bool { return t == Amount || t == Currency }

// Difference is what is left of some records after matching. Amounts are sums in major units, and blank for a side
// with no record.
type Difference struct {
	ID               int64         `json:"id"`
	Type             Type          `json:"type"`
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
	// Lapsed says that the records have changed since the resolution, which no longer counts.
	Lapsed bool `json:"lapsed,omitempty"`

	Status Status `json:"-"`
	// OpensAt is when the grace of a waiting difference ends. It is nil while its other side is still to be read.
	OpensAt *time.Time `json:"-"`
}

// Status is where a difference stands.
type Status string

// The statuses.
const (
	Open     Status = "open"
	Waiting  Status = "waiting" // Within its grace, or its other side is still to be read.
	Resolved Status = "resolved"
)

// Filter picks differences. What it leaves empty does not narrow it.
type Filter struct {
	ID                      int64
	Status                  Status
	Job, Account, Reference string
	Type                    Type
	From, To                schedule.Date
}

// List returns a part of the matching differences, oldest first.
func List(ctx context.Context, pool *postgres.Pool, f Filter, part postgres.Part) ([]Difference, error) {
	return readAfter(ctx, pool, f, 0, part)
}

// Differences yields all the matching differences, oldest first, reading a few at a time.
func Differences(ctx context.Context, pool *postgres.Pool, f Filter) iter.Seq2[Difference, error] {
	const atOnce = 5000
	return func(yield func(Difference, error) bool) {
		for after := int64(0); ; {
			batch, err := readAfter(ctx, pool, f, after, postgres.Part{Most: atOnce})
			if err != nil {
				yield(Difference{}, err)
				return
			}
			for _, d := range batch {
				if !yield(d, nil) {
					return
				}
				after = d.ID
			}
			if len(batch) < atOnce {
				return
			}
		}
	}
}

// readAfter is listAfter in a transaction of its own.
func readAfter(
	ctx context.Context, pool *postgres.Pool, f Filter, after int64, part postgres.Part,
) (list []Difference, err error) {
	limits := postgres.Limits{ReadOnly: true, Silence: 10 * time.Second}
	err = postgres.Tx(ctx, pool, limits, func(tx pgx.Tx) (err error) {
		list, err = listAfter(ctx, tx, f, after, part)
		return err
	})
	return list, failure.While("listing the differences", err)
}

func listAfter(ctx context.Context, tx pgx.Tx, f Filter, after int64, part postgres.Part) ([]Difference, error) {
	// Until fresh rows are analysed, the planner would sort all of them for each batch.
	if _, err := tx.Exec(ctx, "SET LOCAL enable_sort = off"); err != nil {
		return nil, err
	}
	rows, err := queries(tx).differenceList(ctx, differenceListParams{
		ID: f.ID, Status: string(f.Status), Job: f.Job, Account: f.Account, Reference: f.Reference,
		Type:  string(f.Type),
		First: string(cmp.Or(f.From, firstDate)), Last: string(cmp.Or(f.To, lastDate)),
		After: after, Skip: part.Skip, Most: part.Most,
	})
	list := make([]Difference, len(rows))
	for i, row := range rows {
		list[i] = row.difference()
	}
	return list, err
}

func (row differenceListRow) difference() Difference {
	d := Difference{
		ID: row.ID, Type: Type(row.Type), Job: row.Job, Account: row.Account, Date: row.Date,
		Kind: row.Kind, Reference: row.Reference, OccurredAt: row.OccurredAt.UTC(),
		ResolvedAt: row.ResolvedAt, ResolvedBy: row.ResolvedBy, Resolution: row.Resolution, Lapsed: row.Withdrawn,
	}
	switch {
	case row.ResolvedAt != nil:
		d.Status = Resolved
	case row.Listed:
		d.Status = Open
	default:
		d.Status = Waiting
		d.OpensAt = row.ListedAt
	}
	if row.Side == providerSide {
		d.ProviderAmount = money.Amount(row.ProviderSum).In(money.Currency(row.Currency))
		d.ProviderCurrency = row.Currency
	}
	if row.InternalCurrency != "" {
		d.InternalAmount = money.Amount(row.InternalSum).In(money.Currency(row.InternalCurrency))
		d.InternalCurrency = row.InternalCurrency
	}
	return d
}

// brief returns what a mail says of a difference.
func (d Difference) brief() report.Difference {
	return report.Difference{
		ID: d.ID, Type: string(d.Type), Date: d.Date, Kind: d.Kind, Reference: mail.OneLine(d.Reference, 100),
		Provider: d.Provider(), Internal: d.Internal(),
	}
}

// Provider writes the provider's side with its currency, or nothing if it has no record.
func (d Difference) Provider() string {
	return strings.TrimSpace(d.ProviderAmount + " " + d.ProviderCurrency)
}

// Internal writes the ledger's side in the same way.
func (d Difference) Internal() string {
	return strings.TrimSpace(d.InternalAmount + " " + d.InternalCurrency)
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
			strconv.FormatInt(d.ID, 10), string(d.Type), d.Job, d.Account, string(d.Date), d.Kind,
			evidence.Inert(d.Reference), d.ProviderAmount, d.ProviderCurrency, d.InternalAmount, d.InternalCurrency,
			d.OccurredAt.Format(time.RFC3339), evidence.Inert(d.ResolvedBy), evidence.Inert(d.Resolution),
		})
	}
	out.Flush()
	return out.Error()
}
