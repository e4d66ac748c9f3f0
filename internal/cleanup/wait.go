package cleanup

import (
	"context"
	"slices"
	"time"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// wait is what a mail waits for: the last run of the day of each of its jobs, until its deadline.
type wait struct {
	// Ends is the latest of those runs' times, and Deadline counts from it.
	Ends     time.Time     `json:"ends"`
	Deadline time.Duration `json:"deadline"`
	For      []lastRun     `json:"for"`
}

// lastRun is a job's last occurrence on a date.
type lastRun struct {
	Job      string        `json:"job"`
	Date     schedule.Date `json:"date"`
	At       time.Time     `json:"at"`
	Frequent bool          `json:"frequent,omitempty"`
}

func (w *wait) add(j *Job, o schedule.Occurrence) {
	w.For = append(w.For, lastRun{Job: j.spec.Name, Date: o.Date, At: o.At, Frequent: j.Frequent()})
	if o.At.After(w.Ends) {
		w.Ends = o.At
	}
}

// ownWait waits only for the job's own day to end.
func (j *Job) ownWait(r run.Run) wait {
	w := wait{Deadline: j.Deadline.Duration}
	if j.isLastOfDay(r) {
		w.add(j, schedule.Occurrence{Date: r.Date, At: r.ScheduledAt})
	} else {
		w.add(j, j.LastOn(r.Date))
	}
	return w
}

// reportWait also waits for the jobs that share the report and are scheduled on the date.
func (j *Job) reportWait(r run.Run) wait {
	w := j.ownWait(r)
	for _, other := range j.sharers {
		if other != j && other.OnOrAfter(r.Date) == r.Date {
			w.add(other, other.LastOn(r.Date))
		}
	}
	return w
}

// summaryWait also waits for the jobs whose day ends at the same instant.
func (j *Job) summaryWait(r run.Run) wait {
	w := j.ownWait(r)
	for _, other := range j.all {
		if last := other.LastOn(other.Latest(w.Ends).Date); other != j && last.At.Equal(w.Ends) {
			w.add(other, last)
		}
	}
	return w
}

// standing is how far a job has got with its last run of a day. Its values are what a summary says of the job.
type standing string

const (
	dayEnded   standing = ""
	jobPaused  standing = "paused"
	runHeld    standing = "held"
	runOpen    standing = "still running"
	runDue     standing = "has not run"
	jobUnknown standing = "has not run; it is new"
)

// standing also returns the run that is in the way, if there is one.
func (l lastRun) standing(ctx context.Context, store run.Store) (standing, *run.Run, error) {
	state, err := store.Job(ctx, l.Job)
	if failure.Is(err, failure.NotFound) {
		return jobUnknown, nil, nil
	}
	if err != nil {
		return "", nil, err
	}
	// The newest run is read first. One that is opened just afterwards is then seen as unfinalized, and never as ended.
	newest, err := store.Newest(ctx, l.Job)
	if err != nil {
		return "", nil, err
	}
	unfinalized, err := store.Unfinalized(ctx, l.Job)
	inTheWay := len(unfinalized) > 0 && unfinalized[0].Date <= l.Date
	switch {
	case inTheWay && unfinalized[0].State == run.Held:
		return runHeld, &unfinalized[0], err
	case !inTheWay && newest != nil && l.isReachedBy(*newest):
		return dayEnded, nil, err
	case state.Paused:
		return jobPaused, nil, err
	case inTheWay:
		return runOpen, &unfinalized[0], err
	case newest == nil && state.FirstSeenAt.After(l.At):
		return jobUnknown, nil, err
	}
	return runDue, nil, err
}

func (l lastRun) isReachedBy(r run.Run) bool {
	if l.Frequent {
		return !r.ScheduledAt.Before(l.At)
	}
	return r.Date >= l.Date
}

// isOver reports whether a period has nothing more to wait for. Until its deadline it waits for every job that is not
// paused. If its runs began only after the deadline, as after an outage, it waits one more deadline for the jobs that
// can still be expected, so that they too share one mail.
func isOver(ctx context.Context, db postgres.DB, p period) (bool, error) {
	now, err := postgres.Now(ctx, db)
	if err != nil {
		return false, err
	}
	w := p.Newest().Terms.Wait
	for _, e := range p {
		w.Deadline = min(w.Deadline, e.Terms.Wait.Deadline)
	}
	awaited := []standing{runOpen, runDue, runHeld, jobUnknown}
	if due := w.Ends.Add(w.Deadline); !now.Before(due) {
		first := slices.MinFunc(p, func(a, b entry) int { return a.OpenedAt.Compare(b.OpenedAt) })
		beganLate := first.Revision == 1 && first.OpenedAt.After(due)
		if !beganLate || now.Sub(first.OpenedAt) >= w.Deadline {
			return true, nil
		}
		awaited = []standing{runOpen, runDue}
	}
	for _, last := range w.For {
		standing, _, err := last.standing(ctx, run.In(db))
		// A job that is paused in the middle of its day may yet go on, and its accounts get one mail a day.
		if standing == jobPaused && now.Before(last.At) || err != nil || slices.Contains(awaited, standing) {
			return false, err
		}
	}
	return true, nil
}
