package web

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/monitor"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// timeline lays a run's stages out against its deadline, in percent of the whole.
type timeline struct {
	Stages   []stage
	Deadline float64
}

type stage struct {
	Name, Class  string
	Left, Width  float64
	Took         string
	Begun, Ended bool
}

func newTimeline(r monitor.RunStatus, now time.Time) timeline {
	end := now
	if r.FinishedAt != nil {
		end = *r.FinishedAt
	}
	whole := 1.04 * max(end.Sub(r.ScheduledAt), r.Deadline.Sub(r.ScheduledAt)).Seconds()
	place := func(t time.Time) float64 { return 100 * t.Sub(r.ScheduledAt).Seconds() / whole }
	t := timeline{Deadline: place(r.Deadline)}
	moments := []*time.Time{&r.ScheduledAt, r.StartedAt, r.FinalizedAt, r.FinishedAt}
	for i, class := range []string{"clock", "work", "delivery"} {
		s := stage{Name: []string{"clock", string(r.Kind), "delivery"}[i], Class: class, Begun: moments[i] != nil, Ended: moments[i+1] != nil}
		if to := end; s.Begun {
			if s.Ended {
				to = *moments[i+1]
			}
			s.Left, s.Width, s.Took = place(*moments[i]), place(to)-place(*moments[i]), schedule.Brief(to.Sub(*moments[i]))
		}
		t.Stages = append(t.Stages, s)
	}
	return t
}

// burnDown is the reports left over time, as points in a box of 100 by 100.
type burnDown struct {
	Points   string
	From, To time.Time
}

func newBurnDown(r monitor.RunStatus, settled []monitor.BurnDownRow, now time.Time) *burnDown {
	if r.FinalizedAt == nil || r.Reports.Expected == 0 {
		return nil
	}
	b := &burnDown{From: *r.FinalizedAt, To: now}
	if r.FinishedAt != nil {
		b.To = *r.FinishedAt
	}
	whole := max(b.To.Sub(b.From).Seconds(), 0.001)
	var points strings.Builder
	var x, drawn, y float64
	points.WriteString("0,0")
	for _, second := range settled {
		x = min(100*second.At.Add(time.Second).Sub(b.From).Seconds()/whole, 100)
		// A night has thousands of seconds and the chart has room for hundreds.
		if x-drawn >= 0.25 {
			fmt.Fprintf(&points, " %.2f,%.2f", max(drawn, x-100/whole), y)
		}
		if y += 100 * float64(second.Settled) / float64(r.Reports.Expected); x-drawn >= 0.25 {
			fmt.Fprintf(&points, " %.2f,%.2f", x, y)
			drawn = x
		}
	}
	b.Points = fmt.Sprintf("%s 100,%.2f", points.String(), y)
	return b
}

// night is one date of a job, over all its accounts.
type night struct {
	Date  schedule.Date
	State run.State
	Link  string
}

// worst returns the run that most needs looking at.
func worst(runs []monitor.RunStatus) monitor.RunStatus {
	order := []run.State{run.Held, run.Open, run.Delivering, run.Cancelled, run.Skipped, run.Finished}
	return slices.MinFunc(runs, func(a, b monitor.RunStatus) int { return slices.Index(order, a.State) - slices.Index(order, b.State) })
}

// nights returns a job's last two weeks, oldest first.
func nights(j monitor.JobStatus) (list []night) {
	for len(j.Runs) > 0 && len(list) < 14 {
		runs := j.Tonight()
		r := worst(runs)
		list, j.Runs = append(list, night{r.Date, r.State, r.Key}), j.Runs[len(runs):]
	}
	slices.Reverse(list)
	return list
}

// jobGlance is a job's last date in one line: its worst run, with the figures of all its runs.
type jobGlance struct {
	monitor.RunStatus
	Timeline timeline
	// Accounts and Done count the date's runs, and those that are finalized.
	Accounts, Done int64
}

func glance(j monitor.JobStatus, now time.Time) *jobGlance {
	runs := j.Tonight()
	if len(runs) == 0 {
		return nil
	}
	g := &jobGlance{RunStatus: worst(runs), Accounts: int64(len(runs))}
	if g.Timeline = newTimeline(g.RunStatus, now); g.ReconcileFigures == nil {
		return g
	}
	g.ReconcileFigures = new(monitor.ReconcileFigures)
	for _, r := range runs {
		if g.Matched += r.Counts[run.Matched]; r.FinalizedAt != nil {
			g.Done++
		}
		if r.Reports.Expected > 0 {
			g.Reports = r.Reports
		}
	}
	return g
}
