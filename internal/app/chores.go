package app

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/monitor"
	"github.com/nightjar-run/nightjar/internal/outbox"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// chore is something that is done over and over beside a process's main work, so that no other daemon is needed.
type chore struct {
	name  string
	every time.Duration
	do    func(context.Context) error
}

// beside runs work with the chores going on around it. Each chore is first done after its interval, or after ten
// seconds if that is sooner.
func (a *App) beside(ctx context.Context, chores []chore, work func(context.Context) error) error {
	background, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	for _, c := range append(chores, chore{"log", foldFor, func(context.Context) error { return a.Log.Sync() }}) {
		running.Go(func() {
			for wait, failures := min(c.every, 10*time.Second), 0; backoff.Sleep(background, wait); {
				if wait, failures = c.every, failures+1; a.once(background, c) {
					failures = 0
				} else {
					wait = backoff.Nth(failures, c.every, 5*time.Second)
				}
			}
		})
	}
	defer running.Wait()
	defer stop()
	return work(ctx)
}

// once does a chore and reports whether it went well. A failure is logged and stops nothing.
func (a *App) once(ctx context.Context, c chore) bool {
	err := c.do(ctx)
	if err != nil && ctx.Err() == nil {
		a.Log.Warn(c.name+"_failed", zap.String("class", postgres.Class(err)), zap.Error(err))
	}
	return err == nil
}

// alone makes a chore one that a single process of the fleet does at a time.
func (a *App) alone(c chore) chore {
	do := c.do
	c.do = func(ctx context.Context) error {
		return postgres.NewLease(a.Pool, c.name, a.Holder, min(a.Ledger().Config.Lease.Duration, 10*time.Second)).Try(ctx, do)
	}
	return c
}

func (a *App) finishChore() chore {
	return chore{"finish", 250 * time.Millisecond, func(ctx context.Context) error { return run.Finish(ctx, a.Pool, a.Log) }}
}

func (a *App) relayChore(publisher outbox.Publisher) chore {
	return chore{"relay", 250 * time.Millisecond, outbox.Relay{DB: a.Pool, Publisher: publisher}.Drain}
}

func (a *App) sweepChore() chore {
	ledger := a.Ledger()
	return a.alone(chore{"sweep", min(ledger.Config.Lease.Duration/3, 5*time.Second), func(ctx context.Context) error {
		claims, err := ledger.SweepClaims(ctx)
		if claims > 0 {
			a.Log.Warn("lease_expired", zap.String("class", "worker"), zap.Int("claims", claims))
		}
		if err != nil || a.Broker == nil {
			return err
		}
		lost, err := ledger.SweepLost(ctx, a.Broker.Depth)
		if lost > 0 {
			a.Log.Warn("republished", zap.String("class", "unclaimed"), zap.Int("reports", lost))
		}
		return err
	}})
}

func (a *App) pruneChore() chore {
	return a.alone(chore{"prune", time.Hour, func(ctx context.Context) error { return a.Config.Retention.Prune(ctx, a.Pool) }})
}

func (a *App) alertChore() chore {
	var channels []monitor.Channel
	if url := Env(SlackSetting); url != "" {
		channels = append(channels, monitor.Slack(url))
	}
	if url := a.Config.Alerts.AlertmanagerURL; url != "" {
		channels = append(channels, monitor.Alertmanager(url))
	}
	if settings := a.Config.Mail; settings != nil && a.Transport != nil {
		for i, operator := range settings.Operators {
			if settings.RedirectTo.Email != "" {
				operator = settings.RedirectTo
			}
			channels = append(channels, monitor.Email(a.Transport, settings.From, operator, i+1))
		}
	}
	return a.alone(chore{"alerts", a.Config.Alerts.Interval(), func(ctx context.Context) error { return a.Monitor().Notify(ctx, channels) }})
}
