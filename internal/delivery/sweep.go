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
			tries := make([]try, len(ids))
			for i, id := range ids {
				tries[i] = try{delivery: id, Result: mail.Result{Class: crashed, Code: "the worker's lease ran out"}}
			}
			claims += len(ids)
			return l.recordUnsent(ctx, tx, dead[0].ID, dead[0].Holder, tries)
		})
	}
	return claims, err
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
