package postgres

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/failure"
)

var (
	// ErrLeaseTaken means that another live process holds the lease.
	ErrLeaseTaken = errors.New("another process holds the lease")
	// ErrLeaseLost means that the lease ran out while its holder was working.
	ErrLeaseLost = failure.Outage.Errorf("the lease expired")
)

// Lease lets one process at a time do the named thing. It expires on the database's clock.
type Lease struct {
	Pool   *Pool
	Name   string
	Holder string
	Term   time.Duration
	Token  uuid.UUID
}

// Take takes the lease for one term if it is free.
func (l Lease) Take(ctx context.Context) (bool, error) {
	n, err := queries(l.Pool).leaseTake(
		ctx, leaseTakeParams{Name: l.Name, Token: l.Token, Holder: l.Holder, Term: l.Term},
	)
	return n > 0, failure.While("taking a lease", err)
}

// Await takes the lease. If another process has it, Await watches whether the lease is still being renewed, which a
// live holder does every second. If so, it returns ErrLeaseTaken; if not, it waits for the lease to expire.
func (l Lease) Await(ctx context.Context) error {
	var seen time.Time
	for {
		if ok, err := l.Take(ctx); ok || err != nil {
			return err
		}
		expiry, err := queries(l.Pool).leaseExpiry(ctx, l.Name)
		switch {
		case errors.Is(err, pgx.ErrNoRows):
			continue
		case err != nil:
			return err
		case !seen.IsZero() && !expiry.Equal(seen):
			return ErrLeaseTaken
		}
		seen = expiry
		if !backoff.Sleep(ctx, 100*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

// Hold runs work while renewing the taken lease, and then releases it. If the lease is lost, work's context ends with
// ErrLeaseLost. Each renewal also calls renewed, if given.
func (l Lease) Hold(ctx context.Context, renewed, work func(context.Context) error) error {
	held, lose := context.WithCancelCause(ctx)
	// Renewal outlives ctx, because work may need the lease to hand back what it holds.
	renewing, stop := context.WithCancel(context.WithoutCancel(ctx))
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for last := time.Now(); backoff.Sleep(renewing, min(l.Term/4, time.Second)); {
			began := time.Now()
			err := l.renew(renewing, renewed)
			if err == nil {
				last = began
			} else if errors.Is(err, ErrLeaseLost) || time.Since(last) > l.Term {
				lose(ErrLeaseLost)
				return
			}
		}
	})
	err := work(held)
	stop()
	renewer.Wait()
	if err != nil && errors.Is(context.Cause(held), ErrLeaseLost) {
		err = ErrLeaseLost
	}
	lose(nil)
	late, cancel := Uncancelled(ctx)
	defer cancel()
	_ = queries(l.Pool).leaseRelease(late, leaseReleaseParams{Name: l.Name, Token: l.Token}) // Otherwise it expires.
	return err
}

func (l Lease) renew(ctx context.Context, renewed func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, l.Term)
	defer cancel()
	n, err := queries(l.Pool).leaseRenew(ctx, leaseRenewParams{Name: l.Name, Token: l.Token, Term: l.Term})
	switch {
	case err == nil && n == 0:
		return ErrLeaseLost
	case err == nil && renewed != nil:
		return renewed(ctx)
	}
	return err
}

// Try runs work under the lease if it is free, and otherwise leaves the work to whoever holds it.
func (l Lease) Try(ctx context.Context, work func(context.Context) error) error {
	if ok, err := l.Take(ctx); !ok {
		return err
	}
	return l.Hold(ctx, nil, work)
}

// NewLease returns a lease that is not yet taken, with a fresh token.
func NewLease(pool *Pool, name, holder string, term time.Duration) Lease {
	return Lease{Pool: pool, Name: name, Holder: holder, Term: term, Token: uuid.New()}
}

// LiveLeases returns those of the named leases that some process holds.
func LiveLeases(ctx context.Context, db DB, names ...string) (map[string]bool, error) {
	held, err := queries(db).leasesLive(ctx, names)
	live := make(map[string]bool, len(held))
	for _, name := range held {
		live[name] = true
	}
	return live, failure.While("reading the leases", err)
}
