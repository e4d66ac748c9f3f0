package cleanup

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
)

const (
	// maxAccount is the most bytes in an account's key.
	maxAccount = 255
	chunk      = 10_000
)

// plan stores the matching keys as pages, and the warnings and recipients that the reports will need.
func (s statements) plan(ctx context.Context, task *run.Task) error {
	return task.Commit(ctx, s.spec.ScanLimits(), func(tx pgx.Tx) (run.Result, error) {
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
		matching := candidates
		if s.MaxRows > 0 && candidates == s.MaxRows {
			if err := tx.QueryRow(ctx, s.from("count(*)", s.where())).Scan(&matching); err != nil {
				return run.Result{}, s.blame("where", err)
			}
		}
		expiring, err := s.planWarnings(ctx, tx, task.Run, accounts)
		if err != nil {
			return run.Result{}, s.blame("warn_before", err)
		}
		if err := s.freezeRecipients(ctx, tx, task, accounts); err != nil {
			return run.Result{}, s.blame("recipients", err)
		}
		verdict, err := s.guard(ctx, tx, task.Run, matching)
		if err != nil {
			return run.Result{}, err
		}
		// A run's counts are sums over its pages, so a second plan takes back what the first left undone.
		counts := run.Counts{
			run.Candidates: candidates - (earlier[run.Candidates] - earlier.Handled()),
			run.Backlog:    max(matching-candidates, 0) - earlier[run.Backlog],
			run.Expiring:   expiring - earlier[run.Expiring],
		}
		if change := verdict.overGuard - earlier[countOverGuard]; change != 0 {
			counts[countOverGuard] = change
		}
		if verdict.hold != "" && s.mailsAccounts() {
			err = task.Add(ctx, tx, run.NewPage{Kind: recipientsPage, Stage: run.Planning})
		}
		return run.Result{Hold: verdict.hold, Counts: counts}, err
	})
}

// inherit takes over from an earlier plan. If that one did nothing, all that it stored is dropped. Otherwise its
// accounts must still mean the same, or one customer's rows would be reported to another.
func (s statements) inherit(ctx context.Context, tx pgx.Tx, r run.Run, accounts *accountSet) error {
	keyedBy, err := queries(tx).resultsKeyedBy(ctx, r.ID)
	switch {
	case err != nil:
		return err
	case len(keyedBy) == 0:
		return dropResults(ctx, tx, []int64{r.ID})
	case keyedBy[0] != s.keyedBy():
		return s.spec.Wrong("account",
			"has changed since %s removed rows; change it back and run `nightjar runs resume %[1]s`, "+
				"or end the run with `nightjar runs cancel %[1]s`", r.Key)
	}
	return s.noteAll(ctx, tx, accounts, resultAccountsSQL, r.ID)
}

//go:embed sql/result_accounts.sql
var resultAccountsSQL string

// noteAll adds the accounts that a query gives to the set.
func (s statements) noteAll(ctx context.Context, tx pgx.Tx, accounts *accountSet, query string, args ...any) error {
	note := func(rows pgx.Rows) error { return s.note(accounts, rows.RawValues()[0]) }
	return postgres.Stream(ctx, tx, query, args, chunk, note, nil)
}

func (s statements) planPages(
	ctx context.Context, tx pgx.Tx, task *run.Task, accounts *accountSet,
) (planned int64, err error) {
	query := s.from(s.keyText()+", "+s.account(), s.where()) + " ORDER BY " + s.key()
	if s.MaxRows > 0 {
		query += fmt.Sprint(" LIMIT ", s.MaxRows)
	}
	width := len(s.table.Key)
	read := batch{Keys: make(keys, width)}
	err = postgres.Stream(ctx, tx, query, nil, s.BatchSize,
		func(rows pgx.Rows) error {
			account := rows.RawValues()[width]
			read.Keys.add(rows)
			if s.mailsAccounts() {
				read.Owners = append(read.Owners, string(account))
			}
			return s.note(accounts, account)
		},
		func() error {
			page := read.page(0)
			planned += int64(read.Keys.len())
			read = read.slice(0, 0)
			return task.Add(ctx, tx, page)
		})
	return planned, err
}

func (s statements) note(accounts *accountSet, account []byte) error {
	if len(account) > maxAccount {
		return s.spec.Wrong("account", "gives a value of %d bytes, and the limit is %d", len(account), maxAccount)
	}
	accounts.add(account)
	return nil
}

func (s statements) planWarnings(
	ctx context.Context, tx pgx.Tx, r run.Run, accounts *accountSet,
) (expiring int64, err error) {
	q := queries(tx)
	if err := q.expiringDelete(ctx, r.ID); err != nil || s.WarnBefore.Duration == 0 {
		return 0, err
	}
	if speaks, err := s.speaksForDay(ctx, tx, r); err != nil || !speaks {
		return 0, err
	}
	rows := expiringInsertParams{RunID: r.ID}
	labelled := map[string]int{}
	err = postgres.Stream(ctx, tx, s.from(s.owner(), s.expiring())+" ORDER BY "+s.key(), nil, chunk,
		func(row pgx.Rows) error {
			values := row.RawValues()
			account := string(values[0])
			label := ""
			labelled[account]++
			if labelled[account] <= report.MaxLabels {
				label = string(values[1])
			}
			rows.Accounts = append(rows.Accounts, account)
			rows.Labels = append(rows.Labels, label)
			expiring++
			return s.note(accounts, values[0])
		},
		func() error {
			full := rows
			rows = expiringInsertParams{RunID: r.ID}
			labelled = map[string]int{}
			return q.expiringInsert(ctx, full)
		})
	return expiring, err
}
