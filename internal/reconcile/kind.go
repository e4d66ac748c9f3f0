package reconcile

import (
	"context"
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

// Traits says what all reconcile jobs have in common.
func (Kind) Traits() run.Traits {
	return run.Traits{Name: "reconcile", Headline: run.Matched, PerAccount: true}
}

// Summarize words how many records a run has matched.
func (Kind) Summarize(r run.Run) run.Summary {
	fields, _ := json.Marshal(struct { // Text and numbers always marshal.
		Account string `json:"account"`
		Matched int64  `json:"matched"`
	}{r.Account, r.Counts[run.Matched]})
	summary := run.Summary{Result: fmt.Sprint(r.Counts[run.Matched], " matched"), Verb: "matched", Fields: fields}
	if rows := r.Counts[countLeftOut]; rows > 0 {
		summary.Detail = report.Count(rows, "row") + " of the files left out"
	}
	if days := r.Counts[countSilence]; days > 0 {
		summary.Missing = fmt.Sprintf("no new file has come for %s in %s", r.Account, report.Count(days, "day"))
	}
	return summary
}

// SummarizeDate gives the records that were matched on one date, over all accounts.
func (Kind) SummarizeDate(runs []run.Run) []run.Figure {
	var matched, completed int64
	for _, r := range runs {
		matched += r.Counts[run.Matched]
		if r.FinalizedAt != nil && !r.Cancelling {
			completed++
		}
	}
	name := fmt.Sprintf("Matched, in %d of %s", completed, report.Count(int64(len(runs)), "account"))
	return []run.Figure{{Name: name, Value: strconv.FormatInt(matched, 10)}}
}

// CloseMailings has nothing to do. A digest needs its job's accounts, so the job's runner writes it.
func (Kind) CloseMailings(context.Context, *postgres.Pool) error { return nil }

// Retired returns a job that has no SQL and no provider, so all that it can do is to end a cancelled run.
func (k Kind) Retired(pool *postgres.Pool, r run.Run, mail *delivery.Config) (run.PageWorker, error) {
	j := &Job{Config: *DefaultConfig(), spec: run.RetiredSpec(k.Traits(), r), mail: mail}
	return &Bound{Job: j, pool: pool}, nil
}
