package cleanup

import (
	"context"
	"fmt"
	"math"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
)

const (
	// guardFloor is how many rows may always go, so that a small table is not held every night.
	guardFloor = 20
	// maxAccount is the most bytes in an account's key.
	maxAccount = 255
	chunk      = 10_000
)

// plan stores the matching keys as pages, and the warnings and recipients that the reports will need.
func (s statements) plan(ctx context.Context, task *run.Task) error {
	return task.Commit(ctx, s.scanLimits(false), func(tx pgx.Tx) (run.Result, error) {
		earlier, err := run.CountsOf(ctx, tx, task.Run)
		if err != nil {
			return run.Result{}, err
		}
		accounts := newAccountSet()
		if err := s.inherit(ctx, tx, task.Run, accounts); err != nil {
			return run.Result{}, err
		}
		candidates, err := s.planPages(ctx, tx, task, accounts)
		if err != nil {
			return run.Result{}, s.blame("where", err)
		}
		var matching int64
		if matching = candidates; s.MaxRows > 0 && candidates == s.MaxRows {
			if err := tx.QueryRow(ctx, s.from("count(*)", s.where())).Scan(&matching); err != nil {
				return run.Result{}, s.blame("where", err)
			}
		}
		expiring, err := s.planWarnings(ctx, tx, task.Run.ID, accounts)
		if err != nil {
			return run.Result{}, s.blame("warn_before", err)
		}
		if err := s.freezeRecipients(ctx, tx, task, accounts); err != nil {
			return run.Result{}, s.blame("recipients", err)
		}
		hold, err := s.guard(ctx, tx, candidates)
		// A run's counts are sums over its pages, so a second plan takes back what the first left undone.
		return run.Result{Hold: hold, Counts: run.Counts{
			run.Candidates: candidates - (earlier[run.Candidates] - earlier.Handled()),
			run.Backlog:    max(matching-candidates, 0) - earlier[run.Backlog],
			run.Expiring:   expiring - earlier[run.Expiring],
		}}, err
	})
}

// inherit takes over from an earlier plan. If that one did nothing, all that it stored is dropped. Otherwise its
// accounts must still mean the same, or one customer's rows would be reported to another.
func (s statements) inherit(ctx context.Context, tx pgx.Tx, r run.Run, accounts *accountSet) error {
	keyedBy, err := New(tx).resultsKeyedBy(ctx, r.ID)
	switch {
	case err != nil:
		return err
	case len(keyedBy) == 0:
		return New(tx).scratchDelete(ctx, r.ID)
	case keyedBy[0] != s.keyedBy():
		return s.wrong("account", "has changed since %s removed rows; change it back and run `nightjar runs resume %[1]s`, "+
			"or end the run with `nightjar runs cancel %[1]s`", r.Key)
	}
	return postgres.Stream(ctx, tx, "SELECT unnest(accounts) FROM nightjar.page_results WHERE run_id = $1", []any{r.ID}, chunk,
		func(rows pgx.Rows) error { return s.note(accounts, rows.RawValues()[0]) }, func() error { return nil })
}

func (s statements) planPages(ctx context.Context, tx pgx.Tx, task *run.Task, accounts *accountSet) (planned int64, err error) {
	query := s.from(s.keyText()+", "+s.account(), s.where()) + " ORDER BY " + s.key()
	if s.MaxRows > 0 {
		query += fmt.Sprint(" LIMIT ", s.MaxRows)
	}
	width := len(s.table.key)
	read := make(keys, width)
	err = postgres.Stream(ctx, tx, query, nil, s.BatchSize,
		func(rows pgx.Rows) error {
			read.add(rows)
			return s.note(accounts, rows.RawValues()[width])
		},
		func() error {
			page := batch{Keys: read}.page(0)
			planned += int64(read.len())
			read = read.slice(0, 0)
			return task.Add(ctx, tx, page)
		})
	return planned, err
}

func (s statements) note(accounts *accountSet, account []byte) error {
	if len(account) > maxAccount {
		return s.wrong("account", "gives a value of %d bytes, and the limit is %d", len(account), maxAccount)
	}
	accounts.add(account)
	return nil
}

func (s statements) planWarnings(ctx context.Context, tx pgx.Tx, runID int64, accounts *accountSet) (expiring int64, err error) {
	q := New(tx)
	if err := q.expiringDelete(ctx, runID); err != nil || s.WarnBefore.Duration == 0 {
		return 0, err
	}
	rows, labelled := expiringInsertParams{RunID: runID}, map[string]int{}
	err = postgres.Stream(ctx, tx, s.from(s.owner(), s.expiring())+" ORDER BY "+s.key(), nil, chunk,
		func(row pgx.Rows) error {
			values := row.RawValues()
			account, label := string(values[0]), ""
			if labelled[account]++; labelled[account] <= report.MaxLabels {
				label = string(values[1])
			}
			rows.Accounts, rows.Labels = append(rows.Accounts, account), append(rows.Labels, label)
			expiring++
			return s.note(accounts, values[0])
		},
		func() error {
			full := rows
			rows, labelled = expiringInsertParams{RunID: runID}, map[string]int{}
			return q.expiringInsert(ctx, full)
		})
	return expiring, err
}

// guard returns why a plan of this size must wait for an operator, or nothing.
func (s statements) guard(ctx context.Context, tx pgx.Tx, candidates int64) (hold string, err error) {
	if candidates <= guardFloor || s.MaxPercent == 100 {
		return "", nil
	}
	// The count stops as soon as the table is known to be large enough.
	enough := int64(min(math.Ceil(float64(candidates)*100/s.MaxPercent), math.MaxInt64/2))
	var total int64
	err = tx.QueryRow(ctx, fmt.Sprintf("SELECT count(*) FROM (SELECT FROM %s LIMIT %d) counted", s.table.name, enough)).Scan(&total)
	if err != nil || total >= enough {
		return "", err
	}
	return fmt.Sprintf("%d of %d rows (%.1f%%) would be %s, which is over max_percent = %g",
		candidates, total, float64(candidates)*100/float64(max(total, 1)), s.Verb, s.MaxPercent), nil
}
