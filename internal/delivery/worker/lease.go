package worker

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// lease covers all the claims of one session.
type lease struct {
	ledger Ledger
	id     delivery.WorkerID
	term   time.Duration
	// end ends the session.
	end context.CancelCauseFunc

	began time.Time
	// goodFor is how long after began the claims are surely still the session's.
	goodFor atomic.Int64
}

func takeLease(ctx context.Context, ledger Ledger, term time.Duration, end context.CancelCauseFunc) (*lease, error) {
	id := delivery.WorkerID(rand.Int64()) //nolint:gosec // Not a secret.
	l := &lease{ledger: ledger, id: id, term: term, end: end, began: time.Now()}
	l.goodFor.Store(int64(term))
	return l, ledger.Register(ctx, id)
}

// keep renews the lease until it is lost or ctx ends.
func (l *lease) keep(ctx context.Context, db persister) {
	for backoff.Sleep(ctx, l.term/4) {
		if !l.renew(ctx, db) {
			return
		}
	}
}

// renew extends the lease once, and reports whether that worked. If the sweep has retired this worker, it ends the
// session.
func (l *lease) renew(ctx context.Context, db persister) bool {
	var askedAt time.Duration
	var alive bool
	err := db.persist(ctx, func(ctx context.Context) (err error) {
		askedAt = time.Since(l.began)
		alive, err = l.ledger.Renew(ctx, l.id)
		return err
	})
	if err != nil {
		return false
	}
	if !alive {
		l.goodFor.Store(0)
		l.end(postgres.ErrLeaseLost)
		return false
	}
	l.goodFor.Store(int64(askedAt + l.term))
	return true
}

// isGood reports whether the claims are surely still the session's. It is asked just before each mail is committed
// to the provider.
func (l *lease) isGood() bool {
	return time.Since(l.began) < time.Duration(l.goodFor.Load())
}
