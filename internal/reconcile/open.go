package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// ErrConflict means that a manifest contradicts one that exists.
var ErrConflict = errors.New("manifest conflict")

// maxBackfill is the most days that one command opens.
const maxBackfill = 1000

// Unopened returns the scheduled time of the latest night if it is due by now and has no run. A job that has never run
// is not due until its first occurrence after it was seen.
func (j *Job) Unopened(ctx context.Context, db *pgxpool.Pool, now time.Time) (scheduled time.Time, err error) {
	q, latest := run.New(db), j.Latest(now)
	newest, err := q.RunNewest(ctx, j.spec.Name)
	if err != nil {
		return time.Time{}, err
	}
	if len(newest) == 0 {
		if job, err := q.JobStatus(ctx, j.spec.Name); err != nil || j.Next(job.FirstSeenAt) > latest {
			return time.Time{}, err
		}
		return j.At(latest), nil
	} else if newest[0].Date >= latest {
		return time.Time{}, nil
	}
	runs, err := q.RunsOnDate(ctx, run.RunsOnDateParams{Job: j.spec.Name, Date: latest.Add(-1)})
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

// Selection is which runs a command means. With no dates it means the latest night and any that were missed.
type Selection struct {
	From, To schedule.Date
	Account  string
}

// Open creates the selected runs that are missing, and returns those that are not finalized, oldest first.
func (b *Bound) Open(ctx context.Context, s Selection, now time.Time) ([]run.Run, error) {
	accounts := b.accounts
	if s.Account != "" {
		if accounts = []string{s.Account}; !slices.Contains(b.accounts, s.Account) {
			return nil, exit.Setting("--account", "%s has no account %q", b.spec.Name, s.Account)
		}
	}
	wanted, err := b.wanted(ctx, s, accounts, now)
	if err != nil {
		return nil, err
	}
	for some := range slices.Chunk(wanted, 200) {
		err := b.locked(ctx, func(tx pgx.Tx) error {
			for _, w := range some {
				m := run.Manifest{Date: w.Date, Account: w.Account, ScheduledAt: b.At(b.OnOrAfter(w.Date.Add(1)))}
				m.WindowStart, m.WindowEnd = b.Zone.Day(w.Date)
				if err := b.openDay(ctx, tx, m); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	runs, err := run.New(b.pool).RunsUnfinalized(ctx, b.spec.Name)
	return slices.DeleteFunc(runs, func(r run.Run) bool {
		return s.Account != "" && r.Account != s.Account || s.From != "" && (r.Date < s.From || r.Date > s.To)
	}), err
}

// openDay creates a day's run unless the day has one. The window starts where the account's previous one ended, so
// that a change of time zone neither skips an hour nor reads one twice.
func (b *Bound) openDay(ctx context.Context, tx pgx.Tx, m run.Manifest) error {
	near, err := run.New(tx).RunsOverlapping(ctx, run.RunsOverlappingParams{
		Job: b.spec.Name, Account: m.Account, WindowStart: m.WindowStart.Add(-schedule.Day), WindowEnd: m.WindowEnd.Add(schedule.Day),
	})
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
		_, err = run.Create(ctx, tx, b.spec, m, run.Open)
	}
	return err
}

func (b *Bound) wanted(ctx context.Context, s Selection, accounts []string, now time.Time) ([]datesMissedRow, error) {
	if s.From == "" {
		job, err := run.New(b.pool).JobStatus(ctx, b.spec.Name)
		if err != nil {
			return nil, err
		}
		newest, err := run.New(b.pool).RunNewest(ctx, b.spec.Name)
		if err != nil {
			return nil, err
		}
		// An occurrence covers every day since the one before, so a weekday schedule leaves no weekend out.
		latest := b.Latest(now)
		fresh := min(b.Previous(latest), b.Latest(job.FirstSeenAt))
		if len(newest) > 0 {
			fresh = min(b.Previous(latest), newest[0].Date.Add(1))
		}
		return New(b.pool).datesMissed(ctx, datesMissedParams{
			Job: b.spec.Name, Accounts: accounts, Seen: b.Latest(job.FirstSeenAt), Fresh: fresh, Latest: latest.Add(-1),
		})
	}
	if _, end := b.Zone.Day(s.To); end.After(now) {
		return nil, exit.Setting("--date", "the window of %s has not closed; it ends at %s", s.To, end.Format(time.RFC3339))
	}
	if s.To < s.From || s.From.Add(maxBackfill) <= s.To {
		return nil, exit.Setting("--from", "must not be after --to, nor %d days or more before it", maxBackfill)
	}
	var wanted []datesMissedRow
	for date := s.From; date <= s.To; date = date.Add(1) {
		for _, account := range accounts {
			wanted = append(wanted, datesMissedRow{Account: account, Date: date})
		}
	}
	return wanted, nil
}

func (b *Bound) locked(ctx context.Context, work func(pgx.Tx) error) error {
	return postgres.Tx(ctx, b.pool, b.limits(false), func(tx pgx.Tx) error {
		if err := postgres.New(tx).LockName(ctx, "job "+b.spec.Name); err != nil {
			return err
		}
		return work(tx)
	})
}

// Put creates the run that a client describes, or finds it if it exists just so.
func (b *Bound) Put(ctx context.Context, m run.Manifest) (r run.Run, created bool, err error) {
	now, err := postgres.New(b.pool).Now(ctx)
	if err != nil {
		return r, false, err
	}
	m.WindowStart, m.WindowEnd = m.WindowStart.Truncate(time.Microsecond), m.WindowEnd.Truncate(time.Microsecond)
	m.Date, m.ScheduledAt = b.Zone.Date(m.WindowStart), now
	err = b.locked(ctx, func(tx pgx.Tx) error {
		q := run.New(tx)
		if r, err = q.RunByKey(ctx, m.Key); err == nil {
			if r.Job == b.spec.Name && r.Account == m.Account && r.SchemaVersion == m.SchemaVersion &&
				r.WindowStart.Equal(m.WindowStart) && r.WindowEnd.Equal(m.WindowEnd) {
				return nil
			}
			return fmt.Errorf("%w: this key names a run with another account, window or schema_version", ErrConflict)
		} else if !errors.Is(err, pgx.ErrNoRows) {
			return err
		}
		switch {
		case !slices.Contains(b.accounts, m.Account):
			return exit.Setting("account_id", "is not among the accounts of %s", b.spec.Name)
		case m.WindowStart.Year() < 1970 || !m.WindowStart.Before(m.WindowEnd):
			return exit.Setting("window_start", "must be given, and be before window_end")
		case m.WindowEnd.After(now):
			return exit.Setting("window_end", "the window has not closed")
		}
		others, err := q.RunsOverlapping(ctx, run.RunsOverlappingParams{
			Job: b.spec.Name, Account: m.Account, WindowStart: m.WindowStart, WindowEnd: m.WindowEnd,
		})
		if err != nil {
			return err
		} else if len(others) > 0 {
			return fmt.Errorf("%w: the run %s covers some or all of this window", ErrConflict, others[0].Key)
		}
		r, err = run.Create(ctx, tx, b.spec, m, run.Open)
		created = true
		return err
	})
	return r, created, err
}
