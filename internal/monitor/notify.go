package monitor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nightjar-run/nightjar/internal/run"
)

// Channel is a way to reach an operator. None goes through the outbox or the broker, which may be what is broken.
type Channel struct {
	Name string
	// Send tells of an alert that has begun to fire, or has stopped.
	Send func(ctx context.Context, alert Alert, firing bool) error
	// Repeat, if set, is how often the receiver must hear again that an alert still fires.
	Repeat time.Duration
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
	if night := goodNight(s); night != "" && m.Config.HeartbeatURL != "" {
		// A good night is told like an alert that is named after it, and so exactly once.
		if err := m.tell(ctx, heartbeat(m.Config.HeartbeatURL), s, []Alert{{Name: AlertName(night)}}); err != nil {
			errs = append(errs, fmt.Errorf("alerts.heartbeat_url: %w", err))
		}
	}
	return errors.Join(errs...)
}

func (m *Monitor) tell(ctx context.Context, c Channel, s *Status, firing []Alert) error {
	q := New(m.Pool)
	told, err := q.noticeList(ctx, c.Name)
	if err != nil {
		return err
	}
	for _, alert := range firing {
		at := slices.IndexFunc(told, func(n noticeListRow) bool { return n.Name == alert.Name && n.Subject == alert.Job })
		fresh := at >= 0 && (c.Repeat == 0 || s.Now.Sub(told[at].NotifiedAt) < c.Repeat)
		if at >= 0 {
			told = slices.Delete(told, at, at+1)
		}
		if fresh || alert.young {
			continue
		}
		if err := c.Send(ctx, alert, true); err != nil {
			return err
		}
		if err := q.noticePut(ctx, noticePutParams{Channel: c.Name, Name: alert.Name, Subject: alert.Job, Summary: alert.Summary}); err != nil {
			return err
		}
	}
	for _, n := range told {
		// A job that this config lacks is for some other process to judge.
		if n.Subject != "" && m.spec(n.Subject).Name == "" {
			continue
		}
		if err := c.Send(ctx, Alert{Name: n.Name, Job: n.Subject, Summary: n.Summary}, false); err != nil {
			return err
		}
		if err := q.noticeDelete(ctx, noticeDeleteParams{Channel: c.Name, Name: n.Name, Subject: n.Subject}); err != nil {
			return err
		}
	}
	return nil
}

// goodNight names the jobs' last dates if every job that is not paused has finished its own, with most reports
// sent and nothing held. Otherwise it is empty.
func goodNight(s *Status) string {
	var dates []string
	for _, j := range s.Jobs {
		bad := slices.ContainsFunc(j.Tonight(), func(r RunStatus) bool {
			return r.State != run.Finished || r.Reports.Sent < r.Reports.Failed+r.Reports.Uncertain
		})
		if !j.Paused && (bad || !j.Missing.IsZero() || held(s, j) != nil) {
			return ""
		}
		if len(j.Runs) > 0 {
			dates = append(dates, j.Name, string(j.Runs[0].Date))
		}
	}
	if dates == nil {
		return ""
	}
	return run.Fingerprint(dates...)
}
