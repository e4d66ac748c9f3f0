package run

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// Pause is a decision to pause a job.
type Pause struct {
	ID EntryID
	At time.Time
	Signature
}

// LastPause returns a job's latest pause. That is the zero Pause if its journal has none.
func (s Store) LastPause(ctx context.Context, job string) (Pause, error) {
	rows, err := queries(s.db).lastPause(ctx, job)
	if err != nil || len(rows) == 0 {
		return Pause{}, failure.While("reading who paused "+job, err)
	}
	last := rows[0]
	return Pause{ID: EntryID(last.ID), At: last.At, Signature: Signature{By: last.Who, Why: last.Why}}, nil
}

// PauseJob stops a job between pages.
func PauseJob(ctx context.Context, pool *postgres.Pool, job string, by Signature) error {
	return postgres.Tx(ctx, pool, decisionLimits, func(tx pgx.Tx) error {
		return setPaused(ctx, tx, job, ActionPause, by)
	})
}

// ResumeJob lets a job go on. If seen is given, it lifts just that pause, since a later one may be protecting the rows
// of a restore.
func ResumeJob(ctx context.Context, pool *postgres.Pool, job string, seen *EntryID, by Signature) error {
	return postgres.Tx(ctx, pool, decisionLimits, func(tx pgx.Tx) error {
		if err := setPaused(ctx, tx, job, ActionResume, by); err != nil || seen == nil {
			return err
		}
		// The job's row is locked by now, so no pause can commit between this look and the end of the transaction.
		last, err := In(tx).LastPause(ctx, job)
		if err == nil && last.ID != *seen {
			return failure.Usage.Errorf("%s has paused %s since this was shown, so it was not resumed", last.By, job)
		}
		return err
	})
}

func setPaused(ctx context.Context, tx pgx.Tx, job string, action Action, by Signature) error {
	err := queries(tx).pauseJob(ctx, pauseJobParams{Name: job, Paused: action == ActionPause})
	if err != nil {
		return failure.While("pausing or resuming "+job, err)
	}
	_, err = In(tx).Record(ctx, job, by.Entry(action, Run{}))
	return err
}
