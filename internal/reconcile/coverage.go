package reconcile

import (
	"time"

	"github.com/nightjar-run/nightjar/internal/schedule"
)

// usualGap is how long after one batch the next is expected, unless the job or the batches say otherwise.
const usualGap = 7 * schedule.Day

// coverage says how far each side of an account has been read.
type coverage struct {
	job *Job
	// These have the dates that have a source on each side.
	ledger, provider map[schedule.Date]bool
	// reach is the latest time in any batch, and span is the stretch that that batch covers.
	reach time.Time
	span  time.Duration
	// heard is the last sign of life from the batches, or the start of the first day if there has been none.
	heard time.Time
}

func (j *Job) coverageOf(all sources) coverage {
	c := coverage{job: j, ledger: map[schedule.Date]bool{}, provider: map[schedule.Date]bool{}}
	for _, s := range all {
		if s.isLedger() {
			c.ledger[s.Date] = true
		} else if !s.Batch {
			c.provider[s.Date] = true
		}
		if c.heard.IsZero() || s.WindowStart.Before(c.heard) {
			c.heard = s.WindowStart
		}
	}
	for _, s := range all {
		if s.Batch {
			c.noteBatch(s)
		}
	}
	return c
}

func (c *coverage) noteBatch(s source) {
	c.heard = schedule.Later(c.heard, s.WindowEnd.Add(-time.Second))
	// A date that was still to come when the batch was read is a mistake, and proves nothing.
	if s.LastAt == nil || s.LastAt.After(s.ReadAt.Add(schedule.Day)) || !s.LastAt.After(c.reach) {
		return
	}
	c.span = min(s.LastAt.Sub(*s.FirstAt), s.LastAt.Sub(c.reach), 31*schedule.Day)
	c.reach = *s.LastAt
	c.heard = schedule.Later(c.heard, c.reach)
}

func (c coverage) hasBatches() bool { return c.job.folder != nil && c.job.folder.HasBatches() }

// hasPartnersOf reports whether the other side has been read far enough to call a record of this date missing.
func (c coverage) hasPartnersOf(s side, date schedule.Date) bool {
	switch {
	case s == providerSide:
		return c.ledger[date]
	case c.hasBatches():
		_, end := c.job.Zone.Day(date)
		return !c.reach.Before(end.Add(c.job.Grace.Duration))
	}
	// A payment may slip into the next day. If no file is due then, the grace alone would not wait for it.
	nextIsInTime := c.job.Grace.Duration == 0 || c.job.Provider.Days.Has(date.Add(1))
	return c.provider[date] && nextIsInTime || c.hasFileAfter(date)
}

// hasFileAfter reports whether the next file that is due after a date has been read. A day that was due one and has
// ended without it is passed over.
func (c coverage) hasFileAfter(date schedule.Date) bool {
	for {
		date = c.job.Provider.Days.OnOrAfter(date.Add(1))
		if c.provider[date] || !c.ledger[date] {
			return c.provider[date]
		}
	}
}

// daysOfSilence returns how long no batch has come by the end of a day, if the next is overdue by more than the grace.
func (c coverage) daysOfSilence(d day) int64 {
	if !c.hasBatches() || c.heard.IsZero() {
		return 0
	}
	expected := c.heard.Add(max(c.span, usualGap))
	if days := c.job.Provider.Days; days.IsSet() {
		_, expected = c.job.Zone.Day(days.OnOrAfter(c.job.Zone.Date(c.heard).Add(1)))
	}
	if d.end.Before(expected.Add(c.job.Grace.Duration)) {
		return 0
	}
	return max(1, int64(d.end.Sub(c.heard)/schedule.Day))
}
