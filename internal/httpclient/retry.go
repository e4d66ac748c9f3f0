package httpclient

import (
	"context"
	"time"

	"github.com/nightjar-run/nightjar/internal/backoff"
)

// Retries says how often and how soon a call is repeated.
type Retries struct {
	// Attempts is the most calls in all.
	Attempts int
	// First is the delay after the first call. It doubles up to Most.
	First, Most time.Duration
}

// Attempt makes one call. It returns the reply, if there was one, and whether another call might do better.
type Attempt func() (reply Reply, again bool, err error)

// Do repeats attempt while it asks for that and attempts are left, and returns the last one's error. It honours a
// Retry-After of up to a minute.
func (r Retries) Do(ctx context.Context, attempt Attempt) error {
	delays := backoff.New(r.First, r.Most)
	for made := 1; ; made++ {
		reply, again, err := attempt()
		if !again || made >= r.Attempts {
			return err
		}
		delay, _ := delays.Next()
		if !backoff.Sleep(ctx, max(delay, min(reply.RetryAfter(), time.Minute))) {
			return ctx.Err()
		}
	}
}
