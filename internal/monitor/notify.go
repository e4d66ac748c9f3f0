package monitor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Channel is a way to reach an operator. None goes through the outbox or the broker, which may be what is broken.
type Channel struct {
	Name string
	// Send tells of an alert that has begun to fire, or has stopped.
	Send func(ctx context.Context, n Notice) error
	// Repeat, if set, is how often the receiver must hear again that an alert still fires.
	Repeat time.Duration
}

// Notice is what a channel is told about an alert.
type Notice struct {
	Alert
	Firing bool
	// Level counts the times that the alert has grown enough to be told again, and RaisedAt is the last of them.
	Level    int
	RaisedAt time.Time
}

// hasGrown reports whether an alert is so much larger than a channel last heard that it is news again. Otherwise one
// bounce that nobody has resolved would hide a later night on which every report fails.
func hasGrown(told noticeListRow, size int64, now time.Time) bool {
	doubled := size >= 2*max(told.Size, 1)
	return doubled || size >= told.Size+10 && now.Sub(told.RaisedAt) >= time.Hour
}

// Notify tells each channel what has changed since it last heard, and pings the heartbeat after a good night. What a
// channel does not take is offered again next time. The caller sees to it that one process notifies at a time.
func (m *Monitor) Notify(ctx context.Context, channels []Channel) error {
	s, err := m.Status(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, c := range channels {
		if err := m.tell(ctx, c, s, s.Alerts); err != nil {
			errs = append(errs, fmt.Errorf("notifying %s: %w", c.Name, err))
		}
	}
	if dates := finishedDates(s); dates != "" && m.Config.HeartbeatURL != "" {
		// A good night is told like an alert that is named after it, and so exactly once.
		if err := m.tell(ctx, heartbeat(m.Config.HeartbeatURL), s, []Alert{{Name: AlertName(dates)}}); err != nil {
			errs = append(errs, fmt.Errorf("alerts.heartbeat_url: %w", err))
		}
	}
	return errors.Join(errs...)
}

func (m *Monitor) tell(ctx context.Context, c Channel, s *Status, firing []Alert) error {
	q := queries(m.Pool)
	told, err := q.noticeList(ctx, c.Name)
	if err != nil {
		return err
	}
	for _, alert := range firing {
		at := slices.IndexFunc(told, func(n noticeListRow) bool {
			return n.Name == alert.Name && n.Subject == alert.Job
		})
		var last *noticeListRow
		if at >= 0 {
			last = new(told[at])
			told = slices.Delete(told, at, at+1)
		}
		if alert.young {
			continue
		}
		if err := m.tellFiring(ctx, c, s.Now, alert, last); err != nil {
			return err
		}
	}
	for _, n := range told {
		// The other alerts of a job that this config lacks are for some other process to judge.
		if n.Subject != "" && m.spec(n.Subject).Name == "" && !n.Name.concernsRuns() {
			continue
		}
		over := Notice{
			Alert: Alert{Name: n.Name, Job: n.Subject, Summary: n.Summary}, Level: n.Level, RaisedAt: n.RaisedAt,
		}
		if err := c.Send(ctx, over); err != nil {
			return err
		}
		key := noticeDeleteParams{Channel: c.Name, Name: n.Name, Subject: n.Subject}
		if err := q.noticeDelete(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// tellFiring tells a channel of a firing alert if that is news to it. Last is what it has heard, if anything.
func (m *Monitor) tellFiring(ctx context.Context, c Channel, now time.Time, alert Alert, last *noticeListRow) error {
	next := noticePutParams{
		Channel: c.Name, Name: alert.Name, Subject: alert.Job, Size: alert.size, RaisedAt: now, NotifiedAt: now,
	}
	send := true
	switch {
	case last == nil:
	case hasGrown(*last, alert.size, now):
		next.Level = last.Level + 1
	default:
		next.Level = last.Level
		next.RaisedAt = last.RaisedAt
		next.Size = min(alert.size, last.Size)
		send = c.Repeat > 0 && now.Sub(last.NotifiedAt) >= c.Repeat
		if !send && next.Size == last.Size {
			return nil
		}
	}
	if send {
		notice := Notice{Alert: alert, Firing: true, Level: next.Level, RaisedAt: next.RaisedAt}
		if err := c.Send(ctx, notice); err != nil {
			return err
		}
	} else {
		next.NotifiedAt = last.NotifiedAt
	}
	return postgres.StoreText(func(fit func(string) string) error {
		next.Summary = fit(alert.Summary)
		return queries(m.Pool).noticePut(ctx, next)
	})
}

// finishedDates names the jobs' last occurrences if every job that is not paused has finished its own, with most
// reports sent and nothing held. Otherwise it is empty.
func finishedDates(s *Status) string {
	var dates []string
	for _, j := range s.Jobs {
		if j.Retired {
			if slices.ContainsFunc(j.Runs, func(r RunStatus) bool { return r.FinishedAt == nil }) {
				return ""
			}
			continue
		}
		name, finished := j.lastOutcome(s)
		if !j.Paused && (!finished || !j.Missing.IsZero() || held(s, j) != nil) {
			return ""
		}
		if name != "" {
			dates = append(dates, j.Name, name)
		}
	}
	if dates == nil {
		return ""
	}
	return run.Fingerprint(dates...)
}

// lastOutcome names the job's last occurrence, and reports whether it went well. A frequent job may always have a run
// under way, so it is judged by the last one that has finished, as long as the next is on time.
func (j JobStatus) lastOutcome(s *Status) (name string, finished bool) {
	mostlyFailed := func(r RunStatus) bool { return r.Reports.Sent < r.Reports.Failed+r.Reports.Uncertain }
	late := slices.ContainsFunc(s.Alerts, func(a Alert) bool { return a.Job == j.Name && a.Name == DeadlineAtRisk })
	if slices.ContainsFunc(j.LatestMail(), mostlyFailed) || j.Frequent() && late {
		return "", false
	}
	for _, runs := range j.Occurrences() {
		if j.waitsForItsTime(s.Now, runs[0]) {
			continue
		}
		finished = !slices.ContainsFunc(runs, func(r RunStatus) bool { return r.State != run.Finished })
		if !j.Frequent() {
			return string(runs[0].Date), finished && !j.Waiting
		}
		if runs[0].FinishedAt != nil {
			return runs[0].Key, finished
		}
	}
	return "", !j.Waiting
}

// waitsForItsTime reports whether all that is left of a run is mail that is not meant to go yet. The job is then
// judged by its run before.
func (j JobStatus) waitsForItsTime(now time.Time, r RunStatus) bool {
	if r.AwaitsMail() {
		return now.Before(*r.stored.MailAt)
	}
	return j.Staggered && r.State == run.Delivering && r.Reports.Pending > 0 && r.pace.left == 0
}
