package app

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/clock"
	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/outbox"
	"github.com/nightjar-run/nightjar/internal/postgres"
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
		err := errors.Join(c.Tick(ctx), a.finish(ctx))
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
