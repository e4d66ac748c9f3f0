package reconcile

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/nightjar-run/nightjar/internal/postgres"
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
	writing := b.limits(false)
	writing.Silence = writing.Statement // It is idle for as long as the query takes to give a row.
	return task.Commit(ctx, writing, func(tx pgx.Tx) (run.Result, error) {
		return run.Result{}, stage(ctx, tx, task.Run, internalSide, func(each func(record) error) error {
			return b.scanInternal(ctx, task.Run, each)
		})
	})
}

// scanInternal runs the user's query in a read-only snapshot, on a connection of its own.
func (b *Bound) scanInternal(ctx context.Context, night run.Run, each func(record) error) error {
	query, args := b.internalQuery(night)
	at := "NULL"
	if b.timed {
		at = "occurred_at"
	}
	query = "SELECT reference::text, kind::text, amount::numeric::text, currency::text, " + at + "::timestamptz FROM (" + query + ") AS internal"
	return postgres.Blame(b.spec.Setting("internal"), postgres.Tx(ctx, b.pool, b.limits(true), func(snapshot pgx.Tx) error {
		var at pgtype.Timestamptz
		targets, n := []any{nil, nil, nil, nil, &at}, 0
		return postgres.Stream(ctx, snapshot, query, args, chunkSize, func(rows pgx.Rows) error {
			n++
			r, err := b.internalRecord(rows.RawValues())
			if err != nil {
				return faulty("%s: row %d: %w", b.spec.Setting("internal"), n, err)
			}
			if err := rows.Scan(targets...); err != nil {
				return err
			}
			r.at = at.Time
			return each(r)
		}, func() error { return nil })
	}))
}

func (b *Bound) internalRecord(values [][]byte) (record, error) {
	r := record{reference: strings.TrimSpace(string(values[0])), kind: parseKind(string(values[1]))}
	switch {
	case r.reference == "":
		return r, errors.New("the reference is NULL or blank; leave such rows out, or give them one with coalesce")
	case !r.kind.compared():
		return r, errors.New("the kind is none of " + comparedKinds)
	}
	err := b.readMoney(&r, string(values[2]), string(values[3]))
	return r, err
}

// readMoney sets a record's currency and amount from a plain number in the job's units, and checks the record.
func (j *Job) readMoney(r *record, amount, code string) (err error) {
	var digits int
	if r.currency, digits, err = parseCurrency(code); err != nil {
		return err
	}
	if r.amount, err = parsePlain(amount, j.Amounts, digits); err != nil {
		return err
	}
	r.settled, r.gross = r.currency, r.amount
	return r.check()
}
