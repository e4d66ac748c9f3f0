package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// ErrConflict means that a manifest contradicts one that exists.
var ErrConflict = errors.New("manifest conflict")

// Put creates the run that a client describes, or finds it if it exists just so.
func (j *Job) Put(ctx context.Context, pool *postgres.Pool, m run.Manifest) (r run.Run, created bool, err error) {
	b, err := j.bindTo(ctx, pool)
	if err != nil {
		return r, false, err
	}
	now, err := postgres.Now(ctx, pool)
	if err != nil {
		return r, false, err
	}
	m.WindowStart = m.WindowStart.Truncate(time.Microsecond)
	m.WindowEnd = m.WindowEnd.Truncate(time.Microsecond)
	m.Date = b.Zone.Date(m.WindowStart)
	m.ScheduledAt = now
	err = run.WithJobLock(ctx, pool, j.spec, func(tx pgx.Tx) (err error) {
		r, err = run.In(tx).Find(ctx, m.Key)
		if err == nil && !b.describes(m, r) {
			return fmt.Errorf("%w: this key names a run with another account, window or schema_version", ErrConflict)
		}
		if !failure.Is(err, failure.NotFound) {
			return err
		}
		if err := b.checkManifest(ctx, tx, m, now); err != nil {
			return err
		}
		created = true
		r, err = b.create(ctx, tx, m)
		return err
	})
	return r, created, err
}

func (b *Bound) describes(m run.Manifest, r run.Run) bool {
	sameWindow := r.WindowStart.Equal(m.WindowStart) && r.WindowEnd.Equal(m.WindowEnd)
	return sameWindow && r.Job == b.spec.Name && r.Account == m.Account && r.SchemaVersion == m.SchemaVersion
}

func (b *Bound) checkManifest(ctx context.Context, tx pgx.Tx, m run.Manifest, now time.Time) error {
	switch {
	case !slices.Contains(b.accounts, m.Account):
		return failure.InArgument("account_id", "is not among the accounts of %s", b.spec.Name)
	case m.WindowStart.Year() < 1970 || !m.WindowStart.Before(m.WindowEnd):
		return failure.InArgument("window_start", "must be given, and be before window_end")
	case m.WindowEnd.After(now):
		return failure.InArgument("window_end", "the window has not closed")
	}
	others, err := run.In(tx).Overlapping(ctx, b.spec.Name, m.Account, m.WindowStart, m.WindowEnd)
	if err == nil && len(others) > 0 {
		return fmt.Errorf("%w: the run %s covers some or all of this window", ErrConflict, others[0].Key)
	}
	return err
}
