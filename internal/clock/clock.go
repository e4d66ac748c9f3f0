// Package clock starts a runner for each job that has work nobody owns.
//
// It keeps no state. What is due is read from the database at every tick, and the runners' leases and unique keys make
// a repeated or racing tick harmless, so a clock can be killed at any moment or run on several hosts.
package clock

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/background"
	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/places"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Clock ticks.
type Clock struct {
	Pool *postgres.Pool
	Log  *zap.Logger
	Jobs []run.Job
	// Flags are passed to each runner.
	Flags []string
	// Launcher moves on the reports that have no runner to do it.
	Launcher run.Launcher
	// Alerts is done after each tick, and while a tick lasts.
	Alerts background.Task
	// Prune is done after each tick, so that it goes on while no job runs.
	Prune background.Task

	// running holds the jobs that an earlier tick is waiting to start, or whose runner has not ended.
	running sync.Map
}

// Run ticks once or, if watch is set, each minute until ctx ends.
func (c *Clock) Run(ctx context.Context, watch bool) error {
	work := c.tick
	if watch {
		work = c.tickEachMinute
	}
	return background.RunWith(ctx, c.Log, []background.Task{c.Alerts}, work)
}

// tickEachMinute lets ticks overlap, so that a long run holds up no other job.
func (c *Clock) tickEachMinute(ctx context.Context) error {
	var ticks sync.WaitGroup
	defer ticks.Wait()
	tick := background.Task{Name: "tick", Do: c.tick}
	for {
		ticks.Go(func() { tick.RunOnce(ctx, c.Log) })
		justAfterTheMinute := time.Now().Truncate(time.Minute).Add(time.Minute + time.Second)
		if !backoff.Sleep(ctx, time.Until(justAfterTheMinute)) {
			return nil
		}
	}
}

func (c *Clock) tick(ctx context.Context) error {
	// Mail that is written first goes out with this tick's runners.
	closeErr := c.Launcher.CloseMailings(ctx)
	runErr := c.startRunners(ctx)
	err := errors.Join(closeErr, runErr, c.dispatchRetired(ctx), c.Launcher.Finisher.FinishOnTheWayOut(ctx))
	c.Alerts.RunOnce(ctx, c.Log)
	c.Prune.RunOnce(ctx, c.Log)
	return err
}

// startRunners starts the runners that are needed, each when there is a place for it, and waits for them. One job's
// trouble holds up no other.
func (c *Clock) startRunners(ctx context.Context) error {
	var mu sync.Mutex
	var errs []error
	// mine has the jobs that this tick must start, and that later ticks leave alone meanwhile.
	mine := map[string]run.Job{}
	release := func(name string, err error) {
		mu.Lock()
		defer mu.Unlock()
		errs = append(errs, err)
		delete(mine, name)
		c.running.Delete(name)
	}
	var line []places.Job
	for _, job := range c.Jobs {
		name := job.Spec().Name
		if _, busy := c.running.LoadOrStore(name, true); busy {
			continue
		}
		needed, err := c.needsRunner(ctx, job)
		if err != nil || !needed {
			release(name, err)
			continue
		}
		mine[name] = job
		line = append(line, run.InLine(ctx, c.Pool, job))
	}
	jobs := maps.Clone(mine)
	err := c.Launcher.Line.StartInTurn(ctx, line, func(name string) { release(name, c.runIfNeeded(ctx, jobs[name])) })
	for name := range mine {
		release(name, nil)
	}
	if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(append(errs, err)...)
}

// runIfNeeded looks again, since another clock may have done the work while this one waited.
func (c *Clock) runIfNeeded(ctx context.Context, job run.Job) error {
	needed, err := c.needsRunner(ctx, job)
	if err != nil || !needed {
		return err
	}
	return c.startProgram(ctx, job.Spec())
}

func (c *Clock) needsRunner(ctx context.Context, job run.Job) (bool, error) {
	needed, err := c.Launcher.HasReportsToMove(ctx, job)
	if err != nil || needed {
		return needed, err
	}
	return c.hasRunToWork(ctx, job)
}

// hasRunToWork reports whether the job has an open run that nobody owns, or one that is due and not opened.
func (c *Clock) hasRunToWork(ctx context.Context, job run.Job) (bool, error) {
	store := run.In(c.Pool)
	spec := job.Spec()
	state, err := store.Job(ctx, spec.Name)
	if err != nil || state.Paused {
		return false, err
	}
	unowned, err := store.Unowned(ctx, spec.Name)
	if err != nil || len(unowned) > 0 {
		return len(unowned) > 0, err
	}
	if spec.Kind.InOrder {
		earlier, err := store.Unfinalized(ctx, spec.Name)
		if len(earlier) > 0 && earlier[0].State == run.Held {
			return false, earlier[0].HeldError()
		}
		if err != nil || len(earlier) > 0 {
			return false, err
		}
	}
	now, err := postgres.Now(ctx, c.Pool)
	if err != nil {
		return false, err
	}
	scheduled, err := job.Unopened(ctx, c.Pool, now)
	return !scheduled.IsZero(), err
}

// dispatchRetired moves on the reports of jobs that have left the config, and so have no runner to do it.
func (c *Clock) dispatchRetired(ctx context.Context) error {
	retired, err := run.In(c.Pool).JobsUnfinished(ctx, run.Names(c.Jobs)...)
	for _, job := range retired {
		waiting, jobErr := c.Launcher.Dispatcher.Waiting(ctx, job)
		if waiting {
			jobErr = c.Launcher.Dispatch(ctx, job)
		}
		err = errors.Join(err, jobErr)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}
