package dashboard

import (
	"cmp"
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
	add := func(name, class string, from, to *time.Time) {
		s := stage{Name: name, Class: class, Begun: from != nil, Ended: to != nil}
		if s.Begun {
			until := *cmp.Or(to, &end)
			s.Left = place(*from)
			s.Width = place(until) - s.Left
			s.Took = schedule.Brief(until.Sub(*from))
		}
		t.Stages = append(t.Stages, s)
	}
	add("clock", "clock", &r.ScheduledAt, r.StartedAt)
	add(string(r.Kind), "work", r.StartedAt, r.FinalizedAt)
	add("delivery", "delivery", r.FinalizedAt, r.FinishedAt)
	return t
}

// burnDown is the reports left over time, as points in a box of 100 by 100.
type burnDown struct {
	Points   string
	From, To time.Time
}

func newBurnDown(r monitor.RunStatus, settled []monitor.Settled, now time.Time) *burnDown {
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
		before := y
		y += 100 * float64(second.Settled) / float64(r.Reports.Expected)
		// A run may have thousands of seconds, and the chart has room for hundreds.
		if x-drawn >= 0.25 {
			fmt.Fprintf(&points, " %.2f,%.2f %.2f,%.2f", max(drawn, x-100/whole), before, x, y)
			drawn = x
		}
	}
	b.Points = fmt.Sprintf("%s 100,%.2f", points.String(), y)
	return b
}

// dateMark is one date of a job, over all its runs.
type dateMark struct {
	Date  schedule.Date
	State run.State
	Link  string
}

// worst returns the run that most needs looking at.
func worst(runs []monitor.RunStatus) monitor.RunStatus {
	order := []run.State{run.Held, run.Open, run.Delivering, run.Cancelled, run.Skipped, run.Finished}
	return slices.MinFunc(runs, func(a, b monitor.RunStatus) int {
		return slices.Index(order, a.State) - slices.Index(order, b.State)
	})
}

// recentDates returns a job's last fourteen occurrences, oldest first.
func recentDates(j monitor.JobStatus) (marks []dateMark) {
	occurrences := j.Occurrences()
	for _, runs := range occurrences[:min(len(occurrences), 14)] {
		r := worst(runs)
		marks = append(marks, dateMark{Date: r.Date, State: r.State, Link: r.Key})
	}
	slices.Reverse(marks)
	return marks
}

// jobGlance is a job's last date in one line: its worst run, with the reports of whichever run has them.
type jobGlance struct {
	monitor.RunStatus
	Timeline timeline
}

func glance(j monitor.JobStatus, now time.Time) *jobGlance {
	if len(j.Runs) == 0 {
		return nil
	}
	g := &jobGlance{RunStatus: worst(j.Occurrences()[0])}
	g.Timeline = newTimeline(g.RunStatus, now)
	for _, r := range slices.Backward(j.LatestMail()) {
		if r.Reports.Expected > 0 {
			g.Reports = r.Reports
		}
	}
	return g
}
