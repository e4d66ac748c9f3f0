package reconcile

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile/money"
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
	// Finalizers wait for each other from here to their commit, so the last of them sees all the others.
	if err := run.LockJob(ctx, tx, b.spec.Name); err != nil {
		return err
	}
	return b.digest(ctx, tx, date)
}

// SendDigests binds the job and enqueues the digests that are due.
func (j *Job) SendDigests(ctx context.Context, pool *postgres.Pool) error {
	b, err := j.bindTo(ctx, pool)
	if err != nil {
		return err
	}
	return b.sendDigests(ctx)
}

// sendDigests enqueues the digests that no finalizer has: those of a backfill, and of nights that did not finish.
func (b *Bound) sendDigests(ctx context.Context) error {
	dates, err := b.digestsDue(ctx, b.pool)
	if err != nil || len(dates) == 0 {
		return err
	}
	return run.WithJobLock(ctx, b.pool, b.spec, func(tx pgx.Tx) error {
		for _, date := range dates {
			if err := b.digest(ctx, tx, date); err != nil {
				return err
			}
		}
		return nil
	})
}

// Unreported reports whether a digest can be written and has not been.
func (j *Job) Unreported(ctx context.Context, pool *postgres.Pool) (bool, error) {
	dates, err := j.digestsDue(ctx, pool)
	return len(dates) > 0, err
}

// digestsDue returns the recent dates whose digest can be written and has not been.
func (j *Job) digestsDue(ctx context.Context, db *postgres.Pool) (due []schedule.Date, err error) {
	if !j.hasOperators() {
		return nil, nil
	}
	dates, err := run.In(db).RecentDates(ctx, j.spec.Name)
	if err != nil {
		return nil, err
	}
	mailed, err := delivery.MailedDates(ctx, db, j.spec.Name, report.KindDigest, dates)
	dates = slices.DeleteFunc(dates, func(date schedule.Date) bool { return slices.Contains(mailed, date) })
	if err != nil || len(dates) == 0 {
		return nil, err
	}
	accounts, err := j.readAccounts(ctx, db)
	if err != nil {
		return nil, err
	}
	for _, date := range dates {
		runs, err := j.runsIfOver(ctx, db, date, accounts)
		if err != nil {
			return nil, err
		} else if runs != nil {
			due = append(due, date)
		}
	}
	return due, nil
}

// runsIfOver returns a date's runs if the night is over: every account's run has ended or is held, or the deadline has
// passed. Otherwise it returns nil. If all are held there are no figures yet, so the one digest is saved for when they
// are resumed. It also waits for later nights that are open, since they may bring the partners of records that the
// digest would call differences.
func (j *Job) runsIfOver(
	ctx context.Context, db postgres.DB, date schedule.Date, accounts []string,
) ([]run.Run, error) {
	runs, err := run.In(db).OnDate(ctx, j.spec.Name, date)
	if err != nil {
		return nil, err
	}
	unfinalized, err := run.In(db).Unfinalized(ctx, j.spec.Name)
	if err != nil {
		return nil, err
	}
	waiting := slices.ContainsFunc(unfinalized, func(r run.Run) bool { return r.State == run.Open && r.Date > date })
	allHeld := !slices.ContainsFunc(runs, func(r run.Run) bool { return r.State != run.Held })
	var due time.Time
	waiting = waiting || len(withoutRun(accounts, runs)) > 0 || allHeld
	for _, r := range runs {
		waiting = waiting || r.State == run.Open
		for _, start := range []time.Time{r.ScheduledAt, r.OpenedAt} {
			if end := start.Add(j.Deadline.Duration); end.After(due) {
				due = end
			}
		}
	}
	if now, err := postgres.Now(ctx, db); err != nil || waiting && now.Before(due) {
		return nil, err
	}
	return runs, nil
}

// digest enqueues the date's one digest if the night is over.
func (b *Bound) digest(ctx context.Context, tx pgx.Tx, date schedule.Date) error {
	runs, err := b.runsIfOver(ctx, tx, date, b.accounts)
	if err != nil || len(runs) == 0 {
		return err
	}
	d := &report.Digest{Unfinished: withoutRun(b.accounts, runs)}
	d.Accounts = int64(len(runs) + len(d.Unfinished))
	carrier := runs[0]
	ids := make([]int64, len(runs))
	for i, r := range runs {
		ids[i] = r.ID
		if r.Unfinalized() || r.State == run.Cancelled {
			d.Unfinished = append(d.Unfinished, r.Account)
		}
		// The digest counts among the reports of the run that was finalized last.
		d.Matched += r.Counts[run.Matched]
		if r.FinalizedAt != nil && (carrier.FinalizedAt == nil || r.FinalizedAt.After(*carrier.FinalizedAt)) {
			carrier = r
		}
	}
	d.Totals, err = Totals(ctx, tx, ids...)
	if err != nil {
		return err
	}
	counts, err := queries(tx).differenceCounts(ctx, b.spec.Name)
	if err != nil {
		return err
	}
	for _, c := range counts {
		if c.Type == "" {
			d.Waiting = c.Records
		} else {
			d.Open = d.Open + c.Records
			d.ByType = append(d.ByType, report.Figure{Name: c.Type, Count: c.Records})
		}
	}
	data := report.Data{Job: b.spec.Name, Date: date, Digest: d}
	if err := b.mail.TellOperators(ctx, tx, carrier.ID, report.KindDigest, data); err != nil {
		return err
	}
	return run.In(tx).Revisit(ctx, []int64{carrier.ID})
}

// Totals sums every provider record of the runs, by currency and kind.
func Totals(ctx context.Context, db postgres.DB, runs ...int64) ([]report.Total, error) {
	rows, err := queries(db).totalsOf(ctx, runs)
	totals := make([]report.Total, len(rows))
	for i, t := range rows {
		totals[i] = report.Total{
			Currency: t.Currency, Kind: t.Kind, Records: t.Records,
			Gross: money.Format(t.Gross, t.Currency), Fees: money.Format(t.Fees, t.Currency),
			Net: money.Format(t.Net, t.Currency),
		}
	}
	return totals, err
}
