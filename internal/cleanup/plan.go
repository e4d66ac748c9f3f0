package cleanup

import (
	"cmp"
	"context"
	_ "embed"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

const chunk = 10_000

// planning is the work of a plan page.
type planning struct {
	statements
	task *run.Task
	// earlier is what the run has counted under any earlier plan.
	earlier run.Counts
	*plan
	verdict guardVerdict
	waiting waiting
	// isLookout says that it falls to this run to keep the warnings up to date.
	isLookout bool
}

// planRun scans the table in one snapshot. It then stores the pages, with the warnings and the recipients that the
// reports will need.
func (s statements) planRun(ctx context.Context, task *run.Task) (err error) {
	p := planning{statements: s, task: task}
	p.earlier, err = run.CountsOf(ctx, s.pool, task.Run)
	if err != nil {
		return err
	}
	p.isLookout, err = s.looksAhead(ctx, s.pool, task.Run)
	if err != nil {
		return err
	}
	if err := s.read(ctx, func(tx pgx.Tx) error { return p.scan(ctx, tx) }); err != nil {
		return s.blame("where", err)
	}
	err = s.patiently(ctx, s.spec.ScanLimits(), func(limits postgres.Limits) error {
		return task.Commit(ctx, limits, func(tx pgx.Tx) (run.Result, error) { return p.store(ctx, tx) })
	})
	if err == nil && p.accounts != nil {
		s.audience.planned(task.Run, p.accounts)
	}
	return err
}

func (p *planning) scan(ctx context.Context, tx pgx.Tx) (err error) {
	p.plan = newPlan(p.task)
	if !p.Account.Empty() {
		p.accounts = accountSet{}
	}
	limit := cmp.Or(p.MaxRows, unlimited)
	elsewhere, err := p.scanPartitions(ctx, tx, p.plan, limit)
	if err != nil {
		return err
	}
	if limit != unlimited {
		limit -= p.candidates
	}
	due := selection{sql: p.where() + elsewhere, addressing: p.planAddressing()}
	if err := p.scanRows(ctx, tx, p.plan, due, limit); err != nil {
		return err
	}
	p.waiting, err = p.countWaiting(ctx, tx)
	if err != nil {
		return err
	}
	if !p.announces() {
		p.waiting.unannounced = 0
	}
	// An operator who resumes a held run approves the rows that were shown, and no more.
	seen := p.earlier[run.Candidates] + p.earlier[run.Backlog] + p.earlier[countOverdueAnnounced]
	approved := p.task.ApprovedRows(seen - p.earlier[run.Removed])
	p.verdict, err = p.guard(ctx, tx, p.task.Run, p.due+p.waiting.unannounced, approved)
	return err
}

func (p *planning) announces() bool { return p.isLookout && !p.task.Run.Quiet }

// noteAccounts adds the accounts of the rows that meet a condition to the set.
func (s statements) noteAccounts(ctx context.Context, tx pgx.Tx, accounts accountSet, condition string) error {
	note := func(found pgx.Rows) error { return s.note(accounts, found.RawValues()[0]) }
	return postgres.Stream(ctx, tx, s.from("DISTINCT "+s.account(), condition), nil, chunk, note, nil)
}

func (p *planning) store(ctx context.Context, tx pgx.Tx) (result run.Result, err error) {
	if err := p.inherit(ctx, tx); err != nil {
		return result, err
	}
	result.Counts = p.counts()
	if p.verdict.hold != "" { // Positions do not last, so resuming plans anew.
		result.Hold = p.verdict.hold
		return result, nil
	}
	announced, err := p.keepWarnings(ctx, tx)
	if err != nil {
		return result, p.blame("warn_before", err)
	}
	result.Counts[run.Expiring] += announced
	if err := p.freezeRecipients(ctx, tx, p.task, p.accounts); err != nil {
		return result, err
	}
	if p.due == 0 && len(p.pages) == 0 {
		result.Counts[run.Remaining] = -p.earlier[run.Remaining]
		return result, nil
	}
	return result, p.task.Add(ctx, tx, append(p.pages, run.NewPage{Kind: recountPage, Stage: run.Checking})...)
}

// counts returns what the plan adds to the run's counts. Those are sums over its pages, so a further plan takes back
// all that an earlier one has not removed.
func (p *planning) counts() run.Counts {
	counts, kept := p.earlier.KeptTakenBack()
	unworked := p.earlier[run.Candidates] - p.earlier.Handled()
	counts[run.Candidates] = p.candidates - unworked - kept - p.earlier[run.Spared]
	counts[run.Backlog] = p.due - p.candidates - p.earlier[run.Backlog]
	counts[run.Expiring] = -p.earlier[run.Expiring]
	replaced := run.Counts{
		countOverGuard: p.verdict.overGuard, run.Remaining: 0, run.Spared: 0,
		run.AwaitingWarning: p.waiting.rows, countOverdueAnnounced: p.waiting.unannounced,
	}
	for counter, now := range replaced {
		if change := now - p.earlier[counter]; change != 0 {
			counts[counter] = change
		}
	}
	return counts
}

// inherit takes over from an earlier plan. If that one did nothing, all that it stored is dropped. Otherwise its
// accounts must still mean the same, or one customer's rows would be reported to another.
func (p *planning) inherit(ctx context.Context, tx pgx.Tx) error {
	r := p.task.Run
	if len(p.earlier) == 0 {
		return nil
	}
	if err := cmp.Or(queries(tx).keptDelete(ctx, r.ID), withdrawWarnings(ctx, tx, r)); err != nil {
		return err
	}
	keyedBy, err := queries(tx).resultsKeyedBy(ctx, r.ID)
	switch {
	case err != nil:
		return err
	case len(keyedBy) == 0:
		return dropResults(ctx, tx, []int64{r.ID})
	case keyedBy[0] != p.keyedBy():
		return p.spec.Wrong("account",
			"has changed since %s removed rows; change it back and run `nightjar runs resume %[1]s`, "+
				"or end the run with `nightjar runs cancel %[1]s`", r.Key)
	}
	return p.addRemovedFrom(ctx, tx)
}

// addRemovedFrom adds the accounts that have lost rows already, so that their recipients are read afresh too.
func (p *planning) addRemovedFrom(ctx context.Context, tx pgx.Tx) error {
	if p.accounts == nil {
		return nil
	}
	note := func(found pgx.Rows) error { return p.note(p.accounts, found.RawValues()[0]) }
	return postgres.Stream(ctx, tx, resultAccountsSQL, []any{p.task.Run.ID}, chunk, note, nil)
}

//go:embed sql/result_accounts.sql
var resultAccountsSQL string

// keepWarnings brings the job's warnings up to date, and returns how many rows it has announced.
func (p *planning) keepWarnings(ctx context.Context, tx pgx.Tx) (int64, error) {
	r := p.task.Run
	if !p.warns() { // Any that are left from an earlier config must not count if the setting comes back.
		return 0, queries(tx).warningsForget(ctx, r.Job)
	}
	if !p.isLookout {
		return 0, nil
	}
	now, err := postgres.Now(ctx, tx)
	if err != nil {
		return 0, err
	}
	view := p.lookAhead(schedule.Occurrence{Date: r.Date, At: r.ScheduledAt}, now)
	if err := p.forgetStaleWarnings(ctx, tx, r.Date, view); err != nil || !p.announces() {
		return 0, err
	}
	return p.announce(ctx, tx, r, view, p.accounts)
}
