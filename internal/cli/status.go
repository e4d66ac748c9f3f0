package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/monitor"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// shownPerJob is how many of a job's runs `status` prints as text.
const shownPerJob = 5

func status(ctx context.Context, a *app.App) (*monitor.Status, error) {
	if err := a.Start(ctx); err != nil {
		return nil, err
	}
	return a.Monitor().Status(ctx)
}

// Status is `nightjar status`.
type Status struct{ Format }

// Run runs the command.
func (c *Status) Run(ctx context.Context, a *app.App) error {
	st, err := status(ctx, a)
	if err != nil {
		return err
	}
	return show(c.Format, st, func(s *screen) {
		printAlerts(s, st.Alerts)
		for _, note := range st.Notes {
			s.row("Note: " + note.Text + ".")
		}
		s.line("%s.", st.Sending())
		for _, j := range st.Jobs {
			next := j.Outlook(st.Now)
			if j.Paused {
				next += " until `nightjar runs resume " + j.Name + "`"
			}
			s.line("\n%s (%s), %s", j.Name, j.Kind.Name, next)
			if j.Day != nil {
				s.line("%s so far: %s, %s.", j.Day.Date, report.Count(j.Day.Runs, "run"), j.Day.Result)
			}
			// Those that are not finished come first, since a night may have hundreds that are.
			runs := slices.Clone(j.Runs)
			slices.SortStableFunc(runs, func(a, b monitor.RunStatus) int { return cmp.Compare(urgency(b), urgency(a)) })
			printRuns(s, runs[:min(len(runs), shownPerJob)])
			if len(runs) > shownPerJob {
				s.line("More: nightjar runs list --job %s", j.Name)
			}
		}
	})
}

func urgency(r monitor.RunStatus) int {
	return slices.Index([]run.State{run.Delivering, run.Open, run.Held}, r.State)
}

func printAlerts(s *screen, alerts []monitor.Alert) {
	if len(alerts) == 0 {
		s.line("No alert is firing.")
	}
	for _, alert := range alerts {
		s.row(alert.Name, alert.Summary)
		s.row("", "Next: "+alert.Action)
		s.line("")
	}
}

func printRuns(s *screen, runs []monitor.RunStatus) {
	if len(runs) == 0 {
		s.line("No run yet.")
		return
	}
	s.row("RUN", "STATE", "RESULT", "REPORTS", "SCHEDULED", "LAG", "WORK", "DELIVERY")
	for _, r := range runs {
		lag := "-"
		work := "-"
		delivery := "-"
		if r.StartedAt != nil {
			lag = schedule.BriefSeconds(r.TriggerLagSeconds)
		}
		if r.FinalizedAt != nil {
			work = schedule.BriefSeconds(r.WorkSeconds)
			if r.FinishedAt != nil {
				delivery = schedule.BriefSeconds(r.DeliverySeconds)
			}
		} else if r.Holder != "" {
			work = "with " + r.Holder
		}
		if r.AwaitsMail() {
			delivery = "waits for other jobs"
		}
		s.row(
			r.Key, r.State, r.Result(), r.Reports, r.ScheduledAt.In(r.Zone.Location()).Format("15:04"), lag, work,
			delivery,
		)
	}
}

// Alerts is `nightjar alerts`.
type Alerts struct{ Format }

// Run runs the command.
func (c *Alerts) Run(ctx context.Context, a *app.App) error {
	st, err := status(ctx, a)
	if err != nil {
		return err
	}
	err = show(c.Format, st.Alerts, func(s *screen) { printAlerts(s, st.Alerts) })
	if err != nil || len(st.Alerts) == 0 {
		return err
	}
	return failure.Hold.Errorf("%s firing", report.Count(int64(len(st.Alerts)), "alert"))
}

// Usage is `nightjar usage`.
type Usage struct{ Format }

// Run runs the command.
func (c *Usage) Run(ctx context.Context, a *app.App) error {
	if err := a.Start(ctx); err != nil {
		return err
	}
	u, err := a.Config.Retention.Usage(ctx, a.Pool)
	if err != nil {
		return err
	}
	return show(c.Format, u, func(s *screen) {
		s.row("TIER", "KEPT FOR", "SIZE", "BUDGET", "USED")
		for _, t := range u.Tiers {
			used := fmt.Sprintf("%.0f%%", 100*float64(t.Bytes)/float64(max(t.Budget, 1)))
			if t.Bytes > t.Budget {
				used += "; shorten retention." + t.Name + ".keep, or raise its budget"
			}
			s.row(t.Name, schedule.BriefSeconds(t.KeepSeconds), humanize.Bytes(t.Bytes), humanize.Bytes(t.Budget), used)
		}
		if len(u.Copies) > 0 {
			s.line("\nUndo copies:")
			s.row("JOB", "DATE", "ROWS", "SIZE", "KEPT UNTIL")
		}
		for _, c := range u.Copies {
			s.row(c.Job, c.Date, c.Rows, humanize.Bytes(c.Bytes), moment(&c.Until, schedule.Zone{}))
		}
		s.line("\nSeconds per page, over the last week:")
		s.row("JOB", "KIND", "PAGES", "P50", "P95", "P99", "MAX")
		for _, p := range u.Pages {
			s.line("%s\t%s\t%d\t%.3f\t%.3f\t%.3f\t%.3f", p.Job, p.Kind, p.Pages, p.P50, p.P95, p.P99, p.Max)
		}
	})
}
