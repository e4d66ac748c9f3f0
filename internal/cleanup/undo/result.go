package undo

import "slices"

// Result is what a restore has done, or would do. Its JSON form is a contract.
type Result struct {
	Tables []TableResult `json:"tables"`
	// LeftOut has the job's rows that have not returned, each with its family.
	LeftOut Notes `json:"left_out"`
	// Differing has the rows that are there, and are not as they were.
	Differing Notes `json:"differing"`
}

// TableResult counts the rows of one table.
type TableResult struct {
	Table    string `json:"table"`
	Inserted int64  `json:"inserted"`
	Updated  int64  `json:"updated"`
	// Triggers are those that the restore runs.
	Triggers []string `json:"triggers"`
	// Dropped names the columns that the copies have and the table no longer does.
	Dropped []string `json:"dropped_columns,omitempty"`
}

// Note is about one row. Its key is empty if its table has none.
type Note struct {
	Table   string `json:"table"`
	Account string `json:"account"`
	Key     string `json:"key"`
	Reason  string `json:"reason"`
}

// mostNotes is how many rows a list names.
const mostNotes = 1000

// Notes counts some rows, and names the first of them.
type Notes struct {
	Count int64  `json:"count"`
	First []Note `json:"first,omitempty"`
}

func (n *Notes) isFull() bool { return len(n.First) >= mostNotes }

func (n *Notes) add(note Note) { n.join(Notes{1, []Note{note}}) }

func (n *Notes) join(more Notes) {
	n.Count += more.Count
	n.First = append(n.First, more.First[:min(len(more.First), mostNotes-len(n.First))]...)
}

// Rows returns how many rows are counted in all.
func (r Result) Rows() (rows int64) {
	for _, t := range r.Tables {
		rows += t.Inserted + t.Updated
	}
	return rows
}

func (r *Result) count(m *mapping, rows int64) {
	switch {
	case rows == 0:
	case m.Change == deleted:
		r.addTable(TableResult{Table: m.Table, Inserted: rows, Triggers: m.triggers, Dropped: m.dropped()})
	default:
		r.addTable(TableResult{Table: m.Table, Updated: rows, Triggers: m.triggers, Dropped: m.dropped()})
	}
}

func (r *Result) addTable(more TableResult) {
	at := slices.IndexFunc(r.Tables, func(t TableResult) bool { return t.Table == more.Table })
	if at < 0 {
		r.Tables = append(r.Tables, more)
		return
	}
	t := &r.Tables[at]
	t.Inserted += more.Inserted
	t.Updated += more.Updated
	t.Triggers = union(t.Triggers, more.Triggers)
	t.Dropped = union(t.Dropped, more.Dropped)
}

func union(a, b []string) []string {
	all := append(slices.Clone(a), b...)
	slices.Sort(all)
	return slices.Compact(all)
}

func (r *Result) add(more Result) {
	for _, t := range more.Tables {
		r.addTable(t)
	}
	r.LeftOut.join(more.LeftOut)
	r.Differing.join(more.Differing)
}
