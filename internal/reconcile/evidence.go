package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/evidence"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile/money"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// mostListed is how many open differences, and how many vanished records, evidence names.
const mostListed = 1000

// audit gathers the evidence for a period, from one snapshot of the database.
type audit struct {
	*Bound
	evidence.Request
	tx         pgx.Tx
	now        time.Time
	start, end time.Time

	gaps            []evidence.Gap
	days            []dayLine
	files           []fileLine
	vanished        []vanishedLine
	providerSources []int64
	bridge          bridge
}

// Evidence shows how far a period has been read, what both sides add up to, and why they differ.
func (j *Job) Evidence(ctx context.Context, pool *postgres.Pool, request evidence.Request) (*evidence.Report, error) {
	b, err := j.bindSQL(ctx, pool)
	if err != nil {
		return nil, err
	}
	a := &audit{Bound: b, Request: request}
	a.start, _ = j.Zone.Day(request.From)
	_, a.end = j.Zone.Day(request.To)
	a.bridge = newBridge(a.start, a.end)
	limits := j.stagingLimits() // The snapshot is idle while files are hashed.
	limits.ReadOnly = true
	var report *evidence.Report
	err = postgres.Tx(ctx, pool, limits, func(tx pgx.Tx) error {
		a.tx = tx
		if err := a.gather(ctx); err != nil {
			return err
		}
		report, err = a.report(ctx)
		return err
	})
	return report, err
}

func (a *audit) gather(ctx context.Context) (err error) {
	a.now, err = postgres.Now(ctx, a.tx)
	if err != nil {
		return err
	}
	accounts, err := a.accountsToShow(ctx)
	if err != nil {
		return err
	}
	for _, account := range accounts {
		stored, err := storedSources(ctx, a.tx, a.spec.Name, account)
		if err != nil {
			return err
		}
		a.providerSources = append(a.providerSources, stored.where(source.isProvider).ids()...)
		if err := a.checkDays(ctx, account, stored); err != nil {
			return err
		}
		if err := postgres.InBulk(ctx, a.tx, func() error { return a.addToBridge(ctx, account, stored) }); err != nil {
			return failure.While("adding up the records", err)
		}
	}
	return nil
}

// accountsToShow returns the job's accounts, with any others that were read in the period.
func (a *audit) accountsToShow(ctx context.Context) ([]string, error) {
	read, err := queries(a.tx).accountsWithin(
		ctx, accountsWithinParams{Job: a.spec.Name, Start: a.start, Finish: a.end},
	)
	all := slices.Compact(slices.Sorted(slices.Values(append(read, a.accounts...))))
	if err != nil || a.Account == "" {
		return all, err
	}
	if !slices.Contains(all, a.Account) {
		return nil, failure.InArgument("--account", "%s has no account %q", a.spec.Name, a.Account)
	}
	return []string{a.Account}, nil
}

func (a *audit) report(ctx context.Context) (*evidence.Report, error) {
	totals, err := a.totals(ctx)
	if err != nil {
		return nil, err
	}
	differences, err := a.differenceSections(ctx)
	slices.SortStableFunc(a.gaps, func(x, y evidence.Gap) int { return cmp.Compare(x.Date, y.Date) })
	daysTitle := "Days"
	if a.folder != nil && a.folder.HasBatches() {
		daysTitle = "Days, whose provider's records are counted under Files"
	}
	sections := slices.Concat([]evidence.Section{
		evidence.NewSection("days", daysTitle, a.days),
		evidence.NewSection("files", "Files", a.files),
		evidence.NewSection("totals", "Totals, with the provider's in the settled currency", totals),
		evidence.NewSection("bridge", "From the ledger to the provider, in the charged currency", a.bridge.lines()),
	}, differences, []evidence.Section{
		evidence.NewSection("vanished", "Records that were read and have left the ledger", a.vanished),
	})
	return &evidence.Report{Job: a.spec.Name, Request: a.Request, MadeAt: a.now, Gaps: a.gaps, Sections: sections}, err
}

type totalLine struct {
	Side     side   `json:"side"`
	Currency string `json:"currency"`
	Kind     string `json:"kind"`
	Records  int64  `json:"records"`
	Gross    string `json:"gross"`
	Fees     string `json:"fees"`
	Net      string `json:"net"`
}

func (a *audit) totals(ctx context.Context) (lines []totalLine, err error) {
	settled, err := totalsOf(ctx, a.tx, a.providerSources, a.From, a.To)
	for _, t := range settled {
		lines = append(lines, totalLine{providerSide, t.Currency, t.Kind, t.Records, t.Gross, t.Fees, t.Net})
	}
	return append(lines, a.bridge.ledgerTotals()...), err
}

type ageLine struct {
	Age         string `json:"age"`
	Currency    string `json:"currency"`
	Differences int64  `json:"differences"`
	Value       string `json:"value"`
}

// ages names the buckets of the query differencesByAge.
var ages = [...]string{"up to 7 days", "8 to 30 days", "31 to 90 days", "over 90 days"}

type differenceLine struct {
	ID        int64         `json:"id"`
	Type      Type          `json:"type"`
	Account   string        `json:"account"`
	Date      schedule.Date `json:"date"`
	Kind      string        `json:"kind"`
	Reference string        `json:"reference"`
	Provider  string        `json:"provider"`
	Internal  string        `json:"internal"`
	AgeDays   int64         `json:"age_days"`
}

type resolutionLine struct {
	ID         int64         `json:"id"`
	Type       Type          `json:"type"`
	Account    string        `json:"account"`
	Date       schedule.Date `json:"date"`
	Kind       string        `json:"kind"`
	Reference  string        `json:"reference"`
	Provider   string        `json:"provider"`
	Internal   string        `json:"internal"`
	ResolvedBy string        `json:"resolved_by"`
	ResolvedAt *time.Time    `json:"resolved_at"`
	Resolution string        `json:"resolution"`
	Lapsed     bool          `json:"lapsed"`
}

// differenceSections returns the period's open differences, by age and by value, and its resolutions.
func (a *audit) differenceSections(ctx context.Context) ([]evidence.Section, error) {
	q := queries(a.tx)
	within := differencesByAgeParams{Job: a.spec.Name, Account: a.Account, Start: a.start, Finish: a.end}
	byAge, ageErr := q.differencesByAge(ctx, within)
	largest, largestErr := q.differencesLargest(ctx, differencesLargestParams{
		Job: a.spec.Name, Account: a.Account, Start: a.start, Finish: a.end, Most: mostListed,
	})
	resolved, resolvedErr := q.differencesResolvedWithin(ctx, differencesResolvedWithinParams(within))

	var aged []ageLine
	for _, row := range byAge {
		aged = append(
			aged, ageLine{ages[row.Age], row.Currency, row.Differences, money.Format(row.Value, row.Currency)},
		)
	}
	var open []differenceLine
	for _, row := range largest {
		d := differenceListRow(row).difference()
		open = append(open, differenceLine{
			d.ID, d.Type, d.Account, a.Zone.Date(d.OccurredAt), d.Kind, d.Reference, d.Provider(), d.Internal(),
			int64(a.now.Sub(d.OccurredAt) / schedule.Day),
		})
	}
	var resolutions []resolutionLine
	for _, row := range resolved {
		d := differenceListRow(row).difference()
		resolutions = append(resolutions, resolutionLine{
			d.ID, d.Type, d.Account, a.Zone.Date(d.OccurredAt), d.Kind, d.Reference, d.Provider(), d.Internal(),
			d.ResolvedBy, d.ResolvedAt, d.Resolution, d.Lapsed,
		})
	}
	openTitle := "Open differences, largest first"
	if len(open) == mostListed {
		openTitle = fmt.Sprintf("The %d largest open differences", mostListed)
	}
	return []evidence.Section{
		evidence.NewSection("open_by_age", "Open differences by age", aged),
		evidence.NewSection("open_differences", openTitle, open),
		evidence.NewSection("resolutions", "Resolutions", resolutions),
	}, cmp.Or(ageErr, largestErr, resolvedErr)
}
