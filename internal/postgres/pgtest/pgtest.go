// Package pgtest gives each test a fresh database with Nightjar's schema, on one private PostgreSQL per test binary.
package pgtest

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/devstack"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

var (
	server    *devstack.Postgres
	databases atomic.Int64
)

// start runs on first use, so that tests which need no database start none. It migrates template1, which every new
// database is a copy of.
var start = sync.OnceValue(func() error {
	ctx := context.Background()
	programs, err := devstack.Find(ctx, false)
	if err != nil {
		return err
	}
	server, err = programs.StartPostgres(ctx, "fsync=off")
	if err != nil {
		return err
	}
	pool, err := postgres.Open(ctx, server.URL("template1"), "test", 2)
	if err != nil {
		return err
	}
	defer pool.Close()
	_, err = postgres.Migrate(ctx, pool)
	return err
})

// Main runs a package's tests and then removes the server. Call it from TestMain.
func Main(m *testing.M) {
	code := m.Run()
	if server != nil {
		server.Close()
	}
	os.Exit(code)
}

// Database is one test's own database.
type Database struct {
	Pool *postgres.Pool
	Name string
	t    *testing.T
}

// New makes a database and runs the script in it. The test runs in parallel with the others.
func New(t *testing.T, script string) Database {
	t.Helper()
	t.Parallel()
	db := Database{Name: fmt.Sprint("test", databases.Add(1)), t: t}
	db.Must(start())
	db.Must(server.Exec(t.Context(), "postgres", "CREATE DATABASE "+db.Name))
	var err error
	db.Pool, err = postgres.Open(t.Context(), server.URL(db.Name), "test", 8)
	db.Must(err)
	t.Cleanup(db.Pool.Close)
	if script != "" {
		db.Exec(script)
	}
	return db
}

// Connect opens a connection such as the application would, which is not one of Nightjar's.
func (db Database) Connect() (*pgx.Conn, error) {
	return pgx.Connect(db.t.Context(), server.URL(db.Name))
}

// Must ends the test if err is not nil.
func (db Database) Must(err error) {
	db.t.Helper()
	if err != nil {
		db.t.Fatal(err)
	}
}

// Exec runs a script.
func (db Database) Exec(script string) {
	db.t.Helper()
	_, err := db.Pool.Exec(db.t.Context(), script)
	db.Must(err)
}

// Tx runs work in a transaction, which must commit.
func (db Database) Tx(work func(pgx.Tx) error) {
	db.t.Helper()
	db.Must(postgres.Tx(db.t.Context(), db.Pool, postgres.Limits{}, work))
}

// Expect ends the test unless the query's rows, written as "a b; c d", are those wanted.
func (db Database) Expect(query, want string) {
	db.t.Helper()
	got, err := Text(db.t.Context(), db.Pool, query)
	db.Must(err)
	if got != want {
		db.t.Fatalf("%s\ngives %q, want %q", query, got, want)
	}
}

// Text returns a query's rows as "a b; c d".
func Text(ctx context.Context, db postgres.DB, query string) (string, error) {
	rows, _ := db.Query(ctx, query, pgx.QueryExecModeSimpleProtocol)
	lines, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
		var cells []string
		for _, cell := range row.RawValues() {
			cells = append(cells, string(cell))
		}
		return strings.Join(cells, " "), nil
	})
	return strings.Join(lines, "; "), err
}
