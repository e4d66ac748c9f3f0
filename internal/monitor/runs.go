package monitor

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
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
	Kind  run.KindName  `json:"kind"`
	Date  schedule.Date `json:"date"`
	State run.State     `json:"state"`
	// Revision counts the runs of one occurrence. Replaced says that a further run's result has taken this one's place.
	Revision int  `json:"revision"`
	Replaced bool `json:"replaced,omitempty"`

	Reports Reports `json:"reports"`
	// Counts has every counter of the run.
	Counts run.Counts `json:"counts"`

	Hold      string `json:"hold,omitempty"`
	Holder    string `json:"holder,omitempty"`
	PagesLeft int64  `json:"pages_left,omitempty"`
	Note      string `json:"note,omitempty"`
	// Cause is the database's reason for keeping rows.
	Cause string `json:"cause,omitempty"`

	WindowStart time.Time  `json:"window_start"`
	WindowEnd   time.Time  `json:"window_end"`
	ScheduledAt time.Time  `json:"scheduled_at"`
	Deadline    time.Time  `json:"deadline"`
	StartedAt   *time.Time `json:"started_at"`
	FinalizedAt *time.Time `json:"finalized_at"`
	FinishedAt  *time.Time `json:"finished_at"`

	// NextReportAt is set while reports are pending and none of them is due.
	NextReportAt *time.Time `json:"next_report_at,omitempty"`

	TriggerLagSeconds float64 `json:"trigger_lag_seconds"`
	WorkSeconds       float64 `json:"work_seconds"`
	DeliverySeconds   float64 `json:"delivery_seconds"`

	Zone    schedule.Zone `json:"-"`
	Traits  run.Traits    `json:"-"`
	Summary run.Summary   `json:"-"`

	// Staggered says that each report has a deadline of its own. Deadline is then that of the next to go.
	Staggered bool `json:"-"`

	kind   run.Kind
	stored run.Run
	pace   pace
}

// MarshalJSON adds the fields of the run's own kind to those that every run has.
func (r RunStatus) MarshalJSON() ([]byte, error) {
	type common RunStatus
	return JoinJSON(common(r), r.Summary.Fields)
}

// JoinJSON encodes two values as one JSON object that has the fields of both.
func JoinJSON[First, Second any](first First, second Second) ([]byte, error) {
	head, headErr := json.Marshal(first)
	tail, tailErr := json.Marshal(second)
	if err := errors.Join(headErr, tailErr); err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(tail, []byte(`{"`)) {
		return head, nil
	}
	return slices.Concat(head[:len(head)-1], []byte(","), tail[1:]), nil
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
	others := []report.Figure{
		{Name: "failed", Count: r.Failed},
		{Name: "uncertain", Count: r.Uncertain},
		{Name: "cancelled", Count: r.Cancelled},
		{Name: "resent", Count: r.Resent},
	}
	for _, figure := range others {
		if figure.Count > 0 {
			parts = append(parts, fmt.Sprint(figure.Count, " ", figure.Name))
		}
	}
	return strings.Join(parts, ", ")
}

// Result words what the run has done so far.
func (r RunStatus) Result() string {
	if r.State == run.Skipped {
		return "-"
	}
	return r.Summary.Result
}

// AwaitsMail reports whether the run has ended and its mail waits for other jobs.
func (r RunStatus) AwaitsMail() bool { return r.stored.AwaitsMail }

// Stored returns the run's own row.
func (r RunStatus) Stored() run.Run { return r.stored }

// Left has a phrase for each thing that a run has left undone, although it has ended.
func (r RunStatus) Left() []string {
	if r.FinalizedAt == nil {
		return nil
	}
	left := slices.Clone(r.Summary.Left)
	if lost := r.Reports.Failed + r.Reports.Uncertain; lost > 0 {
		left = append(left, report.Count(lost, "report")+" not delivered")
	}
	return left
}

// Standing words the run's state with what it has left undone.
func (r RunStatus) Standing() string {
	return strings.Join(append([]string{string(r.State)}, r.Left()...), ", ")
}

// Settled is how many of a run's reports were settled in one second.
type Settled = burnDownRow

// BurnDown returns when a run's reports were settled.
func (m *Monitor) BurnDown(ctx context.Context, runID int64) ([]Settled, error) {
	return queries(m.Pool).burnDown(ctx, runID)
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

func measureDelivery(ctx context.Context, q *querySet, now, queuedAt time.Time, spec run.Spec, r *RunStatus) error {
	r.pace = pace{left: r.Reports.Pending, since: queuedAt}
	first, err := q.reportFirstDue(ctx, r.ID)
	if err != nil || len(first) == 0 {
		return err
	}
	if due := first[0].DueAt; due.After(now) {
		r.NextReportAt = &due
		r.Note = "its next report goes at " + Clock(due, now, r.Zone) + " " + r.Zone.String()
	}
	if spec.Staggered {
		ready, err := q.reportsReady(ctx, r.ID)
		if err != nil {
			return err
		}
		r.pace = pace{left: ready.Reports, since: ready.Since}
		if ready.Reports == 0 {
			ready.Since = first[0].ReadyAt
		}
		r.Deadline = ready.Since.Add(spec.Deadline.Duration)
	}
	r.pace.readyAt = r.pace.since
	if from := now.Add(-rateWindow); r.pace.since.Before(from) {
		r.pace.since = from
	}
	settled, err := q.settledSince(ctx, settledSinceParams{RunID: r.ID, Since: r.pace.since})
	r.pace.done = settled.Own
	r.pace.fleetDone = settled.Fleet
	return err
}

func measureWork(ctx context.Context, q *querySet, now time.Time, runs map[int64]*RunStatus) error {
	var ids []int64
	recent := map[int64]run.Counts{}
	for id := range runs {
		ids = append(ids, id)
		recent[id] = run.Counts{}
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
		r.Counts[run.Counter(c.Counter)] = c.Total
		recent[r.ID][run.Counter(c.Counter)] = c.Recent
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
		r.PagesLeft, r.Note = l.Pages, l.Note
		if l.External {
			r.Note = "it waits for external workers"
		}
		r.pace.left = r.Counts[run.Candidates] - r.Counts.Handled()
		r.pace.done = recent[r.ID].Handled()
	}
	return err
}
