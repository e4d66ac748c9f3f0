// Package monitor tells whether tonight will finish.
//
// Everything it says comes from the database and the config, so it holds with the broker and every worker down. A
// [Status] is one reading; alerts are a pure function of it. Apart from its notices the package writes nothing.
package monitor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Monitor reads the state of the configured jobs.
type Monitor struct {
	Pool   *postgres.Pool
	Jobs   []run.Job
	Kinds  run.Kinds
	Config Config
}

// Status is the state of all jobs at one moment.
type Status struct {
	Now                time.Time `json:"now"`
	OldestReadySeconds float64   `json:"oldest_ready_seconds"`
	Workers            int64     `json:"workers"`
	BlockedBy          string    `json:"mail_blocked_by,omitempty"`
	// NextReportAt is when the first of the reports that are not due yet will go.
	NextReportAt time.Time   `json:"next_report_at,omitzero"`
	Alerts       []Alert     `json:"alerts"`
	Notes        []Note      `json:"notes"`
	Jobs         []JobStatus `json:"jobs"`
	Runs         []RunStatus `json:"runs"`
	Failures     []Failure   `json:"failures"`

	// oldestDue also counts the deliveries that are being sent.
	oldestDue time.Duration
	// queueRefused says that workers are reading the ledger, because the broker refuses to declare the queue.
	queueRefused bool
}

// JobStatus is a job beside its runs.
type JobStatus struct {
	run.Spec `json:"-"`

	Job    string `json:"job"`
	Paused bool   `json:"paused"`
	// Retired says that the job is no longer in the config, and is shown because it has left something unsettled.
	Retired bool `json:"retired,omitempty"`
	// Waiting says that the job has work to do and waits for its turn under jobs_at_once.
	Waiting      bool `json:"waiting"`
	waitingSince time.Time
	// Day is set for a frequent job, whose runs are too many to list.
	Day *Day `json:"day,omitempty"`
	// Error is what ended the job's last launch, if anything did.
	Error       string `json:"error,omitempty"`
	failedAt    time.Time
	NextRun     time.Time `json:"next_run,omitzero"`
	Missing     time.Time `json:"missing,omitzero"`
	Differences int64     `json:"open_differences"`
	// Unpaired is the payments that have no partner yet, and are no differences so far.
	Unpaired reconcile.Sum `json:"waiting_payments"`
	// MailAt is when the results that wait for the day's last run will be written into reports.
	MailAt time.Time `json:"-"`
	// untoldBefore is set if an earlier run of the job's last date has left an account untold.
	untoldBefore *lastRunWithUntoldRow
	// Runs is this job's part of Status.Runs, newest first.
	Runs []RunStatus `json:"-"`
}

// Failure counts a job's reports that ended badly in one way.
type Failure = failuresByClassRow

// Status takes a reading.
func (m *Monitor) Status(ctx context.Context) (*Status, error) {
	s := &Status{Jobs: []JobStatus{}}
	limits := postgres.Limits{ReadOnly: true, Statement: 30 * time.Second, Silence: 10 * time.Second}
	err := postgres.Tx(ctx, m.Pool, limits, func(tx pgx.Tx) error {
		q := queries(tx)
		fleet, err := q.fleet(ctx)
		if err != nil {
			return err
		}
		s.Now = fleet.Now.UTC()
		s.Workers = fleet.Workers
		s.BlockedBy = fleet.BlockedBy
		s.queueRefused = fleet.QueueRefused
		s.OldestReadySeconds = fleet.OldestReady
		s.oldestDue = seconds(fleet.OldestDue)
		if fleet.NextDue > 0 {
			s.NextReportAt = s.Now.Add(seconds(fleet.NextDue)).Round(time.Millisecond)
		}
		s.Failures, err = q.failuresByClass(ctx)
		if err != nil {
			return err
		}
		ids, err := q.runsCurrent(ctx, m.dailyJobs())
		if err != nil {
			return err
		}
		s.Runs, err = m.describe(ctx, q, s.Now, ids)
		if err != nil {
			return err
		}
		tallies, err := reconcile.Tally(ctx, tx, reconcile.Filter{})
		if err != nil {
			return err
		}
		return m.describeJobs(ctx, q, s, tallies)
	})
	if err != nil {
		return nil, failure.While("reading the status", err)
	}
	for i, job := range m.Jobs {
		m.findMissing(ctx, job, s.Now, &s.Jobs[i])
	}
	s.Alerts = m.Config.Evaluate(s)
	s.Notes = notesOn(s)
	return s, ctx.Err()
}

func (m *Monitor) dailyJobs() []string {
	return run.Names(slices.DeleteFunc(slices.Clone(m.Jobs), func(job run.Job) bool { return job.Spec().Frequent() }))
}

// findMissing may run SQL of the user's. If that is broken or slow it must fail alone, and the job's run is then
// missing for that reason.
func (m *Monitor) findMissing(ctx context.Context, job run.Job, now time.Time, j *JobStatus) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	late := now.Add(-m.Config.MissingAfter.Duration)
	// A frequent job opens no run while one is unfinalized, and the other alerts speak of that one. After it, the clock
	// needs time for its next tick.
	wasBusy := func(r RunStatus) bool {
		return r.stored.Unfinalized() || r.FinalizedAt != nil && r.FinalizedAt.After(late) && r.FinalizedAt.Before(now)
	}
	if j.Waiting || j.Frequent() && slices.ContainsFunc(j.Runs, wasBusy) {
		return
	}
	scheduled, err := job.Unopened(ctx, m.Pool, late)
	if err != nil {
		scheduled = j.Latest(late).At
		j.Error = err.Error()
		j.failedAt = now
	}
	j.Missing = scheduled
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func (m *Monitor) describeJobs(ctx context.Context, q *querySet, s *Status, tallies reconcile.Tallies) error {
	rows, err := q.jobsDescribe(ctx)
	if err != nil {
		return err
	}
	waiting, err := q.jobsWaiting(ctx)
	if err != nil {
		return err
	}
	owed, err := q.mailOwed(ctx)
	if err != nil {
		return err
	}
	for _, job := range m.Jobs {
		spec := job.Spec()
		s.Jobs = append(s.Jobs, JobStatus{Spec: spec, Job: spec.Name, NextRun: spec.Next(s.Now).At})
	}
	for _, r := range s.Runs {
		listed := slices.ContainsFunc(s.Jobs, func(j JobStatus) bool { return j.Job == r.Job })
		failed := slices.ContainsFunc(s.Failures, func(f Failure) bool { return f.Job == r.Job })
		if !listed && (r.FinishedAt == nil || failed) {
			spec := run.RetiredSpec(r.Traits, r.stored)
			s.Jobs = append(s.Jobs, JobStatus{Spec: spec, Job: r.Job, Retired: true})
		}
	}
	for i := range s.Jobs {
		j := &s.Jobs[i]
		j.Differences = tallies.Of(reconcile.Open, j.Job).Count
		j.Unpaired = tallies.Of(reconcile.Waiting, j.Job)
		for _, row := range rows {
			if row.Name == j.Job {
				j.Paused = row.Paused && !j.Retired
				j.Error = row.Error
				j.failedAt = *cmp.Or(row.FailedAt, &time.Time{})
			}
		}
		for _, row := range waiting {
			if row.Job == j.Job {
				j.Waiting = true
				j.waitingSince = row.Since
			}
		}
		if at := slices.IndexFunc(owed, func(row mailOwedRow) bool { return row.Job == j.Job }); at >= 0 {
			j.MailAt = owed[at].Due
		}
		for _, r := range s.Runs {
			if r.Job == j.Job {
				j.Runs = append(j.Runs, r)
			}
		}
		if err := cmp.Or(j.sumUpDay(ctx, q), j.findUntold(ctx, q)); err != nil {
			return err
		}
	}
	return nil
}

// Clock writes t in the job's zone, with the day if that is not today.
func Clock(t, now time.Time, zone schedule.Zone) string {
	if zone.Date(t) == zone.Date(now) {
		return t.In(zone.Location()).Format("15:04")
	}
	return t.In(zone.Location()).Format("2 Jan 15:04")
}
