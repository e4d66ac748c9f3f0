package cleanup

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
)

//go:embed sql/results.sql
var resultsSQL string

//go:embed sql/recipients.sql
var recipientsSQL string

//go:embed sql/account_results.sql
var accountResultsSQL string

// sums adds up runs' results by account, in temporary tables. It makes each table once in a transaction, since a daily
// job's counts, its reports and its summary all need the same.
type sums struct {
	tx   pgx.Tx
	made []string
}

// table returns the name of the table that a statement makes. The name is the statement's first blank.
func (s *sums) table(ctx context.Context, tx pgx.Tx, statement string, blanks ...any) (string, error) {
	if s.tx != tx {
		*s = sums{tx: tx}
	}
	named := func(name string) string { return fmt.Sprintf(statement, append([]any{name}, blanks...)...) }
	if at := slices.Index(s.made, named("")); at >= 0 {
		return fmt.Sprint("nightjar_sum_", at), nil
	}
	name := fmt.Sprint("nightjar_sum_", len(s.made))
	s.made = append(s.made, named(""))
	_, err := tx.Exec(ctx, named(name))
	return name, failure.While("summing up by account", err)
}

// results returns the table of one job's results.
func (s *sums) results(ctx context.Context, tx pgx.Tx, p period) (string, error) {
	newest := p.Newest()
	return s.table(ctx, tx, resultsSQL, idList(p), report.MaxLabels, newest.ID, newest.Terms.Links)
}

func (s *sums) recipients(ctx context.Context, tx pgx.Tx, p period) (string, error) {
	return s.table(ctx, tx, recipientsSQL, idList(p))
}

// accounts returns a query with a row for each account of one job's runs.
func (s *sums) accounts(ctx context.Context, tx pgx.Tx, p period) (string, error) {
	results, err := s.results(ctx, tx, p)
	if err != nil {
		return "", err
	}
	recipients, err := s.recipients(ctx, tx, p)
	return fmt.Sprintf(accountResultsSQL, results, recipients), err
}

func idList(p period) string {
	ids := make([]string, len(p))
	for i, e := range p {
		ids[i] = strconv.FormatInt(e.ID, 10)
	}
	return strings.Join(ids, ", ")
}

// tally sums up the accounts of one job's runs.
func (s *sums) tally(ctx context.Context, tx pgx.Tx, p period) (t tally, err error) {
	t.hasRecipients = slices.ContainsFunc(p, func(e entry) bool { return e.Terms.TellsAccounts })
	t.tellsEveryone = tellsEveryone(p)
	if !p.Newest().Terms.ByAccount || !hasNews(p) {
		return t, nil
	}
	err = postgres.InBulk(ctx, tx, func() error {
		accounts, err := s.accounts(ctx, tx, p)
		if err != nil {
			return err
		}
		var result accountResult
		columns := []any{
			&result.account, &result.removed, nil, &result.hasNews, &result.usable, &result.unusable, &result.muted,
		}
		// Each transaction has other tables under the same names, so the statement's description must not be cached.
		rows, _ := tx.Query(ctx, accounts, pgx.QueryExecModeDescribeExec)
		_, err = pgx.ForEachRow(rows, columns, func() error {
			t.add(result)
			return nil
		})
		return err
	})
	return t, failure.While("summing up by account", err)
}

func tellsEveryone(p period) bool {
	return slices.ContainsFunc(p, func(e entry) bool { return e.Terms.TellsEveryone })
}

// hasNews reports whether the runs have anything to tell an account.
func hasNews(p period) bool {
	return tellsEveryone(p) || slices.ContainsFunc(p, func(e entry) bool {
		kept, _ := e.Counts.Kept()
		return e.Counts[run.Removed]+e.Counts[run.Expiring]+kept > 0
	})
}
