package postgres

import (
	"context"
	_ "embed"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"
)

// Limits bound how long a transaction can hold anyone up. Zero means no limit.
type Limits struct {
	Lock, Statement time.Duration
	// Silence is how long the server waits for a client that has stopped talking or reading.
	Silence  time.Duration
	ReadOnly bool
	// GiveWay rolls the transaction back with ErrGaveWay if it keeps another process waiting.
	GiveWay bool
}

//go:embed sql/begin.sql
var beginSQL string

// Tx runs work in a transaction that behaves alike on every server: times are UTC, values print in a form that reads
// back exactly, rows hidden by row security are an error, and constraints are checked at once. Nightjar's schema is
// taken off the search path, where a role named nightjar has it first: a user's "jobs" or "pages" must mean theirs.
func Tx(ctx context.Context, pool *Pool, limits Limits, work func(pgx.Tx) error) error {
	mode := "READ COMMITTED"
	if limits.ReadOnly {
		mode = "REPEATABLE READ READ ONLY"
	}
	begin := fmt.Sprintf(beginSQL, mode, timeout(limits.Lock), timeout(limits.Statement), timeout(limits.Silence))
	if err := pool.transactions.Acquire(ctx, 1); err != nil {
		return classify(err)
	}
	defer pool.transactions.Release(1)
	var conn *pgxpool.Conn
	err := whenThereIsRoom(ctx, func() (err error) {
		conn, err = pool.conns.Acquire(ctx)
		return err
	})
	if err != nil {
		return err
	}
	defer conn.Release()
	tx, err := conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: begin})
	if err != nil {
		return classify(err)
	}
	defer func() {
		late, cancel := Uncancelled(ctx)
		defer cancel()
		_ = tx.Rollback(late) // A failed rollback closes the connection, which rolls back too.
	}()
	if limits.GiveWay {
		err = pool.givingWay(ctx, tx, work)
	} else {
		err = work(tx)
	}
	if err == nil {
		err = tx.Commit(ctx)
	}
	// Work may fail for reasons of its own, such as a file that ends early, which say nothing about the database.
	if FromServer(err) || conn.Conn().IsClosed() {
		err = classify(err)
	}
	return redact(err)
}

// timeout gives a limit in milliseconds, up to the 24 days that the server takes.
func timeout(limit time.Duration) int64 { return min(limit.Milliseconds(), math.MaxInt32) }

// WithPair is for work that has two transactions open at once. It sets two connections aside and gives work a pool to
// take them from, so that no two callers each hold one and wait for a second.
func (p *Pool) WithPair(ctx context.Context, work func(*Pool) error) error {
	aside := int64(min(2, p.conns.Config().MaxConns-1))
	if err := p.transactions.Acquire(ctx, aside); err != nil {
		return classify(err)
	}
	defer p.transactions.Release(aside)
	return work(&Pool{p.conns, semaphore.NewWeighted(2)})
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

// InBulk runs work with room to hash, and with the planner kept from nested loops. It is for joins of arrays and of
// rows that were just written, which the planner takes for a handful, so that its loops would take quadratic time.
func InBulk(ctx context.Context, tx pgx.Tx, work func() error) error {
	if _, err := tx.Exec(ctx, "SET LOCAL work_mem = '96MB'; SET LOCAL enable_nestloop = off"); err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, "SET LOCAL enable_nestloop = on")
	return err
}

// Uncancelled returns a short context for tidying up, which works even when ctx has ended.
func Uncancelled(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
}

// Stream reads query in one snapshot, a chunk at a time, so that memory stays flat. After each chunk it calls flush,
// which may use tx, unless that is nil.
func Stream(ctx context.Context, tx pgx.Tx, query string, args []any, chunk int,
	row func(pgx.Rows) error, flush func() error,
) error {
	if _, err := tx.Exec(ctx, "DECLARE nightjar_stream NO SCROLL CURSOR FOR "+query, args...); err != nil {
		return err
	}
	fetch := fmt.Sprintf("FETCH %d FROM nightjar_stream", chunk)
	for {
		read, err := fetchChunk(ctx, tx, fetch, row)
		if err == nil && read > 0 && flush != nil {
			err = flush()
		}
		if err != nil {
			return err
		}
		if read < chunk {
			_, err := tx.Exec(ctx, "CLOSE nightjar_stream")
			return err
		}
	}
}

func fetchChunk(ctx context.Context, tx pgx.Tx, fetch string, row func(pgx.Rows) error) (read int, err error) {
	// The same FETCH returns other columns for other queries, so its description must not be cached.
	rows, err := tx.Query(ctx, fetch, pgx.QueryExecModeDescribeExec)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	for rows.Next() {
		read++
		if err := row(rows); err != nil {
			return read, err
		}
	}
	return read, rows.Err()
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

// Exhaust repeats a statement that changes a batch of rows until it changes none.
func Exhaust(batch func() (int64, error)) error {
	for {
		changed, err := batch()
		if changed == 0 || err != nil {
			return err
		}
	}
}

// Part is a stretch of a long list.
type Part struct{ Skip, Most int }
