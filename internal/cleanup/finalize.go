package cleanup

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Counters that only a cleanup has.
const (
	countAccounts    run.Counter = "accounts"
	countUnreachable run.Counter = "accounts_without_recipient"
)

// finalize turns the pages' results into one report per account and recipient, and the operators' summary.
func (b *Bound) finalize(ctx context.Context, task *run.Task) error {
	return task.Commit(ctx, b.scanLimits(false), func(tx pgx.Tx) (run.Result, error) {
		r := task.Run
		counts, err := run.CountsOf(ctx, tx, r)
		if err != nil {
			return run.Result{}, err
		}
		own := run.Counts{}
		summary := &report.Summary{Run: r.Key, Cancelled: r.Cancelling}
		if !b.Account.Empty() || b.retired {
			if own, err = b.reportToAccounts(ctx, tx, r, summary); err != nil {
				return run.Result{}, err
			}
		}
		if b.mail != nil {
			data := b.shared(r)
			data.Removed, data.Summary = counts[run.Removed], summary
			data.Kept, _ = counts.Kept()
			summary.Figures = append(figures(counts), summary.Figures...)
			summary.Stranded = counts.Stranded()
			if err := b.mail.TellOperators(ctx, tx, r.ID, report.KindSummary, data); err != nil {
				return run.Result{}, err
			}
		}
		return run.Result{Counts: own}, New(tx).scratchDelete(ctx, r.ID)
	})
}

func (j *Job) shared(r run.Run) report.Data {
	return report.Data{Job: j.spec.Name, Date: r.Date, Verb: j.Verb, Within: report.Span(j.WarnBefore.Duration)}
}

func figures(counts run.Counts) []report.Figure {
	all := []report.Figure{
		{Name: "Rows planned", Count: counts[run.Candidates]},
		{Name: "Renewed or already gone", Count: counts[run.Spared]},
		{Name: "Backlog beyond max_rows", Count: counts[run.Backlog]},
		{Name: "Expiring soon", Count: counts[run.Expiring]},
	}
	_, kept := counts.Kept()
	for _, why := range slices.Sorted(maps.Keys(kept)) {
		all = append(all, report.Figure{Name: "Kept, " + strings.ReplaceAll(why, "_", " "), Count: kept[why]})
	}
	return slices.DeleteFunc(all, func(f report.Figure) bool { return f.Count == 0 })
}

// sumUp makes two temporary tables: each account's result, and its distinct recipients as the last plan that found any
// read them. The tables have no statistics, so the planner is kept from nested loops; and it is kept from sorting the
// results, which would shuffle the labels. A cancelled run warns nobody, since its rule is in doubt.
const sumUp = `
	SET LOCAL work_mem = '96MB'; SET LOCAL enable_nestloop = off; SET LOCAL enable_sort = off;
	CREATE TEMPORARY TABLE nightjar_results ON COMMIT DROP AS
	SELECT account COLLATE "C" AS account,
		count(*) FILTER (WHERE outcome = 'removed') AS removed,
		count(*) FILTER (WHERE outcome IN ('kept', 'stranded')) AS kept,
		count(*) FILTER (WHERE outcome = 'stranded') AS stranded,
		(array_agg(label) FILTER (WHERE outcome = 'stranded' AND label IS NOT NULL))[:%[2]d] AS stranded_labels,
		count(*) FILTER (WHERE outcome = 'expiring') AS expiring,
		(array_agg(label) FILTER (WHERE outcome = 'removed' AND label IS NOT NULL))[:%[2]d] AS labels,
		(array_agg(label) FILTER (WHERE outcome = 'expiring' AND label IS NOT NULL))[:%[2]d] AS expiring_labels
	FROM (SELECT outcome, unnest(accounts) AS account, unnest(labels) AS label
	      FROM (SELECT * FROM nightjar.page_results WHERE run_id = %[1]d AND (outcome <> 'expiring' OR NOT %[3]t)
	            ORDER BY page_id, id) AS results) AS rows
	GROUP BY 1;
	SET LOCAL enable_sort = on;
	CREATE TEMPORARY TABLE nightjar_recipients ON COMMIT DROP AS
	SELECT DISTINCT ON (account, lower(address)) *
	FROM (SELECT *, max(plan_id) OVER (PARTITION BY account) AS last_plan
	      FROM (SELECT plan_id, unnest(accounts) COLLATE "C" AS account, unnest(addresses) COLLATE "C" AS address,
	                   unnest(names) AS name, unnest(send_at) AS send_at
	            FROM nightjar.recipients WHERE run_id = %[1]d) AS frozen) AS planned
	WHERE plan_id = last_plan
	ORDER BY account, lower(address), name = '', address DESC`

const reportRows = `
	SELECT account, t.address, t.name, t.send_at, r.removed, r.kept, r.expiring, r.labels, r.expiring_labels,
		r.stranded, r.stranded_labels
	FROM nightjar_recipients t LEFT JOIN nightjar_results r USING (account)
	WHERE t.address <> '' AND (r.removed > 0 OR r.expiring > 0 OR r.stranded > 0 OR $1)`

const unreachable = `
	SELECT account FROM nightjar_results r WHERE (removed > 0 OR expiring > 0 OR stranded > 0)
	AND NOT EXISTS (SELECT FROM nightjar_recipients t WHERE t.account = r.account AND t.address <> '')`

// reportToAccounts enqueues the accounts' reports and adds what operators should know of the accounts to summary.
func (b *Bound) reportToAccounts(ctx context.Context, tx pgx.Tx, r run.Run, summary *report.Summary) (run.Counts, error) {
	if _, err := tx.Exec(ctx, fmt.Sprintf(sumUp, r.ID, report.MaxLabels, r.Cancelling)); err != nil {
		return nil, err
	}
	var accounts int64
	if err := tx.QueryRow(ctx, "SELECT count(*) FROM nightjar_results WHERE removed > 0 AND account <> ''").Scan(&accounts); err != nil {
		return nil, err
	}
	rows, _ := tx.Query(ctx, `SELECT coalesce(nullif(account, ''), '(no account)'), removed FROM nightjar_results
		WHERE removed > 0 ORDER BY removed DESC, account LIMIT 5`)
	largest, err := pgx.CollectRows(rows, pgx.RowToStructByPos[report.Figure])
	summary.Largest, summary.Figures = largest, []report.Figure{{Name: "Accounts", Count: accounts}}
	if err != nil || !b.reports() || r.Quiet {
		return run.Counts{countAccounts: accounts}, err
	}

	everyone := b.Empty == SendEmpty && !r.Cancelling
	mailing := delivery.Mailing{RunID: r.ID, Kind: report.KindReport, Template: b.Template, Shared: b.shared(r)}
	reports, err := b.mail.Enqueue(ctx, tx, mailing, reportRows, everyone)
	if err != nil {
		return nil, err
	}
	summary.Figures = append(summary.Figures, report.Figure{Name: "Reports to send", Count: reports})
	if summary.Unreachable, err = listAccounts(ctx, tx, unreachable); err != nil {
		return nil, err
	}
	summary.Unusable, err = listAccounts(ctx, tx, `
		SELECT account FROM nightjar_recipients t LEFT JOIN nightjar_results r USING (account)
		WHERE t.address = '' AND (r.removed > 0 OR r.expiring > 0 OR r.stranded > 0 OR $1) EXCEPT `+unreachable, everyone)
	return run.Counts{countAccounts: accounts, countUnreachable: summary.Unreachable.Count}, err
}

// maxNamed is how many accounts a list names.
const maxNamed = 50

func listAccounts(ctx context.Context, tx pgx.Tx, query string, args ...any) (list report.Accounts, err error) {
	rows, _ := tx.Query(ctx, fmt.Sprintf(`SELECT count(*) OVER (), coalesce(nullif(account, ''), '(no account)')
		FROM (%s) listed ORDER BY length(account), account LIMIT %d`, query, maxNamed), args...)
	var name string
	_, err = pgx.ForEachRow(rows, []any{&list.Count, &name}, func() error {
		list.First = append(list.First, name)
		return nil
	})
	return list, err
}
