package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/cleanup"
	"github.com/nightjar-run/nightjar/internal/config"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Cleanup is the cleanup command.
type Cleanup struct {
	Job       string        `arg:"" help:"The job's name in the config."`
	Date      schedule.Date `help:"Work this date's run in place of the latest." placeholder:"YYYY-MM-DD"`
	Again     bool          `help:"Run an occurrence again whose run has ended, under today's config."`
	DryRun    bool          `help:"Show what the run would do, and change nothing."`
	NoReports bool          `help:"Email no account about this run, as for a first backlog."`

	NoWarnings bool   `help:"Remove rows whose owners have not been warned for warn_before, as for a first backlog."`
	Account    string `help:"With --dry-run, show this account's mail."`
	EML        string `help:"With --dry-run, also write the mail to this file." placeholder:"FILE.eml"`
	app.Budget
	Format
}

// Run runs the command.
func (c *Cleanup) Run(ctx context.Context, a *app.App) error {
	if c.DryRun {
		return c.dryRun(ctx, a)
	}
	if c.Account != "" || c.EML != "" {
		return failure.Usage.Errorf("--account and --eml need --dry-run; a real run is for all accounts")
	}
	request := run.Request{From: c.Date, To: c.Date, NoReports: c.NoReports, Again: c.Again}
	if c.NoWarnings {
		request.WarningsWaived = new(Signed{}.signature())
	}
	if err := a.StartRunner(ctx, c.Job); err != nil {
		return err
	}
	err := launch[*cleanup.Job](ctx, a, c.Job, request, c.Budget, c.Format)
	if err != nil || !c.NoReports || c.NoWarnings {
		return err
	}
	if job, _ := config.JobOf[*cleanup.Job](a.Config, c.Job); job.WarnBefore.Duration > 0 {
		c.note("With --no-reports nobody is warned, so only the rows that were already warned of can go. " +
			"Add --no-warnings to remove the others too.")
	}
	return nil
}

// Reconcile is the reconcile command.
type Reconcile struct {
	Job     string        `arg:"" help:"The job's name in the config."`
	Date    schedule.Date `help:"Work this business date." placeholder:"YYYY-MM-DD" xor:"from,to"`
	From    schedule.Date `and:"range" help:"The first date of a backfill." placeholder:"YYYY-MM-DD" xor:"from"`
	To      schedule.Date `and:"range" help:"The last date of a backfill." placeholder:"YYYY-MM-DD" xor:"to"`
	Account string        `help:"Work only this provider account."`
	Again   bool          `help:"Run dates again whose runs have ended, and replace their results."`
	app.Budget
	Format
}

// Run runs the command.
func (c *Reconcile) Run(ctx context.Context, a *app.App) error {
	request := run.Request{From: cmp.Or(c.Date, c.From), To: cmp.Or(c.Date, c.To), Account: c.Account, Again: c.Again}
	if err := a.StartRunner(ctx, c.Job); err != nil {
		return err
	}
	earlier, _ := run.In(a.Pool).LastCompleted(ctx, c.Job) // The launch meets and words the database's faults too.
	err := launch[*reconcile.Job](ctx, a, c.Job, request, c.Budget, c.Format)
	if err != nil || c.Again || earlier == nil {
		return err
	}
	query := a.Config.Job(c.Job).Spec().RuleText["internal"]
	if before := earlier.RuleText["internal"]; before != "" && before != query {
		c.note(fmt.Sprintf("`internal` has changed since %s was read. If that alters or moves the rows of earlier "+
			"days, they may now count twice. To read them all afresh, run `reconcile %s --from FIRST_DAY --to %[1]s "+
			"--again`.", earlier.Date, c.Job))
	}
	return nil
}

// launch works the runs of a job of one kind, and prints how they then stand.
func launch[Job run.Job](
	ctx context.Context, a *app.App, name string, request run.Request, budget app.Budget, format Format,
) error {
	job, err := config.JobOf[Job](a.Config, name)
	if err != nil {
		return err
	}
	launcher := a.Launcher(budget)
	stop := showRuns(ctx, a, &launcher.Runner)
	launched, err := launcher.Launch(ctx, job, request)
	if err == nil {
		a.PruneTask().RunOnce(ctx, a.Log)
	}
	stop()
	for _, key := range launched.Ended {
		a.Log.Info("already_ended", zap.String("run", key), zap.String("hint", "--again runs it once more"))
	}
	printResults(ctx, a, format, launched.Keys...)
	if len(launched.Ended) > 0 && !format.JSON {
		fmt.Printf("%s had already ended, so it was not run. Add --again to run it once more.\n", launched.Ended[0])
	}
	return err
}

// printResults prints how runs stand now. It is a courtesy, so it fails nothing: the exit code speaks of the runs.
func printResults(ctx context.Context, a *app.App, f Format, keys ...string) {
	ctx, cancel := postgres.Uncancelled(ctx)
	defer cancel()
	_ = a.Log.Sync() // Folded events come before the result.
	runs, err := a.Monitor().Named(ctx, keys...)
	if err != nil {
		return
	}
	_ = show(f, runs, func(s *screen) {
		for _, r := range slices.Backward(runs) { // They were worked oldest first.
			s.row(r.Key, r.State, r.Result(), "reports: "+r.Reports.String())
			if r.Cause != "" {
				s.row("Kept because " + r.Cause)
			}
			if r.FinalizedAt != nil && r.Note != "" {
				s.line("Not finished: %s.", r.Note)
			}
		}
	})
}
