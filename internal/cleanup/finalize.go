package cleanup

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/mailing"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Counters that only a cleanup has.
const (
	countAccounts   run.Counter = "accounts"
	countPartitions run.Counter = "partitions_dropped"
)

// finalize counts the run's accounts, and hands its results to the mails that will tell of them.
func (b *Bound) finalize(ctx context.Context, task *run.Task) error {
	return task.Commit(ctx, b.spec.ScanLimits(), func(tx pgx.Tx) (_ run.Result, err error) {
		e := entry{Run: task.Run}
		e.Counts, err = run.CountsOf(ctx, tx, e.Run)
		if err != nil {
			return run.Result{}, err
		}
		e.Terms, err = b.termsOf(ctx, tx, e.Run)
		if err != nil {
			return run.Result{}, err
		}
		own := run.Counts{}
		// A cancelled run warns nobody, since its rule is in doubt.
		if announced := e.Counts[run.Expiring]; announced > 0 && (e.Cancelling || !e.Terms.TellsAccounts) {
			own[run.Expiring] = -announced
			e.Counts.Add(own)
			if err := withdrawWarnings(ctx, tx, e.Run); err != nil {
				return run.Result{}, err
			}
		}
		w := new(writer)
		t, err := w.sums.tally(ctx, tx, period{e})
		if e.Terms.ByAccount {
			own[countAccounts] = t.accounts
		}
		if t.hasRecipients {
			own[run.Untold] = t.unreachable.Count
		}
		if err == nil && t.unreachable.Count+t.muted > 0 {
			err = w.sums.storeUntold(ctx, tx, e)
		}
		return run.Result{Counts: own, Then: func() error { return b.handOver(ctx, tx, w, e) }}, err
	})
}

// debt is a mail that a run's results are owed to.
type debt struct {
	mail   mailing.Mail[terms]
	period string
	wait   wait
}

func (j *Job) debts(w *writer, e entry) (debts []debt) {
	if j.mail == nil || !j.isLastOfDay(e.Run) && !e.Cancelling && !hasNews(period{e}) {
		return nil
	}
	if len(j.mail.Operators) > 0 {
		wait := j.summaryWait(e.Run)
		debts = append(debts, debt{w.summaries(), wait.Ends.UTC().Format(time.RFC3339), wait})
	}
	if e.Terms.TellsAccounts {
		// An account means something only beside the query that finds its recipients, so results from before and after
		// a change of that query are never put together. A run that was cancelled under an older rule goes by itself.
		audience := run.Fingerprint(j.audience())
		if e.Rule != j.spec.Rule {
			audience = e.Key
		}
		name := j.Report + " " + string(e.Date) + " " + audience
		debts = append(debts, debt{w.reports(), name, j.reportWait(e.Run)})
	}
	return debts
}

// handOver notes the mails that the run is owed to. The day's last run also closes them, if they wait for no other.
func (b *Bound) handOver(ctx context.Context, tx pgx.Tx, w *writer, e entry) error {
	debts := b.debts(w, e)
	if len(debts) == 0 {
		return dropResults(ctx, tx, []int64{e.ID})
	}
	for _, d := range debts {
		e.Terms.Wait = d.wait
		if err := d.mail.Owe(ctx, tx, e.Run, d.period, d.wait.Ends, e.Terms); err != nil {
			return err
		}
	}
	last := b.isLastOfDay(e.Run)
	if err := run.In(tx).SetMail(ctx, e.Run, e.Terms.Wait.Ends, last); err != nil || !last {
		return err
	}
	// Accounts' reports are queued before the operators' summary.
	for _, d := range slices.Backward(debts) {
		if err := d.mail.Close(ctx, tx, d.period); err != nil {
			return err
		}
	}
	return nil
}

func dropResults(ctx context.Context, tx pgx.Tx, runs []int64) error {
	return queries(tx).scratchDelete(ctx, runs)
}
