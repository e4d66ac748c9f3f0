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

// outlook is what a day's last run can foresee.
type outlook struct {
	// notices are in the order of their cutoffs. The first is for the rows that match already.
	notices []notice
	// horizon is the last cutoff for which the next day's warning would come too late.
	horizon time.Time
}

// lookAhead works out what an occurrence's run announces, if it is planned at the given time.
func (b *Bound) lookAhead(o schedule.Occurrence, now time.Time) outlook {
	now = later(now, o.At)
	first := b.firstRunAfterWarning(o, now)
	overdue := notice{o.At, first.Date}
	if b.WarnBefore.Duration < schedule.Day {
		// Such a warning can come of age before the next scheduled run, and a further run may then take the row.
		overdue = notice{b.Latest(now).At, b.Zone.Date(now.Add(b.WarnBefore.Duration))}
	}
	next := b.LastOn(b.Next(now).Date)
	last := b.Schedule.Before(b.firstRunAfterWarning(next, next.At))
	view := outlook{notices: []notice{overdue}, horizon: later(last.At, overdue.cutoff)}
	for date := first.Date; date <= last.Date; date = b.OnOrAfter(date.Add(1)) {
		cutoff := b.At(date)
		if date == last.Date {
			cutoff = last.At
		}
		view.notices = append(view.notices, notice{cutoff, date})
	}
	return view
}

// firstRunAfterWarning returns the first occurrence at which a warning from a run is old enough, if the run's reports
// meet their deadline.
func (b *Bound) firstRunAfterWarning(o schedule.Occurrence, plannedAt time.Time) schedule.Occurrence {
	ready := b.reportWait(run.Run{Date: o.Date, ScheduledAt: o.At}).Ends
	switch {
	case b.SendAt != nil && b.recipientColumns["timezone"]:
		ready = ready.Add(schedule.Day)
	case b.SendAt != nil:
		ready = b.Zone.Following(ready, *b.SendAt)
	}
	settled := later(ready, plannedAt).Add(min(b.Deadline.Duration, schedule.Day))
	return b.Next(settled.Add(b.WarnBefore.Duration - time.Nanosecond))
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
