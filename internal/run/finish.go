package run

import (
	"context"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/outbox"
)

// Finish ends every finalized run whose reports are all settled, and logs each once for the whole fleet.
func Finish(ctx context.Context, db outbox.DBTX, log *zap.Logger) error {
	runs, err := New(db).runsFinish(ctx)
	for _, r := range runs {
		reports, err := New(db).runReports(ctx, r.ID)
		if err != nil {
			return err
		}
		counter := Removed
		if r.Kind == Reconcile {
			counter = Matched
		}
		log.Info("finished", zap.String("run", r.Key), zap.String("date", string(r.Date)), zap.String("state", string(r.State)),
			zap.Int64(string(counter), r.Counts[counter]), zap.Int64("expected", reports.Expected), zap.Int64("delivered", reports.Sent),
			zap.Float64("trigger_lag_seconds", Seconds(&r.ScheduledAt, r.StartedAt)),
			zap.Float64(string(r.Kind)+"_seconds", Seconds(r.StartedAt, r.FinalizedAt)),
			zap.Float64("delivery_seconds", Seconds(r.FinalizedAt, r.FinishedAt)))
		if err := outbox.New(db).Discard(ctx, r.ID); err != nil {
			return err
		}
	}
	return err
}

// Seconds is the time between two moments of a run, or zero if either has not come.
func Seconds(from, to *time.Time) float64 {
	if from == nil || to == nil {
		return 0
	}
	return to.Sub(*from).Round(time.Millisecond).Seconds()
}

// Revisit brings runs into line after an operator has retried or cancelled reports of these mailings.
func Revisit(ctx context.Context, db outbox.DBTX, log *zap.Logger, mailings []uuid.UUID) error {
	if err := New(db).ReopenDeliveries(ctx); err != nil {
		return err
	}
	if err := New(db).PruneAgain(ctx, mailings); err != nil {
		return err
	}
	return Finish(ctx, db, log)
}
