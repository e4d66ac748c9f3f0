package cleanup

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// A partition goes in two pages. The first detaches it and adds the second, in one short transaction. The second
// counts, reports and drops it while the application can no longer reach it, or else attaches it again. It is pinned,
// so neither a crash nor a cancel nor a new plan leaves the partition detached and forgotten.
const (
	detachPage run.PageKind = "detach"
	dropPage   run.PageKind = "drop"
)

const (
	// wholeTableWait is how long a lock on a whole table is waited for. Everyone else queues behind that wait.
	wholeTableWait = 100 * time.Millisecond
	// wholeTableTries is how often such a lock is asked for.
	wholeTableTries = 8
)

// partitionInput is the input of both pages.
type partitionInput struct {
	OID    uint32 `json:"oid"`
	Parent uint32 `json:"parent"`
	Bounds string `json:"bounds"`
	// Rows is how many the plan has counted under the Rule.
	Rows int64  `json:"rows"`
	Rule string `json:"rule"`
	Rank int64  `json:"rank"`
}

func (p partitionInput) spared() run.Result {
	return run.Result{Counts: run.Counts{run.Spared: p.Rows}}
}

//go:embed sql/partition_state.sql
var partitionStateSQL string

// partitionState is what the catalog says now. A name is empty if its table has gone, and bounds if it is not attached.
type partitionState struct{ name, parent, bounds string }

func (p partitionInput) state(ctx context.Context, tx pgx.Tx) (now partitionState, err error) {
	err = tx.QueryRow(ctx, partitionStateSQL, p.OID, p.Parent).Scan(&now.name, &now.parent, &now.bounds)
	return now, err
}

// partitionWork is one of the two pages' transactions.
type partitionWork func(context.Context, pgx.Tx, partitionInput) (run.Result, error)

var errTableBusy = errors.New("the application has kept a table too busy for a moment's lock")

// withWholeTable commits a page that needs a whole table for a moment.
func (s statements) withWholeTable(ctx context.Context, task *run.Task, work partitionWork) error {
	var p partitionInput
	if err := json.Unmarshal(task.Input, &p); err != nil {
		return err
	}
	limits := s.spec.ScanLimits()
	limits.Lock = wholeTableWait
	limits.GiveWay = true
	var err error
	ended := backoff.Briefly(ctx, wholeTableTries, wholeTableWait, func() bool {
		err = task.Commit(ctx, limits, func(tx pgx.Tx) (run.Result, error) { return work(ctx, tx, p) })
		_, tableLocked := errors.AsType[postgres.LockedTable](err)
		return culprit(err) != keptLocked && !tableLocked
	})
	if !ended {
		return cmp.Or(ctx.Err(), failure.Wait.Wrap(errTableBusy))
	}
	return err
}

// detach works the first page. If the partition cannot be had, its rows are left to the run's second pass.
func (s statements) detach(ctx context.Context, task *run.Task) error {
	if err := s.awaitReplicas(ctx, task); err != nil {
		return err
	}
	err := s.withWholeTable(ctx, task, func(ctx context.Context, tx pgx.Tx, p partitionInput) (run.Result, error) {
		now, err := p.state(ctx, tx)
		if err != nil || now.bounds != p.Bounds || !s.DropPartitions {
			return p.spared(), err
		}
		if _, err := tx.Exec(ctx, "ALTER TABLE "+now.parent+" DETACH PARTITION "+now.name); err != nil {
			return run.Result{}, err
		}
		if err := s.checkDropObstacles(ctx, tx); err != nil {
			return run.Result{}, err
		}
		drop := run.NewPage{Kind: dropPage, Stage: task.Stage, Input: task.Input, Delay: run.First, Pinned: true}
		return run.Result{}, task.Add(ctx, tx, drop)
	})
	if !errors.Is(err, errTableBusy) {
		return s.blame("drop_partitions", err)
	}
	return s.withWholeTable(ctx, task, func(_ context.Context, _ pgx.Tx, p partitionInput) (run.Result, error) {
		return p.spared(), nil
	})
}

var errNotWhole = errors.New("the partition is no longer what the plan saw")

// drop works the second page.
func (s statements) drop(ctx context.Context, task *run.Task) error {
	if err := s.audience.recall(ctx, s.pool, task.Run); err != nil {
		return err
	}
	for {
		err := s.withWholeTable(ctx, task, func(ctx context.Context, tx pgx.Tx, p partitionInput) (run.Result, error) {
			return s.countAndDrop(ctx, tx, task, p)
		})
		owners, areNew := errors.AsType[unknownOwners](err)
		if areNew {
			err = s.meetOwners(ctx, task, owners)
		}
		switch {
		case areNew && err == nil:
		case err == nil, ctx.Err() != nil, failure.Is(err, failure.Outage, failure.Retry):
			return err
		default: // Whatever stands in the way, the rows are better off in their table, where a delete meets it too.
			return s.withWholeTable(ctx, task, attachAgain)
		}
	}
}

func (s statements) countAndDrop(ctx context.Context, tx pgx.Tx, task *run.Task, p partitionInput) (run.Result, error) {
	now, err := p.state(ctx, tx)
	if err != nil || now.name == "" || now.bounds != "" { // Someone has dropped it or attached it again.
		return p.spared(), err
	}
	if s.table == nil || task.Run.Cancelling || p.Rule != s.spec.Rule {
		return run.Result{}, errNotWhole
	}
	if _, err := tx.Exec(ctx, "LOCK TABLE "+now.name); err != nil {
		return run.Result{}, err
	}
	var rows, matching int64
	if err := tx.QueryRow(ctx, s.countPartition(now.name)).Scan(&rows, &matching); err != nil {
		return run.Result{}, err
	}
	if matching != rows || rows > p.Rows {
		return run.Result{}, errNotWhole
	}
	if !s.Account.Empty() {
		to := &destination{task: task, rank: p.Rank, byAccount: true}
		if _, err := s.record(ctx, tx, to, outcomeRemoved, s.fromPartition(s.reported(), now.name), nil); err != nil {
			return run.Result{}, err
		}
	}
	counts := s.removedCounts(rows)
	counts.Add(run.Counts{countPartitions: 1, run.Spared: p.Rows - rows})
	_, err = tx.Exec(ctx, "DROP TABLE "+now.name)
	return run.Result{Counts: counts}, err
}

// plainBounds is a FOR VALUES clause that has nothing but constants. A page's input is stored, so it is not trusted.
var plainBounds = regexp.MustCompile(`^FOR VALUES FROM \((?:'[^']*'|[\w.+-]|, )+\) TO \((?:'[^']*'|[\w.+-]|, )+\)$`)

func attachAgain(ctx context.Context, tx pgx.Tx, p partitionInput) (run.Result, error) {
	now, err := p.state(ctx, tx)
	if err != nil || now.name == "" || now.bounds != "" {
		return p.spared(), err
	}
	err = errors.New("its parent or its bounds are not known")
	if now.parent != "" && plainBounds.MatchString(p.Bounds) {
		_, err = tx.Exec(ctx, "ALTER TABLE "+now.parent+" ATTACH PARTITION "+now.name+" "+p.Bounds)
	}
	if err != nil {
		err = fmt.Errorf("%s is detached with its rows, and was neither dropped nor attached again: %w", now.name, err)
	}
	return p.spared(), err
}
