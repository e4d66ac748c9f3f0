package cleanup

import (
	"time"

	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// notice says which date a row is announced for, if it matches at the cutoff and at no earlier notice's.
type notice struct {
	cutoff time.Time
	date   schedule.Date
}

// outlook is what a run that announces rows can foresee.
type outlook struct {
	// notices are in the order of their cutoffs. The first is for the rows that match already.
	notices []notice
	// horizon is the last cutoff for which the next day's warning would come too late.
	horizon time.Time
}

// lookAhead works out what an occurrence's run announces, if it is planned at the given time.
func (b *Bound) lookAhead(o schedule.Occurrence, now time.Time) outlook {
	now = schedule.Later(now, o.At)
	ready := schedule.Later(b.reportsReady(o), now)
	first := b.firstRunAfterWarning(ready)
	overdue := notice{o.At, first.Date}
	if b.WarnBefore.Duration < schedule.Day {
		// Such a warning can come of age before the next scheduled run, and a further run may then take the row.
		overdue = notice{b.Latest(now).At, b.Zone.Date(ready.Add(b.WarnBefore.Duration))}
	}
	next := b.LastOn(max(b.Next(now).Date, b.OnOrAfter(o.Date.Add(1))))
	last := b.Schedule.Before(b.firstRunAfterWarning(b.reportsReady(next)))
	view := outlook{notices: []notice{overdue}, horizon: schedule.Later(last.At, overdue.cutoff)}
	for date := first.Date; date <= last.Date; date = b.OnOrAfter(date.Add(1)) {
		cutoff := b.At(date)
		if date == last.Date {
			cutoff = last.At
		}
		view.notices = append(view.notices, notice{cutoff, date})
	}
	return view
}

// reportsReady returns the time by which all the reports of an occurrence's day are ready to be sent.
func (b *Bound) reportsReady(o schedule.Occurrence) time.Time {
	written := b.reportWait(run.Run{Date: o.Date, ScheduledAt: o.At}).Ends
	switch {
	case b.SendAt == nil:
		return written
	case b.recipientColumns["timezone"]:
		return written.Add(schedule.Day)
	}
	return b.Zone.Following(written, *b.SendAt)
}

// firstRunAfterWarning returns the first occurrence at which a warning is old enough, if its report is ready at the
// given time and meets its deadline.
func (b *Bound) firstRunAfterWarning(ready time.Time) schedule.Occurrence {
	settled := ready.Add(min(b.Deadline.Duration, schedule.Day))
	return b.Next(settled.Add(b.WarnBefore.Duration - time.Nanosecond))
}
