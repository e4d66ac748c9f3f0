package cleanup

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Kind is the kind of job that this package runs.
type Kind struct{}

// Traits says what all cleanup jobs have in common.
func (Kind) Traits() run.Traits {
	return run.Traits{Name: "cleanup", Headline: run.Removed, InOrder: true}
}

// Summarize words how many rows a run has removed and kept.
func (Kind) Summarize(r run.Run) run.Summary {
	candidates := r.Counts[run.Candidates]
	removed := r.Counts[run.Removed]
	kept, keptByReason := r.Counts.Kept()
	verb := verbOf(r)
	summary := run.Summary{
		Result: fmt.Sprint(removed, " ", verb), Verb: verb, Detail: r.Counts.KeptReasons(), Left: leftBy(r),
	}
	if kept > 0 {
		summary.Result = fmt.Sprintf("%d of %d %s, %d kept", removed, candidates, verb, kept)
	} else if removed != candidates {
		summary.Result = fmt.Sprintf("%d of %d %s", removed, candidates, verb)
	}
	var remaining *int64
	if rows, counted := r.Counts[run.Remaining]; counted {
		remaining = &rows
		if rows > 0 {
			summary.Result += fmt.Sprintf(", %d remaining", rows)
		}
	}
	if rows := r.Counts[run.AwaitingWarning]; rows > 0 {
		summary.Result += fmt.Sprintf(", %d waiting for a warning", rows)
	}
	if folded := r.Counts[run.Runs]; folded > 0 {
		summary.Result += fmt.Sprintf(" in %d runs", folded)
	}
	summary.Fields, _ = json.Marshal(struct { // Numbers always marshal.
		Candidates   int64            `json:"candidates"`
		Removed      int64            `json:"removed"`
		Kept         int64            `json:"kept"`
		KeptByReason map[string]int64 `json:"kept_by_reason"`
		Remaining    *int64           `json:"remaining,omitempty"`
		Waiting      int64            `json:"awaiting_warning"`
		Tables       map[string]int64 `json:"tables"`
	}{candidates, removed, kept, keptByReason, remaining, r.Counts[run.AwaitingWarning], r.Counts.Tables()})
	return summary
}

// verbOf returns the job's own word for what happens to its rows.
func verbOf(r run.Run) string {
	var stored struct{ Verb string }
	_ = json.Unmarshal(r.Wording, &stored) // Runs of schema 1 have no wording.
	return cmp.Or(stored.Verb, "removed")
}

// leftBy words what a run has left undone.
func leftBy(r run.Run) (left []string) {
	if rows := r.Counts[run.Remaining]; rows > 0 {
		left = append(left, report.Count(rows, "row")+" remaining")
	}
	if accounts := r.Counts[run.Untold]; accounts > 0 {
		left = append(left, report.Count(accounts, "account")+" not told")
	}
	return left
}

// SummarizeDate gives the rows that were removed and kept on one date.
func (Kind) SummarizeDate(runs []run.Run) []run.Figure {
	counts := run.Total(runs)
	removed := strconv.FormatInt(counts[run.Removed], 10)
	if counts[run.Removed] != counts[run.Candidates] {
		removed += fmt.Sprint(" of ", counts[run.Candidates])
	}
	kept, _ := counts.Kept()
	figures := []run.Figure{
		{Name: report.Capitalized(verbOf(runs[0])), Value: removed}, {Name: "Kept", Value: strconv.FormatInt(kept, 10)},
	}
	if remaining := counts[run.Remaining]; remaining > 0 {
		figures = append(figures, run.Figure{Name: "Remaining", Value: strconv.FormatInt(remaining, 10)})
	}
	if waiting := counts[run.AwaitingWarning]; waiting > 0 {
		figures = append(figures, run.Figure{Name: "Waiting for a warning", Value: strconv.FormatInt(waiting, 10)})
	}
	return figures
}

// Retired returns a job that has no SQL, so all that it can do is to report what a cancelled run has removed.
func (k Kind) Retired(pool *postgres.Pool, r run.Run, mail *delivery.Config) (run.PageWorker, error) {
	var stored wording
	if err := json.Unmarshal(r.Wording, &stored); err != nil {
		return nil, fmt.Errorf("reading the wording of %s: %w", r.Key, err)
	}
	j := &Job{Config: *DefaultConfig(), spec: run.RetiredSpec(k.Traits(), r), mail: mail, retired: true}
	j.wording = stored
	j.wording.Verb = verbOf(r)
	j.Report = r.Job
	j.sharers = []*Job{j}
	return &Bound{Job: j, pool: pool}, nil
}
