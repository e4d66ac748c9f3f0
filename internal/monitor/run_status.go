package monitor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// RunStatus is a run as operators see it. Its JSON form is a contract.
type RunStatus struct {
	ID    int64         `json:"-"`
	Key   string        `json:"key"`
	Job   string        `json:"job"`
	Kind  run.KindName  `json:"kind"`
	Date  schedule.Date `json:"date"`
	State run.State     `json:"state"`
	// Revision counts the runs of one occurrence. Replaced says that a further run's result has taken this one's place.
	Revision int  `json:"revision"`
	Replaced bool `json:"replaced,omitempty"`

	Reports Reports `json:"reports"`
	// Counts has every counter of the run.
	Counts run.Counts `json:"counts"`

	Hold      string `json:"hold,omitempty"`
	Holder    string `json:"holder,omitempty"`
	PagesLeft int64  `json:"pages_left,omitempty"`
	Note      string `json:"note,omitempty"`
	// Cause is the database's reason for keeping rows.
	Cause string `json:"cause,omitempty"`

	WindowStart time.Time  `json:"window_start"`
	WindowEnd   time.Time  `json:"window_end"`
	ScheduledAt time.Time  `json:"scheduled_at"`
	Deadline    time.Time  `json:"deadline"`
	StartedAt   *time.Time `json:"started_at"`
	FinalizedAt *time.Time `json:"finalized_at"`
	FinishedAt  *time.Time `json:"finished_at"`

	// NextReportAt is set while reports are pending and none of them is due.
	NextReportAt *time.Time `json:"next_report_at,omitempty"`

	TriggerLagSeconds float64 `json:"trigger_lag_seconds"`
	WorkSeconds       float64 `json:"work_seconds"`
	DeliverySeconds   float64 `json:"delivery_seconds"`

	Zone    schedule.Zone `json:"-"`
	Traits  run.Traits    `json:"-"`
	Summary run.Summary   `json:"-"`

	// Staggered says that each report has a deadline of its own. Deadline is then that of the next to go.
	Staggered bool `json:"-"`

	kind   run.Kind
	stored run.Run
	pace   pace
}

// MarshalJSON adds the fields of the run's own kind to those that every run has.
func (r RunStatus) MarshalJSON() ([]byte, error) {
	type common RunStatus
	return JoinJSON(common(r), r.Summary.Fields)
}

// JoinJSON encodes two values as one JSON object that has the fields of both.
func JoinJSON[First, Second any](first First, second Second) ([]byte, error) {
	head, headErr := json.Marshal(first)
	tail, tailErr := json.Marshal(second)
	if err := errors.Join(headErr, tailErr); err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(tail, []byte(`{"`)) {
		return head, nil
	}
	return slices.Concat(head[:len(head)-1], []byte(","), tail[1:]), nil
}

// Reports counts a run's deliveries. The states add up to Expected; Resent counts the tries that ended uncertain and
// were repeated, and so bounds the duplicates.
type Reports struct {
	Expected  int64 `json:"expected"`
	Pending   int64 `json:"pending"`
	Sent      int64 `json:"sent"`
	Failed    int64 `json:"failed"`
	Uncertain int64 `json:"uncertain"`
	Cancelled int64 `json:"cancelled"`
	Resent    int64 `json:"resent"`
}

// Add adds the reports of another run.
func (r *Reports) Add(other Reports) {
	r.Expected += other.Expected
	r.Pending += other.Pending
	r.Sent += other.Sent
	r.Failed += other.Failed
	r.Uncertain += other.Uncertain
	r.Cancelled += other.Cancelled
	r.Resent += other.Resent
}

func (r Reports) String() string {
	if r.Expected == 0 {
		return "none"
	}
	parts := []string{fmt.Sprintf("%d of %d sent", r.Sent, r.Expected)}
	others := []report.Figure{
		{Name: "failed", Count: r.Failed},
		{Name: "uncertain", Count: r.Uncertain},
		{Name: "cancelled", Count: r.Cancelled},
		{Name: "resent", Count: r.Resent},
	}
	for _, figure := range others {
		if figure.Count > 0 {
			parts = append(parts, fmt.Sprint(figure.Count, " ", figure.Name))
		}
	}
	return strings.Join(parts, ", ")
}

// Result words what the run has done so far.
func (r RunStatus) Result() string {
	if r.State == run.Skipped {
		return "-"
	}
	return r.Summary.Result
}

// AwaitsMail reports whether the run has ended and its mail waits for other jobs.
func (r RunStatus) AwaitsMail() bool { return r.stored.AwaitsMail }

// Stored returns the run's own row.
func (r RunStatus) Stored() run.Run { return r.stored }

// Left has a phrase for each thing that a run has left undone, although it has ended.
func (r RunStatus) Left() []string {
	if r.FinalizedAt == nil {
		return nil
	}
	left := slices.Clone(r.Summary.Left)
	if lost := r.Reports.Failed + r.Reports.Uncertain; lost > 0 {
		left = append(left, report.Count(lost, "report")+" not delivered")
	}
	return left
}

// Standing words the run's state with what it has left undone.
func (r RunStatus) Standing() string {
	return strings.Join(append([]string{string(r.State)}, r.Left()...), ", ")
}
