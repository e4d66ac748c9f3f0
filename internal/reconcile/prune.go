package reconcile

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// PruneRecords freezes a run's day, and removes the records and totals of both its sides. Its sources stay, with their
// files' hashes. A day that has been run again goes with its later run.
func PruneRecords(ctx context.Context, pool *postgres.Pool, runID int64) error {
	runs, err := run.In(pool).ByID(ctx, []int64{runID})
	if err != nil || len(runs) == 0 || runs[0].Replaced || runs[0].Kind != (Kind{}).Traits().Name {
		return err
	}
	r := runs[0]
	var sources []int64
	err = postgres.Tx(ctx, pool, postgres.Limits{Silence: 10 * time.Second}, func(tx pgx.Tx) error {
		if err := lockAccount(ctx, tx, r.Job, r.Account); err != nil {
			return err
		}
		sources, err = queries(tx).sourcesFreeze(ctx,
			sourcesFreezeParams{Job: r.Job, Account: r.Account, WindowStart: r.WindowStart})
		return err
	})
	if err != nil {
		return err
	}
	return postgres.Exhaust(func() (int64, error) { return queries(pool).pruneChunks(ctx, sources) })
}

// PruneDifferences removes the differences that were cleared or resolved longer ago than age.
func PruneDifferences(ctx context.Context, db postgres.DB, age time.Duration) error {
	return postgres.Exhaust(func() (int64, error) { return queries(db).pruneDifferences(ctx, age) })
}
