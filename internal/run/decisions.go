package run

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// approval is the input of a plan that follows an operator's decision. A number of rows may follow it.
const approval = "approved"

// ApprovedRows returns how many rows an operator has approved for this plan. If they were shown no number of their own,
// it is the given one, which the plan before has counted.
func (t *Task) ApprovedRows(counted int64) int64 {
	number, approved := strings.CutPrefix(string(t.Input), approval)
	if !approved {
		return 0
	}
	if rows, err := strconv.ParseInt(strings.TrimSpace(number), 10, 64); err == nil {
		return rows
	}
	return counted
}

// Seen is what an operator had before them when they approved a run.
type Seen struct {
	Plan PlanID
	Rows int64
}

// PlanID stands for one hold of one run, together with the rule that it would go on under.
type PlanID string

// PlanOf returns the id of what resuming a run would do.
func PlanOf(spec Spec, r Run) PlanID {
	resumed := cmp.Or(r.ResumedAt, &r.OpenedAt).UTC().String()
	return PlanID(Fingerprint(r.Key, string(r.State), r.Hold, resumed, spec.Rule, spec.RuleText.encode()))
}

// Reopen lets a run go on, with its failed pages to be tried again. If the job's rule has changed, or the run is held
// and its spec asks for it, the pages that are left give way to a new plan. If seen is given, the run must still be as
// it was shown.
func Reopen(ctx context.Context, pool *postgres.Pool, spec Spec, r Run, seen *Seen, by Signature) error {
	action := ActionResume
	if r.State == Held {
		action = ActionApprove
	}
	return amend(ctx, pool, r, by.Entry(action, r), func(tx pgx.Tx, r Run) error {
		if seen != nil && seen.Plan != PlanOf(spec, r) {
			return failure.Usage.Errorf("%s or its rule has changed since it was shown, so nothing was approved", r.Key)
		}
		q := queries(tx)
		if (r.Rule != spec.Rule || spec.Replans && r.State == Held) && !r.Cancelling {
			if err := q.pagesCancel(ctx, r.ID); err != nil {
				return err
			}
			plan := NewPage{Kind: Plan, Stage: Planning}
			if seen != nil {
				plan.Input = fmt.Append(nil, approval, " ", seen.Rows)
			} else if r.Rule == spec.Rule {
				plan.Input = []byte(approval)
			}
			if err := addPages(ctx, tx, r.ID, plan); err != nil {
				return err
			}
		}
		if _, err := q.pagesRetry(ctx, pagesRetryParams{RunID: r.ID}); err != nil {
			return err
		}
		if !r.Cancelling {
			described := runDescribeParams{
				ID: r.ID, RuleText: spec.RuleText.encode(), Wording: cmp.Or(spec.Wording, "{}"),
			}
			if err := q.runDescribe(ctx, described); err != nil {
				return err
			}
		}
		return q.runReopen(ctx, runReopenParams{ID: r.ID, Rule: spec.Rule})
	})
}

// RetryPages replays one failed page of a run, or all of them if page is 0. It approves nothing: a run that the guard
// holds has no failed page.
func RetryPages(ctx context.Context, pool *postgres.Pool, r Run, page int64, by Signature) error {
	return amend(ctx, pool, r, by.Entry(ActionRetry, r), func(tx pgx.Tx, r Run) error {
		n, err := queries(tx).pagesRetry(ctx, pagesRetryParams{RunID: r.ID, Page: page})
		if err != nil {
			return err
		}
		if n == 0 {
			return failure.Usage.Errorf("there is no such failed page; `nightjar runs show %s` lists the pages", r.Key)
		}
		return queries(tx).runReopen(ctx, runReopenParams{ID: r.ID, Rule: r.Rule})
	})
}

// Cancel drops the pages that are left, even one under way, and leaves the finalizer to report what was done.
func Cancel(ctx context.Context, pool *postgres.Pool, r Run, by Signature) error {
	return amend(ctx, pool, r, by.Entry(ActionCancel, r), func(tx pgx.Tx, r Run) error {
		q := queries(tx)
		if err := q.pagesCancel(ctx, r.ID); err != nil {
			return err
		}
		if _, err := q.pagesRetry(ctx, pagesRetryParams{RunID: r.ID}); err != nil {
			return err
		}
		return q.runReopen(ctx, runReopenParams{ID: r.ID, Rule: r.Rule, Cancelling: true})
	})
}

var decisionLimits = postgres.Limits{Silence: 10 * time.Second}

// amend records a decision and changes a run that is not finalized. It locks the whole row, so it waits for any page
// that is adding pages, and sees those too.
func amend(ctx context.Context, pool *postgres.Pool, r Run, e Entry, change func(pgx.Tx, Run) error) error {
	return postgres.Tx(ctx, pool, decisionLimits, func(tx pgx.Tx) error {
		r, err := queries(tx).runLockWhole(ctx, r.ID)
		if err != nil {
			return err
		}
		if !r.Unfinalized() {
			return failure.Usage.Errorf(
				"%s is %s and has no pages left; `nightjar deliveries` deals with its reports", r.Key, r.State,
			)
		}
		if _, err := In(tx).Record(ctx, r.Job, e); err != nil {
			return err
		}
		return change(tx, r)
	})
}
