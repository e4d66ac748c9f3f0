package postgres_test

import (
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/postgres/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestALockedTableIsNamedEvenIfTheWatchLooksAgainAfterTheWait(t *testing.T) {
	db := pgtest.New(t, "CREATE TABLE items ()")
	ctx := t.Context()
	migration, err := db.Connect()
	db.Must(err)
	defer migration.Close(ctx)
	_, err = migration.Exec(ctx, "BEGIN; LOCK items")
	db.Must(err)
	observer, err := db.Connect()
	db.Must(err)
	defer observer.Close(ctx)

	const lookedSince = `SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database()
		AND state = 'idle' AND query LIKE '%pg_cancel_backend%' AND query_start > $1)`
	err = postgres.Tx(ctx, db.Pool, postgres.Limits{Lock: time.Second, GiveWay: true}, func(tx pgx.Tx) error {
		_, timedOut := tx.Exec(ctx, "TABLE items")
		since := time.Now()
		for looked := false; !looked; {
			db.Must(observer.QueryRow(ctx, lookedSince, since).Scan(&looked))
		}
		return timedOut
	})
	if locked, _ := errors.AsType[postgres.LockedTable](err); locked.Name != "items" {
		t.Fatalf("the wait for a locked table gives %v", err)
	}
}
