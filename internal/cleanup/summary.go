package cleanup

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
)

// writeSummary enqueues the operators' mail about a period.
func (w *writer) writeSummary(ctx context.Context, tx pgx.Tx, p period) error {
	var sections []report.Data
	for _, part := range p.ByJob() {
		section, err := w.summarize(ctx, tx, part)
		if err != nil {
			return err
		}
		sections = append(sections, section)
	}
	total := report.Data{Job: "cleanup", Date: p[0].Date, Summary: &report.Summary{}}
	total.Verb, _ = report.CommonWording(sections)
	sections, err := withLateJobs(ctx, tx, p, sections)
	if err != nil {
		return err
	}
	envelope := p.Newest().Terms.Envelope
	if len(sections) == 1 && sections[0].Summary.Late == "" {
		alone := p.Mailing(report.KindSummary, report.Default(report.KindSummary), sections[0])
		return envelope.TellOperators(ctx, tx, alone)
	}
	for _, section := range sections {
		total.Removed += section.Removed
		total.Kept += section.Kept
		section.Summary.Trouble = rank(section) == inTrouble
		section.Summary.Quiet = rank(section) == quiet
		if section.Summary.Trouble {
			total.Summary.Troubled++
		}
	}
	slices.SortStableFunc(sections, func(a, b report.Data) int { return cmp.Compare(rank(b), rank(a)) })
	total.Sections = sections
	return envelope.TellOperators(ctx, tx, p.Mailing(report.KindSummary, report.Shared(report.KindSummary), total))
}

// summarize returns what operators hear of one job's runs.
func (w *writer) summarize(ctx context.Context, tx pgx.Tx, p period) (report.Data, error) {
	runs := p.Runs()
	slices.Reverse(runs)
	counts := run.Total(runs)
	t, err := w.sums.tally(ctx, tx, p)
	newest := p.Newest()
	summary := &report.Summary{
		Run: newest.Key, Cancelled: slices.ContainsFunc(runs, func(r run.Run) bool { return r.Cancelling }),
		Stranded: counts.Stranded(), Figures: figures(counts),
		Largest: t.largest, Unreachable: t.unreachable, Unusable: t.unusable,
	}
	if newest.Terms.ByAccount {
		summary.Figures = append(summary.Figures, report.Figure{Name: "Accounts", Count: t.accounts})
	}
	if t.hasRecipients {
		summary.Figures = append(summary.Figures, report.Figure{Name: "Reports to send", Count: t.reports})
	}
	section := newest.Terms.section(newest.Run)
	section.Summary = summary
	section.Removed = counts[run.Removed]
	section.Kept, _ = counts.Kept()
	section.Expiring = counts[run.Expiring]
	return section, err
}

func figures(counts run.Counts) []report.Figure {
	all := []report.Figure{
		{Name: "Rows planned", Count: counts[run.Candidates]},
		{Name: "Renewed or already gone", Count: counts[run.Spared]},
		{Name: "Backlog beyond max_rows", Count: counts[run.Backlog]},
		{Name: "Remaining, still overdue", Count: counts[run.Remaining]},
		{Name: "Announced to their owners", Count: counts[run.Expiring]},
		{Name: "Waiting for their warning", Count: counts[run.AwaitingWarning]},
		{Name: "Partitions dropped", Count: counts[countPartitions]},
	}
	if tables := counts.Tables(); len(tables) > 1 {
		for _, table := range slices.Sorted(maps.Keys(tables)) {
			all = append(all, report.Figure{Name: "From " + table, Count: tables[table]})
		}
	}
	_, kept := counts.Kept()
	for _, why := range slices.Sorted(maps.Keys(kept)) {
		all = append(all, report.Figure{Name: "Kept, " + strings.ReplaceAll(why, "_", " "), Count: kept[why]})
	}
	return slices.DeleteFunc(all, func(f report.Figure) bool { return f.Count == 0 })
}

// withLateJobs says of each job that has not ended its day why not, in a section of its own if it has no results.
func withLateJobs(ctx context.Context, tx pgx.Tx, p period, sections []report.Data) ([]report.Data, error) {
	for _, last := range p.Newest().Terms.Wait.For {
		standing, inTheWay, err := last.standing(ctx, run.In(tx))
		if err != nil {
			return nil, err
		}
		if standing == dayEnded {
			continue
		}
		at := slices.IndexFunc(sections, func(s report.Data) bool { return s.Job == last.Job })
		if at < 0 {
			at = len(sections)
			sections = append(sections, report.Data{Job: last.Job, Date: last.Date, Summary: &report.Summary{}})
		}
		sections[at].Summary.Late = string(standing)
		if standing == runHeld {
			sections[at].Summary.Late = inTheWay.HeldError().Error()
		}
	}
	return sections, nil
}

// The ranks of a job in a shared summary. The highest comes first.
const (
	quiet = iota
	active
	inTrouble
)

func rank(section report.Data) int {
	s := section.Summary
	late := !slices.Contains([]standing{dayEnded, jobPaused, jobUnknown}, standing(s.Late))
	switch {
	case late, s.Cancelled, section.Kept > 0, s.Unreachable.Count > 0:
		return inTrouble
	case section.Removed > 0, section.Expiring > 0:
		return active
	}
	return quiet
}
