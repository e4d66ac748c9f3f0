package delivery

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/outbox"
)

// SweepClaims retires the workers whose lease has run out and records what they held as uncertain. It returns the
// number of claims.
func (l Ledger) SweepClaims(ctx context.Context) (claims int, err error) {
	for found := true; found && err == nil; {
		err = l.tx(ctx, func(tx pgx.Tx) error {
			dead, err := New(tx).workerRetire(ctx, l.Holder)
			if found = len(dead) > 0; !found || err != nil {
				return err
			}
			ids, err := New(tx).deliveryClaimedBy(ctx, dead[0].ID)
			if err != nil {
				return err
			}
			claims += len(ids)
			return l.recordUnsent(ctx, tx, dead[0].ID, dead[0].Holder, crashes(ids, "the worker's lease ran out"))
		})
	}
	if err != nil {
		return claims, err
	}
	orphans, err := l.sweepOrphans(ctx)
	return claims + orphans, err
}

const lostOutcome = "the database lost the outcome, as in a failover"

// sweepOrphans records as uncertain the claims of workers that have left. A worker leaves only when it holds
// nothing, so there are none unless the database has lost some of its commits.
func (l Ledger) sweepOrphans(ctx context.Context) (orphans int, err error) {
	claims, err := New(l.Pool).deliveryOldestClaims(ctx)
	if err != nil {
		return 0, err
	}
	byWorker := map[int64][]int64{}
	for _, claim := range claims {
		if !claim.Registered {
			byWorker[claim.Worker] = append(byWorker[claim.Worker], claim.ID)
		}
	}
	for worker, ids := range byWorker {
		err := l.tx(ctx, func(tx pgx.Tx) error { return l.recordUnsent(ctx, tx, worker, "", crashes(ids, lostOutcome)) })
		if err != nil {
			return orphans, err
		}
		orphans += len(ids)
	}
	return orphans, nil
}

func crashes(ids []int64, why string) []try {
	tries := make([]try, len(ids))
	for i, id := range ids {
		tries[i] = try{delivery: id, Result: mail.Result{Class: crashed, Code: why}}
	}
	return tries
}

// SweepLost publishes again the deliveries that have been due for a lease or more and that nobody has claimed, and
// returns their number. The broker cannot say what it has lost, so this happens only when the outbox and the queue
// are both empty, and ever more rarely for each delivery, whose message may merely be prefetched. The caller sees to
// it that one process sweeps at a time.
func (l Ledger) SweepLost(ctx context.Context, depth func(context.Context) (int, error)) (n int, err error) {
	patience := l.Config.Lease.Duration
	if some, err := New(l.Pool).deliveryAnyNeglected(ctx, patience); err != nil || !some {
		return 0, err
	}
	if due, err := outbox.New(l.Pool).AnyDue(ctx); err != nil || due {
		return 0, err
	}
	if waiting, err := depth(ctx); err != nil || waiting > 0 {
		return 0, err
	}
	err = l.tx(ctx, func(tx pgx.Tx) error {
		rows, err := New(tx).deliverySweep(ctx, patience)
		if n = len(rows); err != nil {
			return err
		}
		return publish(ctx, tx, rows)
	})
	return n, err
}
