package app

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/clock"
	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/outbox"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Clock is the clock command: one tick or, with watch, one each minute.
func (a *App) Clock(ctx context.Context, watch bool, budget Budget) error {
	if err := a.Load(); err != nil {
		return err
	}
	if !watch {
		if err := a.attach(ctx); err != nil {
			return err
		}
	} else if ok, err := a.await(ctx); !ok {
		return err
	}
	c := &clock.Clock{Pool: a.Pool, Log: a.Log, Jobs: a.Config.Jobs, Flags: []string{"--config", a.ConfigPath}, ReportsWait: a.reportsWait}
	if budget.Budget != nil {
		c.Flags = append(c.Flags, "--budget", budget.Budget.String())
	}
	alerts := a.alertChore()
	tick := func(ctx context.Context) error {
		err := errors.Join(c.Tick(ctx), a.dispatchRetired(ctx), a.finish(ctx))
		a.once(ctx, alerts)
		return err
	}
	return a.beside(ctx, []chore{alerts}, func(ctx context.Context) error {
		if !watch {
			return tick(ctx)
		}
		var ticks sync.WaitGroup
		defer ticks.Wait()
		for {
			ticks.Go(func() { a.once(ctx, chore{name: "tick", do: tick}) })
			if !backoff.Sleep(ctx, time.Until(time.Now().Truncate(time.Minute).Add(time.Minute+time.Second))) {
				return nil
			}
		}
	})
}

// dispatchRetired moves on the reports of jobs that have left the config, and so have no runner to do it.
func (a *App) dispatchRetired(ctx context.Context) error {
	jobs, err := run.New(a.Pool).JobsUnfinished(ctx)
	for _, job := range jobs {
		if slices.Contains(a.Config.Names(), job) {
			continue
		}
		waiting, waitErr := a.reportsWait(ctx, job)
		if waiting {
			waitErr = a.Dispatch(ctx, job, time.Time{})
		}
		err = errors.Join(err, waitErr)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// reportsWait reports whether a job has a digest to write, or reports that nobody is publishing or sending.
func (a *App) reportsWait(ctx context.Context, name string) (bool, error) {
	if job := a.Config.Reconciles[name]; job != nil {
		if dates, err := job.DigestsDue(ctx, a.Pool); len(dates) > 0 || err != nil {
			return len(dates) > 0, err
		}
	}
	if due, err := delivery.New(a.Pool).AnyDue(ctx, delivery.AnyDueParams{Job: name}); !due {
		return false, err
	}
	if a.Broker != nil {
		return outbox.New(a.Pool).AnyDue(ctx)
	}
	taken, err := postgres.New(a.Pool).LeaseIsLive(ctx, deliverLease(name))
	return !taken && err == nil, err
}
