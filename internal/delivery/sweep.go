package delivery

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/outbox"
)

// SweepClaims records as uncertain the claims that no live worker holds, and returns their number.
func (l *Ledger) SweepClaims(ctx context.Context) (int, error) {
	total := 0
	for {
		claims, found, err := l.retireOneWorker(ctx)
		if err != nil {
			return total, err
		}
		if !found {
			break
		}
		total += claims
	}
	orphans, err := l.sweepOrphans(ctx)
	return total + orphans, err
}

// retireOneWorker removes a worker whose lease has run out, if there is one, and returns how many claims it held.
func (l *Ledger) retireOneWorker(ctx context.Context) (claims int, found bool, err error) {
	err = l.tx(ctx, func(tx pgx.Tx) error {
		dead, err := queries(tx).workerRetire(ctx, l.Holder)
		if err != nil || len(dead) == 0 {
			return err
		}
		ids, err := queries(tx).deliveryClaimedBy(ctx, dead[0].ID)
		if err != nil {
			return err
		}
		claims = len(ids)
		found = true
		return l.recordUnsent(ctx, tx, WorkerID(dead[0].ID), dead[0].Holder, crashes(ids, "the worker's lease ran out"))
	})
	return claims, found, err
}

// sweepOrphans deals with the claims of workers that have left. A worker leaves only when it holds nothing, so there
// are none unless the database has lost some of its commits.
func (l *Ledger) sweepOrphans(ctx context.Context) (orphans int, err error) {
	claims, err := queries(l.Pool).deliveryOldestClaims(ctx)
	if err != nil {
		return 0, err
	}
	byWorker := map[WorkerID][]int64{}
	for _, claim := range claims {
		if !claim.Registered {
			worker := WorkerID(claim.Worker)
			byWorker[worker] = append(byWorker[worker], claim.ID)
		}
	}
	for worker, ids := range byWorker {
		err := l.tx(ctx, func(tx pgx.Tx) error { return l.recordUnsent(ctx, tx, worker, "", LostOutcomes(ids)) })
		if err != nil {
			return orphans, err
		}
		orphans += len(ids)
	}
	return orphans, nil
}

// SweepLost publishes again the deliveries that have been due for a lease or more and that nobody has claimed, and
// returns their number. The broker cannot say what it has lost, so this happens only when the outbox and the queue
// are both empty. It happens ever more rarely for each delivery, whose message may merely be prefetched. The caller
// sees to it that one process sweeps at a time.
func (l *Ledger) SweepLost(ctx context.Context, queueDepth func(context.Context) (int, error)) (int, error) {
	patience := l.Config.Lease.Duration
	neglected, err := queries(l.Pool).deliveryAnyNeglected(ctx, patience)
	if err != nil || !neglected {
		return 0, err
	}
	unpublished, err := outbox.AnyDue(ctx, l.Pool)
	if err != nil || unpublished {
		return 0, err
	}
	queued, err := queueDepth(ctx)
	if err != nil || queued > 0 {
		return 0, err
	}
	var swept []deliverySweepRow
	err = l.tx(ctx, func(tx pgx.Tx) (err error) {
		swept, err = queries(tx).deliverySweep(ctx, patience)
		if err != nil {
			return err
		}
		return publish(ctx, tx, swept)
	})
	return len(swept), err
}
