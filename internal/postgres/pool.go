// Package postgres connects to the application's database, keeps the schema current and hands out leases.
//
// Nothing here depends on session state, so every connection may pass through PgBouncer in transaction mode. Users' SQL
// runs only in [Tx], whose errors are stripped of row values. This package alone decides that the database is away,
// and it marks such errors as [failure.Outage].
package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/sethvargo/go-retry"
	"golang.org/x/sync/semaphore"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/failure"
)

// URLSetting names the environment variable with the database's address.
const URLSetting = "NIGHTJAR_DATABASE_URL"

// DB is a pool or a transaction.
type DB interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// Pool runs single statements, and gives each of their errors its kind. Transactions may take all its connections but
// one, so that a lease can be renewed however long they last.
type Pool struct {
	conns        *pgxpool.Pool
	transactions *semaphore.Weighted
}

// Open returns a pool whose connections carry the process's name. It connects on first use. It opens up to so many
// connections, unless the URL has pool_max_conns.
func Open(ctx context.Context, url, process string, connections int) (*Pool, error) {
	if url == "" {
		return nil, failure.InSetting(URLSetting, "not set; it looks like postgres://user:password@host/database")
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil { // The error quotes the URL.
		return nil, failure.InSetting(URLSetting,
			"not a valid URL; it looks like postgres://user:password@host/database, "+
				"with special characters in the password percent-encoded and any certificate files readable")
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = int32(connections) //nolint:gosec // It is small.
	}
	if config.MaxConns < 2 {
		return nil, failure.InSetting(URLSetting, "pool_max_conns must be at least 2, since one is kept for leases")
	}
	config.MaxConnIdleTime = 10 * time.Second
	config.HealthCheckPeriod = 5 * time.Second
	config.PingTimeout = 5 * time.Second
	conn := config.ConnConfig
	conn.RuntimeParams["application_name"] = "nightjar " + process
	conn.RuntimeParams["client_encoding"] = "UTF8"
	// Unnamed statements pass any PgBouncer, and are planned for the size that a table has tonight.
	conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = 10 * time.Second
	}
	// Without a cancel request, an abandoned statement would go on holding its locks.
	conn.BuildContextWatcherHandler = func(c *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: c, DeadlineDelay: time.Second}
	}
	conns, err := pgxpool.NewWithConfig(ctx, config)
	return &Pool{conns, semaphore.NewWeighted(int64(config.MaxConns - 1))}, err
}

// HangUp closes the connections that are not in use. The pool connects again when it is next used.
func (p *Pool) HangUp() { p.conns.Reset() }

// longestFull is how long a call waits for a server or a pooler that has no connection to spare.
const longestFull = time.Minute

// whenThereIsRoom repeats a call for as long as it fails for want of a connection, and gives its error a kind.
func whenThereIsRoom(ctx context.Context, call func() error) error {
	err := call()
	if isFull(err) {
		delays := retry.WithMaxDuration(longestFull, backoff.Reconnect())
		for isFull(err) && backoff.Wait(ctx, delays) {
			err = call()
		}
	}
	return classify(err)
}

// Close ends the pool's connections.
func (p *Pool) Close() { p.conns.Close() }

// Ping connects once. A host that does not exist or a login that is refused is a fault in the setting.
func (p *Pool) Ping(ctx context.Context) error {
	err := whenThereIsRoom(ctx, func() error { return p.conns.Ping(ctx) })
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		err = refusal // The rest is about tries that came before, such as with TLS.
	}
	err = classify(err)
	if !failure.Is(err, failure.Outage) || UnknownHost(err) {
		return failure.InSetting(URLSetting, "%w", err)
	}
	return fmt.Errorf("%s: %w", URLSetting, err)
}

// Exec runs a statement.
func (p *Pool) Exec(ctx context.Context, sql string, args ...any) (tag pgconn.CommandTag, err error) {
	err = whenThereIsRoom(ctx, func() (err error) {
		tag, err = p.conns.Exec(ctx, sql, args...)
		return err
	})
	return tag, err
}

// Query runs a statement that returns rows.
func (p *Pool) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	var rows pgx.Rows
	err := whenThereIsRoom(ctx, func() (err error) {
		rows, err = p.conns.Query(ctx, sql, args...)
		return err
	})
	return classifiedRows{rows}, err
}

// QueryRow runs a statement that returns one row, when that row is scanned.
func (p *Pool) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return scanner(func(targets ...any) error {
		return whenThereIsRoom(ctx, func() error { return p.conns.QueryRow(ctx, sql, args...).Scan(targets...) })
	})
}

type classifiedRows struct{ pgx.Rows }

func (r classifiedRows) Err() error { return classify(r.Rows.Err()) }

type scanner func(targets ...any) error

func (s scanner) Scan(targets ...any) error { return s(targets...) }

// Now returns the database's time, which is the only clock that Nightjar goes by.
func Now(ctx context.Context, db DB) (time.Time, error) {
	now, err := queries(db).now(ctx)
	return now, failure.While("reading the database's time", err)
}

// Lock waits for the named lock, and holds it until the transaction ends.
func Lock(ctx context.Context, tx pgx.Tx, name string) error {
	return queries(tx).lockName(ctx, name)
}
