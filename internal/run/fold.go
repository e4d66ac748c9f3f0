package run

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// Referenced returns those of the runs that another package still has rows about.
type Referenced func(ctx context.Context, db postgres.DB, ids []int64) ([]int64, error)

// Fold replaces the runs of each old day of a frequent job by one run that has their total. The day's last run stays as
// it is, and so do those that were cancelled or that are referenced.
func Fold(ctx context.Context, pool *postgres.Pool, referenced ...Referenced) error {
	days, err := queries(pool).daysToFold(ctx)
	for i := 0; i < len(days) && err == nil; i++ {
		err = postgres.Tx(ctx, pool, postgres.Limits{Silence: 10 * time.Second}, func(tx pgx.Tx) error {
			return foldDay(ctx, tx, runsTakeToFoldParams(days[i]), referenced)
		})
	}
	return failure.While("summing up old runs", err)
}

func foldDay(ctx context.Context, tx pgx.Tx, day runsTakeToFoldParams, referenced []Referenced) error {
	runs, err := queries(tx).runsTakeToFold(ctx, day)
	if err != nil || len(runs) == 0 {
		return err
	}
	slices.SortFunc(runs, func(a, b Run) int {
		return cmp.Or(b.ScheduledAt.Compare(a.ScheduledAt), b.Revision-a.Revision)
	})
	runs = slices.DeleteFunc(runs[1:], func(r Run) bool { return r.State == Cancelled })
	for _, find := range referenced {
		ids, err := find(ctx, tx, IDs(runs))
		if err != nil {
			return err
		}
		runs = slices.DeleteFunc(runs, func(r Run) bool { return slices.Contains(ids, r.ID) })
	}
	worked := slices.DeleteFunc(slices.Clone(runs), func(r Run) bool { return r.State == Skipped })
	if len(worked) < 2 {
		return nil
	}
	newest := worked[0]
	oldest := runs[len(runs)-1]
	total := Counts{Runs: int64(len(worked))}
	for _, r := range worked {
		total.AddEarlier(r.Counts)
	}
	err = queries(tx).runInsertFolded(ctx, runInsertFoldedParams{
		Key:    oldest.FirstKey() + ".." + newest.ScheduledAt.UTC().Format("15:04Z"),
		Newest: newest.ID, WindowStart: oldest.WindowStart, Counts: total,
	})
	if err != nil {
		return err
	}
	return queries(tx).runsDelete(ctx, IDs(runs))
}
