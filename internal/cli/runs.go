package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/monitor"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Runs is `nightjar runs`.
type Runs struct {
	List   runsList   `cmd:"" default:"withargs" help:"List the newest runs."`
	Show   runsShow   `cmd:"" help:"Show one run and its pages."`
	Resume runsResume `cmd:"" help:"Approve a held run and finish it, or let a paused job go on."`
	Cancel runsCancel `cmd:"" help:"End a run where it is, and report what it did."`
	Retry  runsRetry  `cmd:"" help:"Replay a run's failed pages."`
	Pause  runsPause  `cmd:"" help:"Stop a job between pages, and on later nights, until it is resumed."`

	Restore runsRestore `cmd:"" help:"Put back what runs have removed, from their undo copies."`
	Forget  runsForget  `cmd:"" help:"Purge one account's undo copies now."`
}

type runsList struct {
	Job     string `help:"Only this job's."`
	Account string `help:"Only this provider account's."`
	Limit   uint16 `default:"30" help:"The most to list."`
	Format
}

func (c *runsList) Run(ctx context.Context, a *app.App) error {
	if err := a.StartFor(ctx, c.Job); err != nil {
		return err
	}
	runs, err := a.Monitor().Runs(ctx, c.Job, c.Account, int(c.Limit))
	if err != nil {
		return err
	}
	return show(c.Format, runs, func(s *screen) { printRuns(s, runs) })
}

type runKey struct {
	Key string `arg:"" help:"The run's key, such as previews:2027-01-02."`
}

type runsShow struct {
	runKey
	Limit uint32 `default:"250" help:"The most pages to list; failed and leased ones come first."`
	Format
}

type runDetail struct {
	monitor.RunStatus
	runExtras
}

// runExtras is what `runs show` has beyond a run's status.
type runExtras struct {
	Rule   run.RuleText     `json:"rule,omitempty"`
	Totals []report.Total   `json:"totals,omitempty"`
	Pages  []run.PageStatus `json:"pages"`

	Decisions []run.Entry `json:"decisions,omitempty"`
}

// MarshalJSON gives the fields of both parts.
func (d runDetail) MarshalJSON() ([]byte, error) { return monitor.JoinJSON(d.RunStatus, d.runExtras) }

func (c *runsShow) Run(ctx context.Context, a *app.App) (err error) {
	if err := a.Start(ctx); err != nil {
		return err
	}
	var d runDetail
	d.RunStatus, err = a.Monitor().Run(ctx, c.Key)
	if err != nil {
		return err
	}
	d.Rule = d.RuleText()
	d.Pages, err = run.In(a.Pool).Pages(ctx, d.ID, int(c.Limit))
	if err != nil {
		return err
	}
	d.Decisions, err = run.In(a.Pool).Journal(ctx, d.Job, d.Zone, d.Date, d.Date)
	if err != nil {
		return err
	}
	d.Decisions = slices.DeleteFunc(d.Decisions, func(e run.Entry) bool { return e.Run != d.Key })
	d.Totals, err = reconcile.Totals(ctx, a.Pool, d.ID)
	if err != nil {
		return err
	}
	return show(c.Format, d, d.print)
}

func (d runDetail) print(s *screen) {
	s.row("Run", d.Key)
	s.row("State", d.State)
	if d.Hold != "" {
		s.row("Why", d.Hold)
		s.row("Next", run.HeldAdvice(d.Key))
	}
	if d.Replaced {
		s.row("Replaced", "by a further run of the same window")
	}
	if d.Note != "" {
		s.row("Note", d.Note)
	}
	if d.Holder != "" {
		s.row("Leased by", d.Holder)
	}
	if d.Traits.PerAccount || d.State == run.Skipped || d.Counts[run.Runs] > 0 {
		s.row("Window", moment(&d.WindowStart, d.Zone)+" to "+moment(&d.WindowEnd, d.Zone))
	}
	s.row("Scheduled", moment(&d.ScheduledAt, d.Zone), "due "+moment(&d.Deadline, d.Zone))
	s.row("Started", moment(d.StartedAt, d.Zone), "trigger lag "+schedule.BriefSeconds(d.TriggerLagSeconds))
	s.row("Finalized", moment(d.FinalizedAt, d.Zone), string(d.Kind)+" took "+schedule.BriefSeconds(d.WorkSeconds))
	s.row("Finished", moment(d.FinishedAt, d.Zone), "delivery took "+schedule.BriefSeconds(d.DeliverySeconds))
	var counts []string
	for _, counter := range slices.Sorted(maps.Keys(d.Counts)) {
		if n := d.Counts[counter]; n != 0 && !counter.IsTable() {
			counts = append(counts, fmt.Sprint(n, " ", strings.ReplaceAll(string(counter), "_", " ")))
		}
	}
	s.row("Counts", strings.Join(counts, ", "))
	tables := d.Counts.Tables()
	for _, table := range slices.Sorted(maps.Keys(tables)) {
		s.row("Removed from", table, tables[table])
	}
	if d.Cause != "" {
		s.row("Kept because", d.Cause)
	}
	s.row("Reports", d.Reports)
	for _, e := range d.Decisions {
		s.row("Decision", moment(&e.At, d.Zone), fmt.Sprint(e.Action, " by ", signedBy(e.By, e.Why)))
	}
	for _, setting := range slices.Sorted(maps.Keys(d.Rule)) {
		s.row("Rule: "+setting, strings.Join(strings.Fields(d.Rule[setting]), " "))
	}
	if len(d.Totals) > 0 {
		s.line("")
		s.row("CURRENCY", "KIND", "RECORDS", "GROSS", "FEES", "NET")
		for _, t := range d.Totals {
			s.row(t.Currency, t.Kind, t.Records, t.Gross, t.Fees, t.Net)
		}
	}
	if len(d.Pages) > 0 {
		s.line("")
		s.row("PAGE", "KIND", "STATE", "ATTEMPTS", "TOOK", "HOLDER", "NOTE")
	}
	for _, p := range d.Pages {
		s.row(
			p.ID, p.Kind, p.State, p.Attempts, schedule.BriefSeconds(run.Seconds(p.StartedAt, p.EndedAt)), p.Holder,
			p.Note,
		)
		for _, try := range p.History {
			s.row(
				"", "", "earlier", "", schedule.BriefSeconds(run.Seconds(&try.StartedAt, &try.EndedAt)), try.Holder,
				try.Outcome,
			)
		}
	}
}

// settle applies a decision to a run, works the run and prints how it then stands.
func settle(ctx context.Context, a *app.App, job run.PageWorker, r run.Run, decide run.Decision) error {
	launcher := a.Launcher(app.Budget{})
	launcher.Runner.Progress = showProgress()
	err := launcher.Settle(ctx, job, r, decide)
	printResults(ctx, a, Format{}, r.Key)
	return err
}

// findAndBind returns a run with its job, ready to work.
func findAndBind(ctx context.Context, a *app.App, key string) (run.PageWorker, run.Run, error) {
	r, err := run.In(a.Pool).Find(ctx, key)
	if err != nil {
		return nil, r, err
	}
	job := a.Config.JobFor(r)
	if job == nil {
		return nil, r, fmt.Errorf(
			"%w; put the job back, or run `nightjar runs cancel %s`", a.Config.NoSuchJob(r.Job), key,
		)
	}
	bound, err := job.Bind(ctx, a.Pool)
	return bound, r, err
}

type runsResume struct {
	Key string `arg:"" help:"A run's key, or a job's name." name:"key-or-job"`
	Signed
}

func (c *runsResume) Run(ctx context.Context, a *app.App) error {
	if err := a.Start(ctx); err != nil {
		return err
	}
	if a.Config.Job(c.Key) != nil {
		return unpause(ctx, a.Pool, c.Key, c.signature())
	}
	job, r, err := findAndBind(ctx, a, c.Key)
	if err != nil {
		return err
	}
	return settle(ctx, a, job, r, func(spec run.Spec, r run.Run) error {
		return run.Reopen(ctx, a.Pool, spec, r, c.signature())
	})
}

// unpause approves no held run; that takes the run's own key.
func unpause(ctx context.Context, pool *postgres.Pool, job string, by run.Signature) error {
	if err := run.SetPaused(ctx, pool, job, false, by); err != nil {
		return err
	}
	fmt.Printf("%s is not paused, and goes on at its next launch.\n", job)
	runs, err := run.In(pool).Unfinalized(ctx, job)
	if at := slices.IndexFunc(runs, func(r run.Run) bool { return r.State == run.Held }); at >= 0 {
		return runs[at].HeldError()
	}
	return err
}

type runsCancel struct {
	runKey
	Signed
}

func (c *runsCancel) Run(ctx context.Context, a *app.App) error {
	if err := a.Start(ctx); err != nil {
		return err
	}
	r, err := run.In(a.Pool).Find(ctx, c.Key)
	if err != nil {
		return err
	}
	job, err := a.Config.ForCancel(ctx, a.Pool, r)
	if err != nil {
		return err
	}
	return settle(ctx, a, job, r, func(_ run.Spec, r run.Run) error {
		return run.Cancel(ctx, a.Pool, r, c.signature())
	})
}

type runsRetry struct {
	runKey
	Page int64 `help:"Replay only this page." placeholder:"ID"`
	Signed
}

func (c *runsRetry) Run(ctx context.Context, a *app.App) error {
	if err := a.Start(ctx); err != nil {
		return err
	}
	job, r, err := findAndBind(ctx, a, c.Key)
	if err != nil {
		return err
	}
	return settle(ctx, a, job, r, func(_ run.Spec, r run.Run) error {
		return run.RetryPages(ctx, a.Pool, r, c.Page, c.signature())
	})
}

type runsPause struct {
	Job string `arg:"" help:"The job's name."`
	Signed
}

func (c *runsPause) Run(ctx context.Context, a *app.App) error {
	if err := a.Start(ctx); err != nil {
		return err
	}
	if a.Config.Job(c.Job) == nil {
		return a.Config.NoSuchJob(c.Job)
	}
	if err := run.SetPaused(ctx, a.Pool, c.Job, true, c.signature()); err != nil {
		return err
	}
	fmt.Printf("%s is paused until `nightjar runs resume %[1]s`. Reports that are queued still go out.\n", c.Job)
	return nil
}
