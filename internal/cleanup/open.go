package cleanup

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Unopened returns the scheduled time of the latest run if it is due by now and does not exist. A job that has never
// run is not due until its first occurrence after it was seen.
func (j *Job) Unopened(ctx context.Context, db *postgres.Pool, now time.Time) (scheduled time.Time, err error) {
	next, _, err := j.frontier(ctx, run.In(db))
	if latest := j.Latest(now); err == nil && next <= latest {
		return j.At(latest), nil
	}
	return time.Time{}, err
}

// Unreported is never true of a cleanup, whose finalizer writes its mail.
func (j *Job) Unreported(context.Context, *postgres.Pool) (bool, error) { return false, nil }

// frontier returns the first date that has no run and should get one, and the newest that has one.
func (j *Job) frontier(ctx context.Context, store run.Store) (next, newest schedule.Date, err error) {
	last, err := store.Newest(ctx, j.spec.Name)
	if err != nil {
		return "", "", err
	}
	if last != nil {
		return j.OnOrAfter(last.Date.Add(1)), last.Date, nil
	}
	job, err := store.Job(ctx, j.spec.Name)
	return j.Next(job.FirstSeenAt), "", err
}

// DateFor checks a date that the user gave, or picks the latest that is due if they gave none.
func (j *Job) DateFor(given schedule.Date, now time.Time) (schedule.Date, error) {
	switch {
	case given == "":
		return j.Latest(now), nil
	case j.OnOrAfter(given) != given:
		return "", failure.InArgument(
			"--date", "%s is not scheduled on %s; the date before is %s", j.spec.Name, given, j.Previous(given),
		)
	case j.At(given).After(now):
		return "", failure.InArgument(
			"--date", "the run of %s is not due until %s", given, j.At(given).Format(time.RFC3339),
		)
	}
	return given, nil
}

// Launch works the run for the request's date, or for the latest that is due, after any earlier run that is still
// open. It returns the key of the last run that it looked at.
func (b *Bound) Launch(ctx context.Context, runner run.Runner, request run.Request, now time.Time) ([]string, error) {
	date, err := b.DateFor(request.From, now)
	if err != nil {
		return nil, err
	}
	for {
		var r run.Run
		err := run.WithJobLock(ctx, b.pool, b.spec, func(tx pgx.Tx) (err error) {
			r, err = b.open(ctx, tx, date)
			if err != nil || !request.NoReports {
				return err
			}
			return run.In(tx).Quieten(ctx, r)
		})
		if err != nil {
			return nil, err
		}
		r, err = runner.Work(ctx, b, r)
		if err != nil || r.Date == date || r.Unfinalized() {
			return []string{r.Key}, err
		}
	}
}

// open finds or creates the run for a date, and records the dates missed since the last one as skipped. If an earlier
// run is not finalized, it returns that one instead, since it comes first.
func (j *Job) open(ctx context.Context, tx pgx.Tx, date schedule.Date) (run.Run, error) {
	store := run.In(tx)
	unfinalized, err := store.Unfinalized(ctx, j.spec.Name)
	if err != nil {
		return run.Run{}, err
	}
	if len(unfinalized) > 0 && unfinalized[0].Date <= date {
		return unfinalized[0], nil
	}
	r, err := store.Find(ctx, run.Key(j.spec.Name, date, ""))
	if !failure.Is(err, failure.NotFound) && r.State != run.Skipped {
		return r, err
	}
	next, newest, err := j.frontier(ctx, store)
	if err != nil {
		return r, err
	}
	if date < newest {
		return r, failure.InArgument("--date",
			"%s is older than the newest run, %s, which has taken whatever had expired by then", date, newest)
	}
	for ; next < date; next = j.OnOrAfter(next.Add(1)) {
		if _, err := run.Create(ctx, tx, j.spec, j.manifest(next), run.Skipped); err != nil {
			return r, err
		}
	}
	return run.Create(ctx, tx, j.spec, j.manifest(date), run.Open)
}

// manifest gives a run the window from the previous occurrence to its own cutoff.
func (j *Job) manifest(date schedule.Date) run.Manifest {
	at := j.At(date)
	return run.Manifest{Date: date, WindowStart: j.At(j.Previous(date)), WindowEnd: at, ScheduledAt: at}
}
