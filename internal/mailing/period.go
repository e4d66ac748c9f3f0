package mailing

import (
	"slices"
	"time"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Entry is a run that is owed to a mail.
type Entry[Terms any] struct {
	run.Run
	Terms Terms
	// OwedAt is when it was noted.
	OwedAt time.Time
}

// Period is the runs that one mailing will cover, by job and then oldest first. There is at least one.
type Period[Terms any] []Entry[Terms]

// Runs returns the period's runs.
func (p Period[Terms]) Runs() []run.Run {
	runs := make([]run.Run, len(p))
	for i, e := range p {
		runs[i] = e.Run
	}
	return runs
}

// ByJob cuts the period into each job's part.
func (p Period[Terms]) ByJob() (parts []Period[Terms]) {
	start := 0
	for i := range p {
		if i+1 == len(p) || p[i+1].Job != p[i].Job {
			parts = append(parts, p[start:i+1])
			start = i + 1
		}
	}
	return parts
}

// Newest returns the entry that was noted last.
func (p Period[Terms]) Newest() Entry[Terms] {
	return slices.MaxFunc(p, func(a, b Entry[Terms]) int { return a.OwedAt.Compare(b.OwedAt) })
}

// Mailing returns a mailing that counts among the reports of each job's newest run in the period.
func (p Period[Terms]) Mailing(kind report.Kind, template report.Template, shared report.Data) delivery.Mailing {
	m := delivery.Mailing{Kind: kind, Template: template, Shared: shared}
	for _, part := range p.ByJob() {
		m.Jobs = append(m.Jobs, part[0].Job)
		m.RunIDs = append(m.RunIDs, part.Newest().ID)
	}
	return m
}
