package operator

import (
	"cmp"
	"context"
	"slices"

	"github.com/nightjar-run/nightjar/internal/cleanup"
	"github.com/nightjar-run/nightjar/internal/cleanup/undo"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Restore is a restore that has been checked, and has changed nothing yet.
type Restore struct {
	desk Desk
	plan *undo.Plan
	// Expected has no rows if the restore only repeats one that has ended.
	Expected undo.Result
	// Pauses names the jobs whose next run could take the rows again.
	Pauses []string
	// Paused names those of them that Do has paused.
	Paused []string
}

// PlanRestore finds the copies of some runs of one job, oldest first. If there are none, the error says why.
func (d Desk) PlanRestore(ctx context.Context, request undo.Request) (*Restore, error) {
	plan, err := undo.Prepare(ctx, d.Pool, request)
	if err != nil {
		return nil, err
	}
	r := &Restore{desk: d, plan: plan, Expected: plan.Expected, Paused: []string{}}
	if plan.Expected.Rows() == 0 {
		return r, d.explainNoCopies(ctx, request)
	}
	r.Pauses, err = cleanup.JobsReaching(ctx, d.Pool, d.Config.AllJobs(), plan.Members)
	if own := request.Runs[0].Job; !slices.Contains(r.Pauses, own) { // Another host's config may still have it.
		r.Pauses = append(r.Pauses, own)
	}
	return r, err
}

// explainNoCopies returns nil if everything has been restored already.
func (d Desk) explainNoCopies(ctx context.Context, request undo.Request) error {
	runs := request.Runs
	var key string
	if len(runs) == 1 {
		key = runs[0].Key
	}
	what := cmp.Or(key, runs[0].Job)
	journal, err := run.In(d.Pool).Journal(ctx, runs[0].Job, schedule.Zone{}, runs[0].Date, runs[len(runs)-1].Date)
	wasRestored := slices.ContainsFunc(journal, func(e run.Entry) bool {
		isRestore := e.Action == run.ActionRestore || e.Action == run.ActionRestoreAccount
		return isRestore && (key == "" || e.Run == key)
	})
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(journal, func(e run.Entry) bool { return e.Action.Purges() }):
		return failure.NotFound.Errorf("%s has no such copies left: any that were not restored have been purged", what)
	case wasRestored && request.Account == nil:
		return nil
	case !slices.ContainsFunc(runs, func(r run.Run) bool { return r.RuleText["undo"] != "" }):
		return failure.NotFound.Errorf("%s has no copies, because it ran without `undo`", what)
	case request.Account != nil:
		return failure.NotFound.Errorf(
			"%s has no copies of that account: it lost no row, was restored, or is not spelled just as the job's "+
				"`account` gives it", what)
	}
	return failure.NotFound.Errorf("%s has no copies, because it removed nothing", what)
}

func (r *Restore) pause(ctx context.Context, by run.Signature) error {
	by.Why = "for a restore of " + r.plan.Runs[0].Job
	for _, job := range r.Pauses {
		if err := run.PauseJob(ctx, r.desk.Pool, job, by); err != nil {
			return err
		}
		r.Paused = append(r.Paused, job)
	}
	return nil
}

// Do pauses the jobs and puts the rows back. It tells progress, if given, how many have returned so far. It returns
// what was done even if it fails, and it fails if any row was left out.
func (r *Restore) Do(ctx context.Context, by run.Signature, progress func(rows int64)) (undo.Result, error) {
	// The pause waits for this restore's turn, because someone could lift an earlier one during the wait.
	r.plan.OnTurn = func(ctx context.Context) error { return r.pause(ctx, by) }
	r.plan.Progress = progress
	result, err := r.plan.Restore(ctx, r.desk.Pool, r.desk.Launcher.Runner.Holder, by)
	if err == nil && result.LeftOut.Count > 0 {
		err = failure.Hold.Errorf("%s could not be restored; remove the cause, and repeat the restore to try again",
			report.Count(result.LeftOut.Count, "row"))
	}
	return result, err
}
