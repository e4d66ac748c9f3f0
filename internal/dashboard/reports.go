package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// stateTab is a tab of the list of reports.
type stateTab struct {
	Name   string
	states []delivery.State
}

var stateTabs = []stateTab{
	{"undelivered", []delivery.State{delivery.Failed, delivery.Uncertain}},
	{"pending", []delivery.State{delivery.Pending}},
	{"sent", []delivery.State{delivery.Sent}},
	{"cancelled", []delivery.State{delivery.Cancelled}},
}

// reportFilter reads which reports a list or an action means.
func reportFilter(v *visit) (f delivery.Filter, name string, err error) {
	name = cmp.Or(v.text("state"), stateTabs[0].Name)
	at := slices.IndexFunc(stateTabs, func(s stateTab) bool { return s.Name == name })
	if at < 0 {
		return f, name, failure.Usage.Errorf("reports are undelivered, pending, sent or cancelled")
	}
	f = delivery.Filter{Job: v.text("job"), States: stateTabs[at].states}
	f.Date, err = v.date("date")
	return f, name, err
}

// tab is a link among several, one of which is the current page.
type tab struct {
	Name, Link string
	Current    bool
}

type reportsData struct {
	delivery.Filter
	State   string
	Tabs    []tab
	Jobs    []string
	Reports paged[delivery.Entry]
	KeptFor string
}

func (s *Dashboard) reportsPage(ctx context.Context, v *visit) (d reportsData, err error) {
	v.Title = "Reports"
	d.Filter, d.State, err = reportFilter(v)
	if err != nil {
		return d, err
	}
	d.Jobs, err = v.jobsBeside(ctx, d.Job)
	if err != nil {
		return d, err
	}
	for _, t := range stateTabs {
		to := link("/reports", "state", t.Name, "job", d.Job, "date", string(d.Date))
		d.Tabs = append(d.Tabs, tab{t.Name, to, t.Name == d.State})
	}
	d.KeptFor = s.reportsKeptFor()
	d.Reports, err = readPage(v, "page", func(part postgres.Part) ([]delivery.Entry, int64, error) {
		return delivery.List(ctx, s.Pool, d.Filter, part)
	})
	return d, err
}

func (s *Dashboard) reportsKeptFor() string {
	if keep := s.Retention.Outcomes.Keep; keep.Duration%schedule.Day != 0 {
		return keep.Exact()
	}
	return report.Count(int64(s.Retention.Outcomes.Keep.Duration/schedule.Day), "day")
}

func (s *Dashboard) reportPage(ctx context.Context, v *visit) (delivery.Story, error) {
	id, err := parseID(v.PathValue("id"), "report")
	if err != nil {
		return delivery.Story{}, err
	}
	v.Title = fmt.Sprint("Report ", id)
	story, err := delivery.Tell(ctx, s.Pool, id)
	if failure.Is(err, failure.NotFound) {
		err = failure.NotFound.Errorf("report %d is not stored. Reports are pruned %s after their run has finished, "+
			"with their addresses, and only the run's counts stay", id, s.reportsKeptFor())
	}
	return story, err
}
