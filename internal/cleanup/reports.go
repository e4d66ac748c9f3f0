package cleanup

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/mailing"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
)

// writer writes the mails of cleanup jobs, from what their runs have stored.
type writer struct{ sums sums }

func (w *writer) reports() mailing.Mail[terms] {
	return mailing.Mail[terms]{Kind: report.KindReport, Over: isOver, Write: w.writeReports, Release: dropResults}
}

func (w *writer) summaries() mailing.Mail[terms] {
	return mailing.Mail[terms]{Kind: report.KindSummary, Over: isOver, Write: w.writeSummary, Release: dropResults}
}

// CloseMailings writes the reports and summaries that no finalizer has, such as those that waited for a held job.
func (Kind) CloseMailings(ctx context.Context, pool *postgres.Pool) error {
	w := new(writer)
	return errors.Join(w.reports().CloseDue(ctx, pool), w.summaries().CloseDue(ctx, pool))
}

//go:embed sql/report_rows.sql
var reportRowsSQL string

//go:embed sql/shared_results.sql
var sharedResultsSQL string

// writeReports enqueues one report for each account and recipient.
func (w *writer) writeReports(ctx context.Context, tx pgx.Tx, p period) error {
	if !hasNews(p) {
		return nil
	}
	newest := p.Newest().Terms
	m := p.Mailing(report.KindReport, newest.template(), sharedData(p))
	return postgres.InBulk(ctx, tx, func() error {
		recipients, err := w.sums.recipients(ctx, tx, p)
		if err != nil {
			return err
		}
		var results string
		var sections []string
		for i, part := range p.ByJob() {
			results, err = w.sums.results(ctx, tx, part)
			if err != nil {
				return err
			}
			sections = append(sections, fmt.Sprintf("SELECT %d AS job, * FROM %s", i+1, results))
		}
		args := []any{tellsEveryone(p)}
		if len(sections) > 1 {
			results = fmt.Sprintf(sharedResultsSQL, strings.Join(sections, " UNION ALL "))
			args = append(args, m.Jobs)
		}
		id, err := newest.Envelope.Enqueue(ctx, tx, m, fmt.Sprintf(reportRowsSQL, recipients, results), args...)
		if err != nil {
			return err
		}
		return noteMailed(ctx, tx, p, id)
	})
}

// sharedData returns what all of a period's reports have in common.
func sharedData(p period) report.Data {
	data := report.Data{Job: p.Newest().Terms.Report, Date: p[0].Date}
	for _, part := range p.ByJob() {
		newest := part.Newest()
		section := newest.Terms.section(newest.Run)
		section.Title = newest.Terms.Title
		section.Noun = newest.Terms.Noun
		data.Sections = append(data.Sections, section)
	}
	data.Verb, data.Noun = report.CommonWording(data.Sections)
	if !p.Newest().Terms.Shared {
		data.Title = data.Sections[0].Title
	}
	return data
}
