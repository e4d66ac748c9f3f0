// Package operator carries out what people decide, in the same way from a terminal and from the dashboard.
//
// A decision is recorded with its signature in the transaction that makes it take effect. Whatever takes longer is
// handed back as [Work], which the caller does at once or in the background. If that work is cut short, the clock goes
// on with it. The one exception is a restore, which must be asked for again.
package operator

import (
	"cmp"
	"context"
	"fmt"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Config is the jobs as a config file has them.
type Config interface {
	AllJobs() []run.Job
	// Job returns the job with a name, and JobFor that of a stored run. Each returns nil if there is none.
	Job(name string) run.Job
	JobFor(r run.Run) run.Job
	ForCancel(ctx context.Context, pool *postgres.Pool, r run.Run) (run.PageWorker, error)
	NoSuchJob(name string) error
}

// Desk makes decisions under one reading of the config.
type Desk struct {
	Config   Config
	Pool     *postgres.Pool
	Launcher run.Launcher
	Ledger   *delivery.Ledger
}

// Work is what follows from a decision.
type Work func(context.Context) error

func (d Desk) settle(job run.PageWorker, r run.Run) Work {
	return func(ctx context.Context) error { return d.Launcher.Settle(ctx, job, r) }
}

// JobOf returns the job that a run would go on under.
func (d Desk) JobOf(r run.Run) (run.Job, error) {
	job := d.Config.JobFor(r)
	if job == nil {
		return nil, fmt.Errorf(
			"%w; put the job back, or run `nightjar runs cancel %s`", d.Config.NoSuchJob(r.Job), r.Key)
	}
	return job, nil
}

// bind returns a run with its job, ready to work.
func (d Desk) bind(ctx context.Context, key string) (run.PageWorker, run.Run, error) {
	r, err := run.In(d.Pool).Find(ctx, key)
	if err != nil {
		return nil, r, err
	}
	job, err := d.JobOf(r)
	if err != nil {
		return nil, r, err
	}
	bound, err := job.Bind(ctx, d.Pool)
	return bound, r, err
}

// Approve lets a held run go on. If seen is given, it approves just that.
func (d Desk) Approve(ctx context.Context, key string, seen *run.Seen, by run.Signature) (Work, error) {
	job, r, err := d.bind(ctx, key)
	if err != nil {
		return nil, err
	}
	return d.settle(job, r), run.Reopen(ctx, d.Pool, job.Spec(), r, seen, by)
}

// RetryPages replays one failed page of a run, or all of them if page is 0.
func (d Desk) RetryPages(ctx context.Context, key string, page int64, by run.Signature) (Work, error) {
	job, r, err := d.bind(ctx, key)
	if err != nil {
		return nil, err
	}
	return d.settle(job, r), run.RetryPages(ctx, d.Pool, r, page, by)
}

// Cancel ends a run where it is. The work reports what it has done.
func (d Desk) Cancel(ctx context.Context, key string, by run.Signature) (Work, error) {
	r, err := run.In(d.Pool).Find(ctx, key)
	if err != nil {
		return nil, err
	}
	job, err := d.Config.ForCancel(ctx, d.Pool, r)
	if err != nil {
		return nil, err
	}
	return d.settle(job, r), run.Cancel(ctx, d.Pool, r, by)
}

// CheckJob refuses a name that the config does not have.
func (d Desk) CheckJob(job string) error {
	if d.Config.Job(job) == nil {
		return d.Config.NoSuchJob(job)
	}
	return nil
}

// Pause stops a job between pages.
func (d Desk) Pause(ctx context.Context, job string, by run.Signature) error {
	if err := d.CheckJob(job); err != nil {
		return err
	}
	return run.PauseJob(ctx, d.Pool, job, by)
}

// Resume lets a job go on at its next launch, and approves no held run. If seen is given, it lifts just that pause.
func (d Desk) Resume(ctx context.Context, job string, seen *run.EntryID, by run.Signature) error {
	if err := d.CheckJob(job); err != nil {
		return err
	}
	return run.ResumeJob(ctx, d.Pool, job, seen, by)
}

// RetryReports queues reports again, and returns their number. It takes sent ones only if resend is set.
func (d Desk) RetryReports(ctx context.Context, f delivery.Filter, resend bool, by run.Signature) (int, error) {
	amended, err := d.Ledger.Retry(ctx, f, resend, by.String())
	revisitErr := d.revisit(ctx, amended, run.ActionRetryReports, by)
	return amended.Deliveries, cmp.Or(err, revisitErr)
}

// CancelReports gives up on reports that are not sent, and returns their number.
func (d Desk) CancelReports(ctx context.Context, f delivery.Filter, by run.Signature) (int, error) {
	amended, err := d.Ledger.Cancel(ctx, f, by.String())
	revisitErr := d.revisit(ctx, amended, run.ActionCancelReports, by)
	return amended.Deliveries, cmp.Or(err, revisitErr)
}

// revisit brings the runs of amended reports into line. It also puts the decision into their journals, which outlast
// the reports' own histories.
func (d Desk) revisit(ctx context.Context, amended delivery.Amended, action run.Action, by run.Signature) error {
	ids, err := delivery.RunsOf(ctx, d.Pool, amended.Mailings)
	if err != nil {
		return err
	}
	store := run.In(d.Pool)
	runs, err := store.ByID(ctx, ids)
	if err != nil {
		return err
	}
	for _, r := range runs {
		if _, err := store.Record(ctx, r.Job, by.Entry(action, r)); err != nil {
			return err
		}
	}
	return d.Launcher.Finisher.Revisit(ctx, ids)
}

// SendReports moves on the reports of one job, or of all if its name is empty. If this process has no way to, it leaves
// them to the clock or a worker.
func (d Desk) SendReports(ctx context.Context, job string) error {
	if !d.Launcher.Dispatcher.CanDispatch() {
		return nil
	}
	return d.Launcher.Dispatch(ctx, job)
}
