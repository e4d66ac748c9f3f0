package reconcile

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Counters that only a reconciliation has.
const (
	countProvider run.Counter = "provider_records"
	countInternal run.Counter = "internal_records"
)

//go:embed sql/match.sql
var matchSQL string

// finalize matches what the pages staged. A cancelled run has read only part of a day, so it matches nothing.
func (b *Bound) finalize(ctx context.Context, task *run.Task) error {
	return task.Commit(ctx, b.spec.ScanLimits(), func(tx pgx.Tx) (run.Result, error) {
		r, counts := task.Run, run.Counts{}
		if !r.Cancelling {
			var err error
			counts, err = b.match(ctx, tx, r)
			if err != nil {
				return run.Result{}, err
			}
		}
		err := queries(tx).recordsDelete(ctx, recordsDeleteParams{RunID: r.ID, ProviderToo: r.Cancelling})
		if err != nil {
			return run.Result{}, err
		}
		return run.Result{Counts: counts, Then: func() error { return b.digestIfLast(ctx, tx, r.Date) }}, nil
	})
}

func (b *Bound) match(ctx context.Context, tx pgx.Tx, r run.Run) (run.Counts, error) {
	if err := postgres.Lock(ctx, tx, fmt.Sprintf("match %s %s", r.Job, r.Account)); err != nil {
		return nil, err
	}
	// The planner takes every array for ten rows and knows nothing of the differences just added. Its nested loops
	// would take quadratic time.
	if _, err := tx.Exec(ctx, "SET LOCAL work_mem = '96MB'; SET LOCAL enable_nestloop = off"); err != nil {
		return nil, err
	}
	finalized, err := run.In(tx).FinalizedIDs(ctx, r.Job, r.Account)
	if err != nil {
		return nil, err
	}
	var provider, internal, matched int64
	counts := tx.QueryRow(ctx, matchSQL, r.ID, b.Grace.Duration, r.Job, r.Account, r.WindowEnd, finalized)
	if err := counts.Scan(&provider, &internal, &matched); err != nil {
		return nil, failure.While("matching the records", err)
	}
	late, err := queries(tx).differencesClear(ctx, differencesClearParams{Job: r.Job, Account: r.Account})
	if err != nil {
		return nil, err
	}
	err = queries(tx).differencesClassify(ctx, differencesClassifyParams{Job: r.Job, Account: r.Account})
	if err != nil {
		return nil, err
	}
	_, err = tx.Exec(ctx, "SET LOCAL enable_nestloop = on")
	return run.Counts{countProvider: provider, countInternal: internal, run.Matched: matched + late}, err
}
