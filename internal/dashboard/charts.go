package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/monitor"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// timeline lays a run's stages out against its deadline, in percent of the whole.
type timeline struct {
	Stages   []stage
	Deadline float64
	// HasDeadline is false once reports that each had a deadline of their own have all been settled.
	HasDeadline bool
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
	t := timeline{Deadline: place(r.Deadline), HasDeadline: !r.Staggered || r.FinishedAt == nil}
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

// sendingChart is the share of a run's reports that were settled over time, as points in a box of 100 by 100.
type sendingChart struct {
	Points   string
	From, To time.Time
}

// newSendingChart returns nil if there is no course to show: the reports have not begun, or took only a moment.
func newSendingChart(r monitor.RunStatus, settled []monitor.Settled, now time.Time) *sendingChart {
	if r.FinalizedAt == nil || r.Reports.Expected == 0 || len(settled) < 2 {
		return nil
	}
	c := &sendingChart{From: *r.FinalizedAt, To: *cmp.Or(r.FinishedAt, &now)}
	whole := max(c.To.Sub(c.From).Seconds(), 0.001)
	var points strings.Builder
	var x, drawn float64
	y := 100.0
	points.WriteString("0,100")
	for _, second := range settled {
		x = min(100*second.At.Add(time.Second).Sub(c.From).Seconds()/whole, 100)
		before := y
		y -= 100 * float64(second.Settled) / float64(r.Reports.Expected)
		// A run may have thousands of seconds, and the chart has room for hundreds.
		if x-drawn >= 0.25 {
			fmt.Fprintf(&points, " %.2f,%.2f %.2f,%.2f", max(drawn, x-100/whole), before, x, y)
			drawn = x
		}
	}
	c.Points = fmt.Sprintf("%s 100,%.2f", points.String(), y)
	return c
}

const historyDays = 30

// history is a job's last days, with a bar for each however many runs it has had.
type history struct {
	Verb    string
	Bars    []bar
	Highest int64
}

type bar struct {
	monitor.DayTotal
	// Height is in percent of the highest.
	Height    float64
	Link, Say string
}

// newHistory takes at least one day.
func newHistory(job, verb string, days []monitor.DayTotal) *history {
	h := &history{Verb: verb}
	byDate := map[schedule.Date]monitor.DayTotal{}
	for _, day := range days {
		byDate[day.Date] = day
		h.Highest = max(h.Highest, day.Total)
	}
	last := days[len(days)-1].Date
	for date := last.Add(1 - historyDays); date <= last; date = date.Add(1) {
		b := bar{DayTotal: byDate[date], Link: link(jobLink(job), "date", string(date))}
		b.Date = date
		b.Height = 100 * float64(b.Total) / float64(max(h.Highest, 1))
		b.Say = fmt.Sprintf("%s: %d %s in %s", date, b.Total, verb, report.Count(b.Runs, "run"))
		if b.Incomplete > 0 {
			b.Say += fmt.Sprintf(", %d incomplete", b.Incomplete)
		}
		h.Bars = append(h.Bars, b)
	}
	return h
}

// First returns the date of the first bar.
func (h history) First() schedule.Date { return h.Bars[0].Date }

// Last returns the date of the last bar.
func (h history) Last() schedule.Date { return h.Bars[len(h.Bars)-1].Date }

// worst returns the run that most needs looking at.
func worst(runs []monitor.RunStatus) monitor.RunStatus {
	order := []run.State{run.Held, run.Open, run.Delivering, run.Cancelled, run.Skipped, run.Finished}
	return slices.MinFunc(runs, func(a, b monitor.RunStatus) int {
		return slices.Index(order, a.State) - slices.Index(order, b.State)
	})
}

// recentDates returns a job's last fourteen occurrences, oldest first.
func recentDates(j monitor.JobStatus) (marks []monitor.RunStatus) {
	occurrences := j.Occurrences()
	for _, runs := range occurrences[:min(len(occurrences), 14)] {
		marks = append(marks, worst(runs))
	}
	slices.Reverse(marks)
	return marks
}

// jobGlance is a job's last date in one line: its worst run, with the reports of all its runs.
type jobGlance struct {
	monitor.RunStatus
	Timeline timeline
	// ReportsOf is set if the reports are those of an earlier date.
	ReportsOf schedule.Date
}

func glance(j monitor.JobStatus, now time.Time) *jobGlance {
	if len(j.Runs) == 0 {
		return nil
	}
	g := &jobGlance{RunStatus: worst(j.Occurrences()[0])}
	g.Timeline = newTimeline(g.RunStatus, now)
	g.Reports = monitor.Reports{}
	for _, r := range j.LatestMail() {
		g.Reports.Add(r.Reports)
		g.NextReportAt = cmp.Or(r.NextReportAt, g.NextReportAt)
		if r.Date != g.Date {
			g.ReportsOf = r.Date
		}
	}
	return g
}
