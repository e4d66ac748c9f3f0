package provider

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/reconcile/money"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Limits on what an external worker sends.
const (
	MaxRecords = 10_000
	maxCursor  = 4096
	maxChain   = 1_000_000
)

// external leaves the reading to workers that claim pages over HTTP.
type external struct{}

func (external) Traits() Traits                          { return Traits{Workers: 2, External: true} }
func (external) CheckSeveral([]string) error             { return nil }
func (external) CheckEnvironment() error                 { return nil }
func (external) Rehearse(context.Context, run.Run) error { return nil }

func (external) Plan(context.Context, run.Run, time.Time, Known) (Plan, error) {
	return Plan{Pages: []run.NewPage{newPage(run.External, chainLink{})}}, nil
}

func (external) Read(context.Context, *run.Task) (Page, error) {
	return Page{}, errors.New("an external page is read by its own worker")
}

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

// Counted reports whether the worker has compared the records itself, and gives only counts.
func (s *Submission) Counted() bool {
	return cmp.Or(s.Matched, s.MissingInternal, s.MissingProvider) != nil
}

// Read checks the submission against its page's place in the chain, and returns what the page holds.
func (s *Submission) Read(task *run.Task, units money.Units) (Page, error) {
	var link chainLink
	if err := json.Unmarshal(task.Input, &link); err != nil {
		return Page{}, run.ErrStale // A page that is done has no input.
	}
	if err := s.check(link); err != nil {
		return Page{}, err
	}
	records := make([]Record, len(s.Records))
	var written signs
	for i, given := range s.Records {
		given.ID = cmp.Or(given.ID, fmt.Sprintf("page-%d-%d", task.ID, i))
		if err := given.read(&records[i], units); err != nil {
			return Page{}, failure.InArgument(fmt.Sprintf("records[%d]", i), "%w", err)
		}
		written.note(records[i])
	}
	for i := range records {
		written.turnAmounts(&records[i])
		written.turnFee(&records[i])
	}
	page := Page{Records: scanOf(records)}
	if s.NextCursor != "" {
		next := chainLink{Cursor: s.NextCursor, Before: link.Before + 1, Counted: s.Counted()}
		page.Next = []run.NewPage{newPage(run.External, next)}
	}
	return page, nil
}

func (s *Submission) check(link chainLink) error {
	switch {
	case s.Counted() == (s.Records != nil):
		return failure.InArgument("records",
			"give either records, even if none, or matched, missing_internal and missing_provider")
	case link.Before > 0 && link.Counted != s.Counted():
		return failure.InArgument("records", "the pages of one run must all give records, or all give counts")
	case len(s.Records) > MaxRecords:
		return failure.InArgument("records", "a page holds at most %d", MaxRecords)
	case len(s.NextCursor) > maxCursor:
		return failure.InArgument("next_cursor", "is over %d bytes", maxCursor)
	case s.NextCursor != "" && (s.NextCursor == link.Cursor || link.Before >= maxChain):
		return failure.InArgument("next_cursor", "the chain does not move on, or has passed %d pages", maxChain)
	}
	return nil
}

func (given ExternalRecord) read(r *Record, units money.Units) error {
	var fee Record
	if err := fee.ReadMoney(cmp.Or(given.Fee.String(), "0"), given.Currency, units); err != nil {
		return err
	}
	*r = Record{
		ID: given.ID, Kind: ParseKind(cmp.Or(given.Kind, "charge")), Reference: strings.TrimSpace(given.Reference),
		At: given.OccurredAt, Fee: fee.Amount,
	}
	return r.ReadMoney(given.Amount.String(), given.Currency, units)
}
