package reconcile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// ledgerQuery binds the user's query to a day. Each @account is a parameter of its own, so each takes the type that
// its place calls for.
func (j *Job) ledgerQuery(d day) (query string, args []any) {
	query = j.Internal.Bind(func(name string) string {
		switch name {
		case "window_start":
			return postgres.Instant(d.start)
		case "window_end":
			return postgres.Instant(d.end)
		}
		args = append(args, d.account)
		return "($" + strconv.Itoa(len(args)) + ")"
	})
	return query, args
}

// ledgerInput is the input of a page that reads an earlier day than its run's.
type ledgerInput struct {
	Date  schedule.Date `json:"date"`
	Start time.Time     `json:"start"`
	End   time.Time     `json:"end"`
}

// readLedger stages one day of the application's side.
func (b *Bound) readLedger(ctx context.Context, task *run.Task) error {
	d := dayOf(task.Run)
	if len(task.Input) > 0 {
		var input ledgerInput
		if err := json.Unmarshal(task.Input, &input); err != nil {
			return err
		}
		d = day{d.account, input.Date, input.Start, input.End}
	}
	return b.pool.WithPair(ctx, func(pair *postgres.Pool) error {
		return task.Through(pair).Commit(ctx, b.stagingLimits(), func(tx pgx.Tx) (run.Result, error) {
			return run.Result{}, b.stageLedger(ctx, tx, pair, task.Run, d)
		})
	})
}

// stagingLimits let a transaction be idle for as long as the user's query takes to give a row.
func (j *Job) stagingLimits() postgres.Limits {
	limits := j.spec.ScanLimits()
	limits.Silence = limits.Statement
	return limits
}

// stageLedger writes in tx, and runs the user's query in a read-only snapshot on another of the pool's connections.
func (b *Bound) stageLedger(ctx context.Context, tx pgx.Tx, pool *postgres.Pool, r run.Run, d day) error {
	s, err := addSource(ctx, tx, r, internalSide, d, provider.File{})
	if err != nil {
		return err
	}
	read := sourceCompleteParams{ID: s.ID}
	read.Records, err = stage(ctx, tx, s, func(each func(provider.Record) error) error {
		return postgres.Tx(ctx, pool, b.spec.ReadLimits(), func(snapshot pgx.Tx) (err error) {
			read.Hash, err = b.scanLedger(ctx, snapshot, d, each)
			return err
		})
	})
	if err != nil {
		return err
	}
	return queries(tx).sourceComplete(ctx, read)
}

// ledgerColumns returns the SQL for a row's time and for its hash. Each column's hash seeds the next, so that values
// which swap rows change the sum.
func (b *Bound) ledgerColumns() (at, hash string) {
	at = "NULL::timestamptz"
	if b.timed {
		at = "occurred_at::timestamptz"
	}
	hash = "coalesce(hashfloat8extended(date_part('epoch', " + at + "), 0), 0)"
	for _, column := range []string{"reference", "kind", "amount", "currency"} {
		hash = fmt.Sprintf(`hashtextextended(%s::text COLLATE "C", %s)`, column, hash)
	}
	return at, hash
}

// ledgerDigest stands for a day's rows, in any order, as the job reads them.
func (b *Bound) ledgerDigest(rows int64, sumOfHashes string) string {
	return run.Fingerprint(string(b.Amounts), strconv.FormatInt(rows, 10), sumOfHashes)
}

// digestLedger has the database digest a day, which costs little more than the user's query does.
func (b *Bound) digestLedger(ctx context.Context, snapshot pgx.Tx, d day) (string, error) {
	query, args := b.ledgerQuery(d)
	_, hash := b.ledgerColumns()
	var rows int64
	var sum string
	query = "SELECT count(*), coalesce(sum(" + hash + "), 0)::text FROM (" + query + ") AS internal"
	err := snapshot.QueryRow(ctx, query, args...).Scan(&rows, &sum)
	return b.ledgerDigest(rows, sum), postgres.Blame(b.spec.Setting("internal"), err)
}

// scanLedger gives a day's records, and returns the digest that digestLedger would.
func (b *Bound) scanLedger(
	ctx context.Context, snapshot pgx.Tx, d day, each func(provider.Record) error,
) (digest string, err error) {
	query, args := b.ledgerQuery(d)
	atColumn, hashColumn := b.ledgerColumns()
	query = "SELECT reference::text, kind::text, amount::numeric::text, currency::text, " + atColumn + ", " +
		hashColumn + " FROM (" + query + ") AS internal"

	var at pgtype.Timestamptz
	var hash, rowNumber int64
	var sum, term big.Int
	lastTwo := []any{nil, nil, nil, nil, &at, &hash}
	readRow := func(rows pgx.Rows) error {
		rowNumber++
		record, err := b.ledgerRecord(rows.RawValues())
		if err != nil {
			return failure.Hold.Errorf("%s: row %d of %s: %w", b.spec.Setting("internal"), rowNumber, d.date, err)
		}
		if err := rows.Scan(lastTwo...); err != nil {
			return err
		}
		sum.Add(&sum, term.SetInt64(hash))
		record.At = cmp.Or(at.Time, d.start)
		return each(record)
	}
	err = postgres.Stream(ctx, snapshot, query, args, chunkSize, readRow, nil)
	return b.ledgerDigest(rowNumber, sum.String()), postgres.Blame(b.spec.Setting("internal"), err)
}

func (b *Bound) ledgerRecord(values [][]byte) (provider.Record, error) {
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
