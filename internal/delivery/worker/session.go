package worker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sethvargo/go-retry"
	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/outbox"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

const (
	// claimsPerConnection bounds what a crash can leave uncertain.
	claimsPerConnection = 4
	// After a signal, sends get sendGrace to finish, and their outcomes recordGrace more to be committed.
	sendGrace   = 20 * time.Second
	recordGrace = 5 * time.Second
)

// item is a delivery on its way through a session.
type item struct {
	ticket   outbox.Ticket
	delivery *delivery.Loaded
	outcome  delivery.Outcome
}

// pipeline is the channels that an item passes through, in order. Each but the first holds a whole window of claims,
// so that nothing which hands a claim on ever waits.
//
//	source -> tickets -> loader -> rendered -> batcher -> claimed -> senders -> finished -> batcher
type pipeline struct {
	tickets  chan outbox.Ticket
	rendered chan *item
	claimed  chan *item
	finished chan *item
}

func newPipeline(window int) pipeline {
	return pipeline{
		tickets:  make(chan outbox.Ticket, 4*window),
		rendered: make(chan *item, window),
		claimed:  make(chan *item, window),
		finished: make(chan *item, window),
	}
}

// runSession does one stretch of work under one lease, and returns whether it sent anything and why it ended. A
// signal, a blocked provider and a lost lease all end it alike: nothing new is started, what is under way is
// recorded, and the rest is handed back.
func (w *Worker) runSession(ctx context.Context, refusals *refusals) (sentAny bool, err error) {
	// Taking ends first, then sending, then recording.
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	taking, end := context.WithCancelCause(ctx)
	sending, stopSending := backoff.Grace(ctx, sendGrace)
	recording, stopRecording := backoff.Grace(ctx, sendGrace+recordGrace)
	var running sync.WaitGroup
	defer running.Wait()
	defer stopRecording()
	defer stopSending()
	defer end(nil)

	db := persister{log: w.Log, timeout: max(w.Config.Lease.Duration, 10*time.Second), abort: abort}
	lease, err := takeLease(ctx, w.Ledger, w.Config.Lease.Duration, end)
	if err != nil {
		return false, err
	}
	pipe := newPipeline(claimsPerConnection * w.Config.Connections)
	loader := &loader{ledger: w.Ledger, db: db, pipe: pipe, log: w.Log, metrics: w.Metrics}
	batcher := newBatcher(w.Ledger, lease, db, pipe, w.Log, w.Metrics)
	running.Go(func() { lease.keep(recording, db) })
	running.Go(func() { w.consume(recording, pipe.tickets, abort) })
	running.Go(func() { loader.run(recording) })
	running.Go(func() { batcher.watchClaims(recording) })

	queue := pipe.claimed
	if w.Config.Rate.Gap > 0 {
		queue = make(chan *item)
		pacer := &pacer{fleet: w.Fleet, db: db, gap: w.Config.Rate.Gap, pipe: pipe, paced: queue}
		running.Go(func() { pacer.run(taking) })
	}
	connections := new(atomic.Int32)
	for range w.Config.Connections {
		sender := &sender{
			transport: w.Transport, refusals: refusals, pipe: pipe, queue: queue, connections: connections, end: end,
		}
		running.Go(func() { sender.run(taking, sending) })
	}

	if err := batcher.run(taking, recording); err != nil {
		return batcher.sentAny, err
	}
	_ = w.Ledger.Leave(recording, lease.id) // Otherwise the sweep retires the worker, and finds no claims.
	return batcher.sentAny, context.Cause(taking)
}

// fallbackFor is how long the fallback is read before the broker is asked again.
const fallbackFor = 15 * time.Second

// consume keeps the source connected until ctx ends.
func (w *Worker) consume(ctx context.Context, tickets chan<- outbox.Ticket, abort context.CancelCauseFunc) {
	delays := backoff.Reconnect()
	for {
		began := time.Now()
		err := w.Source.Consume(ctx, tickets)
		if ctx.Err() != nil {
			return
		}
		if postgres.FromServer(err) && !willClear(err) {
			abort(err)
			return
		}
		w.Log.Warn("source_lost", zap.String("class", "source"), zap.Error(err))
		if errors.Is(err, outbox.ErrNoQueue) {
			_ = w.Fleet.NoteQueueRefused(ctx) // The next round says it again.
			meanwhile, stop := context.WithTimeout(ctx, fallbackFor)
			_ = w.Fallback.Consume(meanwhile, tickets) // The batcher meets and logs the database's faults too.
			stop()
		}
		if time.Since(began) > fallbackFor {
			delays = backoff.Reconnect()
		}
		backoff.Wait(ctx, delays)
	}
}

// persister repeats calls to the database that are safe to repeat.
type persister struct {
	log     *zap.Logger
	timeout time.Duration
	// abort ends the session.
	abort context.CancelCauseFunc
}

// persist repeats call until it succeeds or ctx ends. An error that will not clear by itself ends the session.
func (p persister) persist(ctx context.Context, call func(context.Context) error) error {
	return retry.Do(ctx, backoff.Reconnect(), func(ctx context.Context) error {
		limited, cancel := context.WithTimeout(ctx, p.timeout)
		defer cancel()
		err := call(limited)
		if err == nil || ctx.Err() != nil {
			return err
		}
		if !willClear(err) && limited.Err() == nil {
			p.abort(err)
			return err
		}
		p.log.Warn("commit_failed", zap.String("class", postgres.Class(err)), zap.Error(err))
		return retry.RetryableError(err)
	})
}

// drain adds what the channel has ready, up to a total of most.
func drain[T any](batch []T, from chan T, most int) []T {
	for len(batch) < most {
		select {
		case next := <-from:
			batch = append(batch, next)
		default:
			return batch
		}
	}
	return batch
}
