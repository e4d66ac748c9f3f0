package cleanup

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/nightjar-run/nightjar/internal/run"
)

const removePage run.PageKind = "remove"

// batch is the rows of a remove page.
type batch struct {
	rows rows
	batchTerms
}

// batchTerms is what a page's input has beside its rows.
type batchTerms struct {
	// Rank is the first row's place in the plan. Pages commit in any order, and reports list labels by this.
	Rank int64 `json:"rank,omitempty"`
	// Chained says that rows depend on earlier ones having gone, so that the batch must be worked from its start.
	Chained bool `json:"chained,omitempty"`
	// Most, if set, bounds the rows of the next step.
	Most int `json:"most,omitempty"`
	// Again marks rows that were locked the first time round.
	Again bool `json:"again,omitempty"`
	// Call is set once the teardown of the page's one row may have been called.
	Call *callRecord `json:"call,omitempty"`
}

// storedBatch is a remove page's input. It has either positions or keys, and the keys come column by column.
type storedBatch struct {
	Positions []byte     `json:"positions,omitempty"`
	Keys      [][]string `json:"keys,omitempty"`
	Tied      []int      `json:"tied,omitempty"`
	batchTerms
}

func (b batch) encode() []byte {
	stored := storedBatch{batchTerms: b.batchTerms}
	if b.rows.addressing() == byKey {
		stored.Keys = b.rows.keys()
	} else {
		stored.Positions = b.rows.pack()
	}
	for i, r := range b.rows {
		if r.tied {
			stored.Tied = append(stored.Tied, i)
		}
	}
	input, _ := json.Marshal(stored) // Strings, numbers and flags always marshal.
	return input
}

func batchOf(task *run.Task) (b batch, err error) {
	var stored storedBatch
	if err := json.Unmarshal(task.Input, &stored); err != nil {
		return b, err
	}
	b.batchTerms = stored.batchTerms
	b.Rank = cmp.Or(b.Rank, task.ID)
	b.rows, err = unpack(stored.Positions)
	if len(stored.Keys) > 0 {
		b.rows = make(rows, len(stored.Keys[0]))
	}
	for _, column := range stored.Keys {
		for i, value := range column {
			b.rows[i].key += value + "\x00"
		}
	}
	for _, i := range stored.Tied {
		b.rows[i].tied = true
	}
	return b, err
}

// cut returns the first n rows with any that are tied to them, and then the rest.
func (b batch) cut(n int) (first, rest batch) {
	n = b.rows.cutAt(n)
	b.Most = 0
	first = b.with(b.rows[:n])
	rest = b.with(b.rows[n:])
	rest.Rank += int64(n)
	return first, rest
}

func (b batch) with(some rows) batch {
	b.rows = some
	return b
}

// followedBy returns one batch with the rows of both.
func (b batch) followedBy(rest batch) batch { return b.with(slices.Concat(b.rows, rest.rows)) }

// retried returns the batch marked for its second try.
func (b batch) retried() batch {
	b.Again = true
	return b
}

// split cuts the batch into batches of about so many rows.
func (b batch) split(size int) (parts []batch) {
	for len(b.rows) > 0 {
		var part batch
		part, b = b.cut(size)
		parts = append(parts, part)
	}
	return parts
}

// eachAlone gives each row a batch of its own, even if it is tied to another.
func (b batch) eachAlone() []batch {
	b.Chained = false
	for i := range b.rows {
		b.rows[i].tied = false
	}
	return b.split(1)
}

func (b batch) page(stage run.Stage, delay time.Duration) run.NewPage {
	return run.NewPage{Kind: removePage, Stage: stage, Input: b.encode(), Delay: delay}
}
