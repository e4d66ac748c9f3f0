package run

import (
	"context"
	"time"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// ToPrune lists the runs that finished longer ago than age, and have been through every retention tier before this
// one. Tiers are counted from 1.
func (s Store) ToPrune(ctx context.Context, tier int16, age time.Duration) ([]int64, error) {
	ids, err := queries(s.db).runsToPrune(ctx, runsToPruneParams{Tier: tier, Age: age})
	return ids, reading(err)
}

// MarkPruned notes that a run has been through a retention tier.
func (s Store) MarkPruned(ctx context.Context, runID int64, tier int16) error {
	return queries(s.db).markPruned(ctx, markPrunedParams{ID: runID, Tier: tier})
}

// PrunePages removes a run's pages, a batch at a time.
func (s Store) PrunePages(ctx context.Context, runID int64) error {
	return postgres.Exhaust(func() (int64, error) { return queries(s.db).prunePages(ctx, runID) })
}

// PageLatency is the seconds that one kind of a job's pages took, over the last week.
type PageLatency = pageLatenciesRow

// PageLatencies measures the pages of every job.
func (s Store) PageLatencies(ctx context.Context) ([]PageLatency, error) {
	latencies, err := queries(s.db).pageLatencies(ctx)
	return latencies, failure.While("measuring the pages", err)
}
