package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/nightjar-run/nightjar/internal/evidence"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/monitor"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// jobsBeside returns the jobs to choose from in a filter. It refuses a chosen one that the database has never seen,
// since an empty list would read as good news.
func (v *visit) jobsBeside(ctx context.Context, chosen string) ([]string, error) {
	names := run.Names(v.monitor.Jobs)
	if chosen == "" || slices.Contains(names, chosen) {
		return names, nil
	}
	_, err := run.In(v.monitor.Pool).Job(ctx, chosen)
	return append(names, chosen), err
}

func (v *visit) listRuns(ctx context.Context, field string, f monitor.RunFilter) (paged[monitor.RunStatus], error) {
	return readPage(v, field, func(part postgres.Part) ([]monitor.RunStatus, int64, error) {
		return v.monitor.Runs(ctx, f, part)
	})
}

type jobData struct {
	monitor.JobStatus
	// Date, if set, narrows the runs.
	Date     schedule.Date
	Listed   paged[monitor.RunStatus]
	History  *history
	Evidence evidence.Request
}

func (s *Dashboard) jobPage(ctx context.Context, v *visit) (d jobData, err error) {
	name := v.pathText("job")
	v.Title = name
	if _, err := run.In(s.Pool).Job(ctx, name); err != nil {
		return d, err
	}
	status, err := v.monitor.Status(ctx)
	if err != nil {
		return d, err
	}
	d.JobStatus = monitor.JobStatus{Job: name, Retired: true}
	if at := slices.IndexFunc(status.Jobs, func(j monitor.JobStatus) bool { return j.Job == name }); at >= 0 {
		d.JobStatus = status.Jobs[at]
	}
	d.Date, err = v.date("date")
	if err != nil {
		return d, err
	}
	d.Listed, err = v.listRuns(ctx, "page", monitor.RunFilter{Job: name, Date: d.Date})
	if err != nil || len(d.Listed.Rows) == 0 {
		return d, err
	}
	sample := d.Listed.Rows[0]
	days, err := v.monitor.History(ctx, name, sample.Traits, historyDays)
	if err != nil || len(days) == 0 {
		return d, err
	}
	d.History = newHistory(name, sample.Summary.Verb, days)
	d.Evidence.To = days[len(days)-1].Date
	d.Evidence.From = max(d.Evidence.To.Add(1-d.Evidence.To.Time().Day()), days[0].Date)
	return d, nil
}

type evidenceData struct {
	Job string
	evidence.Request
	// Report is nil while it is being made.
	Report *evidence.Report
	CSV    string
}

func (s *Dashboard) readEvidence(v *visit, wait time.Duration) (d evidenceData, err error) {
	d.Job = v.pathText("job")
	d.Account = v.text("account")
	var fromErr, toErr error
	d.From, fromErr = v.date("from")
	d.To, toErr = v.date("to")
	d.To = cmp.Or(d.To, schedule.Zone{}.Date(v.Now).Add(-1))
	d.From = cmp.Or(d.From, d.To.Add(1-d.To.Time().Day()))
	if err := cmp.Or(fromErr, toErr, d.Validate()); err != nil {
		return d, err
	}
	desk, err := s.Desk()
	if err != nil {
		return d, err
	}
	job, ok := desk.Config.Job(d.Job).(evidence.Job)
	if !ok {
		return d, failure.NotFound.Errorf("evidence needs the job's rule, and there is no job %q in the config", d.Job)
	}
	d.CSV = link(jobLink(d.Job)+"/evidence.csv", "from", string(d.From), "to", string(d.To), "account", d.Account)
	request := d.Request
	d.Report, _, err = s.evidence.get(v.Context(), s.work, d.CSV, wait,
		func(ctx context.Context) (*evidence.Report, error) {
			return job.Evidence(ctx, desk.Pool, request)
		})
	return d, err
}

func (s *Dashboard) evidencePage(_ context.Context, v *visit) (evidenceData, error) {
	d, err := s.readEvidence(v, v.wait())
	v.Title = fmt.Sprintf("Evidence for %s, %s to %s", d.Job, d.From, d.To)
	v.Refresh = never
	if d.Report == nil {
		v.Refresh = soon
	}
	return d, err
}

func (s *Dashboard) evidenceCSV(w http.ResponseWriter, v *visit) error {
	d, err := s.readEvidence(v, slowLimit)
	if err != nil || d.Report == nil {
		return cmp.Or(err, failure.Wait.Errorf("other evidence is being made just now; try again in a moment"))
	}
	asCSV(w, fmt.Sprintf("evidence-%s-%s-%s", d.Job, d.From, d.To))
	_ = d.Report.WriteCSV(w) // The browser has gone.
	return nil
}
