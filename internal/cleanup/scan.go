package cleanup

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/run"
)

// maxAccount is the most bytes in an account's key.
const maxAccount = 255

// Partitions are dropped before any row is deleted, since a detach must have the whole table for a moment. Chained rows
// come last, in a stage for each page.
const (
	dropStage       = run.Working
	deleteStage     = dropStage + 1
	firstChainStage = deleteStage + 1
	lastChainStage  = run.Checking - 1
)

// plan is what a scan has found. It is kept in memory, at about a byte for each row, so that the table's lock is let go
// before anything is stored.
type plan struct {
	pages []run.NewPage
	// candidates is the rows in the pages, and due also counts those beyond the scan's limit.
	candidates, due int64
	// accounts is filled only if it is not nil.
	accounts accountSet

	rank    int64
	filling rows
}

// newPlan ranks its rows after those of every earlier page.
func newPlan(task *run.Task) *plan { return &plan{rank: task.ID << 32} }

func (p *plan) addPage(some rows, stage run.Stage) {
	b := batch{rows: some, batchTerms: batchTerms{Rank: p.rank + p.candidates, Chained: stage >= firstChainStage}}
	p.pages = append(p.pages, b.page(stage, 0))
	p.candidates += int64(len(some))
}

// add takes a row that depends on no other. Each page is in physical order, and has the rows of one partition.
func (p *plan) add(r row, pageSize int) {
	// A parallel scan gives the partitions' rows by turns, which must not make for tiny pages.
	const worthAPage = 1000
	if n := len(p.filling); n == pageSize || n >= worthAPage && r.table != p.filling[n-1].table {
		p.flush()
	}
	p.filling = append(p.filling, r)
}

func (p *plan) flush() {
	if len(p.filling) > 0 {
		p.filling.sortByPosition()
		p.addPage(p.filling, deleteStage)
		p.filling = p.filling[:0]
	}
}

// addChain takes rows that must go in the given order.
func (p *plan) addChain(ordered rows, pageSize int) {
	pageSize = max(pageSize, len(ordered)/int(lastChainStage-firstChainStage)+1)
	for i, part := range (batch{rows: ordered}).split(pageSize) {
		p.addPage(part.rows, firstChainStage+run.Stage(i))
	}
}

// unlimited is a scan's limit if it has none.
const unlimited = math.MaxInt64

// scanRows adds to the plan up to so many of the selected rows.
func (s statements) scanRows(ctx context.Context, tx pgx.Tx, p *plan, sel selection, limit int64) error {
	graph, err := s.readGraph(ctx, tx, sel, s.orderingKeys())
	if err != nil {
		return err
	}
	columns := s.name(sel.addressing)
	if p.accounts != nil {
		columns += ", " + s.account()
	}
	query := s.from(columns, sel.sql)
	// Which rows of a chain can go first is known only once all have been read.
	cutInSQL := limit != unlimited && len(graph) == 0
	if cutInSQL {
		query += fmt.Sprintf(" ORDER BY %s LIMIT %d", s.order(sel.addressing), limit)
	}
	var found, free int64
	var dependent rows
	err = s.eachRow(ctx, tx, query, sel, func(r row, rest [][]byte) error {
		found++
		if len(graph) > 0 && graph[r.id()] != nil {
			dependent = append(dependent, r)
		} else if free < limit {
			p.add(r, s.BatchSize)
			free++
		}
		if p.accounts == nil {
			return nil
		}
		return s.note(p.accounts, rest[0])
	})
	if err != nil {
		return err
	}
	p.flush()
	p.addChain(firstWhole(graph.order(dependent), limit-free), s.chainPageSize())
	if cutInSQL && found == limit {
		err = tx.QueryRow(ctx, s.from("count(*)", sel.sql)).Scan(&found)
	}
	p.due += found
	return err
}

// firstWhole returns up to so many rows, and no part of a cycle that does not fit.
func firstWhole(ordered rows, most int64) rows {
	n := min(int64(len(ordered)), most)
	for n > 0 && n < int64(len(ordered)) && ordered[n].tied {
		n--
	}
	return slices.Clip(ordered[:n])
}

func (j *Job) chainPageSize() int {
	if j.Teardown != nil { // Its pages are cut into single rows, which are then worked in any order.
		return 1
	}
	return j.BatchSize
}

func (s statements) note(accounts accountSet, account []byte) error {
	if len(account) > maxAccount {
		return s.spec.Wrong("account", "gives a value of %d bytes, and the limit is %d", len(account), maxAccount)
	}
	accounts.add(account)
	return nil
}
