package monitor

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
	"github.com/nightjar-run/nightjar/internal/webhook"
)

// Config is the [alerts] table.
type Config struct {
	MissingAfter    schedule.Duration `toml:"missing_after"`
	OldestReady     schedule.Duration `toml:"oldest_ready"`
	AlertmanagerURL string            `toml:"alertmanager_url"`
	HeartbeatURL    string            `toml:"heartbeat_url"`
}

// DefaultConfig returns the settings that a file may leave out.
func DefaultConfig() Config {
	return Config{MissingAfter: schedule.For(5 * time.Minute), OldestReady: schedule.For(5 * time.Minute)}
}

// Validate names a setting that is wrong.
func (c Config) Validate() error {
	for setting, url := range map[string]string{"alerts.alertmanager_url": c.AlertmanagerURL, "alerts.heartbeat_url": c.HeartbeatURL} {
		if err := webhook.CheckURL(setting, url); url != "" && err != nil {
			return err
		}
	}
	return nil
}

// Interval is how often a long-lived process evaluates the alerts.
func (c Config) Interval() time.Duration {
	return min(max(min(c.MissingAfter.Duration, c.OldestReady.Duration)/2, time.Second), 15*time.Second)
}

// AlertName is part of the contract.
type AlertName string

// The alerts.
const (
	RunMissing       AlertName = "run_missing"
	DeadlineAtRisk   AlertName = "deadline_at_risk"
	OldestReady      AlertName = "oldest_ready"
	RunHeld          AlertName = "run_held"
	MailBlocked      AlertName = "mail_blocked"
	DeliveriesFailed AlertName = "deliveries_failed"
	RowsKept         AlertName = "rows_kept"
	DifferencesOpen  AlertName = "differences_open"
)

// Alert is something that needs an operator. Each name fires at most once per job, however many runs are affected.
type Alert struct {
	Name    AlertName `json:"name"`
	Job     string    `json:"job,omitempty"`
	Summary string    `json:"summary"`
	// Action says what to do next.
	Action string `json:"action"`

	// young says that the alert is shown but nobody is woken yet.
	young bool
}

// Evaluate returns the alerts that fire in s.
func (c Config) Evaluate(s *Status) []Alert {
	alerts := []Alert{}
	if s.BlockedBy != "" {
		alerts = append(alerts, Alert{
			Name: MailBlocked, Summary: "sending is paused: " + s.BlockedBy,
			Action: "run `nightjar doctor`, then fix the login or the provider's limit; sending resumes by itself",
		})
	}
	if age := seconds(s.OldestReadySeconds); age > c.OldestReady.Duration {
		alerts = append(alerts, Alert{
			Name:    OldestReady,
			Summary: fmt.Sprintf("a report has been ready for %s, with %s sending", schedule.Brief(age), report.Count(s.Workers, "worker")),
			Action:  "start a `delivery-worker`, or more of them; `nightjar doctor` checks the broker and the mail login",
		})
	}
	for _, job := range s.Jobs {
		for _, check := range []func(*Status, JobStatus) *Alert{missing, c.atRisk, held, failed, kept, differences} {
			if alert := check(s, job); alert != nil {
				alert.Job = job.Name
				alerts = append(alerts, *alert)
			}
		}
	}
	return alerts
}

func missing(s *Status, j JobStatus) *Alert {
	if j.Missing.IsZero() || j.Paused {
		return nil
	}
	return &Alert{
		Name:    RunMissing,
		Summary: fmt.Sprintf("the clock is late: nothing has claimed %s, which was due at %s", j.Name, Clock(j.Missing, s.Now, j.Zone)),
		Action:  fmt.Sprintf("run `%s %s`, then find out why `clock` did not", j.Kind, j.Name),
	}
}

// firstOf returns the alert of the oldest run that has one, and says how many more do.
func firstOf(runs []RunStatus, check func(RunStatus) *Alert) (first *Alert) {
	var more int64
	for _, r := range slices.Backward(runs) {
		if alert := check(r); alert != nil && first == nil {
			first = alert
		} else if alert != nil {
			more++
		}
	}
	if more > 0 {
		first.Summary += " (and " + report.Count(more, "more run") + ")"
	}
	return first
}

func held(_ *Status, j JobStatus) *Alert {
	return firstOf(j.Runs, func(r RunStatus) *Alert {
		if r.State != run.Held {
			return nil
		}
		return &Alert{Name: RunHeld, Summary: r.Key + " is held: " + r.Hold, Action: run.HeldAdvice(r.Key)}
	})
}

func (c Config) atRisk(s *Status, j JobStatus) *Alert {
	attended, accounts := slices.ContainsFunc(j.Runs, func(r RunStatus) bool { return r.Holder != "" }), accountsPace(s.Now, j)
	return firstOf(j.Runs, func(r RunStatus) *Alert {
		var stage, forecast, action string
		switch {
		case r.State == run.Open && !j.Paused:
			if r.Kind == run.Reconcile {
				r.pace.left, r.pace.done, r.pace.since = accounts.left, accounts.done, accounts.since
			}
			stage, forecast = string(r.Kind), c.forecastWork(s.Now, r, attended)
			if action = fmt.Sprintf("see `nightjar runs show %s`", r.Key); r.Holder == "" {
				action = fmt.Sprintf("no runner holds it; run `%s %s`", r.Kind, r.Job)
			}
		case r.FinalizedAt != nil && r.pace.left > 0:
			// Reports that only wait for their retry say nothing about the pace.
			if s.oldestDue < j.Deadline.Duration/100 && s.Now.Before(r.Deadline) {
				return nil
			}
			stage, forecast = "delivery", r.forecast(s.Now, "report")
			action = fmt.Sprintf("start more `delivery-worker`s, or see `nightjar deliveries list --job %s --state pending`", r.Job)
		}
		if forecast == "" {
			return nil
		}
		return &Alert{
			Name: DeadlineAtRisk, Summary: fmt.Sprintf("%s is late for %s: %s", stage, r.Key, forecast), Action: action,
			// A run started by hand in the afternoon is past its deadline at once, and usually done within the minute.
			young: r.openedAt.After(r.Deadline) && s.Now.Sub(r.openedAt) < time.Minute,
		}
	})
}

// accountsPace measures a reconciliation by its accounts, since nobody knows how many pages a provider has.
func accountsPace(now time.Time, j JobStatus) pace {
	p, from := pace{since: now}, now.Add(-rateWindow)
	for _, r := range j.Runs {
		if r.State == run.Open {
			p.left++
		} else if r.FinalizedAt != nil && r.FinalizedAt.After(from) {
			if p.done++; r.StartedAt.Before(p.since) {
				p.since = *r.StartedAt
			}
		}
	}
	return p
}

func (c Config) forecastWork(now time.Time, r RunStatus, attended bool) string {
	// A reconciliation with a note says what it waits for, and has until its deadline.
	abandoned := !attended && (r.Kind == run.Cleanup || r.Note == "") && now.Sub(r.pace.lastAt) > c.MissingAfter.Duration
	switch {
	case r.pace.left > 0 && r.pace.done > 0 && !abandoned && (r.Kind == run.Cleanup || r.Note == "" || now.Before(r.Deadline)):
		return r.forecast(now, map[run.Kind]string{run.Cleanup: "row", run.Reconcile: "account"}[r.Kind])
	case now.After(r.Deadline) || abandoned:
		return strings.TrimSuffix(fmt.Sprintf("%s left, due %s; %s", report.Count(r.PagesLeft, "page"), Clock(r.Deadline, now, r.Zone), r.Note), "; ")
	}
	return ""
}

// forecast words the run's outlook if it will miss its deadline at its present pace, or has. It waits until the pace
// has been watched for long enough to mean something.
func (r RunStatus) forecast(now time.Time, noun string) string {
	watched := now.Sub(r.pace.since)
	if now.Before(r.Deadline) && watched < min(time.Minute, r.Deadline.Sub(r.pace.since)/20) {
		return ""
	}
	left, due := report.Count(r.pace.left, noun), Clock(r.Deadline, now, r.Zone)
	if r.pace.done == 0 {
		return fmt.Sprintf("%s left and none done in %s, due %s", left, schedule.Brief(watched), due)
	}
	perMinute := float64(r.pace.done) / max(watched.Minutes(), 0.001)
	done := now.Add(seconds(min(60*float64(r.pace.left)/perMinute, 1e9)))
	if !done.After(r.Deadline) {
		return ""
	}
	return fmt.Sprintf("%s left at %s a minute: done %s, due %s", left, strings.TrimSuffix(fmt.Sprintf("%.1f", perMinute), ".0"), Clock(done, now, r.Zone), due)
}

func failed(s *Status, j JobStatus) *Alert {
	var parts []string
	for _, f := range s.Failures {
		if f.Job == j.Name {
			parts = append(parts, fmt.Sprintf("%s %s (%s)", report.Count(f.Reports, "report"), f.State, f.Class))
		}
	}
	if parts == nil {
		return nil
	}
	return &Alert{
		Name: DeliveriesFailed, Summary: j.Name + ": " + strings.Join(parts, ", "),
		Action: fmt.Sprintf("see `nightjar deliveries list --job %s --state failed,uncertain`, then `retry` or `cancel` them", j.Name),
	}
}

func kept(_ *Status, j JobStatus) *Alert {
	last := slices.IndexFunc(j.Runs, func(r RunStatus) bool { return r.FinalizedAt != nil })
	if last < 0 || j.Runs[last].CleanupFigures == nil || j.Runs[last].Kept == 0 {
		return nil
	}
	r := j.Runs[last]
	return &Alert{
		Name: RowsKept, Summary: fmt.Sprintf("%s kept %s: %s", r.Key, report.Count(r.Kept, "row"), r.Reasons()),
		Action: fmt.Sprintf("find the cause with `cleanup %s --dry-run` and `nightjar doctor`; this clears when a run keeps none", j.Name),
	}
}

// Reasons words why rows were kept.
func (f *CleanupFigures) Reasons() string {
	var parts []string
	for _, why := range slices.Sorted(maps.Keys(f.KeptByReason)) {
		parts = append(parts, fmt.Sprint(f.KeptByReason[why], " ", why))
	}
	return strings.Join(parts, ", ")
}

func differences(_ *Status, j JobStatus) *Alert {
	if j.Differences == 0 {
		return nil
	}
	return &Alert{
		Name: DifferencesOpen, Summary: fmt.Sprintf("%s has %s", j.Name, report.Count(j.Differences, "open difference")),
		Action: fmt.Sprintf("see `nightjar differences --job %s`, then `nightjar differences resolve ID --by NAME --why TEXT`", j.Name),
	}
}
