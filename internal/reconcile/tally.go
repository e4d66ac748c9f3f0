package reconcile

import (
	"cmp"
	"context"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile/money"
	"github.com/nightjar-run/nightjar/internal/report"
)

// Tallies counts differences by job, status and currency.
type Tallies []differenceTalliesRow

// Tally counts the differences that match a filter, whatever their status.
func Tally(ctx context.Context, db postgres.DB, f Filter) (Tallies, error) {
	rows, err := queries(db).differenceTallies(ctx, differenceTalliesParams{
		Job: f.Job, Account: f.Account, Type: string(f.Type), Reference: f.Reference,
		First: string(cmp.Or(f.From, firstDate)), Last: string(cmp.Or(f.To, lastDate)),
	})
	return rows, failure.While("counting the differences", err)
}

// Sum is a number of differences, with the money that is at stake in each currency. Its JSON form is a contract.
type Sum struct {
	Count  int64    `json:"count"`
	Values []string `json:"values"`
}

// Of sums up one status in one job. If either is empty, it stands for all.
func (t Tallies) Of(status Status, job string) Sum {
	sum := Sum{Values: []string{}}
	units := map[string]*big.Int{}
	for _, row := range t {
		if status != "" && Status(row.Status) != status || job != "" && row.Job != job {
			continue
		}
		sum.Count += row.Differences
		// A difference that an external worker has only counted has no currency.
		if value, ok := new(big.Int).SetString(row.Value, 10); ok && row.Currency != "" {
			units[row.Currency] = value.Add(value, cmp.Or(units[row.Currency], new(big.Int)))
		}
	}
	for _, currency := range slices.Sorted(maps.Keys(units)) {
		sum.Values = append(sum.Values, money.Format(units[currency].String(), currency)+" "+currency)
	}
	return sum
}

// Worth words the money, as in "12.00 EUR and 5.00 USD".
func (s Sum) Worth() string { return strings.Join(s.Values, " and ") }

// AsWaiting words a sum of records that have no partner yet.
func (s Sum) AsWaiting() string {
	return report.Count(s.Count, "payment") + " worth " + s.Worth() + " still waiting for a partner"
}
