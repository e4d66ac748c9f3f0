package run

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// Dispatcher gets reports on their way.
type Dispatcher interface {
	// CanDispatch reports whether this process has any way to move reports on.
	CanDispatch() bool
	// Check refuses a way out for reports that cannot work.
	Check(ctx context.Context) error
	// Waiting reports whether a job has due reports that nobody is moving on.
	Waiting(ctx context.Context, job string) (bool, error)
	// Dispatch moves a job's reports on. If until is set, it gives up then.
	Dispatch(ctx context.Context, job string, until time.Time) error
}

// Launcher does what every launch of a job does around the job's own work.
type Launcher struct {
	Runner     Runner
	Dispatcher Dispatcher
	Finisher   Finisher
}

// Launch works the runs that the request means, unless the job is paused, and returns their keys. It then dispatches
// the job's reports even if the work ended badly, since earlier runs may have left some.
func (l Launcher) Launch(ctx context.Context, job Job, request Request) (keys []string, err error) {
	name := job.Spec().Name
	if err := l.Dispatcher.Check(ctx); err != nil {
		l.recordError(ctx, name, err)
		return nil, err
	}
	keys, err = l.work(ctx, job, request)
	if errors.Is(err, ErrClaimed) {
		return keys, nil
	}
	if ctx.Err() != nil {
		return keys, interrupted(err)
	}
	l.recordError(ctx, name, err)
	return keys, errors.Join(err, interrupted(l.Dispatch(ctx, name)))
}

func (l Launcher) work(ctx context.Context, job Job, request Request) ([]string, error) {
	pool := l.Runner.Pool
	state, err := In(pool).Job(ctx, job.Spec().Name)
	if err != nil {
		return nil, err
	}
	if state.Paused {
		l.Runner.Log.Info("paused", zap.String("job", job.Spec().Name))
		return nil, nil
	}
	now, err := postgres.Now(ctx, pool)
	if err != nil {
		return nil, err
	}
	bound, err := job.Bind(ctx, pool)
	if err != nil {
		return nil, err
	}
	return bound.Launch(ctx, l.Runner, request, now)
}

// HasReportsToMove reports whether a launch of the job would write or move on reports, whatever its runs are doing.
func (l Launcher) HasReportsToMove(ctx context.Context, job Job) (bool, error) {
	unreported, err := job.Unreported(ctx, l.Runner.Pool)
	if err != nil || unreported {
		return unreported, err
	}
	return l.Dispatcher.Waiting(ctx, job.Spec().Name)
}

// Dispatch moves a job's reports on, and finishes the runs that are then done.
func (l Launcher) Dispatch(ctx context.Context, job string) error {
	return errors.Join(l.Dispatcher.Dispatch(ctx, job, l.Runner.Until), l.Finisher.FinishOnTheWayOut(ctx))
}

// Decision is what an operator does to a run: Reopen, RetryPages or Cancel.
type Decision func(Spec, Run) error

// Settle applies an operator's decision to a run, and works the run to its end.
func (l Launcher) Settle(ctx context.Context, job PageWorker, r Run, decide Decision) error {
	if err := decide(job.Spec(), r); err != nil {
		return err
	}
	_, err := l.Runner.Work(ctx, job, r)
	if errors.Is(err, ErrClaimed) {
		return nil
	}
	if err != nil {
		return err
	}
	// An operator's shell may have no broker and no mail login. Then the clock or a worker goes on.
	if !l.Dispatcher.CanDispatch() {
		return l.Finisher.FinishOnTheWayOut(ctx)
	}
	return l.Dispatch(ctx, r.Job)
}

// recordError keeps what stopped a launch, for the alerts to show. A hold has an alert of its own, and a wrong flag is
// the mistake of whoever typed it.
func (l Launcher) recordError(ctx context.Context, job string, cause error) {
	switch failure.KindOf(cause) {
	case failure.Usage:
		return
	case failure.Hold:
		cause = nil
	}
	_ = In(l.Runner.Pool).RecordError(ctx, job, cause) // The error is in this process's log as well.
}

// interrupted marks work that a signal has cut short as safe to run again.
func interrupted(err error) error {
	if failure.Is(err, failure.Unexpected) && errors.Is(err, context.Canceled) {
		return failure.Wait.Wrap(err)
	}
	return err
}
