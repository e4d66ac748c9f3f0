package reconcile

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

func (j *Job) hasOperators() bool { return j.mail != nil && len(j.mail.Operators) > 0 }

// digestIfLast is the finalizer's way to the digest.
func (b *Bound) digestIfLast(ctx context.Context, tx pgx.Tx, date schedule.Date) error {
	if !b.hasOperators() {
		return nil
	}
	// Finalizers take turns from here to their commit, so the last of them sees all the others.
	if err := postgres.New(tx).LockName(ctx, "job "+b.spec.Name); err != nil {
		return err
	}
	return b.digest(ctx, tx, date)
}

// SendDigests enqueues the digests that no finalizer has: those of a backfill, and of nights that did not finish.
func (b *Bound) SendDigests(ctx context.Context) error {
	dates, err := b.DigestsDue(ctx, b.pool)
	if err != nil || len(dates) == 0 {
		return err
	}
	return b.locked(ctx, func(tx pgx.Tx) error {
		for _, date := range dates {
			if err := b.digest(ctx, tx, date); err != nil {
				return err
			}
		}
		return run.New(tx).ReopenDeliveries(ctx)
	})
}

// DigestsDue returns the recent dates whose digest can be written and has not been.
func (j *Job) DigestsDue(ctx context.Context, db *pgxpool.Pool) (due []schedule.Date, err error) {
	if !j.hasOperators() {
		return nil, nil
	}
	dates, err := New(db).datesWithoutDigest(ctx, j.spec.Name)
	if err != nil || len(dates) == 0 {
		return nil, err
	}
	accounts, err := j.readAccounts(ctx, db)
	if err != nil {
		return nil, err
	}
	for _, date := range dates {
		runs, err := j.night(ctx, db, date, accounts)
		if err != nil {
			return nil, err
		} else if runs != nil {
			due = append(due, date)
		}
	}
	return due, nil
}

// night returns a date's runs if the night is over: every account's run has ended or is held, or the deadline has
// passed. Otherwise it returns nil. If all are held there are no figures yet, so the one digest is saved for when they
// are resumed. It also waits for later nights that are open, since they may bring the partners of records that the
// digest would call differences.
func (j *Job) night(ctx context.Context, db run.DBTX, date schedule.Date, accounts []string) ([]run.Run, error) {
	runs, err := run.New(db).RunsOnDate(ctx, run.RunsOnDateParams{Job: j.spec.Name, Date: date})
	if err != nil {
		return nil, err
	}
	waiting, err := New(db).hasLaterOpenRun(ctx, hasLaterOpenRunParams{Job: j.spec.Name, Date: date})
	if err != nil {
		return nil, err
	}
	var due time.Time
	waiting = waiting || len(withoutRun(accounts, runs)) > 0 || !slices.ContainsFunc(runs, func(r run.Run) bool { return r.State != run.Held })
	for _, r := range runs {
		waiting = waiting || r.State == run.Open
		for _, start := range []time.Time{r.ScheduledAt, r.OpenedAt} {
			if end := start.Add(j.Deadline.Duration); end.After(due) {
				due = end
			}
		}
	}
	if now, err := postgres.New(db).Now(ctx); err != nil || waiting && now.Before(due) {
		return nil, err
	}
	return runs, nil
}

// digest enqueues the date's one digest if the night is over.
func (b *Bound) digest(ctx context.Context, tx pgx.Tx, date schedule.Date) error {
	runs, err := b.night(ctx, tx, date, b.accounts)
	if err != nil || len(runs) == 0 {
		return err
	}
	d := &report.Digest{Unfinished: withoutRun(b.accounts, runs)}
	d.Accounts = int64(len(runs) + len(d.Unfinished))
	carrier, ids := runs[0], make([]int64, len(runs))
	for i, r := range runs {
		if ids[i] = r.ID; r.Unfinalized() || r.State == run.Cancelled {
			d.Unfinished = append(d.Unfinished, r.Account)
		}
		// The digest counts among the reports of the run that was finalized last.
		if d.Matched += r.Counts[run.Matched]; r.FinalizedAt != nil && (carrier.FinalizedAt == nil || r.FinalizedAt.After(*carrier.FinalizedAt)) {
			carrier = r
		}
	}
	if d.Totals, err = Totals(ctx, tx, ids...); err != nil {
		return err
	}
	counts, err := New(tx).differenceCounts(ctx, b.spec.Name)
	if err != nil {
		return err
	}
	for _, c := range counts {
		if c.Type == "" {
			d.Waiting = c.Records
		} else {
			d.Open, d.ByType = d.Open+c.Records, append(d.ByType, report.Figure{Name: c.Type, Count: c.Records})
		}
	}
	return b.mail.TellOperators(ctx, tx, carrier.ID, report.KindDigest, report.Data{Job: b.spec.Name, Date: date, Digest: d})
}

// Totals sums every provider record of the runs, by currency and kind.
func Totals(ctx context.Context, db DBTX, runs ...int64) ([]report.Total, error) {
	rows, err := New(db).totalsOf(ctx, runs)
	totals := make([]report.Total, len(rows))
	for i, t := range rows {
		totals[i] = report.Total{
			Currency: t.Currency, Kind: t.Kind, Records: t.Records,
			Gross: formatAmount(t.Gross, t.Currency), Fees: formatAmount(t.Fees, t.Currency), Net: formatAmount(t.Net, t.Currency),
		}
	}
	return totals, err
}
