package cleanup

import (
	"context"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/failure"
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
	return task.Commit(ctx, b.spec.ScanLimits(), func(tx pgx.Tx) (run.Result, error) {
		r := task.Run
		counts, err := run.CountsOf(ctx, tx, r)
		if err != nil {
			return run.Result{}, err
		}
		own := run.Counts{}
		summary := &report.Summary{Run: r.Key, Cancelled: r.Cancelling}
		if !b.Account.Empty() || b.retired {
			own, err = b.reportToAccounts(ctx, tx, r, summary)
			if err != nil {
				return run.Result{}, err
			}
		}
		if b.mail != nil {
			data := b.shared(r)
			data.Removed = counts[run.Removed]
			data.Summary = summary
			data.Kept, _ = counts.Kept()
			summary.Figures = append(figures(counts), summary.Figures...)
			summary.Stranded = counts.Stranded()
			if err := b.mail.TellOperators(ctx, tx, r.ID, report.KindSummary, data); err != nil {
				return run.Result{}, err
			}
		}
		return run.Result{Counts: own}, queries(tx).scratchDelete(ctx, r.ID)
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

//go:embed sql/sum_up.sql
var sumUpSQL string

//go:embed sql/report_rows.sql
var reportRowsSQL string

//go:embed sql/account_results.sql
var accountResultsSQL string

// reportToAccounts enqueues the accounts' reports and adds what operators should know of the accounts to summary.
func (b *Bound) reportToAccounts(
	ctx context.Context, tx pgx.Tx, r run.Run, summary *report.Summary,
) (run.Counts, error) {
	if _, err := tx.Exec(ctx, fmt.Sprintf(sumUpSQL, r.ID, report.MaxLabels, r.Cancelling)); err != nil {
		return nil, failure.While("summing up by account", err)
	}
	t := tally{hasRecipients: b.mailsAccounts() && !r.Quiet, tellsEveryone: b.Empty == SendEmpty && !r.Cancelling}
	var result accountResult
	columns := []any{&result.account, &result.removed, &result.hasNews, &result.usable, &result.unusable}
	rows, _ := tx.Query(ctx, accountResultsSQL)
	_, err := pgx.ForEachRow(rows, columns, func() error {
		t.add(result)
		return nil
	})
	if err != nil {
		return nil, failure.While("summing up by account", err)
	}
	summary.Largest = t.largest
	summary.Unreachable = t.unreachable
	summary.Unusable = t.unusable
	summary.Figures = []report.Figure{{Name: "Accounts", Count: t.accounts}}
	counts := run.Counts{countAccounts: t.accounts}
	if !t.hasRecipients {
		return counts, nil
	}

	mailing := delivery.Mailing{RunID: r.ID, Kind: report.KindReport, Template: b.Template, Shared: b.shared(r)}
	reports, err := b.mail.Enqueue(ctx, tx, mailing, reportRowsSQL, t.tellsEveryone)
	summary.Figures = append(summary.Figures, report.Figure{Name: "Reports to send", Count: reports})
	counts[countUnreachable] = t.unreachable.Count
	return counts, failure.While("writing the reports", err)
}
