package cleanup

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/nightjar-run/nightjar/internal/cleanup/family"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// culprit returns the reason to keep a row for an error that one row can cause, or nothing for any other.
func culprit(err error) reason {
	_, takesOthers := errors.AsType[wouldTake](err)
	switch {
	case postgres.Is(err, "23503", "23001"), takesOthers:
		return keptReferenced
	case postgres.Is(err, "55P03", "40P01"), errors.Is(err, postgres.ErrGaveWay):
		return keptLocked
	case postgres.Is(err, "57014"):
		return keptTimeout
	case postgres.Is(err, "22", "23"), postgres.Raised(err), errors.Is(err, errSuppressed):
		return keptRefused
	}
	return ""
}

// isolateFault deals with an error from removing a step. If one row can have caused it, the rows are passed on in
// smaller pages until that row is alone and can be kept, unless the fault proves to be that of them all.
func (r *removal) isolateFault(ctx context.Context, cause error) error {
	why := culprit(cause)
	if why == "" || ctx.Err() != nil {
		return r.blame(r.changeSetting(), cause)
	}
	b := r.step
	smaller := (len(b.rows) + 7) / 8
	if b.rows.cutAt(smaller) == len(b.rows) {
		return r.keep(ctx, b.rows, cause)
	}
	if why == keptReferenced {
		if stuck := r.stuckAmong(ctx, b.rows); len(stuck) > 0 {
			return r.keep(ctx, stuck, cause)
		}
	}
	allFail, err := r.allFailAlike(ctx, cause)
	if err != nil {
		return err
	}
	if allFail {
		r.pacer.set(mostGrowth * len(b.rows))
		return r.keep(ctx, b.rows, cause)
	}
	if why == keptTimeout {
		r.pacer.set(smaller)
	}
	return r.commit(ctx, func(_ pgx.Tx, f *fate) error {
		f.later = b.split(smaller)
		if b.Chained {
			b.Most = smaller
			f.later = []batch{b}
		}
		return nil
	})
}

// stuckAmong is a short cut for when the cause is a foreign key. It finds nothing if it fails.
func (r *removal) stuckAmong(ctx context.Context, among rows) (stuck rows) {
	err := postgres.Tx(ctx, r.pool, r.pageLimits(), func(tx pgx.Tx) (err error) {
		if err := r.prepareToFind(ctx, tx, among); err != nil {
			return err
		}
		stuck, err = r.findStuck(ctx, tx, among)
		return err
	})
	if err != nil {
		return nil
	}
	return stuck
}

// keep completes the page with some of the step's rows kept, and the others left for later. Rows that were locked get
// one more chance first.
func (r *removal) keep(ctx context.Context, some rows, cause error) error {
	why := culprit(cause)
	return r.commit(ctx, func(tx pgx.Tx, f *fate) (err error) {
		if why == keptLocked && !r.step.Again {
			f.later = []batch{r.step.retried()}
			return nil
		}
		kept, others := r.step.rows.divided(some)
		f.kept[why] = kept
		if len(others) > 0 {
			f.later = []batch{r.step.with(others)}
		}
		f.cause, err = r.explain(ctx, tx, cause)
		return err
	})
}

// These are how many rows are tried alone before a fault is taken to be that of all. A try that waits is dear.
const (
	probes        = 32
	waitingProbes = 4
)

// allFailAlike rehearses rows from all over the step, one at a time, and reports whether each fails as the step did.
// The sample differs from run to run, so a few rows that could go are not passed over for ever.
func (r *removal) allFailAlike(ctx context.Context, cause error) (bool, error) {
	samples := probes
	if why := culprit(cause); why == keptLocked || why == keptTimeout {
		samples = waitingProbes
	}
	stride := len(r.step.rows) / samples
	if stride < 2 || r.step.Chained && culprit(cause) == keptReferenced {
		return false, nil
	}
	for i := range samples {
		at := i*stride + rand.IntN(stride) //nolint:gosec // It needs to be no secret.
		_, err := r.rehearseRows(ctx, batch{rows: r.step.rows[at : at+1]})
		if failure.Is(err, failure.Wait, failure.Outage) {
			return false, err
		}
		if culprit(err) != culprit(cause) {
			return false, nil
		}
	}
	return true, nil
}

// rehearseRows removes rows and rolls that back. It returns what their fate was.
func (s statements) rehearseRows(ctx context.Context, b batch) (*fate, error) {
	f := newFate()
	return f, postgres.Tx(ctx, s.pool, s.pageLimits(), func(tx pgx.Tx) error {
		return postgres.Trial(ctx, tx, func(tx pgx.Tx) error { return s.removeRows(ctx, tx, nil, b, true, f) })
	})
}

// explain words an error for operators. The server's message has been stripped of anything that may quote a row.
func (s statements) explain(ctx context.Context, tx pgx.Tx, cause error) (string, error) {
	e, fromServer := errors.AsType[*pgconn.PgError](cause)
	if !fromServer {
		return cause.Error(), nil
	}
	keys := s.table.Where(func(r *family.Reference) bool { return r.Constraint == e.ConstraintName && r.Keeps() })
	if culprit(cause) != keptReferenced || len(keys) == 0 || !s.Set.Empty() {
		return e.Message, nil
	}
	text := fmt.Sprintf("rows of %s refer to them, by the foreign key %s", keys[0].Child, e.ConstraintName)
	suggested, err := s.table.Suggested(ctx, tx, e.ConstraintName)
	if err == nil && suggested.Has(func(r *family.Reference) bool {
		return r.Listed && r.Constraint == e.ConstraintName
	}) {
		text += "; if those should go too, write children = " + tomlList(suggested.Children())
	}
	return text, err
}
