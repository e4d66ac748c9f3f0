package reconcile

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/run"
)

// neighbours are the runs whose records decide whether one of a run's own has been counted before.
type neighbours struct {
	all []int64
	// For a further run, previous is the run that it replaces, and later are those of the windows that were first
	// matched after this one. They took what previous had counted for a repeat, so this run must count it again.
	previous int64
	later    []int64
}

func neighboursOf(r run.Run, completed []run.Completed) neighbours {
	n := neighbours{later: []int64{}}
	ownMatched := false
	earlierWindows := map[int64]bool{}
	for _, other := range completed {
		window := other.WindowStart.UnixMicro()
		own := other.WindowStart.Equal(r.WindowStart)
		ownMatched = ownMatched || own
		if !ownMatched {
			earlierWindows[window] = true
		}
		switch {
		case other.Replaced:
		case own:
			n.previous = other.ID
		case earlierWindows[window]:
			n.all = append(n.all, other.ID)
		default:
			n.later = append(n.later, other.ID)
		}
	}
	if len(n.later) > 0 {
		n.all = slices.Concat(n.all, n.later, []int64{n.previous})
	}
	return n
}

// replaceEarlier makes a further run's findings take the place of its window's earlier ones. It returns how many pairs
// those runs had made with records of other windows that still hold.
func replaceEarlier(ctx context.Context, tx pgx.Tx, r run.Run) (int64, error) {
	if r.Revision == 1 {
		return 0, nil
	}
	revisions, err := run.In(tx).Revisions(ctx, r.FirstKey())
	if err != nil {
		return 0, err
	}
	earlier := slices.DeleteFunc(revisions, func(other run.Run) bool { return other.Revision >= r.Revision })
	if err := run.In(tx).Replace(ctx, earlier); err != nil {
		return 0, err
	}
	params := differencesCarryOverParams{RunID: r.ID, Earlier: run.IDs(earlier), Job: r.Job, Account: r.Account}
	for _, e := range earlier {
		if e.FinalizedAt != nil && e.StartedAt != nil {
			params.Began = append(params.Began, *e.StartedAt)
			params.Ended = append(params.Ended, *e.FinalizedAt)
		}
	}
	return queries(tx).differencesCarryOver(ctx, params)
}
