package reconcile

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
	"github.com/nightjar-run/nightjar/internal/run"
)

// internalQuery binds the user's query to a run. Each @account is a parameter of its own, so each takes the type that
// its place calls for.
func (j *Job) internalQuery(r run.Run) (query string, args []any) {
	query = j.Internal.Bind(func(name string) string {
		switch name {
		case "window_start":
			return postgres.Instant(r.WindowStart)
		case "window_end":
			return postgres.Instant(r.WindowEnd)
		}
		args = append(args, r.Account)
		return "($" + strconv.Itoa(len(args)) + ")"
	})
	return query, args
}

// readInternal stages the application's side.
func (b *Bound) readInternal(ctx context.Context, task *run.Task) error {
	writing := b.spec.ScanLimits()
	writing.Silence = writing.Statement // It is idle for as long as the query takes to give a row.
	return b.pool.WithPair(ctx, func(pair *postgres.Pool) error {
		return task.Through(pair).Commit(ctx, writing, func(tx pgx.Tx) (run.Result, error) {
			return run.Result{}, stage(ctx, tx, task.Run, internalSide, func(each func(provider.Record) error) error {
				return b.scanInternal(ctx, pair, task.Run, each)
			})
		})
	})
}

// scanInternal runs the user's query in a read-only snapshot, on a connection of its own.
func (b *Bound) scanInternal(
	ctx context.Context, pool *postgres.Pool, r run.Run, each func(provider.Record) error,
) error {
	query, args := b.internalQuery(r)
	timeColumn := "NULL"
	if b.timed {
		timeColumn = "occurred_at"
	}
	query = "SELECT reference::text, kind::text, amount::numeric::text, currency::text, " +
		timeColumn + "::timestamptz FROM (" + query + ") AS internal"

	var at pgtype.Timestamptz
	onlyTime := []any{nil, nil, nil, nil, &at}
	rowNumber := 0
	readRow := func(rows pgx.Rows) error {
		rowNumber++
		record, err := b.internalRecord(rows.RawValues())
		if err != nil {
			return failure.Hold.Errorf("%s: row %d: %w", b.spec.Setting("internal"), rowNumber, err)
		}
		if err := rows.Scan(onlyTime...); err != nil {
			return err
		}
		record.At = at.Time
		return each(record)
	}
	err := postgres.Tx(ctx, pool, b.spec.ReadLimits(), func(snapshot pgx.Tx) error {
		return postgres.Stream(ctx, snapshot, query, args, chunkSize, readRow, nil)
	})
	return postgres.Blame(b.spec.Setting("internal"), err)
}

func (b *Bound) internalRecord(values [][]byte) (provider.Record, error) {
	r := provider.Record{Reference: strings.TrimSpace(string(values[0])), Kind: provider.ParseKind(string(values[1]))}
	switch {
	case r.Reference == "":
		return r, errors.New("the reference is NULL or blank; leave such rows out, or give them one with coalesce")
	case !r.Kind.Compared():
		return r, errors.New("the kind is none of " + provider.ComparedKinds)
	}
	err := r.ReadMoney(string(values[2]), string(values[3]), b.Amounts)
	return r, err
}
