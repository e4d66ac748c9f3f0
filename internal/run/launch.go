package run

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/places"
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
	Line       places.Line
}

// Launch works the runs that the request means, unless the job is paused. It then dispatches the job's reports even if
// the work ended badly, since earlier runs may have left some.
func (l Launcher) Launch(ctx context.Context, job Job, request Request) (Launched, error) {
	spec := job.Spec()
	if err := l.Dispatcher.Check(ctx); err != nil {
		l.recordError(ctx, spec.Name, err)
		return Launched{}, err
	}
	l.Runner.Place = l.Line.Place(InLine(ctx, l.Runner.Pool, job), spec.Lease.Duration)
	leave := sync.OnceFunc(func() { l.Runner.Place.Leave(ctx) })
	defer leave()
	launched, err := l.work(ctx, job, request)
	if errors.Is(err, ErrClaimed) {
		return launched, nil
	}
	if ctx.Err() != nil {
		return launched, interrupted(err)
	}
	l.recordError(ctx, spec.Name, err)
	// A runner with no broker sends by itself. It keeps its place for that, but only for as long as it would for pages.
	defer time.AfterFunc(places.Share, leave).Stop()
	return launched, errors.Join(err, interrupted(l.sendOn(ctx, spec)))
}

func (l Launcher) work(ctx context.Context, job Job, request Request) (all Launched, err error) {
	pool := l.Runner.Pool
	name := job.Spec().Name
	state, err := In(pool).Job(ctx, name)
	if err != nil {
		return all, err
	}
	if state.Paused {
		l.Runner.Log.Info("paused", zap.String("job", name))
		return all, nil
	}
	var now time.Time
	err = l.Runner.inTurn(ctx, name, request == Request{}, func() (err error) {
		if now.IsZero() {
			now, err = postgres.Now(ctx, pool)
		}
		if err != nil {
			return err
		}
		bound, err := job.Bind(ctx, pool)
		if err != nil {
			return err
		}
		launched, err := bound.Launch(ctx, l.Runner, request, now)
		all.Keys = append(all.Keys, launched.Keys...)
		all.Ended = launched.Ended
		request.Again = request.Again && !launched.Opened
		return err
	})
	return all, err
}

// CloseMailings writes the mail that is due, whichever job it is of.
func (l Launcher) CloseMailings(ctx context.Context) error {
	return l.Finisher.Kinds.CloseMailings(ctx, l.Runner.Pool)
}

// sendOn writes the mail that is due and dispatches the job's reports. A frequent job's next launch is near, so this
// one leaves alone the reports that are not due yet, and stops sending in time for it.
func (l Launcher) sendOn(ctx context.Context, spec Spec) error {
	err := l.CloseMailings(ctx)
	if spec.Frequent() {
		err = errors.Join(err, l.Finisher.FinishOnTheWayOut(ctx))
		waiting, waitingErr := l.Dispatcher.Waiting(ctx, spec.Name)
		if !waiting {
			return errors.Join(err, waitingErr)
		}
		until := time.Now().Add(max(time.Until(spec.Next(time.Now()).At)-5*time.Second, 30*time.Second))
		if l.Runner.Until.IsZero() || until.Before(l.Runner.Until) {
			l.Runner.Until = until
		}
	}
	return errors.Join(err, l.Dispatch(ctx, spec.Name))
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

// Settle works a run to its end, after an operator has reopened or cancelled it.
func (l Launcher) Settle(ctx context.Context, job PageWorker, r Run) error {
	err := l.workDecided(ctx, job, r)
	if errors.Is(err, ErrClaimed) {
		return nil
	}
	if err != nil {
		return err
	}
	// An operator's shell may have no broker and no mail login. Then the clock or a worker goes on.
	if !l.Dispatcher.CanDispatch() {
		return errors.Join(l.CloseMailings(ctx), l.Finisher.FinishOnTheWayOut(ctx))
	}
	return l.sendOn(ctx, job.Spec())
}

// workDecided waits for a place, unless all that is left of the run is to report a cancel.
func (l Launcher) workDecided(ctx context.Context, job PageWorker, r Run) error {
	r, err := In(l.Runner.Pool).Find(ctx, r.Key)
	if err != nil {
		return err
	}
	work := func() error {
		_, err := l.Runner.Work(ctx, job, r)
		return err
	}
	if r.Cancelling {
		return work()
	}
	l.Runner.Place = l.Line.Place(places.Job{Name: r.Job}, job.Spec().Lease.Duration)
	defer l.Runner.Place.Leave(ctx)
	return l.Runner.inTurn(ctx, r.Job, false, work)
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
