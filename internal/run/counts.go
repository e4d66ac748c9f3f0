package run

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// Counter names something that pages count.
type Counter string

// The counters that both the jobs and their readers know.
const (
	Candidates Counter = "candidates" // Rows that a plan took on.
	Backlog    Counter = "backlog"    // Rows that matched beyond max_rows.
	Removed    Counter = "removed"
	Spared     Counter = "spared" // Rows that no longer matched, or were gone, when their page was worked.
	Expiring   Counter = "expiring"
	Matched    Counter = "matched"
	Runs       Counter = "runs" // The runs that a folded run stands for.
)

const (
	keptPrefix = "kept_"

	strandedRenewed Counter = keptPrefix + "renewed_after_teardown"
	strandedStayed  Counter = keptPrefix + "stayed_after_teardown"
)

// KeptAs returns the counter for rows that could not go for the given reason.
func KeptAs(reason string) Counter { return Counter(keptPrefix + reason) }

// Counts is what a page or a run has counted.
type Counts map[Counter]int64

// Add adds other counts to c.
func (c Counts) Add(other Counts) {
	for counter, n := range other {
		c[counter] += n
	}
}

// AddEarlier adds what an earlier run of the same job has done. It leaves out what that run only found and left, such
// as rows that it kept, since a later run finds those again.
func (c Counts) AddEarlier(earlier Counts) {
	for _, counter := range []Counter{Removed, Spared, strandedRenewed, strandedStayed} {
		if n := earlier[counter]; n != 0 {
			c[counter] += n
			c[Candidates] += n
		}
	}
}

// Total returns what several runs of one job have done together. The newest must come first.
func Total(runs []Run) Counts {
	total := Counts{}
	for i, r := range runs {
		if i == 0 {
			total.Add(r.Counts)
		} else {
			total.AddEarlier(r.Counts)
		}
	}
	return total
}

// Kept returns the rows that could not go, in all and by reason.
func (c Counts) Kept() (total int64, byReason map[string]int64) {
	byReason = map[string]int64{}
	for counter, n := range c {
		if reason, ok := strings.CutPrefix(string(counter), keptPrefix); ok && n > 0 {
			byReason[reason] = n
			total += n
		}
	}
	return total, byReason
}

// KeptReasons words why rows were kept, as in "1 locked, 2 referenced".
func (c Counts) KeptReasons() string {
	_, byReason := c.Kept()
	var parts []string
	for _, why := range slices.Sorted(maps.Keys(byReason)) {
		parts = append(parts, fmt.Sprint(byReason[why], " ", why))
	}
	return strings.Join(parts, ", ")
}

// Stranded returns the rows that were kept after their teardown had been called.
func (c Counts) Stranded() int64 {
	return c[strandedRenewed] + c[strandedStayed]
}

// Handled is how many candidates have been dealt with.
func (c Counts) Handled() int64 {
	kept, _ := c.Kept()
	return c[Removed] + c[Spared] + kept
}

// CountsOf returns a run's counts so far.
func CountsOf(ctx context.Context, db postgres.DB, r Run) (Counts, error) {
	if r.FinalizedAt != nil {
		return r.Counts, nil
	}
	rows, err := queries(db).pageCounts(ctx, r.ID)
	counts := Counts{}
	for _, row := range rows {
		counts[Counter(row.Counter)] = row.Total
	}
	return counts, failure.While("counting the pages of "+r.Key, err)
}
