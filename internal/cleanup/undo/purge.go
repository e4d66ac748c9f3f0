package undo

import (
	"context"
	_ "embed"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

var (
	//go:embed sql/purge.sql
	purgeSQL string
	//go:embed sql/parts_of_account.sql
	partsOfAccountSQL string
	//go:embed sql/unowned.sql
	unownedSQL string
	//go:embed sql/stock.sql
	stockSQL string
	//go:embed sql/runs_with_copies.sql
	runsWithCopiesSQL string
)

var tidyLimits = postgres.Limits{Silence: 30 * time.Second}

// Purge deletes the copies whose time is up. Each has its own time, so this needs nothing from the config.
func Purge(ctx context.Context, pool *postgres.Pool) error {
	type purge struct {
		Job  string
		Date schedule.Date
		Rows int64
	}
	err := postgres.Exhaust(func() (rows int64, err error) {
		err = postgres.Tx(ctx, pool, tidyLimits, func(tx pgx.Tx) error {
			found, _ := tx.Query(ctx, purgeSQL)
			purges, err := pgx.CollectRows(found, pgx.RowToStructByPos[purge])
			for i := 0; i < len(purges) && err == nil; i++ {
				rows += purges[i].Rows
				err = run.In(tx).RecordPurge(ctx, purges[i].Job, purges[i].Date, purges[i].Rows)
			}
			return err
		})
		return rows, err
	})
	return failure.While("purging undo copies", err)
}

// Forget deletes all of one account's copies now, and returns how many rows those had.
func Forget(ctx context.Context, pool *postgres.Pool, job, account string, by run.Signature) (total int64, err error) {
	type part struct {
		ID   int64
		Date schedule.Date
	}
	err = postgres.Tx(ctx, pool, tidyLimits, func(tx pgx.Tx) error {
		found, _ := tx.Query(ctx, partsOfAccountSQL, job, account)
		parts, err := pgx.CollectRows(found, pgx.RowToStructByPos[part])
		if err != nil {
			return err
		}
		byDate := map[schedule.Date]int64{}
		for _, p := range parts {
			var rows int64
			if err := tx.QueryRow(ctx, dropEntriesSQL, p.ID, []int64{}, account).Scan(&rows); err != nil {
				return err
			}
			byDate[p.Date] += rows
			total += rows
		}
		for _, date := range slices.Sorted(maps.Keys(byDate)) {
			e := run.Entry{Date: date, Action: run.ActionForget, By: by.By, Why: by.Why, Rows: byDate[date]}
			if _, err := run.In(tx).Record(ctx, job, e); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	var until *time.Time
	if err := pool.QueryRow(ctx, unownedSQL, job).Scan(&until); err != nil || until == nil {
		return total, err
	}
	return total, failure.Hold.Errorf("%s has copies that were made without `account`, "+
		"so nothing says whose they are; "+
		"they stay until %s", job, until.UTC().Format(time.RFC3339))
}

// Stock is the copies that one job has from one date.
type Stock struct {
	Job   string        `json:"job"`
	Date  schedule.Date `json:"date"`
	Rows  int64         `json:"rows"`
	Bytes uint64        `json:"bytes"`
	Until time.Time     `json:"until"`
}

// InStock returns the copies of a job, or of every job if its name is empty.
func InStock(ctx context.Context, db postgres.DB, job string) ([]Stock, error) {
	found, _ := db.Query(ctx, stockSQL, job)
	stock, err := pgx.CollectRows(found, pgx.RowToStructByPos[Stock])
	return stock, failure.While("measuring the undo copies", err)
}

// RunsWithCopies returns those of the runs that can still be restored.
func RunsWithCopies(ctx context.Context, db postgres.DB, runs []int64) ([]int64, error) {
	found, _ := db.Query(ctx, runsWithCopiesSQL, runs)
	return pgx.CollectRows(found, pgx.RowTo[int64])
}
