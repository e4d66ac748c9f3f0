package monitor

import (
	"context"
	"time"

	"github.com/nightjar-run/nightjar/internal/run"
)

// rateWindow is how far back a rate is measured.
const rateWindow = 5 * time.Minute

// pace is how the run's current stage is going: so much is left, and so much was done since a moment.
type pace struct {
	left, done int64
	since      time.Time
	// lastAt is when the run last finished a page, or was opened or resumed.
	lastAt time.Time
	// fleetDone counts the reports of all runs that were settled in the same time.
	fleetDone int64
	// readyAt is when the reports that are left joined the queue.
	readyAt time.Time
}

func measureDelivery(ctx context.Context, q *querySet, now, queuedAt time.Time, spec run.Spec, r *RunStatus) error {
	r.pace = pace{left: r.Reports.Pending, since: queuedAt}
	first, err := q.reportFirstDue(ctx, r.ID)
	if err != nil || len(first) == 0 {
		return err
	}
	if due := first[0].DueAt; due.After(now) {
		r.NextReportAt = &due
		r.Note = "its next report goes at " + Clock(due, now, r.Zone) + " " + r.Zone.String()
	}
	if spec.Staggered {
		ready, err := q.reportsReady(ctx, r.ID)
		if err != nil {
			return err
		}
		r.pace = pace{left: ready.Reports, since: ready.Since}
		if ready.Reports == 0 {
			ready.Since = first[0].ReadyAt
		}
		r.Deadline = ready.Since.Add(spec.Deadline.Duration)
	}
	r.pace.readyAt = r.pace.since
	if from := now.Add(-rateWindow); r.pace.since.Before(from) {
		r.pace.since = from
	}
	settled, err := q.settledSince(ctx, settledSinceParams{RunID: r.ID, Since: r.pace.since})
	r.pace.done = settled.Own
	r.pace.fleetDone = settled.Fleet
	return err
}

func measureWork(ctx context.Context, q *querySet, now time.Time, runs map[int64]*RunStatus) error {
	var ids []int64
	recent := map[int64]run.Counts{}
	for id := range runs {
		ids = append(ids, id)
		recent[id] = run.Counts{}
	}
	if len(ids) == 0 {
		return nil
	}
	counted, err := q.pagesCounted(ctx, pagesCountedParams{Ids: ids, Since: now.Add(-rateWindow)})
	if err != nil {
		return err
	}
	for _, c := range counted {
		r := runs[c.RunID]
		r.Counts[run.Counter(c.Counter)] = c.Total
		recent[r.ID][run.Counter(c.Counter)] = c.Recent
		if c.RecentFrom.Before(r.pace.since) {
			r.pace.since = c.RecentFrom
		}
	}
	lastDone, err := q.pagesLastDone(ctx, ids)
	if err != nil {
		return err
	}
	for _, page := range lastDone {
		if r := runs[page.RunID]; page.At.After(r.pace.lastAt) {
			r.pace.lastAt = page.At
		}
	}
	left, err := q.pagesLeft(ctx, ids)
	for _, l := range left {
		r := runs[l.RunID]
		r.PagesLeft, r.Note = l.Pages, l.Note
		if l.External {
			r.Note = "it waits for external workers"
		}
		r.pace.left = r.Counts[run.Candidates] - r.Counts.Handled()
		r.pace.done = recent[r.ID].Handled()
	}
	return err
}
