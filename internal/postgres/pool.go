// Package postgres connects to the application's database, keeps the schema current and hands out leases.
//
// Nothing here depends on session state, so every connection may pass through PgBouncer in transaction mode. Users' SQL
// runs only in [Tx], whose errors are stripped of row values.
package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nightjar-run/nightjar/internal/exit"
)

// URLSetting names the environment variable with the database's address.
const URLSetting = "NIGHTJAR_DATABASE_URL"

// Open returns a pool whose connections carry the process's name. It connects on first use.
func Open(ctx context.Context, url, process string) (*pgxpool.Pool, error) {
	if url == "" {
		return nil, exit.Setting(URLSetting, "not set; it looks like postgres://user:password@host/database")
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil { // The error quotes the URL.
		return nil, exit.Setting(URLSetting, "not a valid URL; it looks like postgres://user:password@host/database, "+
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
	return pgxpool.NewWithConfig(ctx, config)
}
