package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/cleanup"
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
	filter := monitor.RunFilter{Job: c.Job, Account: c.Account}
	runs, total, err := a.Monitor().Runs(ctx, filter, postgres.Part{Most: int(c.Limit)})
	if err != nil {
		return err
	}
	return show(c.Format, runs, func(s *screen) {
		printRuns(s, runs)
		if total > int64(len(runs)) {
			s.line("These are the newest %d of %d; raise --limit for more.", len(runs), total)
		}
	})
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
	// PagesInAll also counts the pages beyond the limit.
	PagesInAll int64 `json:"pages_in_all"`
	// Untold has the first of the accounts that had news and got no report.
	Untold []cleanup.Untold `json:"untold,omitempty"`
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
	d.Rule = d.Stored().RuleText
	d.Pages, d.PagesInAll, err = run.In(a.Pool).Pages(ctx, d.ID, postgres.Part{Most: int(c.Limit)})
	if err != nil {
		return err
	}
	d.Decisions, err = run.In(a.Pool).DecisionsAbout(ctx, d.Stored())
	if err != nil {
		return err
	}
	d.Untold, _, err = cleanup.FindUntold(
		ctx, a.Pool, cleanup.UntoldFilter{RunID: d.ID}, postgres.Part{Most: int(c.Limit)},
	)
	if err != nil {
		return err
	}
	d.Totals, err = reconcile.Totals(ctx, a.Pool, d.ID)
	if err != nil {
		return err
	}
	return show(c.Format, d, d.print)
}

func (d runDetail) print(s *screen) {
	s.row("Run", d.Key)
	s.row("State", d.Standing())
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
		s.row("Decision", moment(&e.At, d.Zone), fmt.Sprint(e.Action, " by ", e.Signature()))
	}
	for _, u := range d.Untold {
		s.row("Not told", u.Account, u.Why())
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
	if d.PagesInAll > int64(len(d.Pages)) {
		s.line("\nThese are the first %d of %d pages; raise --limit for more.", len(d.Pages), d.PagesInAll)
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
