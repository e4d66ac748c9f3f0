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

// Unopened returns the time since which a run has been due and has not existed. A job that has never run is not due
// until its first occurrence after it was seen.
func (j *Job) Unopened(ctx context.Context, db *postgres.Pool, now time.Time) (scheduled time.Time, err error) {
	next, _, err := j.frontier(ctx, run.In(db))
	switch {
	case err != nil || next.At.After(now):
		return time.Time{}, err
	case j.Frequent():
		return next.At, nil
	}
	return j.Latest(now).At, nil
}

// Unreported is never true of a cleanup, whose mail any process can write.
func (j *Job) Unreported(context.Context, *postgres.Pool) (bool, error) { return false, nil }

// frontier returns the first occurrence that has no run and should get one, and the newest run if there is any.
func (j *Job) frontier(ctx context.Context, store run.Store) (schedule.Occurrence, *run.Run, error) {
	newest, err := store.Newest(ctx, j.spec.Name)
	switch {
	case err != nil:
		return schedule.Occurrence{}, nil, err
	case newest == nil:
		job, err := store.Job(ctx, j.spec.Name)
		return j.Next(job.FirstSeenAt), nil, err
	case j.Frequent():
		return j.Next(newest.ScheduledAt), newest, nil
	}
	// A daily job runs once on a date, even if its time has been changed since.
	return j.LastOn(j.OnOrAfter(newest.Date.Add(1))), newest, nil
}

// OccurrenceFor returns the last occurrence that is due on a date that the user gave, or on any date if they gave none.
func (j *Job) OccurrenceFor(given schedule.Date, now time.Time) (schedule.Occurrence, error) {
	latest := j.Latest(now)
	switch {
	case given == "" || given == latest.Date:
		return latest, nil
	case j.OnOrAfter(given) != given:
		return latest, failure.InArgument(
			"--date", "%s is not scheduled on %s; the date before is %s", j.spec.Name, given, j.Previous(given))
	case given > latest.Date:
		first := j.Next(j.At(j.Previous(given)))
		return latest, failure.InArgument(
			"--date", "the run of %s is not due until %s", given, first.At.Format(time.RFC3339))
	}
	return j.LastOn(given), nil
}

// Launch works the run that the request means, after any earlier run that is still open.
func (b *Bound) Launch(
	ctx context.Context, runner run.Runner, request run.Request, now time.Time,
) (launched run.Launched, err error) {
	wanted, err := b.OccurrenceFor(request.From, now)
	if err != nil {
		return launched, err
	}
	for {
		var r run.Run
		var inTheWay bool
		err := run.WithJobLock(ctx, b.pool, b.spec, func(tx pgx.Tx) (err error) {
			r, inTheWay, err = b.open(ctx, tx, wanted, request)
			if err == nil && !inTheWay && request.WarningsWaived != nil && b.warns() {
				err = run.In(tx).WaiveWarnings(ctx, r, *request.WarningsWaived)
			}
			if err != nil || !request.NoReports {
				return err
			}
			return run.In(tx).Quieten(ctx, r)
		})
		if err != nil {
			return launched, err
		}
		launched.Keys = []string{r.Key}
		launched.Opened = !inTheWay
		if !r.Unfinalized() {
			launched.Ended = launched.Keys
		}
		r, err = runner.Work(ctx, b, r)
		if err != nil || !inTheWay || r.Unfinalized() {
			return launched, err
		}
	}
}

// open finds or creates the run for an occurrence. If another run must be finalized first, it returns that one and says
// that it is in the way.
func (j *Job) open(
	ctx context.Context, tx pgx.Tx, o schedule.Occurrence, request run.Request,
) (r run.Run, inTheWay bool, err error) {
	store := run.In(tx)
	key := j.spec.Key(o, "")
	unfinalized, err := store.Unfinalized(ctx, j.spec.Name)
	if err != nil {
		return r, false, err
	}
	if len(unfinalized) > 0 && (request.Again || !j.isNewer(unfinalized[0], o)) {
		return unfinalized[0], unfinalized[0].FirstKey() != key, nil
	}
	revisions, err := store.Revisions(ctx, key)
	if err != nil {
		return r, false, err
	}
	if len(revisions) > 0 {
		r = revisions[len(revisions)-1]
	}
	switch {
	case request.Again && len(revisions) > 0:
		r, err = run.Create(ctx, tx, j.spec, r.Again(), run.Open)
	case len(revisions) == 0 || r.State == run.Skipped:
		r, err = j.openFirst(ctx, tx, o, request)
	}
	return r, false, err
}

func (j *Job) isNewer(r run.Run, o schedule.Occurrence) bool {
	if j.Frequent() {
		return r.ScheduledAt.After(o.At)
	}
	return r.Date > o.Date
}

// openFirst creates an occurrence's first run, and records those that were missed since the last one as skipped.
func (j *Job) openFirst(ctx context.Context, tx pgx.Tx, o schedule.Occurrence, request run.Request) (run.Run, error) {
	next, newest, err := j.frontier(ctx, run.In(tx))
	switch {
	case err != nil:
		return run.Run{}, err
	case newest == nil || !j.isNewer(*newest, o) || request.Again:
	case request.From == "":
		return *newest, nil // Another launch has opened a later run since this one began.
	default:
		return run.Run{}, failure.InArgument("--date",
			"%s is older than the newest run, %s, which has taken whatever had expired by then; --again runs it anyway",
			o.Date, newest.Date)
	}
	for ; next.At.Before(o.At); next = j.Next(next.At) {
		skipped := j.manifest(next)
		if j.Frequent() { // One entry stands for all that were missed.
			next = j.Schedule.Before(o)
			skipped.Date = next.Date
			skipped.WindowEnd = next.At
			skipped.ScheduledAt = next.At
		}
		if _, err := run.Create(ctx, tx, j.spec, skipped, run.Skipped); err != nil {
			return run.Run{}, err
		}
	}
	return run.Create(ctx, tx, j.spec, j.manifest(o), run.Open)
}

// manifest gives a run the window from the previous occurrence to its own cutoff.
func (j *Job) manifest(o schedule.Occurrence) run.Manifest {
	return run.Manifest{Date: o.Date, WindowStart: j.Schedule.Before(o).At, WindowEnd: o.At, ScheduledAt: o.At}
}
