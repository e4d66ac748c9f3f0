package pageapi

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nightjar-run/nightjar/internal/background"
	"github.com/nightjar-run/nightjar/internal/reconcile"
	"github.com/nightjar-run/nightjar/internal/run"
)

// dispatchFor is how long one round of catching up may spend on sending reports.
const dispatchFor = 10 * time.Second

// Advancer works those pages of external runs that are not the workers' own: the plan, the internal side and the
// finalizer.
type Advancer struct {
	// ctx is the server's. The work outlives the request that started it.
	ctx      context.Context
	launcher run.Launcher
	slots    chan struct{}
	running  sync.WaitGroup
}

// NewAdvancer returns an advancer that works until ctx ends.
func NewAdvancer(ctx context.Context, launcher run.Launcher) *Advancer {
	return &Advancer{ctx: ctx, launcher: launcher, slots: make(chan struct{}, reconcile.AccountsAtOnce)}
}

// Start begins to work a run, and closes the channel when it has done what it can.
func (a *Advancer) Start(job *reconcile.Job, r run.Run) <-chan struct{} {
	done := make(chan struct{})
	a.running.Go(func() {
		defer close(done)
		a.slots <- struct{}{}
		defer func() { <-a.slots }()
		task := background.Task{Name: "advance", Do: func(ctx context.Context) error { return a.advance(ctx, job, r) }}
		task.RunOnce(a.ctx, a.launcher.Runner.Log)
	})
	return done
}

// Wait waits for the work that Start has begun.
func (a *Advancer) Wait() { a.running.Wait() }

func (a *Advancer) advance(ctx context.Context, job *reconcile.Job, r run.Run) error {
	bound, err := job.Bind(ctx, a.launcher.Runner.Pool)
	if err != nil {
		return err
	}
	_, err = a.launcher.Runner.Work(ctx, bound, r)
	if errors.Is(err, run.ErrClaimed) {
		return nil
	}
	return err
}

// CatchUpTask does for an external job what the clock would: it resumes runs that nobody owns, and sends the digests.
func (a *Advancer) CatchUpTask(job *reconcile.Job) background.Task {
	return background.Task{Name: "advance", Every: 2 * time.Second, Do: func(ctx context.Context) error {
		runs, err := run.In(a.launcher.Runner.Pool).Unowned(ctx, job.Spec().Name)
		for _, r := range runs {
			err = errors.Join(err, a.advance(ctx, job, r))
		}
		return errors.Join(err, a.moveReports(ctx, job))
	}}
}

func (a *Advancer) moveReports(ctx context.Context, job *reconcile.Job) error {
	waiting, err := a.launcher.HasReportsToMove(ctx, job)
	if err != nil || !waiting {
		return err
	}
	if err := job.SendDigests(ctx, a.launcher.Runner.Pool); err != nil || !a.launcher.Dispatcher.CanDispatch() {
		return err
	}
	launcher := a.launcher
	launcher.Runner.Until = time.Now().Add(dispatchFor)
	return launcher.Dispatch(ctx, job.Spec().Name)
}
