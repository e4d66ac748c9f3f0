package cleanup

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// recountPage counts the rows that still match. With the input lastRecount it does nothing else.
const recountPage run.PageKind = "recount"

const lastRecount = "last"

// recount ends a run's work, or gives the rows that have moved since the plan one more pass. That pass takes the place
// of all the plan's rows that were not removed, so the run never removes more than its guard saw.
func (s statements) recount(ctx context.Context, task *run.Task) error {
	counts, err := run.CountsOf(ctx, s.pool, task.Run)
	if err != nil {
		return err
	}
	if s.warns() && counts[run.Removed] > 0 {
		err := s.patiently(ctx, s.spec.ScanLimits(), func(limits postgres.Limits) error {
			return postgres.Tx(ctx, s.pool, limits, func(tx pgx.Tx) error {
				return s.forgetSpentWarnings(ctx, tx, task.Run.Date)
			})
		})
		if err != nil {
			return s.blame("warn_before", err)
		}
	}
	takenBack, kept := counts.KeptTakenBack()
	// A row whose teardown was called is named by its key, and so has not moved.
	mayHaveMoved := counts[run.Spared] > 0 && s.Teardown == nil && string(task.Input) != lastRecount
	due := selection{sql: s.where()}
	if len(s.table.Key) > 0 { // A row that has moved once may well move again.
		due.addressing = byKey
	}
	var p *plan
	err = s.read(ctx, func(tx pgx.Tx) error {
		p = newPlan(task)
		if mayHaveMoved {
			return s.scanRows(ctx, tx, p, due, counts[run.Spared]+kept)
		}
		return tx.QueryRow(ctx, s.from("count(*)", s.where())).Scan(&p.due)
	})
	if err != nil {
		return s.blame("where", err)
	}
	return task.Commit(ctx, s.spec.ScanLimits(), func(tx pgx.Tx) (run.Result, error) {
		if p.candidates <= kept {
			return run.Result{Counts: run.Counts{run.Remaining: p.due}}, nil
		}
		if err := queries(tx).keptDelete(ctx, task.Run.ID); err != nil {
			return run.Result{}, err
		}
		takenBack[run.Spared] = kept - p.candidates
		last := run.NewPage{Kind: recountPage, Stage: run.Checking, Input: []byte(lastRecount)}
		return run.Result{Counts: takenBack}, task.Add(ctx, tx, append(p.pages, last)...)
	})
}
