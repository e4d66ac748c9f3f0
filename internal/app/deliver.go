package app

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sethvargo/go-retry"
	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/outbox"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/web"
)

const (
	// runnerHorizon is how far ahead a runner with no broker waits for a retry, since its next launch may be a day away.
	runnerHorizon = 5 * time.Minute
	// idleHorizon is the same for a worker that exits when idle.
	idleHorizon = 5 * time.Second
	// patience is how long a process that must exit waits for a broker or a mail provider.
	patience = 10 * time.Second
)

func (a *App) worker(source delivery.Source) *delivery.Worker {
	outcomes := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "nightjar_worker_outcomes_total", Help: "Tries and dead letters in this process, by how they ended.",
	}, []string{"class"})
	redeliveries := prometheus.NewCounter(prometheus.CounterOpts{
		Name: "nightjar_worker_redeliveries_total", Help: "Messages that the broker had given to some consumer before.",
	})
	return &delivery.Worker{
		Ledger: a.Ledger(), Source: source, Transport: a.Transport, Log: a.Log,
		Outcomes: outcomes, Redeliveries: redeliveries,
	}
}

// Work is the delivery-worker command.
func (a *App) Work(ctx context.Context, untilIdle bool, listen string) error {
	if err := a.Load(); err != nil {
		return err
	}
	if err := a.NeedTransport(); err != nil {
		return err
	}
	if untilIdle { // A worker that stays can outwait a login that is being changed.
		if err := a.checkBroker(ctx); err != nil {
			return err
		}
	}
	if err := a.openPool(ctx); err != nil {
		return err
	}
	worker := a.worker(delivery.Direct{DB: a.Pool})
	// The probes answer before the database does, or its outage would get healthy workers restarted.
	if listen != "" {
		server, err := web.Listen(listen, a.Log)
		if err != nil {
			return err
		}
		defer server.Start(web.Probes(a.Monitor(), worker.Outcomes, worker.Redeliveries))()
	}
	if ok, err := a.await(ctx); !ok {
		return err
	}
	chores := []chore{a.finishChore(), a.sweepChore(), a.alertChore(), a.pruneChore()}
	if a.Broker != nil {
		publisher := a.Broker.Publisher()
		defer publisher.Close()
		worker.Source, chores = a.Broker, append(chores, a.relayChore(publisher))
	}
	a.Log.Info("worker_started", zap.String("holder", a.Holder), zap.Bool("broker", a.Broker != nil))
	err := a.beside(ctx, chores, func(ctx context.Context) error {
		if untilIdle {
			return a.untilIdle(ctx, worker, "", idleHorizon)
		}
		return worker.Run(ctx)
	})
	return errors.Join(err, a.finish(ctx))
}

// untilIdle runs a worker until none of the job's reports, or of any job's if it is empty, is due within the horizon.
func (a *App) untilIdle(ctx context.Context, worker *delivery.Worker, job string, horizon time.Duration) error {
	busy, idle := context.WithCancel(ctx)
	defer idle()
	worker.Patience = patience
	return a.beside(busy, []chore{{"idle", 100 * time.Millisecond, func(ctx context.Context) error {
		due, err := delivery.New(a.Pool).AnyDue(ctx, delivery.AnyDueParams{Job: job, Within: horizon})
		if err == nil && !due {
			idle()
		}
		return err
	}}}, worker.Run)
}

// finish marks the runs that are done, even after a signal.
func (a *App) finish(ctx context.Context) error {
	ctx, cancel := postgres.Afterwards(ctx)
	defer cancel()
	if err := run.Finish(ctx, a.Pool, a.Log); !postgres.Transient(err) {
		return err
	}
	return nil // Any other process will do it.
}

func deliverLease(job string) string { return "deliver " + job }

// Dispatch gets a job's reports on their way: to the broker or, if there is none, to their recipients. If until is
// set, it gives up then.
func (a *App) Dispatch(ctx context.Context, job string, until time.Time) (err error) {
	pending := func(ctx context.Context, within time.Duration) (bool, error) {
		return delivery.New(a.Pool).AnyDue(ctx, delivery.AnyDueParams{Job: job, Within: within})
	}
	if some, err := pending(ctx, 1000*time.Hour); err != nil || !some {
		return errors.Join(err, a.finish(ctx))
	}
	if a.Broker != nil {
		return errors.Join(a.publish(ctx), a.finish(ctx))
	}
	if err := a.NeedTransport(); err != nil {
		return err
	}
	limited := ctx
	if !until.IsZero() {
		var cancel context.CancelFunc
		limited, cancel = context.WithDeadline(ctx, until)
		defer cancel()
	}
	lease := postgres.NewLease(a.Pool, deliverLease(job), a.Holder, a.Ledger().Config.Lease.Duration)
	if err = lease.Await(limited); errors.Is(err, postgres.ErrLeaseTaken) {
		a.Log.Info("already_claimed", zap.String("job", job))
		return nil
	} else if err == nil {
		err = lease.Hold(limited, nil, func(ctx context.Context) error {
			return a.beside(ctx, []chore{a.sweepChore()}, func(ctx context.Context) error {
				return a.untilIdle(ctx, a.worker(delivery.Direct{DB: a.Pool, Job: job}), job, runnerHorizon)
			})
		})
	}
	if err != nil && limited.Err() == nil {
		return errors.Join(err, a.finish(ctx))
	}
	ctx, cancel := postgres.Afterwards(ctx)
	defer cancel()
	if left, err := pending(ctx, 1000*time.Hour); err != nil || left {
		return exit.Unfinished.Errorf("some reports of %s are not sent yet; the next launch, or a delivery-worker, sends them", job)
	}
	return a.finish(ctx)
}

func (a *App) publish(ctx context.Context) error {
	publisher := a.Broker.Publisher()
	defer publisher.Close()
	for delays := retry.WithMaxDuration(patience/2, backoff.Reconnect()); ; {
		err := outbox.Relay{DB: a.Pool, Publisher: publisher}.Drain(ctx)
		if err == nil {
			return nil
		}
		if !backoff.Wait(ctx, delays) {
			return exit.Unfinished.Errorf("%w; the reports wait in the database, and any delivery-worker publishes them", err)
		}
	}
}
