package monitor

import (
	"cmp"
	"context"
	"time"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Settled is how many of a run's reports were settled in one second.
type Settled = burnDownRow

// BurnDown returns when a run's reports were settled.
func (m *Monitor) BurnDown(ctx context.Context, runID int64) ([]Settled, error) {
	return queries(m.Pool).burnDown(ctx, runID)
}

// Run describes one run.
func (m *Monitor) Run(ctx context.Context, key string) (RunStatus, error) {
	r, err := run.In(m.Pool).Find(ctx, key)
	if err != nil {
		return RunStatus{}, err
	}
	runs, err := m.describeNow(ctx, []int64{r.ID})
	if err != nil {
		return RunStatus{}, err
	}
	return runs[0], nil
}

// Named describes those of the named runs that exist.
func (m *Monitor) Named(ctx context.Context, keys ...string) ([]RunStatus, error) {
	ids, err := queries(m.Pool).runsByKey(ctx, keys)
	if err != nil {
		return nil, err
	}
	return m.describeNow(ctx, ids)
}

// RunFilter picks runs. What it leaves empty does not narrow it. The account is a provider's.
type RunFilter struct {
	Job, Account string
	Date         schedule.Date
}

// Runs describes a part of the matching runs, newest first, and counts them all.
func (m *Monitor) Runs(ctx context.Context, f RunFilter, part postgres.Part) ([]RunStatus, int64, error) {
	q := queries(m.Pool)
	total, err := q.runsOfJobCount(ctx, runsOfJobCountParams{Job: f.Job, Account: f.Account, Date: string(f.Date)})
	if err != nil {
		return nil, 0, err
	}
	ids, err := q.runsOfJob(ctx,
		runsOfJobParams{Job: f.Job, Account: f.Account, Date: string(f.Date), Skip: part.Skip, Most: part.Most})
	if err != nil {
		return nil, 0, err
	}
	runs, err := m.describeNow(ctx, ids)
	return runs, total, err
}

// DayTotal sums up a job's runs on one date. Its total is that of the kind's headline counter.
type DayTotal = daysOfJobRow

// History sums up those of a job's last so many days that have a run, oldest first.
func (m *Monitor) History(ctx context.Context, job string, kind run.Traits, days int) ([]DayTotal, error) {
	return queries(m.Pool).daysOfJob(ctx, daysOfJobParams{Job: job, Counter: string(kind.Headline), Days: days})
}

func (m *Monitor) describeNow(ctx context.Context, ids []int64) ([]RunStatus, error) {
	now, err := postgres.Now(ctx, m.Pool)
	if err != nil {
		return nil, err
	}
	return m.describe(ctx, queries(m.Pool), now, ids)
}

func (m *Monitor) spec(job string) run.Spec {
	for _, j := range m.Jobs {
		if j.Spec().Name == job {
			return j.Spec()
		}
	}
	return run.Spec{Settings: run.DefaultSettings()}
}

func (m *Monitor) describe(ctx context.Context, q *querySet, now time.Time, ids []int64) ([]RunStatus, error) {
	rows, err := q.runsDescribe(ctx, ids)
	if err != nil {
		return nil, err
	}
	runs := make([]RunStatus, len(rows))
	working := map[int64]*RunStatus{}
	for i, row := range rows {
		stored := run.Run(row.Run)
		spec := m.spec(stored.Job)
		kind, err := m.Kinds.Of(stored)
		if err != nil {
			return nil, err
		}
		runs[i] = newRunStatus(row, spec, kind)
		r := &runs[i]
		if kept, _ := stored.Counts.Kept(); kept > 0 {
			r.Cause = stored.Cause
		}
		if stored.MailAt != nil && (stored.AwaitsMail || r.Reports.Expected > 0) {
			r.Deadline = stored.MailAt.Add(spec.Deadline.Duration)
		}
		if stored.AwaitsMail {
			r.Note = "its mail waits for the other jobs that share it"
		}
		if stored.Unfinalized() {
			working[r.ID] = r
			r.pace = pace{since: now, lastAt: *cmp.Or(stored.ResumedAt, &stored.OpenedAt)}
		} else if r.Reports.Pending > 0 {
			if err := measureDelivery(ctx, q, now, row.QueuedAt, spec, r); err != nil {
				return nil, err
			}
		}
	}
	if err := measureWork(ctx, q, now, working); err != nil {
		return nil, err
	}
	for i := range runs {
		runs[i].Summary = runs[i].kind.Summarize(runs[i].stored)
	}
	return runs, nil
}

// newRunStatus shares its counts with the stored run, so that what is measured later shows in both.
func newRunStatus(row runsDescribeRow, spec run.Spec, kind run.Kind) RunStatus {
	r := run.Run(row.Run)
	return RunStatus{
		ID: r.ID, Key: r.Key, Job: r.Job, Kind: r.Kind, Date: r.Date, State: r.State, Counts: r.Counts,
		Revision: r.Revision, Replaced: r.Replaced,
		Hold: r.Hold, Holder: row.Holder, WindowStart: r.WindowStart, WindowEnd: r.WindowEnd,
		Reports: Reports{
			Expected: row.Expected, Pending: row.Pending, Sent: row.Sent, Failed: row.Failed,
			Uncertain: row.Uncertain, Cancelled: row.Cancelled, Resent: row.Resent,
		},
		ScheduledAt: r.ScheduledAt, StartedAt: r.StartedAt, FinalizedAt: r.FinalizedAt, FinishedAt: r.FinishedAt,

		Deadline:          r.ScheduledAt.Add(spec.Deadline.Duration),
		TriggerLagSeconds: run.Seconds(&r.ScheduledAt, r.StartedAt),
		WorkSeconds:       run.Seconds(r.StartedAt, r.FinalizedAt),
		DeliverySeconds:   run.Seconds(r.FinalizedAt, r.FinishedAt),

		Staggered: spec.Staggered, Zone: spec.Zone, Traits: kind.Traits(), kind: kind, stored: r,
	}
}
