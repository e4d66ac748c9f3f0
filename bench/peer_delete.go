package main

import (
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
)

// These are the best hand-written cleanups that we know for each kind of work.
const (
	plainLoop    = "loop by ctid"
	loggingLoop  = "loop with a log"
	subqueryLoop = "loop that locks, then checks again"
	childrenLoop = "loop that locks, then takes children"
	countAndDrop = "count and drop"
	archiveLoop  = "loop that fills an archive"
	insertBack   = "INSERT from the archive"
)

const (
	expired      = "expires_at < $1"
	unprotected  = " AND NOT EXISTS (SELECT FROM holds WHERE item_id = items.id)"
	oldestRows   = " ORDER BY expires_at LIMIT 5000"
	deleteOldest = "DELETE FROM items WHERE ctid = ANY(ARRAY(SELECT ctid FROM items WHERE " + expired + oldestRows +
		"))"
)

var handWritten = map[string]func(*pgxpool.Pool){
	plainLoop:    func(db *pgxpool.Pool) { repeat(db, deleteOldest) },
	loggingLoop:  deleteWithLog,
	subqueryLoop: deleteUnprotected,
	childrenLoop: deleteWithChildren,
	countAndDrop: dropPartitions,
	archiveLoop:  deleteIntoArchive,
	insertBack:   func(db *pgxpool.Pool) { must(db.Exec(ctx, "INSERT INTO items TABLE archive")) },
}

func repeat(db *pgxpool.Pool, statement string) {
	for more := true; more; {
		more = must(db.Exec(ctx, statement, began)).RowsAffected() > 0
	}
}

func deleteWithLog(db *pgxpool.Pool) {
	must(db.Exec(ctx, "CREATE TABLE log (account_id bigint, name text)"))
	repeat(db, "WITH gone AS ("+deleteOldest+" RETURNING account_id, name) INSERT INTO log TABLE gone")
	must(db.Exec(ctx, `SET work_mem = '256MB'; CREATE TABLE results AS
		SELECT account_id, count(*) AS removed, (array_agg(name))[:10] AS labels FROM log GROUP BY 1`))
}

func deleteIntoArchive(db *pgxpool.Pool) {
	must(db.Exec(ctx, "CREATE TABLE archive (LIKE items)"))
	repeat(db, "WITH gone AS ("+deleteOldest+" RETURNING *) INSERT INTO archive TABLE gone")
}

// cleanAndQueue is the first half of a night: the loop, and then the jobs in bulk.
func cleanAndQueue(db *pgxpool.Pool) {
	deleteWithLog(db)
	const reports = "SELECT account_id::text, email, removed, labels FROM results JOIN accounts ON id = account_id"
	check(pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		insertJobs(db, tx, reports)
		return nil
	}))
}

// eachLocked locks the oldest rows that meet a condition, and gives their positions and ids to remove, until none is
// left.
func eachLocked(db *pgxpool.Pool, condition string, remove func(tx pgx.Tx, positions []pgtype.TID, ids []int64)) {
	lock := "SELECT array_agg(ctid), array_agg(id) FROM (SELECT ctid, id FROM items WHERE " + condition + oldestRows +
		" FOR UPDATE SKIP LOCKED) locked"
	for more := true; more; {
		check(pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
			var positions []pgtype.TID
			var ids []int64
			check(tx.QueryRow(ctx, lock, began).Scan(&positions, &ids))
			more = len(ids) > 0
			remove(tx, positions, ids)
			return nil
		}))
	}
}

func deleteUnprotected(db *pgxpool.Pool) {
	eachLocked(db, expired+unprotected, func(tx pgx.Tx, positions []pgtype.TID, _ []int64) {
		must(tx.Exec(ctx, "DELETE FROM items WHERE ctid = ANY($1)"+unprotected, positions))
	})
}

func deleteWithChildren(db *pgxpool.Pool) {
	eachLocked(db, expired, func(tx pgx.Tx, positions []pgtype.TID, ids []int64) {
		must(tx.Exec(ctx, "DELETE FROM parts WHERE item_id = ANY($1)", ids))
		must(tx.Exec(ctx, "DELETE FROM items WHERE ctid = ANY($1)", positions))
	})
}

func dropPartitions(db *pgxpool.Pool) {
	for n := range expiredPartitions {
		must(db.Exec(ctx, fmt.Sprintf("SELECT count(*) FROM items_%d; DROP TABLE items_%[1]d", n)))
	}
}
