// Package backoff gives every retry in Nightjar one shape: doubling, capped and jittered, so that nothing spins and a
// fleet does not retry in step.
package backoff

import (
	"context"
	"time"

	"github.com/sethvargo/go-retry"
)

// New returns an endless sequence of delays that starts at first and doubles up to most.
func New(first, most time.Duration) retry.Backoff {
	return retry.WithJitterPercent(20, retry.WithCappedDuration(max(first, most), retry.NewExponential(first)))
}

// Reconnect returns the delays between tries to reach a server.
func Reconnect() retry.Backoff { return New(100*time.Millisecond, 5*time.Second) }

// Nth returns the delay after the nth failure, counted from 1, for callers that keep the count in the database.
func Nth(n int, first, most time.Duration) time.Duration {
	delays := New(first, most)
	var delay time.Duration
	for range min(max(n, 1), 32) {
		delay, _ = delays.Next()
	}
	return delay
}

// Wait sleeps for the next delay. It reports false if ctx ended first or no delay is left.
func Wait(ctx context.Context, delays retry.Backoff) bool {
	delay, stop := delays.Next()
	return !stop && Sleep(ctx, delay)
}

// Briefly calls try until it reports that it is done, up to so many times. It is for work that has met a lock, so its
// waits are short and grow only by a step each time. It reports whether try was done.
func Briefly(ctx context.Context, tries int, step time.Duration, try func() (done bool)) bool {
	for made := 1; !try(); made++ {
		if made == tries || !Sleep(ctx, time.Duration(made)*step) {
			return false
		}
	}
	return true
}

// Sleep waits for d. It reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// Grace returns a context that ends d after ctx does, for finishing what was under way.
func Grace(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	late, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		Sleep(late, d)
		cancel()
	})
	return late, func() { stop(); cancel() }
}
