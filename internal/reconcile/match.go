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
		return run.Result{Counts: counts, Then: func() error { return b.digestIfLast(ctx, tx, r) }}, nil
	})
}

func (b *Bound) match(ctx context.Context, tx pgx.Tx, r run.Run) (run.Counts, error) {
	if err := postgres.Lock(ctx, tx, fmt.Sprintf("match %s %s", r.Job, r.Account)); err != nil {
		return nil, err
	}
	completed, err := run.In(tx).CompletedFor(ctx, r.Job, r.Account)
	if err != nil {
		return nil, err
	}
	others := neighboursOf(r, completed)
	var provider, internal, matched, carried, late int64
	err = postgres.InBulk(ctx, tx, func() (err error) {
		counts := tx.QueryRow(ctx, matchSQL,
			r.ID, b.Grace.Duration, r.Job, r.Account, r.WindowEnd, others.all, others.previous, others.later)
		if err := counts.Scan(&provider, &internal, &matched); err != nil {
			return err
		}
		carried, err = replaceEarlier(ctx, tx, r)
		if err != nil {
			return err
		}
		late, err = queries(tx).differencesClear(ctx, differencesClearParams{Job: r.Job, Account: r.Account})
		if err != nil {
			return err
		}
		return queries(tx).differencesClassify(ctx, differencesClassifyParams{Job: r.Job, Account: r.Account})
	})
	counts := run.Counts{countProvider: provider, countInternal: internal, run.Matched: matched + carried + late}
	return counts, failure.While("matching the records", err)
}
