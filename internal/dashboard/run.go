package dashboard

import (
	"cmp"
	"context"

	"github.com/nightjar-run/nightjar/internal/cleanup"
	"github.com/nightjar-run/nightjar/internal/cleanup/undo"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/monitor"
	"github.com/nightjar-run/nightjar/internal/operator"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/retention"
	"github.com/nightjar-run/nightjar/internal/run"
)

// heldPlan is what a held run would do if it were approved now.
type heldPlan struct {
	ID   run.PlanID
	Rule run.RuleText
	// Changed says that the rule is not the one that the run has gone by so far.
	Changed bool
	// Preview is nil for a job that has no dry run, and while Pending says that one is being made.
	Preview *cleanup.Preview
	Pending bool
}

// previewer is a job that has a dry run.
type previewer interface {
	DryRun(ctx context.Context, pool *postgres.Pool, trial cleanup.Trial) (*cleanup.Preview, error)
}

func (s *Dashboard) readHeldPlan(ctx context.Context, v *visit, desk operator.Desk, r run.Run) (*heldPlan, error) {
	job, err := desk.JobOf(r)
	if err != nil {
		return nil, err
	}
	spec := job.Spec()
	plan := &heldPlan{ID: run.PlanOf(spec, r), Rule: spec.RuleText, Changed: spec.Rule != r.Rule}
	dry, ok := job.(previewer)
	if !ok || r.Cancelling {
		return plan, nil
	}
	var ready bool
	plan.Preview, ready, err = s.previews.get(ctx, s.work, string(plan.ID), v.wait(),
		func(ctx context.Context) (*cleanup.Preview, error) {
			return dry.DryRun(ctx, desk.Pool, cleanup.TrialOf(r))
		})
	if !ready {
		plan.Pending = true
		v.Refresh = soon
	}
	return plan, err
}

type runData struct {
	monitor.RunStatus
	Timeline timeline
	Sending  *sendingChart
	// Plan is set for a held run, unless NoPlan says why it cannot be approved.
	Plan   *heldPlan
	NoPlan string

	Untold    paged[cleanup.Untold]
	Pages     paged[run.PageStatus]
	Totals    []report.Total
	Decisions []run.Entry
	HasCopies bool
	Restores  []activity
	KeptFor   string
}

// IsPruned reports whether the run's reports and pages have gone.
func (d runData) IsPruned() bool { return retention.HasLostOutcomes(d.Stored()) }

func (s *Dashboard) runPage(ctx context.Context, v *visit) (d runData, err error) {
	v.Title = v.pathText("key")
	d.RunStatus, err = v.monitor.Run(ctx, v.Title)
	if failure.Is(err, failure.NotFound) {
		return d, failure.NotFound.Errorf("there is no run %q. The runs of a job that has several a day are summed "+
			"into one for each day after %s", v.Title, s.reportsKeptFor())
	}
	if err != nil {
		return d, err
	}
	d.Timeline = newTimeline(d.RunStatus, v.Now)
	d.KeptFor = s.reportsKeptFor()
	d.Restores = s.work.where(func(a activity) bool { return a.Restored != nil && a.Link == runLink(d.Key) })
	err = cmp.Or(s.addHeldPlan(ctx, v, &d), s.addResults(ctx, v, &d))
	return d, err
}

// addHeldPlan leaves the rest of the page standing if the job's settings are at fault.
func (s *Dashboard) addHeldPlan(ctx context.Context, v *visit, d *runData) error {
	if d.State != run.Held {
		return nil
	}
	desk, err := s.Desk()
	if err == nil {
		d.Plan, err = s.readHeldPlan(ctx, v, desk, d.Stored())
	}
	if err == nil || failure.Is(err, failure.Outage) {
		return err
	}
	d.Plan = nil
	d.NoPlan = err.Error()
	return nil
}

func (s *Dashboard) addResults(ctx context.Context, v *visit, d *runData) error {
	pool := s.Pool
	settled, settledErr := v.monitor.BurnDown(ctx, d.ID)
	d.Sending = newSendingChart(d.RunStatus, settled, v.Now)
	copies, copiesErr := undo.RunsWithCopies(ctx, pool, []int64{d.ID})
	d.HasCopies = len(copies) > 0 && !d.Stored().Unfinalized()
	if postgres.Is(copiesErr, "42501") { // A role that only reads is not meant to see the copies.
		copiesErr = nil
	}
	var untoldErr, pagesErr, totalsErr, decisionsErr error
	d.Untold, untoldErr = readPage(v, "untold", func(part postgres.Part) ([]cleanup.Untold, int64, error) {
		return cleanup.FindUntold(ctx, pool, cleanup.UntoldFilter{RunID: d.ID}, part)
	})
	d.Pages, pagesErr = readPage(v, "pages", func(part postgres.Part) ([]run.PageStatus, int64, error) {
		return run.In(pool).Pages(ctx, d.ID, part)
	})
	d.Totals, totalsErr = reconcile.Totals(ctx, pool, d.ID)
	d.Decisions, decisionsErr = run.In(pool).DecisionsAbout(ctx, d.Stored())
	return cmp.Or(settledErr, copiesErr, untoldErr, pagesErr, totalsErr, decisionsErr)
}
