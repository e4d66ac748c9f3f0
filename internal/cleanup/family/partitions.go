package family

import (
	"context"
	_ "embed"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
)

var (
	//go:embed sql/partitions.sql
	partitionsSQL string
	//go:embed sql/drop_obstacles.sql
	dropObstaclesSQL string
	//go:embed sql/range_columns.sql
	rangeColumnsSQL string
)

// Partition is a range partition that could be dropped.
type Partition struct {
	OID    uint32
	Name   string
	Parent uint32
	// Bounds is its FOR VALUES clause, and Condition is true of just the rows that it may hold.
	Bounds, Condition string
	// Leaves has the schema and the name of each table that holds its rows.
	Leaves [][]string
	// Owned says that this role may detach and drop it.
	Owned bool
}

// RangePartitions lists the partitions that could be dropped.
func (t *Table) RangePartitions(ctx context.Context, tx pgx.Tx) ([]Partition, error) {
	rows, _ := tx.Query(ctx, partitionsSQL, t.OID, t.Members)
	partitions, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Partition])
	return partitions, failure.While("reading the partitions of "+t.Name, err)
}

// RangeColumns returns the first column of each range by which the table is partitioned. An expression has no name.
func (t *Table) RangeColumns(ctx context.Context, tx pgx.Tx) ([]string, error) {
	rows, _ := tx.Query(ctx, rangeColumnsSQL, t.Members)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// DropObstacles names whatever a delete would set off and a drop would skip.
func (t *Table) DropObstacles(ctx context.Context, tx pgx.Tx) ([]string, error) {
	rows, _ := tx.Query(ctx, dropObstaclesSQL, t.OID, t.Members)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// ConditionOf returns a condition that is true of all the rows that a partition may hold.
func ConditionOf(ctx context.Context, tx pgx.Tx, partition uint32) (condition string, err error) {
	err = tx.QueryRow(ctx, "SELECT coalesce(pg_get_partition_constraintdef($1), 'true')", partition).Scan(&condition)
	return condition, err
}
