// Package monitor tells whether tonight will finish.
//
// Everything it says comes from the database and the config, so it holds with the broker and every worker down. A
// [Status] is one reading; alerts are a pure function of it. Apart from its notices the package writes nothing.
package monitor

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Monitor reads the state of the configured jobs.
type Monitor struct {
	Pool   *pgxpool.Pool
	Jobs   []run.Scheduled
	Config Config
}

// Status is the state of all jobs at one moment.
type Status struct {
	Now                time.Time   `json:"now"`
	OldestReadySeconds float64     `json:"oldest_ready_seconds"`
	Workers            int64       `json:"workers"`
	BlockedBy          string      `json:"mail_blocked_by,omitempty"`
	Alerts             []Alert     `json:"alerts"`
	Jobs               []JobStatus `json:"jobs"`
	Runs               []RunStatus `json:"runs"`
	Failures           []Failure   `json:"failures"`

	// oldestDue also counts the deliveries that are being sent.
	oldestDue time.Duration
}

// JobStatus is a job beside its runs.
type JobStatus struct {
	run.Spec `json:"-"`

	Job         string    `json:"job"`
	Paused      bool      `json:"paused"`
	NextRun     time.Time `json:"next_run"`
	Missing     time.Time `json:"missing,omitzero"`
	Differences int64     `json:"open_differences"`
	// Runs is this job's part of Status.Runs, newest first.
	Runs []RunStatus `json:"-"`
}

// Failure counts a job's reports that ended badly in one way.
type Failure = failuresByClassRow

// Status takes a reading.
func (m *Monitor) Status(ctx context.Context) (*Status, error) {
	s := &Status{Jobs: []JobStatus{}}
	err := postgres.Tx(ctx, m.Pool, postgres.Limits{ReadOnly: true, Statement: 30 * time.Second, Silence: 10 * time.Second}, func(tx pgx.Tx) error {
		q := New(tx)
		fleet, err := q.fleet(ctx)
		if err != nil {
			return err
		}
		s.Now, s.Workers, s.BlockedBy = fleet.Now.UTC(), fleet.Workers, fleet.BlockedBy
		s.OldestReadySeconds, s.oldestDue = fleet.OldestReady, seconds(fleet.OldestDue)
		if s.Failures, err = q.failuresByClass(ctx); err != nil {
			return err
		}
		ids, err := q.runsCurrent(ctx)
		if err != nil {
			return err
		}
		if s.Runs, err = m.describe(ctx, q, s.Now, ids); err != nil {
			return err
		}
		return m.describeJobs(ctx, q, s)
	})
	if err != nil {
		return nil, err
	}
	for i, job := range m.Jobs {
		s.Jobs[i].Missing = m.missing(ctx, job, s.Now.Add(-m.Config.MissingAfter.Duration))
	}
	s.Alerts = m.Config.Evaluate(s)
	return s, ctx.Err()
}

// missing may run SQL of the user's. If that is broken or slow it must fail alone, and the job's runs are then missing.
func (m *Monitor) missing(ctx context.Context, job run.Scheduled, late time.Time) time.Time {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	scheduled, err := job.Unopened(ctx, m.Pool, late)
	if spec := job.Spec(); err != nil {
		return spec.At(spec.Latest(late))
	}
	return scheduled
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func (m *Monitor) describeJobs(ctx context.Context, q *Queries, s *Status) error {
	rows, err := q.jobsDescribe(ctx)
	if err != nil {
		return err
	}
	for _, job := range m.Jobs {
		spec := job.Spec()
		j := JobStatus{Spec: spec, Job: spec.Name, NextRun: spec.At(spec.Next(s.Now))}
		for _, row := range rows {
			if row.Name == spec.Name {
				j.Paused, j.Differences = row.Paused, row.Differences
			}
		}
		for _, r := range s.Runs {
			if r.Job == spec.Name {
				j.Runs = append(j.Runs, r)
			}
		}
		s.Jobs = append(s.Jobs, j)
	}
	return nil
}

// Tonight returns the job's runs on its last date: one for a cleanup, one per account for a reconciliation.
func (j JobStatus) Tonight() []RunStatus {
	n := 0
	for n < len(j.Runs) && j.Runs[n].Date == j.Runs[0].Date {
		n++
	}
	return j.Runs[:n]
}

// Clock writes t in the job's zone, with the day if that is not today.
func Clock(t, now time.Time, zone schedule.Zone) string {
	if zone.Date(t) == zone.Date(now) {
		return t.In(zone.Location()).Format("15:04")
	}
	return t.In(zone.Location()).Format("2 Jan 15:04")
}
