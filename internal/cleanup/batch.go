package cleanup

import (
	"encoding/json"
	"time"

	"github.com/nightjar-run/nightjar/internal/run"
)

const removePage run.PageKind = "remove"

// batch is a remove page's input.
type batch struct {
	Keys keys `json:"keys"`
	// Owners has each row's account as the plan saw it. It is empty for a job that sends no reports.
	Owners []string `json:"owners,omitempty"`
	// Again marks rows that were locked the first time round.
	Again bool `json:"again,omitempty"`
	// Call is set once the teardown of the page's one row may have been called.
	Call *callRecord `json:"call,omitempty"`
}

// slice returns a run of the batch's rows.
func (b batch) slice(from, to int) batch {
	b.Keys = b.Keys.slice(from, to)
	if len(b.Owners) > 0 {
		b.Owners = b.Owners[from:to]
	}
	return b
}

// only returns the batch narrowed to some of its keys.
func (b batch) only(some keys) batch {
	narrowed := batch{Keys: some, Again: b.Again}
	if len(b.Owners) == 0 {
		return narrowed
	}
	owners := make(map[string]string, len(b.Owners))
	for i, owner := range b.Owners {
		owners[b.Keys.id(i)] = owner
	}
	for i := range some.len() {
		narrowed.Owners = append(narrowed.Owners, owners[some.id(i)])
	}
	return narrowed
}

// retried returns the batch marked for its second try.
func (b batch) retried() batch {
	b.Again = true
	return b
}

// split cuts the batch into batches of at most so many rows.
func (b batch) split(size int) []batch {
	var parts []batch
	for from := 0; from < b.Keys.len(); from += size {
		parts = append(parts, b.slice(from, min(from+size, b.Keys.len())))
	}
	return parts
}

func (b batch) encode() []byte {
	input, _ := json.Marshal(b) // Strings and flags always marshal.
	return input
}

func (b batch) page(delay time.Duration) run.NewPage {
	return run.NewPage{Kind: removePage, Stage: run.Working, Input: b.encode(), Delay: delay}
}
