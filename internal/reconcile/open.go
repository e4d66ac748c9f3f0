package reconcile

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// maxBackfill is the most days that one command opens.
const maxBackfill = 1000

// Unopened returns the scheduled time of the latest night if it is due by now and has no run. A job that has never run
// is not due until its first occurrence after it was seen.
func (j *Job) Unopened(ctx context.Context, db *postgres.Pool, now time.Time) (scheduled time.Time, err error) {
	store := run.In(db)
	latest := j.Latest(now).Date
	newest, err := store.Newest(ctx, j.spec.Name)
	if err != nil {
		return time.Time{}, err
	}
	if newest == nil {
		job, err := store.Job(ctx, j.spec.Name)
		if err != nil || j.Next(job.FirstSeenAt).Date > latest {
			return time.Time{}, err
		}
		return j.At(latest), nil
	}
	if newest.Date >= latest {
		return time.Time{}, nil
	}
	runs, err := store.OnDate(ctx, j.spec.Name, latest.Add(-1))
	if err != nil {
		return time.Time{}, err
	}
	accounts, err := j.readAccounts(ctx, db)
	if err != nil || len(withoutRun(accounts, runs)) == 0 {
		return time.Time{}, err
	}
	return j.At(latest), nil
}

func withoutRun(accounts []string, runs []run.Run) []string {
	have := make(map[string]bool, len(runs))
	for _, r := range runs {
		have[r.Account] = true
	}
	return slices.DeleteFunc(slices.Clone(accounts), func(account string) bool { return have[account] })
}

// AccountsAtOnce is how many accounts one process works at a time.
const AccountsAtOnce = 4

// Launch works the runs that the request means, several accounts at a time, and then writes the digests that are due.
// With no dates the request means the latest day and any that were missed.
func (b *Bound) Launch(
	ctx context.Context, runner run.Runner, request run.Request, now time.Time,
) (launched run.Launched, err error) {
	runs, err := b.open(ctx, request, now)
	if err == nil && len(runs) == 0 && !request.Again {
		launched.Ended, err = b.ended(ctx, request, now)
	}
	if err != nil {
		return launched, err
	}
	launched.Opened = true
	byAccount := map[string][]run.Run{}
	for _, r := range runs {
		launched.Keys = append(launched.Keys, r.Key)
		byAccount[r.Account] = append(byAccount[r.Account], r)
	}
	var errs failure.Gravest
	var accounts errgroup.Group
	accounts.SetLimit(AccountsAtOnce)
	for _, account := range slices.Sorted(maps.Keys(byAccount)) {
		accounts.Go(func() error {
			b.workAccount(ctx, runner, byAccount[account], &errs)
			return nil
		})
	}
	_ = accounts.Wait() // Their errors are in errs.
	if ctx.Err() == nil {
		errs.Add(b.sendDigests(ctx))
	}
	return launched, errs.Err()
}

// ended names a run of the last date that a request means, for when the request has found nothing to do.
func (b *Bound) ended(ctx context.Context, request run.Request, now time.Time) ([]string, error) {
	runs, err := run.In(b.pool).OnDate(ctx, b.spec.Name, cmp.Or(request.To, b.Latest(now).Date.Add(-1)))
	for _, r := range runs {
		if !r.Unfinalized() && !r.Replaced && (request.Account == "" || r.Account == request.Account) {
			return []string{r.Key}, err
		}
	}
	return nil, err
}

// workAccount works one account's runs from the oldest, unless another runner has that account.
func (b *Bound) workAccount(ctx context.Context, runner run.Runner, runs []run.Run, errs *failure.Gravest) {
	for _, r := range runs {
		_, err := runner.Work(ctx, b, r)
		if errors.Is(err, run.ErrClaimed) {
			return
		}
		errs.Add(err)
	}
}

// open creates the requested runs that are missing, and returns those that are not finalized, oldest first.
func (b *Bound) open(ctx context.Context, s run.Request, now time.Time) ([]run.Run, error) {
	accounts := b.accounts
	if s.Account != "" {
		accounts = []string{s.Account}
		if !slices.Contains(b.accounts, s.Account) {
			return nil, failure.InArgument("--account", "%s has no account %q", b.spec.Name, s.Account)
		}
	}
	wanted, err := b.wanted(ctx, s, accounts, now)
	if err != nil {
		return nil, err
	}
	for some := range slices.Chunk(wanted, 200) {
		err := run.WithJobLock(ctx, b.pool, b.spec, func(tx pgx.Tx) error {
			for _, w := range some {
				m := run.Manifest{Date: w.Date, Account: w.Account, ScheduledAt: b.At(b.OnOrAfter(w.Date.Add(1)))}
				m.WindowStart, m.WindowEnd = b.Zone.Day(w.Date)
				err := b.openDay(ctx, tx, m)
				if err == nil && s.Again {
					err = b.openAgain(ctx, tx, m)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	runs, err := run.In(b.pool).Unfinalized(ctx, b.spec.Name)
	return slices.DeleteFunc(runs, func(r run.Run) bool {
		return s.Account != "" && r.Account != s.Account || s.From != "" && (r.Date < s.From || r.Date > s.To)
	}), err
}

// openDay creates a day's run unless the day has one. The window starts where the account's previous one ended, so
// that a change of time zone neither skips an hour nor reads one twice.
func (b *Bound) openDay(ctx context.Context, tx pgx.Tx, m run.Manifest) error {
	dayBefore := m.WindowStart.Add(-schedule.Day)
	dayAfter := m.WindowEnd.Add(schedule.Day)
	near, err := run.In(tx).Overlapping(ctx, b.spec.Name, m.Account, dayBefore, dayAfter)
	if err != nil {
		return err
	}
	closed := false
	for _, r := range near {
		switch {
		case r.Date == m.Date:
			return nil
		case r.Date == m.Date.Add(-1), r.Date < m.Date && r.WindowEnd.After(m.WindowStart):
			m.WindowStart = r.WindowEnd
		case r.Date == m.Date.Add(1) && !closed:
			m.WindowEnd, closed = r.WindowStart, true
		}
	}
	if m.WindowStart.Before(m.WindowEnd) {
		_, err = b.create(ctx, tx, m)
	}
	return err
}

// openAgain creates a further run for each of the day's windows whose last run has ended.
func (b *Bound) openAgain(ctx context.Context, tx pgx.Tx, day run.Manifest) error {
	runs, err := run.In(tx).Overlapping(ctx, b.spec.Name, day.Account, day.WindowStart, day.WindowEnd)
	if err != nil {
		return err
	}
	for i, r := range runs {
		isLast := i+1 == len(runs) || !runs[i+1].WindowStart.Equal(r.WindowStart)
		if r.Date != day.Date || !isLast || r.Unfinalized() {
			continue
		}
		if _, err := b.create(ctx, tx, r.Again()); err != nil {
			return err
		}
	}
	return nil
}

// create opens a run. The digest is owed from now on, so that operators hear of a run that never ends.
func (b *Bound) create(ctx context.Context, tx pgx.Tx, m run.Manifest) (run.Run, error) {
	r, err := run.Create(ctx, tx, b.spec, m, run.Open)
	if err != nil {
		return r, err
	}
	return r, b.oweDigest(ctx, tx, r, news{})
}

// missed returns the days up to the latest that have no run.
func (b *Bound) missed(ctx context.Context, accounts []string, now time.Time) ([]run.AccountDate, error) {
	store := run.In(b.pool)
	job, err := store.Job(ctx, b.spec.Name)
	if err != nil {
		return nil, err
	}
	newest, err := store.Newest(ctx, b.spec.Name)
	if err != nil {
		return nil, err
	}
	// An occurrence covers every day since the one before, so a weekday schedule leaves no weekend out.
	latest := b.Latest(now).Date
	seen := b.Latest(job.FirstSeenAt).Date
	fresh := min(b.Previous(latest), seen)
	if newest != nil {
		fresh = min(b.Previous(latest), newest.Date.Add(1))
	}
	return store.Missed(ctx, run.MissedQuery{
		Job: b.spec.Name, Accounts: accounts, Seen: seen, Fresh: fresh, Latest: latest.Add(-1),
	})
}

// wanted returns the days that a request means.
func (b *Bound) wanted(
	ctx context.Context, s run.Request, accounts []string, now time.Time,
) ([]run.AccountDate, error) {
	if s.From == "" && !s.Again {
		return b.missed(ctx, accounts, now)
	}
	if s.From == "" { // These are the days that the latest occurrence covers.
		latest := b.Latest(now).Date
		s.From = b.Previous(latest)
		s.To = latest.Add(-1)
	}
	if _, end := b.Zone.Day(s.To); end.After(now) {
		return nil, failure.InArgument(
			"--date", "the window of %s has not closed; it ends at %s", s.To, end.Format(time.RFC3339),
		)
	}
	if s.To < s.From || s.From.Add(maxBackfill) <= s.To {
		return nil, failure.InArgument("--from", "must not be after --to, nor %d days or more before it", maxBackfill)
	}
	var wanted []run.AccountDate
	for date := s.From; date <= s.To; date = date.Add(1) {
		for _, account := range accounts {
			wanted = append(wanted, run.AccountDate{Account: account, Date: date})
		}
	}
	return wanted, nil
}
