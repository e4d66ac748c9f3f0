// Package worker sends the deliveries that a source says are due.
//
// A worker claims a delivery before it sends it, commits the outcome, and only then acknowledges the message. It works
// in sessions, each under one lease. It knows the database only as a [Ledger] and a [Fleet], so its batching can be
// tested without one.
package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sethvargo/go-retry"
	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/outbox"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// Ledger is where a worker claims deliveries and records their outcomes.
type Ledger interface {
	Register(ctx context.Context, worker delivery.WorkerID) error
	Renew(ctx context.Context, worker delivery.WorkerID) (bool, error)
	Leave(ctx context.Context, worker delivery.WorkerID) error
	ClaimsOf(ctx context.Context, worker delivery.WorkerID) ([]int64, error)
	Load(ctx context.Context, messages []outbox.Message) (map[outbox.Message]*delivery.Loaded, error)
	RecordAndClaim(
		ctx context.Context, worker delivery.WorkerID, outcomes []delivery.Outcome, wanted []outbox.Message,
	) (delivery.Generations, error)
}

// Fleet is what all workers share about the mail provider and the broker.
type Fleet interface {
	ReserveSlot(ctx context.Context) (wait time.Duration, reserved bool, err error)
	Witness(ctx context.Context, sender, refused string) (string, error)
	NoteBlocked(ctx context.Context, reason string) error
	NoteQueueRefused(ctx context.Context) error
}

// Source tells a worker which deliveries are due.
type Source interface {
	// Consume feeds tickets until ctx ends or the source fails. Tickets that were not settled by then come again.
	Consume(ctx context.Context, tickets chan<- outbox.Ticket) error
}

// Metrics counts what one process's worker has done.
type Metrics struct {
	Outcomes     *prometheus.CounterVec
	Redeliveries prometheus.Counter
}

// NewMetrics returns counters that start at zero.
func NewMetrics() Metrics {
	return Metrics{
		Outcomes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "nightjar_worker_outcomes_total",
			Help: "Tries and dead letters in this process, by how they ended.",
		}, []string{"class"}),
		Redeliveries: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "nightjar_worker_redeliveries_total",
			Help: "Messages that the broker had given to some consumer before.",
		}),
	}
}

// Worker sends what its source says is due.
type Worker struct {
	Ledger Ledger
	Fleet  Fleet
	Source Source
	// Fallback is the source for as long as the broker refuses to declare its queue.
	Fallback  Source
	Transport mail.Transport
	Config    *delivery.Config
	Log       *zap.Logger
	Metrics   Metrics
	// Patience, if set, is how long sending may be paused before Run gives up.
	Patience time.Duration
}

// blocked ends a session because the provider takes no mail just now.
type blocked struct {
	reason string
	wait   time.Duration
}

func (b *blocked) Error() string { return "sending is paused: " + b.reason }

// pause is the time since a session last sent anything.
type pause struct {
	since  time.Time
	delays retry.Backoff
	// repeated says that something has failed in this pause before. One hiccup is no news for the alerts.
	repeated bool
}

// Run works until ctx ends. Then it finishes and records the sends under way, hands back the rest and returns nil.
// It returns an error if the database refuses its statements in a way that no retry will mend.
func (w *Worker) Run(ctx context.Context) error {
	refusals := &refusals{fleet: w.Fleet, transport: w.Transport}
	var current *pause
	for {
		sentAny, err := w.runSession(ctx, refusals)
		if ctx.Err() != nil {
			return nil
		}
		if sentAny || current == nil {
			current = &pause{since: time.Now(), delays: backoff.New(250*time.Millisecond, w.Config.Lease.Duration)}
		}
		if block, ok := errors.AsType[*blocked](err); ok {
			if err := w.awaitProvider(ctx, block, current); err != nil {
				return err
			}
			continue
		}
		if !willClear(err) {
			return refusedByDatabase(err)
		}
		w.Log.Warn("worker_interrupted", zap.String("class", "database"), zap.Error(err))
		current.repeated = true
		backoff.Wait(ctx, current.delays)
	}
}

// awaitProvider waits until the worker can log in again. Meanwhile it holds no message and no claim.
func (w *Worker) awaitProvider(ctx context.Context, block *blocked, p *pause) error {
	for {
		w.Log.Warn("mail_paused", zap.String("class", block.reason))
		if p.repeated {
			_ = w.Fleet.NoteBlocked(ctx, block.reason) // The next round says it again.
		}
		p.repeated = true
		delay, _ := p.delays.Next()
		delay = max(delay, block.wait)
		if w.Patience > 0 && time.Since(p.since)+delay > w.Patience {
			return failure.Wait.Errorf("%s: %w; the reports wait in the database", mail.URLSetting, block)
		}
		if !backoff.Sleep(ctx, delay) {
			return nil
		}
		conn, err := w.Transport.Dial(ctx)
		if err == nil {
			conn.Close()
			return nil
		}
		block = &blocked{reason: err.Error()}
	}
}

// willClear reports whether an error from the database may go away by itself.
func willClear(err error) bool {
	return failure.Is(err, failure.Outage, failure.Retry)
}

func refusedByDatabase(err error) error {
	if postgres.Is(err, "42501") {
		return failure.InSetting(postgres.URLSetting, "%w; `nightjar doctor` prints the fix", err)
	}
	return fmt.Errorf("sending reports: %w", err)
}
