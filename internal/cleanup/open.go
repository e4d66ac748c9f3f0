package cleanup

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Unopened returns the scheduled time of the latest run if it is due by now and does not exist. A job that has never
// run is not due until its first occurrence after it was seen.
func (j *Job) Unopened(ctx context.Context, db *pgxpool.Pool, now time.Time) (scheduled time.Time, err error) {
	next, _, err := j.frontier(ctx, run.New(db))
	if latest := j.Latest(now); err == nil && next <= latest {
		return j.At(latest), nil
	}
	return time.Time{}, err
}

// frontier returns the first date that has no run and should get one, and the newest that has one.
func (j *Job) frontier(ctx context.Context, q *run.Queries) (next, newest schedule.Date, err error) {
	runs, err := q.RunNewest(ctx, j.spec.Name)
	if err != nil {
		return "", "", err
	}
	if len(runs) > 0 {
		return j.OnOrAfter(runs[0].Date.Add(1)), runs[0].Date, nil
	}
	job, err := q.JobStatus(ctx, j.spec.Name)
	return j.Next(job.FirstSeenAt), "", err
}

// DateFor checks a date that the user gave, or picks the latest that is due if they gave none.
func (j *Job) DateFor(given schedule.Date, now time.Time) (schedule.Date, error) {
	switch {
	case given == "":
		return j.Latest(now), nil
	case j.OnOrAfter(given) != given:
		return "", exit.Setting("--date", "%s is not scheduled on %s; the date before is %s", j.spec.Name, given, j.Previous(given))
	case j.At(given).After(now):
		return "", exit.Setting("--date", "the run of %s is not due until %s", given, j.At(given).Format(time.RFC3339))
	}
	return given, nil
}

// Open finds or creates the run for a date, and records the dates missed since the last one as skipped. If an earlier
// run is not finalized, Open returns that one instead, since it comes first.
func (j *Job) Open(ctx context.Context, pool *pgxpool.Pool, date schedule.Date) (r run.Run, err error) {
	err = postgres.Tx(ctx, pool, j.scanLimits(false), func(tx pgx.Tx) error {
		q := run.New(tx)
		if err := postgres.New(tx).LockName(ctx, "job "+j.spec.Name); err != nil {
			return err
		}
		if unfinalized, err := q.RunsUnfinalized(ctx, j.spec.Name); err != nil {
			return err
		} else if len(unfinalized) > 0 && unfinalized[0].Date <= date {
			r = unfinalized[0]
			return nil
		}
		r, err = q.RunByKey(ctx, run.Key(j.spec.Name, date, ""))
		if !errors.Is(err, pgx.ErrNoRows) && r.State != run.Skipped {
			return err
		}
		next, newest, err := j.frontier(ctx, q)
		if err != nil {
			return err
		}
		if date < newest {
			return exit.Setting("--date", "%s is older than the newest run, %s, which has taken whatever had expired by then", date, newest)
		}
		for ; next < date; next = j.OnOrAfter(next.Add(1)) {
			if _, err := run.Create(ctx, tx, j.spec, j.manifest(next), run.Skipped); err != nil {
				return err
			}
		}
		r, err = run.Create(ctx, tx, j.spec, j.manifest(date), run.Open)
		return err
	})
	return r, err
}

// manifest gives a run the window from the previous occurrence to its own cutoff.
func (j *Job) manifest(date schedule.Date) run.Manifest {
	at := j.At(date)
	return run.Manifest{Date: date, WindowStart: j.At(j.Previous(date)), WindowEnd: at, ScheduledAt: at}
}
