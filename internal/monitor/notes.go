package monitor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Note is something that wakes nobody, and without which a night would look better than it is.
type Note struct {
	Job  string `json:"job"`
	Text string `json:"text"`
	// Run is the key of the run that it is about, if it is about one. Payments says that it is about waiting payments.
	Run      string `json:"run,omitempty"`
	Payments bool   `json:"-"`
}

func notesOn(s *Status) []Note {
	notes := []Note{}
	for _, j := range s.Jobs {
		if j.Paused {
			notes = append(notes, Note{Job: j.Job, Text: j.Job + " is paused"})
		}
		if j.Unpaired.Count > 0 {
			notes = append(notes, Note{Job: j.Job, Text: j.Job + " has " + j.Unpaired.AsWaiting(), Payments: true})
		}
		notes = append(notes, notesOnRuns(j)...)
	}
	return notes
}

// notesOnRuns speaks of the job's latest occurrence, and of the accounts that were not told earlier on its date.
func notesOnRuns(j JobStatus) (notes []Note) {
	if len(j.Runs) == 0 {
		return nil
	}
	latest := j.Occurrences()[0]
	cancelled := slices.DeleteFunc(slices.Clone(latest), func(r RunStatus) bool { return r.State != run.Cancelled })
	if len(cancelled) > 0 {
		text := cancelled[0].Key + " was cancelled" + andOthersOf(int64(len(cancelled)))
		notes = append(notes, Note{Job: j.Job, Run: cancelled[0].Key, Text: text})
	}
	if r := latest[0]; r.FinalizedAt != nil && len(r.Summary.Left) > 0 {
		notes = append(
			notes, Note{Job: j.Job, Run: r.Key, Text: r.Key + " has " + strings.Join(r.Summary.Left, " and ")},
		)
	}
	if r := j.untoldBefore; r != nil {
		text := r.Key + " has " + report.Count(r.Accounts, "account") + " not told" + andOthersOf(r.Runs)
		notes = append(notes, Note{Job: j.Job, Run: r.Key, Text: text})
	}
	return notes
}

// andOthersOf ends a note that names the first of so many runs.
func andOthersOf(runs int64) string {
	if runs == 1 {
		return ""
	}
	return " (and " + report.Count(runs-1, "more run") + ")"
}

// Sending words how the reports stand.
func (s *Status) Sending() string {
	parts := []string{report.Count(s.Workers, "worker") + " running"}
	switch {
	case s.OldestReadySeconds > 0:
		parts = append(parts, "the oldest ready report has waited "+schedule.BriefSeconds(s.OldestReadySeconds))
	case s.oldestDue > 0:
		parts = append(parts, "reports are being sent")
	case !s.NextReportAt.IsZero():
		parts = append(parts, fmt.Sprintf("the next report goes at %s UTC, in %s",
			Clock(s.NextReportAt, s.Now, schedule.Zone{}), schedule.Brief(s.NextReportAt.Sub(s.Now))))
	case slices.ContainsFunc(s.Runs, RunStatus.AwaitsMail):
		parts = append(parts, "some reports wait for the other jobs that share them")
	case slices.ContainsFunc(s.Jobs, func(j JobStatus) bool { return !j.MailAt.IsZero() }):
		parts = append(parts, "some reports will be written after their job's last run of the day")
	default:
		parts = append(parts, "no report is waiting")
	}
	return strings.Join(parts, "; ")
}

// Outlook words when the job will run next, or why it will not.
func (j JobStatus) Outlook(now time.Time) string {
	isHeld := func(r RunStatus) bool { return r.State == run.Held }
	switch {
	case j.Retired:
		return "no longer in the config"
	case j.Paused:
		return "paused"
	case j.Waiting:
		return "waiting for its turn under jobs_at_once"
	case j.Kind.InOrder && slices.ContainsFunc(j.Runs, isHeld):
		return "no further run until the held one is settled"
	}
	return "next run " + Clock(j.NextRun, now, j.Zone) + " " + j.Zone.String()
}
