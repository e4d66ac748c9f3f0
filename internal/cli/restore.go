package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/nightjar-run/nightjar/internal/app"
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
	restore, err := a.Desk().PlanRestore(ctx, undo.Request{Runs: runs, Account: c.Account})
	if err != nil {
		return err
	}
	r := restoration{DryRun: c.DryRun, Paused: restore.Pauses, Result: restore.Expected}
	if r.Rows() == 0 {
		return show(c.Format, r, func(s *screen) { s.line("Nothing is left to restore.") })
	}
	if c.DryRun {
		return show(c.Format, r, r.print)
	}
	var restored atomic.Int64
	stop := showProgress(ctx, func(context.Context) string {
		return fmt.Sprintf("%d of %d rows restored", restored.Load(), restore.Expected.Rows())
	})
	r.Result, err = restore.Do(ctx, c.signature(), restored.Store)
	r.Paused = restore.Paused
	stop()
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
	stop := showActivity(ctx, "Purging the copies")
	rows, err := undo.Forget(ctx, a.Pool, c.Job, c.Account, c.signature())
	stop()
	if err == nil && rows == 0 {
		fmt.Printf("%s has no copies under that account. It must be spelled just as `account` gives it.\n", c.Job)
	} else if rows > 0 {
		fmt.Printf("Purged the copies of %s.\n", report.Count(rows, "row"))
	}
	return err
}
