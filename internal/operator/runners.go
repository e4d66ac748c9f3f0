package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/cleanup"
	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/monitor"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Cleanup is the cleanup command.
type Cleanup struct {
	Job       string        `arg:"" help:"The job's name in the config."`
	Date      schedule.Date `help:"Work this date's run in place of the latest." placeholder:"YYYY-MM-DD"`
	DryRun    bool          `help:"Show what the run would do, and change nothing."`
	NoReports bool          `help:"Email no account about this run, as for a first backlog."`
	app.Budget
	Format
}

// Run runs the command.
func (c *Cleanup) Run(ctx context.Context, a *app.App) error {
	if c.DryRun {
		return c.dryRun(ctx, a)
	}
	if err := a.Start(ctx); err != nil {
		return err
	}
	key, err := a.Cleanup(ctx, c.Job, c.Date, c.NoReports, c.Budget)
	if key != "" {
		tell(ctx, a, c.Format, key)
	}
	return err
}

// Reconcile is the reconcile command.
type Reconcile struct {
	Job     string        `arg:"" help:"The job's name in the config."`
	Date    schedule.Date `help:"Work this business date." placeholder:"YYYY-MM-DD" xor:"from,to"`
	From    schedule.Date `and:"range" help:"The first date of a backfill." placeholder:"YYYY-MM-DD" xor:"from"`
	To      schedule.Date `and:"range" help:"The last date of a backfill." placeholder:"YYYY-MM-DD" xor:"to"`
	Account string        `help:"Work only this provider account."`
	app.Budget
	Format
}

// Run runs the command.
func (c *Reconcile) Run(ctx context.Context, a *app.App) error {
	if err := a.Start(ctx); err != nil {
		return err
	}
	keys, err := a.Reconcile(ctx, c.Job, reconcile.Selection{From: cmp.Or(c.Date, c.From), To: cmp.Or(c.Date, c.To), Account: c.Account}, c.Budget)
	tell(ctx, a, c.Format, keys...)
	return err
}

// tell prints how runs stand now. It is a courtesy, so it fails nothing: the exit code speaks of the runs.
func tell(ctx context.Context, a *app.App, f Format, keys ...string) {
	ctx, cancel := postgres.Afterwards(ctx)
	defer cancel()
	_ = a.Log.Sync() // Folded events come before the result.
	runs, err := a.Monitor().Named(ctx, keys...)
	if err != nil {
		return
	}
	_ = show(f, runs, func(s *screen) {
		for _, r := range runs {
			s.row(r.Key, r.State, r.Result(), "reports: "+r.Reports.String())
		}
	})
}

func (c *Cleanup) dryRun(ctx context.Context, a *app.App) error {
	if err := a.Load(); err != nil {
		return err
	}
	job := a.Config.Cleanups[c.Job]
	if job == nil {
		return a.Config.NoSuchJob(c.Job)
	}
	if err := a.Connect(ctx); err != nil {
		return err
	}
	now, err := a.Now(ctx)
	if err != nil {
		return err
	}
	// A dry run may look ahead to a date that is not due yet.
	if c.Date != "" && job.At(c.Date).After(now) {
		now = job.At(c.Date)
	}
	date, err := job.DateFor(c.Date, now)
	if err != nil {
		return err
	}
	p, err := job.DryRun(ctx, a.Pool, date)
	if p == nil {
		return err
	}
	if shown := show(c.Format, p, func(s *screen) { printPreview(s, p, job.Zone, a.Config.Mail != nil) }); shown != nil {
		return errors.Join(err, shown)
	}
	return err
}

func printPreview(s *screen, p *cleanup.Preview, zone schedule.Zone, mails bool) {
	s.line("Dry run of %s:%s, with the cutoff %s. Nothing was changed.\n", p.Job, p.Date, moment(&p.Cutoff, zone))
	s.row("Rows", fmt.Sprintf("%d of %d in %s would be %s", p.Candidates, p.Rows, p.Table, p.Verb))
	if len(p.Zones) > 0 {
		s.row("Time zone", "the rule may read a time that has no zone, so a row goes only once it matches in UTC and in "+
			strings.Join(p.Zones, " and "))
	}
	if p.Backlog > 0 {
		s.row("Backlog", fmt.Sprintf("%d more match, beyond max_rows", p.Backlog))
	}
	if p.Expiring > 0 {
		s.row("Warnings", report.Count(p.Expiring, "row")+" expiring soon")
	}
	if s.row("Guard", cmp.Or(p.Hold, "passes")); p.Hold != "" {
		s.row("", "the run would be held until `nightjar runs resume`")
	}
	for _, c := range p.Cascades {
		rows := "an unknown number of rows (this role may not read them)"
		if c.Rows != nil {
			rows = report.Count(*c.Rows, "row")
		}
		s.row("Foreign key", fmt.Sprintf("%s in %s %s (%s)", rows, c.Table, c.Effect, c.Constraint))
	}
	if len(p.Labels) > 0 {
		s.row("Labels", strings.Join(p.Labels, ", "))
	}
	if len(p.Largest) > 0 {
		largest := make([]string, len(p.Largest))
		for i, account := range p.Largest {
			largest[i] = fmt.Sprintf("%s (%s)", account.Name, report.Count(account.Count, "row"))
		}
		s.row("Accounts", fmt.Sprintf("%d; the largest are %s", p.Accounts, strings.Join(largest, ", ")))
	}
	if u := p.Unreachable; u.Count > 0 {
		s.row("No recipient", fmt.Sprintf("%s: %s", report.Count(u.Count, "account"), strings.Join(u.First[:min(len(u.First), report.MaxLabels)], ", ")))
	}
	if p.Email != nil {
		if s.line(""); !mails {
			s.line("Nothing is emailed until the config has [mail].")
		}
		s.row("The email for account " + p.Email.Account + ":")
		s.line("\nSubject: %s\n\n%s", p.Email.Subject, strings.TrimSpace(p.Email.Text))
	}
}

func firing(alerts []monitor.Alert) error {
	if len(alerts) == 0 {
		return nil
	}
	return exit.NeedsOperator.Errorf("%s firing", report.Count(int64(len(alerts)), "alert"))
}
