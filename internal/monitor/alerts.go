package monitor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/httpclient"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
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
	for setting, url := range map[string]string{
		"alerts.alertmanager_url": c.AlertmanagerURL, "alerts.heartbeat_url": c.HeartbeatURL,
	} {
		if err := httpclient.CheckURL(setting, url); url != "" && err != nil {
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
	Backlog          AlertName = "backlog"
	DifferencesOpen  AlertName = "differences_open"
)

// Alert is something that needs an operator. Each name fires at most once per job, however many runs are affected.
type Alert struct {
	Name    AlertName `json:"name"`
	Job     string    `json:"job,omitempty"`
	Summary string    `json:"summary"`
	// Action says what to do next.
	Action string `json:"action"`

	// Run is the key of the first run that it is about, if it is about runs.
	Run string `json:"-"`
	// young says that the alert is shown but nobody is woken yet.
	young bool
	// size is how many reports, rows, runs or differences the alert is about.
	size int64
}

// Evaluate returns the alerts that fire in s.
func (c Config) Evaluate(s *Status) []Alert {
	alerts := []Alert{}
	if s.BlockedBy != "" {
		alerts = append(alerts, Alert{
			Name: MailBlocked, Summary: "sending is paused: " + s.BlockedBy,
			Action: "run `nightjar doctor`, then fix the login or the provider's limit; sending resumes by itself",
		})
	} else if s.queueRefused {
		alerts = append(alerts, Alert{
			Name:    MailBlocked,
			Summary: "the broker refuses to declare the queue, so workers are reading the reports from the database",
			Action:  "run `nightjar doctor` for the broker's reason; workers go back to the queue by themselves",
		})
	}
	if age := seconds(s.OldestReadySeconds); age > c.OldestReady.Duration {
		alerts = append(alerts, Alert{
			Name: OldestReady,
			Summary: fmt.Sprintf(
				"a report has been ready for %s, with %s sending", schedule.Brief(age),
				report.Count(s.Workers, "worker"),
			),
			Action: "start a `delivery-worker`, or more of them; " +
				"`nightjar doctor` checks the broker and the mail login",
		})
	}
	for _, job := range s.Jobs {
		for _, check := range []func(*Status, JobStatus) *Alert{
			missing, c.atRisk, held, failed, kept, backlog, differences,
		} {
			if alert := check(s, job); alert != nil && (!job.Retired || alert.Name.concernsRuns()) {
				alert.Job = job.Name
				alerts = append(alerts, *alert)
			}
		}
	}
	return alerts
}

// concernsRuns reports whether the alert is about unsettled runs, and so can be judged without the job's config.
func (n AlertName) concernsRuns() bool {
	return n == RunHeld || n == DeadlineAtRisk || n == DeliveriesFailed
}

func missing(s *Status, j JobStatus) *Alert {
	if j.Paused {
		return nil
	}
	if j.Missing.IsZero() {
		return inputMissing(j)
	}
	if j.Error != "" && !j.failedAt.Before(j.Missing) {
		return &Alert{
			Name: RunMissing,
			Summary: fmt.Sprintf(
				"%s was due at %s and cannot start: %s", j.Name, Clock(j.Missing, s.Now, j.Zone), j.Error,
			),
			Action: fmt.Sprintf("fix that, then run `%s %s` or wait for the clock", j.Kind.Name, j.Name),
		}
	}
	return &Alert{
		Name: RunMissing,
		Summary: fmt.Sprintf(
			"the clock is late: nothing has claimed %s, which was due at %s", j.Name, Clock(j.Missing, s.Now, j.Zone),
		),
		Action: fmt.Sprintf("run `%s %s`, then find out why `clock` did not", j.Kind.Name, j.Name),
	}
}

// inputMissing fires if the job's runs go on and what they read has stopped coming.
func inputMissing(j JobStatus) *Alert {
	j.Runs = slices.DeleteFunc(slices.Clone(j.Runs), func(r RunStatus) bool { return r.FinalizedAt == nil })
	return firstOf(j.LatestRuns(), func(r RunStatus) *Alert {
		if r.Summary.Missing == "" {
			return nil
		}
		return &Alert{
			Name: RunMissing, Summary: j.Name + ": " + r.Summary.Missing,
			Action: "find out why they have stopped; this clears when a run reads the next one",
		}
	})
}

// firstOf returns the alert of the oldest run that has one, and says how many more do.
func firstOf(runs []RunStatus, check func(RunStatus) *Alert) (first *Alert) {
	var more int64
	for _, r := range slices.Backward(runs) {
		if alert := check(r); alert != nil && first == nil {
			first = alert
			first.Run = r.Key
		} else if alert != nil {
			more++
		}
	}
	if first != nil {
		first.size = 1 + more
	}
	if more > 0 {
		first.Summary += " (and " + report.Count(more, "more run") + ")"
	}
	return first
}

func held(_ *Status, j JobStatus) *Alert {
	return firstOf(j.Runs, func(r RunStatus) *Alert {
		if j.Retired && r.FinalizedAt == nil && r.FinishedAt == nil && r.Holder == "" {
			return &Alert{
				Name: RunHeld, Summary: r.Key + " cannot go on, because its job is no longer in the config",
				Action: fmt.Sprintf(
					"run `nightjar runs cancel %s` to report what it has done, or put the job back", r.Key,
				),
			}
		}
		if r.State != run.Held {
			return nil
		}
		return &Alert{Name: RunHeld, Summary: r.Key + " is held: " + r.Hold, Action: run.HeldAdvice(r.Key)}
	})
}

func failed(s *Status, j JobStatus) *Alert {
	var parts []string
	var reports int64
	for _, f := range s.Failures {
		if f.Job == j.Name {
			parts = append(parts, fmt.Sprintf("%s %s (%s)", report.Count(f.Reports, "report"), f.State, f.Class))
			reports += f.Reports
		}
	}
	if parts == nil {
		return nil
	}
	return &Alert{
		Name: DeliveriesFailed, Summary: j.Name + ": " + strings.Join(parts, ", "), size: reports,
		Action: fmt.Sprintf(
			"see `nightjar deliveries list --job %s --state failed,uncertain`, then `retry` or `cancel` them", j.Name,
		),
	}
}

func kept(_ *Status, j JobStatus) *Alert {
	last := slices.IndexFunc(j.Runs, func(r RunStatus) bool { return r.FinalizedAt != nil })
	if last < 0 {
		return nil
	}
	r := j.Runs[last]
	rows, _ := r.Counts.Kept()
	if rows == 0 {
		return nil
	}
	summary := fmt.Sprintf("%s kept %s: %s", r.Key, report.Count(rows, "row"), r.Counts.KeptReasons())
	if stranded := r.Counts.Stranded(); stranded > 0 {
		summary += fmt.Sprintf("; for %d of them the teardown was called, so the resource is gone", stranded)
	}
	if r.Cause != "" {
		summary += "; " + r.Cause
	}
	return &Alert{
		Name: RowsKept, Run: r.Key, Summary: summary, size: rows,
		Action: fmt.Sprintf(
			"find the cause with `%s %s --dry-run` and `nightjar doctor`; this clears when a run keeps none",
			r.Kind, j.Name,
		),
	}
}

// backlogRuns is over how many runs a backlog must have shrunk.
const backlogRuns = 3

func backlog(_ *Status, j JobStatus) *Alert {
	var remaining []int64
	for _, r := range j.Runs {
		if rows, counted := r.Counts[run.Remaining]; counted && r.FinalizedAt != nil && len(remaining) < backlogRuns {
			remaining = append(remaining, rows)
		}
	}
	if len(remaining) < backlogRuns || slices.Contains(remaining, 0) || remaining[0] < remaining[backlogRuns-1] {
		return nil
	}
	return &Alert{
		Name: Backlog, size: remaining[0],
		Summary: fmt.Sprintf("%s has %s left overdue, and the %d from two runs before have not shrunk",
			j.Name, report.Count(remaining[0], "row"), remaining[backlogRuns-1]),
		Action: "raise max_rows or run the job more often; if the rows were kept, `nightjar runs show` says why",
	}
}

func differences(_ *Status, j JobStatus) *Alert {
	if j.Differences == 0 {
		return nil
	}
	return &Alert{
		Name:    DifferencesOpen,
		Summary: fmt.Sprintf("%s has %s", j.Name, report.Count(j.Differences, "open difference")),
		size:    j.Differences,
		Action: fmt.Sprintf(
			"see `nightjar differences --job %s`, then `nightjar differences resolve ID --by NAME --why TEXT`", j.Name,
		),
	}
}
