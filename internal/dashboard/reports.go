package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/operator"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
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
	d.Jobs, err = s.jobsBeside(ctx, d.Job)
	if err != nil {
		return d, err
	}
	for _, t := range stateTabs {
		to := link("/reports", "state", t.Name, "job", d.Job, "date", string(d.Date))
		d.Tabs = append(d.Tabs, tab{t.Name, to, t.Name == d.State})
	}
	d.KeptFor = s.reportsKeptFor()
	d.Reports, err = readPage(v, "page", func(part postgres.Part) ([]delivery.Entry, int64, error) {
		return delivery.List(ctx, s.Monitor.Pool, d.Filter, part)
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
	story, err := delivery.Tell(ctx, s.Monitor.Pool, id)
	if failure.Is(err, failure.NotFound) {
		err = failure.NotFound.Errorf("report %d is not stored. Reports are pruned %s after their run has finished, "+
			"with their addresses, and only the run's counts stay", id, s.reportsKeptFor())
	}
	return story, err
}

// pickReports reads the one report or the list that an action is about. It also words them.
func pickReports(ctx context.Context, v *visit, db postgres.DB) (f delivery.Filter, which, back string, err error) {
	if v.FormValue("id") != "" {
		id, err := parseID(v.FormValue("id"), "report")
		if err != nil {
			return f, "", "", err
		}
		story, err := delivery.Tell(ctx, db, id)
		which = fmt.Sprintf("report %d to %s", id, story.Recipient)
		return delivery.Filter{IDs: []int64{id}}, which, reportLink(id), err
	}
	f, state, err := reportFilter(v)
	if err != nil {
		return f, "", "", err
	}
	_, total, err := delivery.List(ctx, db, f, postgres.Part{})
	if err == nil && (total == 0 || state == "sent") {
		err = failure.Usage.Errorf("there are no such reports to settle")
	}
	which = report.Count(total, state+" report")
	if f.Job != "" {
		which += " of " + f.Job
	}
	if f.Date != "" {
		which += " from " + string(f.Date)
	}
	return f, which, link("/reports", "state", state, "job", f.Job, "date", string(f.Date)), err
}

// tellCount shows how many reports an action has changed, and fails if that is none.
func tellCount(show progress, changed int, did string, err error) error {
	show(func(a *activity) { a.Outcome = report.Count(int64(changed), "report") + " " + did })
	if err == nil && changed == 0 {
		return failure.Usage.Errorf("no report was %s, because each is sent, is being sent or has been pruned", did)
	}
	return err
}

func proposeRetry(ctx context.Context, v *visit, desk operator.Desk) (proposal, error) {
	f, which, back, err := pickReports(ctx, v, desk.Pool)
	return proposal{
		What: "Retry " + which, Button: "Retry", Back: back,
		Consequences: []string{
			"The same mail is queued again for the same address, with fresh attempts. The cleanup is not repeated.",
			"If a report is uncertain, it may have arrived already, and its recipient then gets a second copy.",
		},
		decide: func(ctx context.Context, by run.Signature, show progress) (operator.Work, error) {
			queued, err := desk.RetryReports(ctx, f, false, by)
			send := func(ctx context.Context) error { return desk.SendReports(ctx, f.Job) }
			return send, tellCount(show, queued, "queued again", err)
		},
	}, err
}

func proposeGivingUp(ctx context.Context, v *visit, desk operator.Desk) (proposal, error) {
	f, which, back, err := pickReports(ctx, v, desk.Pool)
	return proposal{
		What: "Cancel " + which, Button: "Give up on sending", Back: back,
		Consequences: []string{
			"Nothing more is sent, so the recipient is not told. A report that is being sent just now is left alone.",
			"If a report warns of a removal, the rows still go when the warning is old enough.",
		},
		decide: func(ctx context.Context, by run.Signature, show progress) (operator.Work, error) {
			cancelled, err := desk.CancelReports(ctx, f, by)
			return nil, tellCount(show, cancelled, "cancelled", err)
		},
	}, err
}
