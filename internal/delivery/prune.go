package delivery

import (
	"context"

	"github.com/nightjar-run/nightjar/internal/postgres"
)

const pruneBatch = 5000

// PruneDetail drops the frozen data and the attempts of a run's sent and cancelled reports.
func PruneDetail(ctx context.Context, db postgres.DB, runID int64) error {
	return prune(ctx, db, runID, false)
}

// PruneOutcomes drops all of a run's settled deliveries, and what their mailings said. The mailings stay with their
// counts, so nothing can enqueue them again.
func PruneOutcomes(ctx context.Context, db postgres.DB, runID int64) error {
	if err := prune(ctx, db, runID, true); err != nil {
		return err
	}
	if err := queries(db).mailingsForget(ctx, runID); err != nil {
		return err
	}
	return queries(db).talliesFold(ctx, runID)
}

func prune(ctx context.Context, db postgres.DB, runID int64, outcomes bool) error {
	spans, err := queries(db).deliverySpans(ctx, runID)
	for _, span := range spans {
		for first := span.First; first <= span.Last && err == nil; first += pruneBatch {
			err = queries(db).deliveryPrune(
				ctx,
				deliveryPruneParams{Mailing: span.ID, First: first, Beyond: first + pruneBatch, OutcomesToo: outcomes},
			)
		}
	}
	return err
}
