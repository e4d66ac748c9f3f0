package cleanup

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// guardFloor is how many rows may always go, so that a small table is not held every night.
const guardFloor = 20

// countOverGuard is the number of matching rows in a run that needed an approval, and is absent from any other.
const countOverGuard run.Counter = "over_guard"

// countOverdueAnnounced is the rows that matched already when their run announced them. The guard judges those too, so
// that a wrong rule reaches no inbox.
const countOverdueAnnounced run.Counter = "overdue_announced"

// guardVerdict is what the guard makes of a plan.
type guardVerdict struct {
	// overGuard is the number of matching rows if that is more than max_percent allows, and otherwise zero.
	overGuard int64
	// hold says why the run must wait for an operator. It is empty if the run may go on.
	hold string
}

// guard judges all the rows that match, however few of them max_rows lets this run take. So many have been approved for
// this run.
func (s statements) guard(ctx context.Context, tx pgx.Tx, r run.Run, matching, approved int64) (guardVerdict, error) {
	if matching <= guardFloor || s.MaxPercent == 100 {
		return guardVerdict{}, nil
	}
	// The count stops as soon as the table is known to be large enough.
	enough := int64(min(math.Ceil(float64(matching)*100/s.MaxPercent), math.MaxInt64/2))
	count := fmt.Sprintf("SELECT count(*) FROM (SELECT FROM %s LIMIT %d) counted", s.table.Name, enough)
	var total int64
	if err := tx.QueryRow(ctx, count).Scan(&total); err != nil {
		return guardVerdict{}, err
	}
	if total >= enough {
		return guardVerdict{}, nil
	}
	inherited, err := s.approvedRows(ctx, tx, r)
	if err != nil || matching <= max(approved, inherited) {
		return guardVerdict{overGuard: matching}, err
	}
	percent := float64(matching) * 100 / float64(max(total, 1))
	hold := fmt.Sprintf("%d of %d rows (%.1f%%) would be %s", matching, total, percent, s.Verb)
	if s.MaxRows > 0 && matching > s.MaxRows {
		hold += fmt.Sprintf(", %d a run", s.MaxRows)
	}
	hold += fmt.Sprintf(", which is over max_percent = %g", s.MaxPercent)
	if approved > 0 {
		hold += fmt.Sprintf(", and more than the %d that were approved", approved)
	}
	advice, err := s.turnoverAdvice(ctx, tx, total-matching)
	return guardVerdict{overGuard: matching, hold: hold + advice}, err
}

// turnoverAdvice says what to set if the table's rows are so short-lived that every run would be held. It goes by the
// rows that have expired since the occurrence before, which is about what any run will find.
func (s statements) turnoverAdvice(ctx context.Context, tx pgx.Tx, staying int64) (string, error) {
	before := s.withCutoff(s.Latest(s.cutoff.Add(-time.Second)).At)
	var fresh int64
	err := tx.QueryRow(ctx, s.from("count(*)", s.matches(), before.matches()+" IS NOT TRUE")).Scan(&fresh)
	if err != nil {
		return "", err
	}
	share := float64(fresh) * 100 / float64(max(fresh+staying, 1))
	if fresh <= guardFloor || share <= s.MaxPercent {
		return "", nil
	}
	const margin = 15
	enough := min(100, 5*math.Ceil((share+margin)/5))
	return fmt.Sprintf(". If the rule is right, about %.0f%% of this table will match at every run, "+
		"so set max_percent = %g",
		share, enough), nil
}

// approvedRows returns how many rows may match under an earlier approval. An approval passes from one run to the
// next while the rule is unchanged and a backlog is left, so a backlog is approved once.
func (s statements) approvedRows(ctx context.Context, tx pgx.Tx, r run.Run) (int64, error) {
	var last *run.Run
	err := postgres.Trial(ctx, tx, func(tx pgx.Tx) (err error) {
		last, err = run.In(tx).LastWorkedBefore(ctx, r)
		return err
	})
	// A dry run may have no Nightjar schema, or no right to read it.
	if postgres.Is(err, "42", "3F") {
		return 0, nil
	}
	if err != nil || last == nil {
		return 0, err
	}
	if last.Rule != s.spec.Rule || last.State == run.Cancelled || last.Counts[run.Backlog] == 0 {
		return 0, nil
	}
	return last.Counts[countOverGuard], nil
}
