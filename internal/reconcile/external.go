package reconcile

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Limits on what an external worker sends.
const (
	MaxRecords = 10_000
	maxCursor  = 4096
	maxChain   = 1_000_000
)

// chainLink is an external page's input.
type chainLink struct {
	Cursor string `json:"cursor,omitempty"`
	// Before counts the chain's earlier pages, and Counted says whether they gave counts in place of records.
	Before  int  `json:"before,omitempty"`
	Counted bool `json:"counted,omitempty"`
}

// Cursor returns where an external page starts, which is empty for the first.
func Cursor(p run.Page) string {
	var link chainLink
	_ = json.Unmarshal(p.Input, &link) // A page that is done has no input, and no cursor.
	return link.Cursor
}

// ExternalRecord is a provider's record as a worker sends it.
type ExternalRecord struct {
	ID         string      `json:"id"`
	Kind       string      `json:"kind"`
	Reference  string      `json:"reference"`
	Amount     json.Number `json:"amount"`
	Fee        json.Number `json:"fee"`
	Currency   string      `json:"currency"`
	OccurredAt time.Time   `json:"occurred_at"`
}

// ExternalRecords is a page's records.
type ExternalRecords []ExternalRecord

// UnmarshalJSON stops reading just past MaxRecords. A body of empty records would otherwise take a hundred times its
// size in memory before it was refused.
func (records *ExternalRecords) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*[]ExternalRecord)(records))
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if _, err := decoder.Token(); err != nil {
		return err
	}
	*records = ExternalRecords{}
	for decoder.More() && len(*records) <= MaxRecords {
		var record ExternalRecord
		if err := decoder.Decode(&record); err != nil {
			return err
		}
		*records = append(*records, record)
	}
	return nil
}

// Submission is what a worker found on a page: either records or its own counts.
type Submission struct {
	NextCursor      string          `json:"next_cursor"`
	Records         ExternalRecords `json:"records"`
	Matched         *uint32         `json:"matched"`
	MissingInternal *uint32         `json:"missing_internal"`
	MissingProvider *uint32         `json:"missing_provider"`
}

func (s *Submission) counted() bool {
	return cmp.Or(s.Matched, s.MissingInternal, s.MissingProvider) != nil
}

// Submit completes an external page, and adds the next one or, after the last, the reading of the internal side.
func (j *Job) Submit(ctx context.Context, task *run.Task, s *Submission) error {
	var link chainLink
	if err := json.Unmarshal(task.Input, &link); err != nil {
		return run.ErrStale
	}
	records, err := j.externalRecords(task, link, s)
	if err != nil {
		return err
	}
	return task.Commit(ctx, j.limits(false), func(tx pgx.Tx) (run.Result, error) {
		var next []run.NewPage
		if s.NextCursor != "" {
			next = append(next, newPage(run.External, chainLink{s.NextCursor, link.Before + 1, s.counted()}))
		} else if !s.counted() {
			next = append(next, run.NewPage{Kind: internalPage, Stage: run.Working})
		}
		if err := task.Add(ctx, tx, next...); err != nil {
			return run.Result{}, err
		}
		if s.counted() {
			return reportCounts(ctx, tx, task, s)
		}
		return run.Result{}, stageAll(ctx, tx, task.Run, records)
	})
}

func (j *Job) externalRecords(task *run.Task, link chainLink, s *Submission) ([]record, error) {
	switch {
	case s.counted() == (s.Records != nil):
		return nil, exit.Setting("records", "give either records, even if none, or matched, missing_internal and missing_provider")
	case link.Before > 0 && link.Counted != s.counted():
		return nil, exit.Setting("records", "the pages of one run must all give records, or all give counts")
	case !s.counted() && j.Internal.Empty():
		return nil, exit.Setting("records", "the job has no `internal` query to compare them with; give counts")
	case len(s.Records) > MaxRecords:
		return nil, exit.Setting("records", "a page holds at most %d", MaxRecords)
	case len(s.NextCursor) > maxCursor:
		return nil, exit.Setting("next_cursor", "is over %d bytes", maxCursor)
	case s.NextCursor != "" && (s.NextCursor == link.Cursor || link.Before >= maxChain):
		return nil, exit.Setting("next_cursor", "the chain does not move on, or has passed %d pages", maxChain)
	}
	records := make([]record, len(s.Records))
	for i, given := range s.Records {
		r := &records[i]
		*r = record{
			id: cmp.Or(given.ID, fmt.Sprintf("page-%d-%d", task.ID, i)), kind: parseKind(cmp.Or(given.Kind, "charge")),
			reference: strings.TrimSpace(given.Reference), at: given.OccurredAt,
		}
		err := j.readMoney(r, cmp.Or(given.Fee.String(), "0"), given.Currency)
		if r.fee = r.amount; err == nil {
			err = j.readMoney(r, given.Amount.String(), given.Currency)
		}
		if err != nil {
			return nil, exit.Setting(fmt.Sprintf("records[%d]", i), "%w", err)
		}
	}
	return records, nil
}

// reportCounts lists what a worker found missing as one difference per page and type, so that it alerts and can be
// resolved like any other.
func reportCounts(ctx context.Context, tx pgx.Tx, task *run.Task, s *Submission) (run.Result, error) {
	counts, r := run.Counts{}, task.Run
	for counter, n := range map[run.Counter]*uint32{run.Matched: s.Matched, "missing_internal": s.MissingInternal, "missing_provider": s.MissingProvider} {
		if n == nil || *n == 0 {
			continue
		}
		if counts[counter] = int64(*n); counter == run.Matched {
			continue
		}
		err := New(tx).differenceReport(ctx, differenceReportParams{
			RunID: r.ID, Job: r.Job, Account: r.Account, OccurredAt: r.WindowStart, Type: string(counter),
			Reference: fmt.Sprintf("%d counted by the worker on page %d", *n, task.ID),
		})
		if err != nil {
			return run.Result{}, err
		}
	}
	return run.Result{Counts: counts}, nil
}
