package monitor

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// rateWindow is how far back a rate is measured.
const rateWindow = 5 * time.Minute

// RunStatus is a run as operators see it. Its JSON form is a contract.
type RunStatus struct {
	ID    int64         `json:"-"`
	Key   string        `json:"key"`
	Job   string        `json:"job"`
	Kind  run.Kind      `json:"kind"`
	Date  schedule.Date `json:"date"`
	State run.State     `json:"state"`
	*CleanupFigures
	*ReconcileFigures
	Reports Reports `json:"reports"`
	// Counts has every counter of the run, those above included.
	Counts run.Counts `json:"counts"`

	Hold      string `json:"hold,omitempty"`
	Holder    string `json:"holder,omitempty"`
	PagesLeft int64  `json:"pages_left,omitempty"`
	Note      string `json:"note,omitempty"`

	WindowStart time.Time  `json:"window_start"`
	WindowEnd   time.Time  `json:"window_end"`
	ScheduledAt time.Time  `json:"scheduled_at"`
	Deadline    time.Time  `json:"deadline"`
	StartedAt   *time.Time `json:"started_at"`
	FinalizedAt *time.Time `json:"finalized_at"`
	FinishedAt  *time.Time `json:"finished_at"`

	TriggerLagSeconds float64 `json:"trigger_lag_seconds"`
	WorkSeconds       float64 `json:"work_seconds"`
	DeliverySeconds   float64 `json:"delivery_seconds"`

	Zone     schedule.Zone `json:"-"`
	openedAt time.Time
	pace     pace
}

// CleanupFigures are the headline of a cleanup.
type CleanupFigures struct {
	Candidates   int64            `json:"candidates"`
	Removed      int64            `json:"removed"`
	Kept         int64            `json:"kept"`
	KeptByReason map[string]int64 `json:"kept_by_reason"`
}

// ReconcileFigures are the headline of a reconciliation.
type ReconcileFigures struct {
	Account string `json:"account"`
	Matched int64  `json:"matched"`
}

// Reports counts a run's deliveries. The states add up to Expected; Resent counts the tries that ended uncertain and
// were repeated, and so bounds the duplicates.
type Reports struct {
	Expected  int64 `json:"expected"`
	Pending   int64 `json:"pending"`
	Sent      int64 `json:"sent"`
	Failed    int64 `json:"failed"`
	Uncertain int64 `json:"uncertain"`
	Cancelled int64 `json:"cancelled"`
	Resent    int64 `json:"resent"`
}

func (r Reports) String() string {
	if r.Expected == 0 {
		return "none"
	}
	parts := []string{fmt.Sprintf("%d of %d sent", r.Sent, r.Expected)}
	for i, n := range []int64{r.Failed, r.Uncertain, r.Cancelled, r.Resent} {
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, []string{" failed", " uncertain", " cancelled", " resent"}[i]))
		}
	}
	return strings.Join(parts, ", ")
}

// Result words what the run has done so far.
func (r RunStatus) Result() string {
	switch {
	case r.State == run.Skipped:
		return "-"
	case r.ReconcileFigures != nil:
		return fmt.Sprint(r.Matched, " matched")
	case r.Kept > 0:
		return fmt.Sprintf("%d of %d removed, %d kept", r.Removed, r.Candidates, r.Kept)
	case r.Removed != r.Candidates:
		return fmt.Sprintf("%d of %d removed", r.Removed, r.Candidates)
	}
	return fmt.Sprint(r.Removed, " removed")
}

// pace is how the run's current stage is going: so much is left, and so much was done since a moment.
type pace struct {
	left, done int64
	since      time.Time
	// lastAt is when the run last finished a page, or was opened or resumed.
	lastAt time.Time
	// fleetDone counts the reports of all runs that were settled in the same time.
	fleetDone int64
	// readyAt is when the reports that are left joined the queue.
	readyAt time.Time
}

// Run describes one run.
func (m *Monitor) Run(ctx context.Context, key string) (RunStatus, error) {
	r, err := run.Find(ctx, m.Pool, key)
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
	ids, err := New(m.Pool).runsByKey(ctx, keys)
	if err != nil {
		return nil, err
	}
	return m.describeNow(ctx, ids)
}

// Runs describes the newest runs, narrowed to a job and a provider account if those are given.
func (m *Monitor) Runs(ctx context.Context, job, account string, most int) ([]RunStatus, error) {
	ids, err := New(m.Pool).runsOfJob(ctx, runsOfJobParams{Job: job, Account: account, Most: most})
	if err != nil {
		return nil, err
	}
	return m.describeNow(ctx, ids)
}

func (m *Monitor) describeNow(ctx context.Context, ids []int64) ([]RunStatus, error) {
	now, err := postgres.New(m.Pool).Now(ctx)
	if err != nil {
		return nil, err
	}
	return m.describe(ctx, New(m.Pool), now, ids)
}

func (m *Monitor) spec(job string) run.Spec {
	for _, j := range m.Jobs {
		if j.Spec().Name == job {
			return j.Spec()
		}
	}
	return run.Spec{Settings: run.DefaultSettings()}
}

func (m *Monitor) describe(ctx context.Context, q *Queries, now time.Time, ids []int64) ([]RunStatus, error) {
	rows, err := q.runsDescribe(ctx, ids)
	if err != nil {
		return nil, err
	}
	runs, working := make([]RunStatus, len(rows)), map[int64]*RunStatus{}
	for i, row := range rows {
		spec, r := m.spec(row.Job), &runs[i]
		*r = RunStatus{
			ID: row.ID, Key: row.Key, Job: row.Job, Kind: row.Kind, Date: row.Date, State: row.State, Counts: row.Counts,
			Reports: Reports{row.Expected, row.Pending, row.Sent, row.Failed, row.Uncertain, row.Cancelled, row.Resent},
			Hold:    row.Hold, Holder: row.Holder, WindowStart: row.WindowStart, WindowEnd: row.WindowEnd,
			ScheduledAt: row.ScheduledAt, Deadline: row.ScheduledAt.Add(spec.Deadline.Duration),
			StartedAt: row.StartedAt, FinalizedAt: row.FinalizedAt, FinishedAt: row.FinishedAt,
			TriggerLagSeconds: run.Seconds(&row.ScheduledAt, row.StartedAt), WorkSeconds: run.Seconds(row.StartedAt, row.FinalizedAt),
			DeliverySeconds: run.Seconds(row.FinalizedAt, row.FinishedAt), Zone: spec.Zone, openedAt: row.OpenedAt,
		}
		if r.State == run.Open || r.State == run.Held {
			working[r.ID] = r
			r.pace = pace{since: now, lastAt: *cmp.Or(row.ResumedAt, &row.OpenedAt)}
		} else if r.Reports.Pending > 0 {
			if err := measureDelivery(ctx, q, now, spec, r); err != nil {
				return nil, err
			}
		}
	}
	if err := measureWork(ctx, q, now, working); err != nil {
		return nil, err
	}
	for i := range runs {
		if r := &runs[i]; r.Kind == run.Reconcile {
			r.ReconcileFigures = &ReconcileFigures{rows[i].Account, r.Counts[run.Matched]}
		} else {
			kept, byReason := r.Counts.Kept()
			r.CleanupFigures = &CleanupFigures{r.Counts[run.Candidates], r.Counts[run.Removed], kept, byReason}
		}
	}
	return runs, nil
}

func measureDelivery(ctx context.Context, q *Queries, now time.Time, spec run.Spec, r *RunStatus) (err error) {
	r.pace = pace{left: r.Reports.Pending, since: *r.FinalizedAt}
	if spec.Staggered {
		ready, err := q.reportsReady(ctx, r.ID)
		if err != nil {
			return err
		}
		r.pace, r.Deadline = pace{left: ready.Reports, since: ready.Since}, ready.Since.Add(spec.Deadline.Duration)
	}
	r.pace.readyAt = r.pace.since
	if from := now.Add(-rateWindow); r.pace.since.Before(from) {
		r.pace.since = from
	}
	settled, err := q.settledSince(ctx, settledSinceParams{RunID: r.ID, Since: r.pace.since})
	r.pace.done, r.pace.fleetDone = settled.Own, settled.Fleet
	return err
}

func measureWork(ctx context.Context, q *Queries, now time.Time, runs map[int64]*RunStatus) error {
	var ids []int64
	recent := map[int64]run.Counts{}
	for id := range runs {
		ids, recent[id] = append(ids, id), run.Counts{}
	}
	if len(ids) == 0 {
		return nil
	}
	counted, err := q.pagesCounted(ctx, pagesCountedParams{Ids: ids, Since: now.Add(-rateWindow)})
	if err != nil {
		return err
	}
	for _, c := range counted {
		r := runs[c.RunID]
		r.Counts[run.Counter(c.Counter)], recent[r.ID][run.Counter(c.Counter)] = c.Total, c.Recent
		if c.RecentFrom.Before(r.pace.since) {
			r.pace.since = c.RecentFrom
		}
	}
	lastDone, err := q.pagesLastDone(ctx, ids)
	if err != nil {
		return err
	}
	for _, page := range lastDone {
		if r := runs[page.RunID]; page.At.After(r.pace.lastAt) {
			r.pace.lastAt = page.At
		}
	}
	left, err := q.pagesLeft(ctx, ids)
	for _, l := range left {
		r := runs[l.RunID]
		if r.PagesLeft, r.Note = l.Pages, l.Note; l.External {
			r.Note = "it waits for external workers"
		}
		r.pace.left, r.pace.done = r.Counts[run.Candidates]-r.Counts.Handled(), recent[r.ID].Handled()
	}
	return err
}
