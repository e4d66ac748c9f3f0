package cli

import (
	"context"
	"os"
	"strings"

	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/evidence"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Evidence is `nightjar evidence`.
type Evidence struct {
	Job     string        `arg:"" help:"The job's name in the config."`
	From    schedule.Date `help:"The period's first date." placeholder:"YYYY-MM-DD" required:""`
	To      schedule.Date `help:"The period's last date." placeholder:"YYYY-MM-DD" required:""`
	Account string        `help:"For a reconcile job, only this provider account."`
	CSV     bool          `help:"Print CSV that is safe to open in a spreadsheet." xor:"format"`
	JSON    bool          `help:"Print JSON." xor:"format"`
}

// Run prints the evidence, and fails if the period has a gap.
func (c *Evidence) Run(ctx context.Context, a *app.App) error {
	request := evidence.Request{From: c.From, To: c.To, Account: c.Account}
	if err := request.Validate(); err != nil {
		return err
	}
	if err := a.StartReading(ctx); err != nil {
		return err
	}
	job, ok := a.Config.Job(c.Job).(evidence.Job)
	if !ok {
		return a.Config.NoSuchJob(c.Job)
	}
	stop := showActivity(ctx, "Reading the period")
	r, err := job.Evidence(ctx, a.Pool, request)
	stop()
	if err != nil {
		return err
	}
	if c.CSV {
		err = r.WriteCSV(os.Stdout)
	} else {
		err = show(Format{JSON: c.JSON}, r, func(s *screen) { printEvidence(s, r) })
	}
	if err != nil || r.Complete() {
		return err
	}
	return failure.Hold.Errorf("the period is not complete: it has %s", report.Count(int64(len(r.Gaps)), "gap"))
}

func printEvidence(s *screen, r *evidence.Report) {
	verdict := "complete"
	if !r.Complete() {
		verdict = "NOT complete"
	}
	s.line("%s from %s to %s is %s, as of %s.",
		r.Job, r.Request.From, r.Request.To, verdict, moment(&r.MadeAt, schedule.Zone{}))
	for _, table := range r.Tables() {
		if len(table.Rows) == 0 {
			s.line("\n%s: none", table.Title)
			continue
		}
		s.line("\n%s", table.Title)
		headings := make([]string, len(table.Columns))
		for i, column := range table.Columns {
			headings[i] = strings.ToUpper(strings.ReplaceAll(column, "_", " "))
		}
		s.texts(headings)
		for _, row := range table.Rows {
			s.texts(row)
		}
	}
}
