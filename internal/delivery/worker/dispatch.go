package worker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sethvargo/go-retry"
	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/background"
	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/broker"
	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/outbox"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

const (
	// runnerHorizon is how far ahead a runner with no broker waits for a retry. Its next launch may be a day away.
	runnerHorizon = 5 * time.Minute
	// idleHorizon is the same for a worker that exits when idle.
	idleHorizon = 5 * time.Second
	// anyHorizon is further ahead than any delivery is due.
	anyHorizon = 1000 * time.Hour
	// patience is how long a process that must exit waits for a broker or a mail provider.
	patience = 10 * time.Second
)

// Dispatcher gets reports on their way with what this process has: a broker, a transport, both or neither.
type Dispatcher struct {
	Ledger *delivery.Ledger
	// Broker and Transport are nil if their URL is not set.
	Broker    *broker.Broker
	Transport mail.Transport
	Log       *zap.Logger
	Metrics   Metrics
	// Mails says that the config has a [mail] table.
	Mails bool
}

// CanDispatch reports whether this process has any way to move reports on.
func (d *Dispatcher) CanDispatch() bool { return d.Broker != nil || d.Transport != nil }

// Check refuses a way out for reports that cannot work. A broker that is merely away can.
func (d *Dispatcher) Check(ctx context.Context) error {
	switch {
	case !d.Mails:
		return nil
	case d.Broker != nil:
		return d.checkBroker(ctx)
	case d.Transport == nil:
		return mail.ErrNoTransport
	}
	return nil
}

func (d *Dispatcher) checkBroker(ctx context.Context) error {
	if err := d.Broker.Check(ctx); failure.Is(err, failure.Setting) {
		return err
	}
	return nil
}

// Waiting reports whether a job has due reports that nobody is publishing or sending.
func (d *Dispatcher) Waiting(ctx context.Context, job string) (bool, error) {
	due, err := d.Ledger.AnyDue(ctx, job, 0)
	if err != nil || !due {
		return false, err
	}
	if d.Broker != nil {
		return outbox.AnyDue(ctx, d.Ledger.Pool)
	}
	live, err := postgres.LiveLeases(ctx, d.Ledger.Pool, sendingLease(job))
	return err == nil && len(live) == 0, err
}

func sendingLease(job string) string { return "deliver " + job }

// Dispatch gets a job's reports to the broker or, if there is none, to their recipients. If until is set, it gives
// up then.
func (d *Dispatcher) Dispatch(ctx context.Context, job string, until time.Time) error {
	pending, err := d.Ledger.AnyDue(ctx, job, anyHorizon)
	switch {
	case err != nil || !pending:
		return err
	case d.Broker != nil:
		return d.publish(ctx)
	case d.Transport == nil:
		return mail.ErrNoTransport
	}
	limited := ctx
	if !until.IsZero() {
		var cancel context.CancelFunc
		limited, cancel = context.WithDeadline(ctx, until)
		defer cancel()
	}
	for {
		err = d.sendDirectly(limited, job)
		if errors.Is(err, postgres.ErrLeaseTaken) {
			d.Log.Info("already_claimed", zap.String("job", job))
			return nil
		}
		if err != nil && limited.Err() == nil {
			return err
		}
		left := d.expectAllSent(ctx, job)
		if left == nil {
			return nil
		}
		// Another job's runner may just have written a mailing that this job shares.
		more, _ := d.Ledger.AnyDue(limited, job, 0) // After an error the reports are left, as said.
		if !more {
			return d.expectAllSent(ctx, job)
		}
	}
}

// sendDirectly sends a job's reports from the ledger, unless another process is doing that.
func (d *Dispatcher) sendDirectly(ctx context.Context, job string) error {
	lease := postgres.NewLease(d.Ledger.Pool, sendingLease(job), d.Ledger.Holder, d.Ledger.Config.Lease.Duration)
	if err := lease.Await(ctx); err != nil {
		return err
	}
	return lease.Hold(ctx, nil, func(ctx context.Context) error {
		return background.RunWith(ctx, d.Log, []background.Task{d.sweepTask()}, func(ctx context.Context) error {
			return d.sendUntilIdle(ctx, delivery.Direct{DB: d.Ledger.Pool, Job: job}, job, runnerHorizon)
		})
	})
}

func (d *Dispatcher) expectAllSent(ctx context.Context, job string) error {
	ctx, cancel := postgres.Uncancelled(ctx)
	defer cancel()
	pending, err := d.Ledger.AnyDue(ctx, job, anyHorizon)
	if err != nil || pending {
		return failure.Wait.Errorf(
			"some reports of %s are not sent yet; the next launch, or a delivery-worker, sends them",
			cmp.Or(job, "the jobs"))
	}
	return nil
}

func (d *Dispatcher) publish(ctx context.Context) error {
	publisher := d.Broker.Publisher()
	defer publisher.Close()
	relay := outbox.Relay{DB: d.Ledger.Pool, Publisher: publisher}
	delays := retry.WithMaxDuration(patience/2, backoff.Reconnect())
	for {
		err := relay.Drain(ctx)
		if err == nil {
			return nil
		}
		if !backoff.Wait(ctx, delays) {
			return failure.Wait.Errorf(
				"%w; the reports wait in the database, and any delivery-worker publishes them", err,
			)
		}
	}
}

// CheckForServing refuses what would keep Serve from working. A worker that stays can outwait a login to the broker
// that is being changed, but one that exits when idle cannot.
func (d *Dispatcher) CheckForServing(ctx context.Context, untilIdle bool) error {
	if d.Transport == nil {
		return mail.ErrNoTransport
	}
	if untilIdle && d.Broker != nil {
		return d.checkBroker(ctx)
	}
	return nil
}

// Serve sends every job's reports, and relays and sweeps for the fleet. It ends with ctx or, if untilIdle is set,
// when no report is due.
func (d *Dispatcher) Serve(ctx context.Context, untilIdle bool) error {
	var source Source = delivery.Direct{DB: d.Ledger.Pool}
	tasks := []background.Task{d.sweepTask()}
	if d.Broker != nil {
		publisher := d.Broker.Publisher()
		defer publisher.Close()
		relay := outbox.Relay{DB: d.Ledger.Pool, Publisher: publisher}
		source = d.Broker
		tasks = append(tasks, background.Task{Name: "relay", Every: 250 * time.Millisecond, Do: relay.Drain})
	}
	d.Log.Info("worker_started", zap.String("holder", d.Ledger.Holder), zap.Bool("broker", d.Broker != nil))
	return background.RunWith(ctx, d.Log, tasks, func(ctx context.Context) error {
		if untilIdle {
			return d.sendUntilIdle(ctx, source, "", idleHorizon)
		}
		return d.worker(source).Run(ctx)
	})
}

func (d *Dispatcher) worker(source Source) *Worker {
	return &Worker{
		Ledger: d.Ledger, Fleet: d.Ledger, Source: source, Fallback: delivery.Direct{DB: d.Ledger.Pool},
		Transport: d.Transport, Config: d.Ledger.Config, Log: d.Log, Metrics: d.Metrics,
	}
}

// sendUntilIdle runs a worker until none of the job's reports, or of any job's if that is empty, is due within the
// horizon.
func (d *Dispatcher) sendUntilIdle(ctx context.Context, source Source, job string, horizon time.Duration) error {
	busy, stop := context.WithCancel(ctx)
	defer stop()
	watch := background.Task{Name: "idle", Every: 100 * time.Millisecond, Do: func(ctx context.Context) error {
		due, err := d.Ledger.AnyDue(ctx, job, horizon)
		if err == nil && !due {
			stop()
		}
		return err
	}}
	worker := d.worker(source)
	worker.Patience = patience
	return background.RunWith(busy, d.Log, []background.Task{watch}, worker.Run)
}

func (d *Dispatcher) sweepTask() background.Task {
	term := d.Ledger.Config.Lease.Duration
	task := background.Task{Name: "sweep", Every: min(term/3, 5*time.Second), Do: d.sweep}
	return task.Exclusive(d.Ledger.Pool, d.Ledger.Holder, term)
}

func (d *Dispatcher) sweep(ctx context.Context) error {
	claims, err := d.Ledger.SweepClaims(ctx)
	if claims > 0 {
		d.Log.Warn("lease_expired", zap.String("class", "worker"), zap.Int("claims", claims))
	}
	if err != nil || d.Broker == nil {
		return err
	}
	lost, err := d.Ledger.SweepLost(ctx, d.Broker.Depth)
	if lost > 0 {
		d.Log.Warn("republished", zap.String("class", "unclaimed"), zap.Int("reports", lost))
	}
	return err
}
