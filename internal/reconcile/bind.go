package reconcile

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Bound is a job whose SQL the database has accepted.
type Bound struct {
	*Job
	pool *postgres.Pool
	// accounts is sorted.
	accounts []string
	// timed says that the internal query has the optional column occurred_at.
	timed bool
	fresh freshSources
}

// Bind checks the job against the database and the environment, and reads its accounts.
func (j *Job) Bind(ctx context.Context, pool *postgres.Pool) (run.BoundJob, error) {
	return j.bindTo(ctx, pool)
}

func (j *Job) bindTo(ctx context.Context, pool *postgres.Pool) (*Bound, error) {
	if err := j.provider.CheckEnvironment(); err != nil {
		return nil, err
	}
	return j.bindSQL(ctx, pool)
}

// bindSQL is enough for work that sends the provider no request.
func (j *Job) bindSQL(ctx context.Context, pool *postgres.Pool) (*Bound, error) {
	accounts, err := j.readAccounts(ctx, pool)
	b := &Bound{Job: j, pool: pool, accounts: accounts}
	if err != nil || j.Internal.Empty() {
		return b, err
	}
	return b, postgres.Tx(ctx, pool, j.spec.ReadLimits(), func(tx pgx.Tx) error { return b.checkInternal(ctx, tx) })
}

func (b *Bound) checkInternal(ctx context.Context, tx pgx.Tx) error {
	query, args := b.ledgerQuery(day{account: b.accounts[0], start: time.Now(), end: time.Now()})
	columns, err := postgres.Columns(ctx, tx, query, args...)
	if err != nil {
		return postgres.BlameUnrun(b.spec.Setting("internal"), err)
	}
	if !columns["reference"] || !columns["kind"] || !columns["amount"] || !columns["currency"] {
		return b.spec.Wrong("internal",
			"must return columns named reference, kind, amount and currency, and may return occurred_at")
	}
	b.timed = columns["occurred_at"]
	return nil
}

// ForCancel returns the job as far as a cancel needs it, which is without its SQL or its provider.
func (j *Job) ForCancel(_ context.Context, pool *postgres.Pool) run.PageWorker {
	return &Bound{Job: j, pool: pool, accounts: j.Accounts}
}

func (j *Job) readAccounts(ctx context.Context, pool *postgres.Pool) ([]string, error) {
	if j.AccountsQuery.Empty() {
		return slices.Compact(slices.Sorted(slices.Values(j.Accounts))), nil
	}
	query := fmt.Sprintf("SELECT DISTINCT account::text FROM (%s) AS listed (account) "+
		"WHERE account IS NOT NULL LIMIT %d",
		j.AccountsQuery, maxAccounts+1)
	var accounts []string
	err := postgres.Tx(ctx, pool, j.spec.ReadLimits(), func(tx pgx.Tx) (err error) {
		rows, _ := tx.Query(ctx, query)
		accounts, err = pgx.CollectRows(rows, pgx.RowTo[string])
		return err
	})
	if err != nil {
		return nil, postgres.Blame(j.spec.Setting("accounts_query"), err)
	}
	if err := j.checkAccounts(accounts); err != nil {
		return nil, j.spec.Wrong("accounts_query", "%w", err)
	}
	slices.Sort(accounts)
	return accounts, nil
}

// Check reads the first account's latest day, as far as that takes no request to the provider, and stores nothing. A
// file that has not arrived gives an error of the kind failure.Wait.
func (j *Job) Check(ctx context.Context, pool *postgres.Pool, checkup run.Checkup) ([]run.Finding, error) {
	b, err := j.bindTo(ctx, pool)
	if err != nil {
		return nil, err
	}
	r := run.Run{Account: b.accounts[0], Date: j.Latest(checkup.Now).Date.Add(-1)}
	r.Key = j.spec.Key(schedule.Occurrence{Date: r.Date}, r.Account)
	r.WindowStart, r.WindowEnd = j.Zone.Day(r.Date)
	var findings []run.Finding
	if !j.Internal.Empty() {
		err := postgres.Tx(ctx, pool, j.spec.ReadLimits(), func(snapshot pgx.Tx) (err error) {
			findings, err = b.examineZone(ctx, snapshot, dayOf(r))
			if err != nil {
				return err
			}
			_, err = b.scanLedger(ctx, snapshot, dayOf(r), func(provider.Record) error { return nil })
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return findings, j.provider.Rehearse(ctx, r)
}

// examineZone warns of a time that has no zone in a job whose days are not UTC's. Only its owner knows what it holds.
func (b *Bound) examineZone(ctx context.Context, tx pgx.Tx, d day) ([]run.Finding, error) {
	if !b.timed || b.Zone.Location() == time.UTC {
		return nil, nil
	}
	query, args := b.ledgerQuery(d)
	query = "SELECT pg_typeof(occurred_at) <> 'timestamptz'::regtype FROM (SELECT) one LEFT JOIN (" + query +
		") AS internal ON false"
	var zoneless bool
	if err := tx.QueryRow(ctx, query, args...).Scan(&zoneless); err != nil || !zoneless {
		return nil, postgres.Blame(b.spec.Setting("internal"), err)
	}
	return []run.Finding{{
		Severity: run.Warning,
		Text:     "`internal` gives a time that has no zone, which is read as UTC",
		Fix: fmt.Sprintf("If the column holds local time, write paid_at AT TIME ZONE %s wherever the query uses it.",
			postgres.Literal(b.Zone.String())),
	}}, nil
}
