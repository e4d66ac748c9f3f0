package reconcile

import (
	"context"
	"slices"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile/money"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// These bound a range that has every date.
const (
	firstDate schedule.Date = "-infinity"
	lastDate  schedule.Date = "infinity"
)

// sumTotals stores the totals of the provider's sources that the change touches, and adds to the news each earlier day
// on which either side has changed.
func (m *matching) sumTotals(ctx context.Context) error {
	q := queries(m.tx)
	stale := slices.Concat(m.recounted, m.outgoing.where(source.isProvider)).ids()
	fresh := slices.Concat(m.recounted, m.incoming.where(source.isProvider)).ids()
	before, err := q.totalsByDate(ctx, stale)
	if err != nil {
		return err
	}
	if err := q.totalsDelete(ctx, stale); err != nil {
		return err
	}
	if err := m.insertTotals(ctx, fresh); err != nil {
		return err
	}
	after, err := q.totalsByDate(ctx, fresh)
	times := map[totalsByDateRow]int{}
	for _, total := range slices.Concat(before, after) {
		times[total]++
	}
	for total, n := range times {
		if n == 1 && total.Date < m.own.date {
			m.news.add(total.Date)
		}
	}
	for _, s := range m.incoming.where(source.isLedger) {
		if s.Date < m.own.date {
			m.news.add(s.Date)
		}
	}
	return err
}

// insertTotals turns times into dates here and not in SQL, since the database may not know the job's time zone.
func (m *matching) insertTotals(ctx context.Context, sources []int64) error {
	sums, err := queries(m.tx).sumsByQuarterHour(ctx, sources)
	if err != nil || len(sums) == 0 {
		return err
	}
	var totals totalsInsertParams
	for _, sum := range sums {
		totals.Sources = append(totals.Sources, sum.SourceID)
		totals.Dates = append(totals.Dates, string(m.job.Zone.Date(sum.At)))
		totals.Lines = append(totals.Lines, sum.Line)
		totals.Records = append(totals.Records, sum.Records)
		totals.Gross = append(totals.Gross, sum.Gross)
		totals.Fees = append(totals.Fees, sum.Fees)
	}
	return queries(m.tx).totalsInsert(ctx, totals)
}

// Totals sums the provider's records that now belong to a run's day, by currency and kind.
func Totals(ctx context.Context, db postgres.DB, runID int64) ([]report.Total, error) {
	runs, err := run.In(db).ByID(ctx, []int64{runID})
	if err != nil || len(runs) == 0 || runs[0].Replaced {
		return nil, err
	}
	return totalsOfRuns(ctx, db, runs[0].Job, runs)
}

func totalsOfRuns(ctx context.Context, db postgres.DB, job string, runs []run.Run) ([]report.Total, error) {
	days := sourcesOfDaysParams{Job: job}
	for _, r := range runs {
		days.Accounts = append(days.Accounts, r.Account)
		days.Starts = append(days.Starts, r.WindowStart)
	}
	sources, err := queries(db).sourcesOfDays(ctx, days)
	if err != nil {
		return nil, err
	}
	return totalsOf(ctx, db, sources, firstDate, lastDate)
}

// totalsOf sums the sources' records whose own dates are in a range.
func totalsOf(ctx context.Context, db postgres.DB, sources []int64, first, last schedule.Date) ([]report.Total, error) {
	rows, err := queries(db).totalsWithin(
		ctx, totalsWithinParams{Sources: sources, First: string(first), Last: string(last)},
	)
	totals := make([]report.Total, len(rows))
	for i, t := range rows {
		totals[i] = report.Total{
			Currency: t.Currency, Kind: t.Kind, Records: t.Records,
			Gross: money.Format(t.Gross, t.Currency),
			Fees:  money.Format(t.Fees, t.Currency),
			Net:   money.Format(t.Net, t.Currency),
		}
	}
	return totals, err
}
