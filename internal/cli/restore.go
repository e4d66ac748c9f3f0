package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/cleanup"
	"github.com/nightjar-run/nightjar/internal/cleanup/undo"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

type runsRestore struct {
	Key     string        `arg:"" help:"The run's key, such as previews:2027-01-02." optional:""`
	Job     string        `help:"In place of a key: this job's runs."`
	From    schedule.Date `help:"With --job, the first date." placeholder:"YYYY-MM-DD"`
	To      schedule.Date `help:"With --job, the last date." placeholder:"YYYY-MM-DD"`
	Account *string       `help:"Only this account's rows."`
	DryRun  bool          `help:"Show what would return, and change nothing."`
	Signed
	Format
}

// restoration is what `runs restore` prints.
type restoration struct {
	DryRun bool     `json:"dry_run"`
	Paused []string `json:"paused"`
	undo.Result
}

func (c *runsRestore) Run(ctx context.Context, a *app.App) error {
	runs, err := c.findRuns(ctx, a)
	if err != nil {
		return err
	}
	plan, err := undo.Prepare(ctx, a.Pool, undo.Request{Runs: runs, Account: c.Account})
	if err != nil {
		return err
	}
	if plan.Expected.Rows() == 0 {
		return c.nothingToRestore(ctx, a, runs)
	}
	r := restoration{DryRun: c.DryRun, Result: plan.Expected}
	r.Paused, err = cleanup.JobsReaching(ctx, a.Pool, a.Config.Jobs, plan.Members)
	if err != nil {
		return err
	}
	if own := runs[0].Job; !slices.Contains(r.Paused, own) { // Another host's config may still have it.
		r.Paused = append(r.Paused, own)
	}
	if c.DryRun {
		return show(c.Format, r, r.print)
	}
	for _, job := range r.Paused {
		by := run.Signature{By: c.signature().By, Why: "for a restore of " + runs[0].Job}
		if err := run.SetPaused(ctx, a.Pool, job, true, by); err != nil {
			return err
		}
	}
	r.Result, err = plan.Restore(ctx, a.Pool, a.Holder, c.signature())
	if err == nil && r.LeftOut.Count > 0 {
		err = failure.Hold.Errorf("%s could not be restored; remove the cause, and repeat the command to try again",
			report.Count(r.LeftOut.Count, "row"))
	}
	return errors.Join(err, show(c.Format, r, r.print))
}

func (c *runsRestore) findRuns(ctx context.Context, a *app.App) ([]run.Run, error) {
	byKey := c.Key != "" && c.Job == "" && c.From == "" && c.To == ""
	byDates := c.Key == "" && c.Job != "" && c.From != "" && c.From <= c.To
	if !byKey && !byDates {
		return nil, failure.Usage.Errorf("give a run's key, or else --job with --from and a --to that is not before it")
	}
	if err := a.Start(ctx); err != nil {
		return nil, err
	}
	if byKey {
		r, err := run.In(a.Pool).Find(ctx, c.Key)
		return []run.Run{r}, err
	}
	runs, err := run.In(a.Pool).Between(ctx, c.Job, c.From, c.To)
	if err == nil && len(runs) == 0 {
		return nil, failure.NotFound.Errorf("%q has no run from %s to %s", c.Job, c.From, c.To)
	}
	return runs, err
}

// nothingToRestore is no failure if the command only repeats a restore that has ended.
func (c *runsRestore) nothingToRestore(ctx context.Context, a *app.App, runs []run.Run) error {
	what := cmp.Or(c.Key, c.Job)
	journal, err := run.In(a.Pool).Journal(ctx, runs[0].Job, schedule.Zone{}, runs[0].Date, runs[len(runs)-1].Date)
	wasRestored := slices.ContainsFunc(journal, func(e run.Entry) bool {
		isRestore := e.Action == run.ActionRestore || e.Action == run.ActionRestoreAccount
		return isRestore && (c.Key == "" || e.Run == c.Key)
	})
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(journal, func(e run.Entry) bool { return e.Action.Purges() }):
		return failure.NotFound.Errorf("%s has no such copies left: any that were not restored have been purged", what)
	case wasRestored && c.Account == nil:
		return show(c.Format, restoration{DryRun: c.DryRun}, func(s *screen) { s.line("Nothing is left to restore.") })
	case !slices.ContainsFunc(runs, func(r run.Run) bool { return r.RuleText["undo"] != "" }):
		return failure.NotFound.Errorf("%s has no copies, because it ran without `undo`", what)
	case c.Account != nil:
		return failure.NotFound.Errorf(
			"%s has no copies of that account: it lost no row, or was restored, or the job has no `account`", what,
		)
	}
	return failure.NotFound.Errorf("%s has no copies, because it removed nothing", what)
}

func (r restoration) print(s *screen) {
	if r.DryRun {
		s.line("Dry run. Nothing was changed. These rows would return, unless something stands in their way.\n")
	}
	s.row("TABLE", "PUT BACK", "CHANGED BACK", "TRIGGERS THAT RUN")
	for _, t := range r.Tables {
		s.row(t.Table, t.Inserted, t.Updated, cmp.Or(strings.Join(t.Triggers, ", "), "none"))
	}
	for _, t := range r.Tables {
		if len(t.Dropped) > 0 {
			s.line("%s no longer has the columns %q, so their values do not return.", t.Table, t.Dropped)
		}
	}
	printNotes(s, "Left out, each with all that went with it", r.LeftOut)
	printNotes(s, "Not as they were", r.Differing)
	s.line("")
	tense := "is"
	if r.DryRun {
		tense = "would be"
	}
	for _, job := range r.Paused {
		s.line("%s %s paused, because its next run could take these rows again. "+
			"Mend its rule or the data, then run `nightjar runs resume %[1]s`.", job, tense)
	}
}

func printNotes(s *screen, title string, notes undo.Notes) {
	if notes.Count == 0 {
		return
	}
	s.line("\n%s: %s", title, report.Count(notes.Count, "row"))
	s.row("TABLE", "KEY", "ACCOUNT", "REASON")
	for _, n := range notes.First {
		s.row(n.Table, n.Key, n.Account, n.Reason)
	}
	if more := notes.Count - int64(len(notes.First)); more > 0 {
		s.line("and %d more", more)
	}
}

type runsForget struct {
	Job     string `help:"The job's name." required:""`
	Account string `help:"The account whose copies are to go." required:""`
	Signed
}

func (c *runsForget) Run(ctx context.Context, a *app.App) error {
	if err := a.Start(ctx); err != nil {
		return err
	}
	if _, err := run.In(a.Pool).Job(ctx, c.Job); err != nil {
		return err
	}
	rows, err := undo.Forget(ctx, a.Pool, c.Job, c.Account, c.signature())
	if err == nil && rows == 0 {
		fmt.Printf("%s has no copies under that account. It must be spelled just as `account` gives it.\n", c.Job)
	} else if rows > 0 {
		fmt.Printf("Purged the copies of %s.\n", report.Count(rows, "row"))
	}
	return err
}
