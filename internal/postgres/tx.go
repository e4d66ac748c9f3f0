package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Limits bound how long a transaction can hold anyone up. Zero means no limit.
type Limits struct {
	Lock, Statement time.Duration
	// Silence is how long the server waits for a client that has stopped talking or reading.
	Silence  time.Duration
	ReadOnly bool
}

// Tx runs work in a transaction that behaves alike on every server: times are UTC, values print in a form that reads
// back exactly, rows hidden by row security are an error, and constraints are checked at once. Nightjar's schema is
// taken off the search path, where a role named nightjar has it first: a user's "jobs" or "pages" must mean theirs.
func Tx(ctx context.Context, pool *pgxpool.Pool, limits Limits, work func(pgx.Tx) error) error {
	mode := "READ COMMITTED"
	if limits.ReadOnly {
		mode = "REPEATABLE READ READ ONLY"
	}
	tx, err := pool.BeginTx(ctx, pgx.TxOptions{BeginQuery: fmt.Sprintf(`BEGIN ISOLATION LEVEL %s;
		SET LOCAL TimeZone = UTC; SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres;
		SET LOCAL extra_float_digits = 3; SET LOCAL standard_conforming_strings = on; SET LOCAL row_security = off;
		SET LOCAL jit = off; SET LOCAL cursor_tuple_fraction = 1; SET CONSTRAINTS ALL IMMEDIATE;
		SET LOCAL lock_timeout = %d; SET LOCAL statement_timeout = %d;
		SET LOCAL idle_in_transaction_session_timeout = %[4]d; SET LOCAL tcp_user_timeout = %[4]d;
		SELECT set_config('search_path', array_to_string(ARRAY(
			SELECT quote_ident(name) FROM unnest(current_schemas(false)) AS name WHERE name <> 'nightjar'), ', '), true)
		WHERE 'nightjar' = ANY(current_schemas(false))`,
		mode, limits.Lock.Milliseconds(), limits.Statement.Milliseconds(), limits.Silence.Milliseconds())})
	if err != nil {
		return err
	}
	defer func() {
		late, cancel := Afterwards(ctx)
		defer cancel()
		_ = tx.Rollback(late) // A failed rollback closes the connection, which rolls back too.
	}()
	if err = work(tx); err == nil {
		err = tx.Commit(ctx)
	}
	return redact(err)
}

// Trial runs work in a savepoint and takes back whatever it did.
func Trial(ctx context.Context, tx pgx.Tx, work func(pgx.Tx) error) error {
	trial, err := tx.Begin(ctx)
	if err != nil {
		return err
	}
	workErr := work(trial)
	if err := trial.Rollback(ctx); err != nil {
		return err
	}
	return workErr
}

// Afterwards returns a short context for tidying up, which works even when ctx has ended.
func Afterwards(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
}

// Stream reads query in one snapshot, a chunk at a time, so that memory stays flat. After each chunk it calls flush,
// which may use tx.
func Stream(ctx context.Context, tx pgx.Tx, query string, args []any, chunk int,
	row func(pgx.Rows) error, flush func() error,
) error {
	if _, err := tx.Exec(ctx, "DECLARE nightjar_stream NO SCROLL CURSOR FOR "+query, args...); err != nil {
		return err
	}
	fetch := fmt.Sprintf("FETCH %d FROM nightjar_stream", chunk)
	for read := chunk; read == chunk; {
		// The same FETCH returns other columns for other queries, so its description must not be cached.
		rows, err := tx.Query(ctx, fetch, pgx.QueryExecModeDescribeExec)
		for read = 0; err == nil && rows.Next(); read++ {
			err = row(rows)
		}
		rows.Close()
		if err == nil {
			err = rows.Err()
		}
		if err == nil && read > 0 {
			err = flush()
		}
		if err != nil {
			return err
		}
	}
	_, err := tx.Exec(ctx, "CLOSE nightjar_stream")
	return err
}

// Columns returns the names of a query's columns, without running it.
func Columns(ctx context.Context, tx pgx.Tx, query string, args ...any) (map[string]bool, error) {
	rows, err := tx.Query(ctx, "SELECT * FROM ("+query+") AS described LIMIT 0", args...)
	if err != nil {
		return nil, err
	}
	names := map[string]bool{}
	for _, field := range rows.FieldDescriptions() {
		names[field.Name] = true
	}
	rows.Close()
	return names, rows.Err()
}
