package reconcile

import (
	"context"
	"time"

	"github.com/nightjar-run/nightjar/internal/postgres"
)

// PruneRecords removes a run's records and totals.
func PruneRecords(ctx context.Context, db postgres.DB, runID int64) error {
	return postgres.Exhaust(func() (int64, error) { return queries(db).pruneRecords(ctx, runID) })
}

// PruneDifferences removes the differences that were cleared or resolved longer ago than age.
func PruneDifferences(ctx context.Context, db postgres.DB, age time.Duration) error {
	return postgres.Exhaust(func() (int64, error) { return queries(db).pruneDifferences(ctx, age) })
}
