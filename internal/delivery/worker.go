package delivery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sethvargo/go-retry"
	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/outbox"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// Worker sends what its source says is due.
type Worker struct {
	Ledger
	Source    Source
	Transport mail.Transport
	Log       *zap.Logger
	// Outcomes counts tries and dead letters under the label "class".
	Outcomes *prometheus.CounterVec
	// Redeliveries counts the messages that the broker had given to some consumer before.
	Redeliveries prometheus.Counter
	// Patience, if set, is how long sending may be paused before Run gives up.
	Patience time.Duration

	streak  streak
	witness witness
}

// blocked ends a shift because the provider takes no mail just now.
type blocked struct {
	reason string
	wait   time.Duration
}

func (b *blocked) Error() string { return "sending is paused: " + b.reason }

// Run works until ctx ends. Then it finishes and records the sends under way, hands back the rest and returns nil.
// It returns an error if the database refuses its statements in a way that no retry will mend.
func (w *Worker) Run(ctx context.Context) error {
	var pauses retry.Backoff
	var pausedAt time.Time
	for ctx.Err() == nil {
		sent, err := w.shift(ctx)
		if ctx.Err() != nil {
			break
		}
		first := sent || pauses == nil
		if first {
			pauses, pausedAt = backoff.New(250*time.Millisecond, w.Config.Lease.Duration), time.Now()
		}
		block, ok := errors.AsType[*blocked](err)
		if !ok && !errors.Is(err, postgres.ErrLeaseLost) && !postgres.Passing(err) {
			return refusedByDatabase(err)
		}
		if !ok {
			w.Log.Warn("worker_interrupted", zap.String("class", "database"), zap.Error(err))
			backoff.Wait(ctx, pauses)
			continue
		}
		// While paused the worker holds no message and no claim. It comes back once it can log in.
		for ; block != nil; block, first = w.probe(ctx), false {
			w.Log.Warn("mail_paused", zap.String("class", block.reason))
			if !first { // One hiccup is no news.
				_ = postgres.StoreText(func(fit func(string) string) error { // The next pause says it again.
					return New(w.Pool).providerBlock(ctx, fit(block.reason))
				})
			}
			delay, _ := pauses.Next()
			if delay = max(delay, block.wait); w.Patience > 0 && time.Since(pausedAt)+delay > w.Patience {
				return exit.Unfinished.Errorf("%s: %w; the reports wait in the database", mail.URLSetting, block)
			}
			if !backoff.Sleep(ctx, delay) {
				return nil
			}
		}
	}
	return nil
}

func refusedByDatabase(err error) error {
	if postgres.Is(err, "42501") {
		return exit.Setting(postgres.URLSetting, "sending reports: %w; `nightjar doctor` prints the fix", err)
	}
	return fmt.Errorf("sending reports: %w", err)
}

func (w *Worker) probe(ctx context.Context) *blocked {
	conn, err := w.Transport.Dial(ctx)
	if err != nil {
		return &blocked{reason: err.Error()}
	}
	conn.Close()
	return nil
}

// consume keeps the source connected until ctx ends. While the broker refuses to have a queue, it reads the ledger.
func (s *shift) consume(ctx context.Context) {
	for delays := backoff.Reconnect(); ; {
		began := time.Now()
		err := s.Source.Consume(ctx, s.tickets)
		if ctx.Err() != nil {
			return
		}
		if postgres.Is(err, "") && !postgres.Passing(err) {
			s.abort(err)
			return
		}
		s.Log.Warn("source_lost", zap.String("class", "source"), zap.Error(err))
		if errors.Is(err, outbox.ErrNoQueue) {
			_ = New(s.Pool).providerQueueRefused(ctx) // The next round says it again.
			meanwhile, stop := context.WithTimeout(ctx, 15*time.Second)
			_ = Direct{DB: s.Pool}.Consume(meanwhile, s.tickets) // The ledger's goroutine reports the database's faults.
			stop()
		}
		if time.Since(began) > 15*time.Second {
			delays = backoff.Reconnect()
		}
		backoff.Wait(ctx, delays)
	}
}

// persist repeats a statement that is safe to repeat until the database takes it or ctx ends. An error that will not
// clear by itself ends the shift.
func (s *shift) persist(ctx context.Context, statement func(context.Context) error) error {
	return retry.Do(ctx, backoff.Reconnect(), func(ctx context.Context) error {
		limited, cancel := context.WithTimeout(ctx, max(s.Config.Lease.Duration, 10*time.Second))
		defer cancel()
		err := statement(limited)
		if err == nil || ctx.Err() != nil {
			return err
		}
		if !postgres.Passing(err) && limited.Err() == nil {
			s.abort(err)
			return err
		}
		s.Log.Warn("commit_failed", zap.String("class", postgres.Class(err)), zap.Error(err))
		return retry.RetryableError(err)
	})
}
