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
	Spared     Counter = "spared"   // Rows that no longer matched, or were gone, when their page was worked.
	Expiring   Counter = "expiring" // Rows that were announced to their owners.
	// AwaitingWarning counts the rows that match, and whose warning is not old enough.
	AwaitingWarning Counter = "awaiting_warning"
	Remaining       Counter = "remaining" // Rows that still matched at the end. A cancelled run has not counted them.
	Matched         Counter = "matched"
	Runs            Counter = "runs" // The runs that a folded run stands for.
	// Untold counts the accounts that had news and no usable recipient.
	Untold Counter = "accounts_without_recipient"
)

const (
	keptPrefix  = "kept_"
	tablePrefix = "table:"

	strandedRenewed Counter = keptPrefix + "renewed_after_teardown"
	strandedStayed  Counter = keptPrefix + "stayed_after_teardown"
)

// KeptAs returns the counter for rows that could not go for the given reason.
func KeptAs(reason string) Counter { return Counter(keptPrefix + reason) }

// RemovedFrom returns the counter for the rows that went from one table.
func RemovedFrom(table string) Counter { return Counter(tablePrefix + table) }

// IsTable reports whether the counter is one of RemovedFrom.
func (c Counter) IsTable() bool { return strings.HasPrefix(string(c), tablePrefix) }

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
	if n := earlier[Expiring]; n != 0 {
		c[Expiring] += n
	}
	for table, n := range earlier.Tables() {
		c[RemovedFrom(table)] += n
	}
}

// Tables returns the rows that were removed, by table.
func (c Counts) Tables() map[string]int64 { return c.withPrefix(tablePrefix) }

func (c Counts) withPrefix(prefix string) map[string]int64 {
	found := map[string]int64{}
	for counter, n := range c {
		if name, ok := strings.CutPrefix(string(counter), prefix); ok && n > 0 {
			found[name] = n
		}
	}
	return found
}

// KeptTakenBack returns counts that undo those of the kept rows, for when those are tried again. A stranded row stays
// counted, since its owner is told of it.
func (c Counts) KeptTakenBack() (takenBack Counts, rows int64) {
	takenBack = Counts{}
	for reason, n := range c.withPrefix(keptPrefix) {
		if counter := KeptAs(reason); counter != strandedRenewed && counter != strandedStayed {
			takenBack[counter] = -n
			rows += n
		}
	}
	return takenBack, rows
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
	byReason = c.withPrefix(keptPrefix)
	for _, n := range byReason {
		total += n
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
