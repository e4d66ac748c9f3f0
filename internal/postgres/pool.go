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
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgxpool"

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

// Pool runs single statements, and gives each of their errors its kind.
type Pool struct{ conns *pgxpool.Pool }

// Open returns a pool whose connections carry the process's name. It connects on first use.
func Open(ctx context.Context, url, process string) (*Pool, error) {
	if url == "" {
		return nil, failure.InSetting(URLSetting, "not set; it looks like postgres://user:password@host/database")
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil { // The error quotes the URL.
		return nil, failure.InSetting(URLSetting,
			"not a valid URL; it looks like postgres://user:password@host/database, "+
				"with special characters in the password percent-encoded and any certificate files readable")
	}
	config.MaxConns = max(config.MaxConns, 40)
	config.MaxConnIdleTime = time.Minute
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
	return &Pool{conns}, err
}

// Close ends the pool's connections.
func (p *Pool) Close() { p.conns.Close() }

// Ping connects once. A host that does not exist or a login that is refused is a fault in the setting.
func (p *Pool) Ping(ctx context.Context) error {
	err := p.conns.Ping(ctx)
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
func (p *Pool) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	tag, err := p.conns.Exec(ctx, sql, args...)
	return tag, classify(err)
}

// Query runs a statement that returns rows.
func (p *Pool) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	rows, err := p.conns.Query(ctx, sql, args...)
	return classifiedRows{rows}, classify(err)
}

// QueryRow runs a statement that returns one row.
func (p *Pool) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return classifiedRow{p.conns.QueryRow(ctx, sql, args...)}
}

type classifiedRows struct{ pgx.Rows }

func (r classifiedRows) Err() error { return classify(r.Rows.Err()) }

type classifiedRow struct{ pgx.Row }

func (r classifiedRow) Scan(targets ...any) error { return classify(r.Row.Scan(targets...)) }

// Now returns the database's time, which is the only clock that Nightjar goes by.
func Now(ctx context.Context, db DB) (time.Time, error) {
	now, err := queries(db).now(ctx)
	return now, failure.While("reading the database's time", err)
}

// Lock waits for the named lock, and holds it until the transaction ends.
func Lock(ctx context.Context, tx pgx.Tx, name string) error {
	return queries(tx).lockName(ctx, name)
}
