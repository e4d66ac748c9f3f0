package reconcile

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// finalize makes what the pages have staged count, and matches whatever that changes.
func (b *Bound) finalize(ctx context.Context, task *run.Task) error {
	if task.Run.Cancelling {
		return b.cancel(ctx, task)
	}
	var read sources
	err := task.Commit(ctx, b.spec.ScanLimits(), func(tx pgx.Tx) (run.Result, error) {
		if task.Run.Cancelling { // The cancel came after the page was taken.
			return b.discard(ctx, tx, task.Run)
		}
		m, err := b.match(ctx, tx, task.Run)
		if err != nil {
			return run.Result{}, err
		}
		read = m.incoming
		if err := replaceEarlierRuns(ctx, tx, task.Run); err != nil {
			return run.Result{}, err
		}
		return b.result(ctx, tx, task.Run, m.counts, m.news), nil
	})
	for _, s := range read {
		b.fresh.add(s) // If the commit has failed, no source has this id.
	}
	return err
}

func (b *Bound) result(ctx context.Context, tx pgx.Tx, r run.Run, counts run.Counts, n news) run.Result {
	return run.Result{Counts: counts, Then: func() error { return b.digestIfLast(ctx, tx, r, n) }}
}

// discard ends a run without anything that it has read.
func (b *Bound) discard(ctx context.Context, tx pgx.Tx, r run.Run) (run.Result, error) {
	return b.result(ctx, tx, r, nil, news{}), queries(tx).sourcesDiscard(ctx, r.ID)
}

// cancel ends a cancelled run. It has read only part of its day, so that counts for nothing. But a run that has no file
// was cancelled because its day has none, and such a day's payments are still to be found in later files.
func (b *Bound) cancel(ctx context.Context, task *run.Task) error {
	if b.folder != nil && task.Run.Revision == 1 && b.folder.Lacks(task.Run) {
		// A cancel must work even if the job's SQL no longer does.
		if err := b.cancelWithLedger(ctx, task); !failure.Is(err, failure.Setting, failure.Hold, failure.Unexpected) {
			return err
		}
	}
	return task.Commit(ctx, b.spec.ScanLimits(), func(tx pgx.Tx) (run.Result, error) {
		return b.discard(ctx, tx, task.Run)
	})
}

func (b *Bound) cancelWithLedger(ctx context.Context, task *run.Task) error {
	r := task.Run
	bound, err := b.bindSQL(ctx, b.pool)
	if err != nil {
		return err
	}
	return b.pool.WithPair(ctx, func(pair *postgres.Pool) error {
		return task.Through(pair).Commit(ctx, b.stagingLimits(), func(tx pgx.Tx) (run.Result, error) {
			if err := queries(tx).sourcesDiscard(ctx, r.ID); err != nil {
				return run.Result{}, err
			}
			if err := bound.stageLedger(ctx, tx, pair, r, dayOf(r)); err != nil {
				return run.Result{}, err
			}
			m, err := bound.match(ctx, tx, r)
			if err != nil {
				return run.Result{}, err
			}
			return bound.result(ctx, tx, r, m.counts, m.news), nil
		})
	})
}

// replaceEarlierRuns makes a further run's result take the place of its window's earlier ones.
func replaceEarlierRuns(ctx context.Context, tx pgx.Tx, r run.Run) error {
	if r.Revision == 1 {
		return nil
	}
	revisions, err := run.In(tx).Revisions(ctx, r.FirstKey())
	if err != nil {
		return err
	}
	earlier := slices.DeleteFunc(revisions, func(other run.Run) bool { return other.Revision >= r.Revision })
	if err := run.In(tx).Replace(ctx, earlier); err != nil {
		return err
	}
	return queries(tx).countedWithdraw(
		ctx, countedWithdrawParams{Job: r.Job, Account: r.Account, Runs: run.IDs(earlier)},
	)
}
