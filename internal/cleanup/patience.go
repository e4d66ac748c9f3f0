package cleanup

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// scanTries is how often a scan is begun, if it has to give way each time.
const scanTries = 5

// pageLimits keep a page from holding the application up. It gives way to anyone who waits for it, long before
// PostgreSQL would look for a deadlock.
func (j *Job) pageLimits() postgres.Limits {
	third := j.Lease.Duration / 3
	return postgres.Limits{Lock: min(third/2, 500*time.Millisecond), Statement: third, Silence: third, GiveWay: true}
}

// patiently runs a transaction that may be long and locks no row. If it keeps someone waiting, such as a migration, it
// gives way and starts again.
func (j *Job) patiently(ctx context.Context, limits postgres.Limits, transaction func(postgres.Limits) error) error {
	limits.Lock = j.pageLimits().Statement
	limits.GiveWay = true
	var err error
	ended := backoff.Briefly(ctx, scanTries, 500*time.Millisecond, func() bool {
		err = transaction(limits)
		return !errors.Is(err, postgres.ErrGaveWay)
	})
	if !ended {
		return failure.Wait.Errorf("reading %s has had to give way to others; the next launch goes on", j.Table)
	}
	return err
}

// read runs work patiently in a read-only snapshot. It may call work more than once.
func (b *Bound) read(ctx context.Context, work func(pgx.Tx) error) error {
	return b.patiently(ctx, b.spec.ReadLimits(), func(limits postgres.Limits) error {
		return postgres.Tx(ctx, b.pool, limits, work)
	})
}
