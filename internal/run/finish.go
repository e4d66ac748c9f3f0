package run

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/outbox"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// Finisher ends the finalized runs whose reports are all settled.
type Finisher struct {
	Pool  *postgres.Pool
	Kinds Kinds
	Log   *zap.Logger
}

// Finish ends every such run, and logs each once for the whole fleet.
func (f Finisher) Finish(ctx context.Context) error {
	ids, err := queries(f.Pool).runIDsDelivering(ctx)
	if err == nil {
		ids, _, err = withoutPending(ctx, f.Pool, ids)
	}
	if err == nil && len(ids) > 0 {
		err = f.finish(ctx, ids)
	}
	return failure.While("finishing runs", err)
}

// FinishOnTheWayOut is Finish for a process that is about to end, perhaps after a signal. If the database is away,
// any other process will do it.
func (f Finisher) FinishOnTheWayOut(ctx context.Context) error {
	ctx, cancel := postgres.Uncancelled(ctx)
	defer cancel()
	if err := f.Finish(ctx); !failure.Is(err, failure.Outage, failure.Retry) {
		return err
	}
	return nil
}

func (f Finisher) finish(ctx context.Context, ids []int64) error {
	var finished []Run
	var progress map[int64]delivery.Progress
	err := postgres.Tx(ctx, f.Pool, postgres.Limits{Silence: 10 * time.Second}, func(tx pgx.Tx) error {
		locked, err := queries(tx).runIDsLock(ctx, ids)
		if err != nil {
			return err
		}
		// An operator may have retried a report meanwhile. One who does so from now on waits for the lock in Revisit.
		locked, progress, err = withoutPending(ctx, tx, locked)
		if err != nil {
			return err
		}
		finished, err = queries(tx).runsFinish(ctx, locked)
		return err
	})
	if err != nil {
		return err
	}
	for _, r := range finished {
		f.logFinished(r, progress[r.ID])
		if err := outbox.Discard(ctx, f.Pool, progress[r.ID].Mailings); err != nil {
			return err
		}
	}
	return nil
}

// withoutPending returns those of the runs that have no pending report, and the progress of all.
func withoutPending(ctx context.Context, db postgres.DB, ids []int64) ([]int64, map[int64]delivery.Progress, error) {
	if len(ids) == 0 {
		return nil, nil, nil
	}
	progress, err := delivery.ProgressOf(ctx, db, ids)
	settled := slices.DeleteFunc(slices.Clone(ids), func(id int64) bool { return progress[id].Pending > 0 })
	return settled, progress, err
}

func (f Finisher) logFinished(r Run, reports delivery.Progress) {
	headline := zap.Skip()
	if kind, known := f.Kinds[r.Kind]; known {
		counter := kind.Traits().Headline
		headline = zap.Int64(string(counter), r.Counts[counter])
	}
	f.Log.Info("finished",
		zap.String("run", r.Key),
		zap.String("date", string(r.Date)),
		zap.String("state", string(r.State)),
		headline,
		zap.Int64("expected", reports.Expected),
		zap.Int64("delivered", reports.Sent),
		zap.Float64("trigger_lag_seconds", Seconds(&r.ScheduledAt, r.StartedAt)),
		zap.Float64(string(r.Kind)+"_seconds", Seconds(r.StartedAt, r.FinalizedAt)),
		zap.Float64("delivery_seconds", Seconds(r.FinalizedAt, r.FinishedAt)))
}

// Seconds is the time between two moments of a run, or zero if either has not come.
func Seconds(from, to *time.Time) float64 {
	if from == nil || to == nil {
		return 0
	}
	return to.Sub(*from).Round(time.Millisecond).Seconds()
}

// Revisit brings runs into line after an operator has retried or cancelled some of their reports.
func (f Finisher) Revisit(ctx context.Context, ids []int64) error {
	if err := In(f.Pool).Revisit(ctx, ids); err != nil {
		return err
	}
	return f.Finish(ctx)
}

// Revisit brings runs into line after their reports have been retried, cancelled or added to.
func (s Store) Revisit(ctx context.Context, ids []int64) error {
	progress, err := delivery.ProgressOf(ctx, s.db, ids)
	if err != nil {
		return err
	}
	pending := []int64{}
	for id, p := range progress {
		if p.Pending > 0 {
			pending = append(pending, id)
		}
	}
	return failure.While(
		"updating the runs", queries(s.db).runsRevisit(ctx, runsRevisitParams{Ids: ids, Pending: pending}),
	)
}
