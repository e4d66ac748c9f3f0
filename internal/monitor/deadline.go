package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

func (c Config) atRisk(s *Status, j JobStatus) *Alert {
	if j.Waiting && s.Now.Sub(j.waitingSince) > j.Deadline.Duration {
		return &Alert{
			Name: DeadlineAtRisk,
			Summary: fmt.Sprintf(
				"%s has been waiting for its turn since %s", j.Name, Clock(j.waitingSince, s.Now, j.Zone),
			),
			Action: "see `nightjar status` for the jobs that are running, or raise clock.jobs_at_once",
		}
	}
	attended := j.Waiting || slices.ContainsFunc(j.Runs, func(r RunStatus) bool { return r.Holder != "" })
	accounts := accountsPace(s.Now, j)
	return firstOf(j.Runs, func(r RunStatus) *Alert {
		var stage, forecast, action string
		switch {
		case r.State == run.Open && !j.Paused && !j.Retired:
			if r.Traits.PerAccount {
				r.pace = accounts
			}
			stage = string(r.Kind)
			forecast = c.forecastWork(s.Now, r, attended)
			action = fmt.Sprintf("see `nightjar runs show %s`", r.Key)
			if j.Waiting {
				r.Note = "it waits for its turn under jobs_at_once"
			} else if r.Holder == "" {
				action = fmt.Sprintf("no runner holds it; run `%s %s`", r.Kind, r.Job)
			}
			cause := r.Note
			if cause == "" && !attended {
				cause = j.Error
			}
			if forecast != "" && cause != "" {
				forecast += "; " + cause
			}
		case r.AwaitsMail() && r.pace.left == 0:
			// A run that began late gives the other jobs one more deadline.
			due := schedule.Later(r.Deadline, r.stored.OpenedAt.Add(j.Deadline.Duration))
			if s.Now.Sub(due) < c.MissingAfter.Duration {
				return nil
			}
			stage = "delivery"
			forecast = "its mail has not been written, due " + Clock(r.Deadline, s.Now, r.Zone)
			action = "run `clock`, and see its log"
		case r.FinalizedAt != nil && r.pace.left > 0:
			// Reports that only wait for their retry say nothing about the pace.
			if s.oldestDue < j.Deadline.Duration/100 && s.Now.Before(r.Deadline) {
				return nil
			}
			stage = "delivery"
			forecast = forecastDelivery(s, r)
			action = fmt.Sprintf(
				"start more `delivery-worker`s, or see `nightjar deliveries list --job %s --state pending`", r.Job)
		}
		if forecast == "" {
			return nil
		}
		return &Alert{
			Name: DeadlineAtRisk, Summary: fmt.Sprintf("%s is late for %s: %s", stage, r.Key, forecast), Action: action,
			// A run started by hand in the afternoon is past its deadline at once, and usually done within the minute.
			young: r.stored.OpenedAt.After(r.Deadline) && s.Now.Sub(r.stored.OpenedAt) < time.Minute,
		}
	})
}

// accountsPace measures a job by how many of its accounts' runs have been finalized.
func accountsPace(now time.Time, j JobStatus) pace {
	p := pace{since: now}
	for _, r := range j.Runs {
		movedAt := *cmp.Or(r.FinalizedAt, &r.pace.lastAt)
		if movedAt.After(p.lastAt) {
			p.lastAt = movedAt
		}
		if r.State == run.Open {
			p.left++
		}
		if r.FinalizedAt == nil || now.Sub(*r.FinalizedAt) > rateWindow {
			continue
		}
		p.done++
		if r.StartedAt.Before(p.since) {
			p.since = *r.StartedAt
		}
	}
	return p
}

// forecastWork words the outlook of an open run if it will miss its deadline, or has stopped moving.
func (c Config) forecastWork(now time.Time, r RunStatus, attended bool) string {
	idle := now.Sub(r.pace.lastAt)
	pages := fmt.Sprintf("%s left, due %s", report.Count(r.PagesLeft, "page"), Clock(r.Deadline, now, r.Zone))
	// An account's run with a note says what it waits for, such as a file, and has until its deadline.
	waits := r.Traits.PerAccount && r.Note != ""
	unit := "row"
	if r.Traits.PerAccount {
		unit = "account"
	}
	left := report.Count(r.pace.left, unit)
	switch {
	case waits && now.After(r.Deadline), !waits && !attended && idle > c.MissingAfter.Duration:
		return pages
	case !r.Traits.PerAccount && r.pace.left > 0 && idle > min(c.MissingAfter.Duration, rateWindow):
		return r.standstill(now, left, idle)
	case r.pace.left > 0 && r.pace.done > 0:
		return r.forecast(now, left, r.pace.left, r.pace.done)
	case now.After(r.Deadline):
		return pages
	case !waits && idle > r.Deadline.Sub(now):
		// One long step, such as a plan, has no pace. It is a risk once it has taken as long as there is left.
		return r.standstill(now, report.Count(r.PagesLeft, "page"), idle)
	}
	return ""
}

// forecastDelivery words the outlook of a run's reports if they will miss their deadline. They are on time if their
// own pace is enough, or if the fleet's is enough for them and for all the reports that were queued before them.
func forecastDelivery(s *Status, r RunStatus) string {
	var ahead int64
	for _, other := range s.Runs {
		if other.FinalizedAt != nil && other.pace.left > 0 && other.pace.readyAt.Before(r.pace.readyAt) {
			ahead += other.pace.left
		}
	}
	left := report.Count(r.pace.left, "report")
	if r.forecast(s.Now, left, r.pace.left, r.pace.done) == "" {
		return ""
	}
	if ahead > 0 {
		left += fmt.Sprintf(" and %d ahead of them", ahead)
	}
	return r.forecast(s.Now, left, r.pace.left+ahead, max(r.pace.fleetDone, r.pace.done))
}

// forecast words the outlook if so many things are left and so many were done since the pace was first watched. It
// returns nothing if that meets the deadline, or if the pace has not been watched for long enough to mean something.
func (r RunStatus) forecast(now time.Time, things string, left, done int64) string {
	watched := now.Sub(r.pace.since)
	if now.Before(r.Deadline) && watched < min(time.Minute, r.Deadline.Sub(r.pace.since)/20) {
		return ""
	}
	if done == 0 {
		return r.standstill(now, things, watched)
	}
	perMinute := float64(done) / max(watched.Minutes(), 0.001)
	end := now.Add(seconds(min(60*float64(left)/perMinute, 1e9)))
	if !end.After(r.Deadline) {
		return ""
	}
	rate := strings.TrimSuffix(fmt.Sprintf("%.1f", perMinute), ".0")
	return fmt.Sprintf("%s left at %s a minute: done %s, due %s",
		things, rate, Clock(end, now, r.Zone), Clock(r.Deadline, now, r.Zone))
}

func (r RunStatus) standstill(now time.Time, things string, idle time.Duration) string {
	return fmt.Sprintf(
		"%s left and none done in %s, due %s", things, schedule.Brief(idle), Clock(r.Deadline, now, r.Zone),
	)
}
