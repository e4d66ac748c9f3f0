package cleanup

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// With warn_before, a row goes only once it has been announced, its report has been settled for that long, and the date
// that the report gave has come. This is part of statements.where, so each page checks it again as it deletes.

var (
	//go:embed sql/rule_times.sql
	ruleTimesSQL string
	//go:embed sql/warning_exists.sql
	warningExistsSQL string
	//go:embed sql/announce.sql
	announceSQL string
	//go:embed sql/forget_warnings.sql
	forgetWarningsSQL string
	//go:embed sql/date_warnings.sql
	dateWarningsSQL string
)

// promise says how statements go by the warnings. Under the zero promise, none is old enough.
type promise struct {
	// asOf is the moment at which their age is taken.
	asOf time.Time
	// waived lets rows go without one.
	waived bool
	// noneStored says that the database has no table of warnings yet, as in a first dry run.
	noneStored bool
}

// promiseOf takes the same moment for all of a plan's pages, so that no row comes of age in between.
func promiseOf(r run.Run) promise {
	p := promise{asOf: r.OpenedAt, waived: r.WaivesWarnings}
	if r.ResumedAt != nil {
		p.asOf = *r.ResumedAt
	}
	return p
}

func (j *Job) warns() bool { return j.WarnBefore.Duration > 0 }

// mark is the digest by which a warning knows its row. It has the times that the rule reads, so a renewal changes it.
func (s statements) mark() string {
	parts := append([]string{postgres.Literal(s.table.Name), s.order(byKey), s.account()}, s.times...)
	return "substr(sha256(convert_to(ROW(" + strings.Join(parts, ", ") + ")::text, 'SQL_ASCII')), 1, 16)"
}

// hasWarning is true of the rows that have a warning which meets the condition.
func (s statements) hasWarning(condition string) string {
	if s.promise.noneStored {
		return "false"
	}
	return fmt.Sprintf(warningExistsSQL, postgres.Literal(s.spec.Name), condition, s.mark())
}

// warningCountsFrom is the time from which the age of the warning w counts.
var warningCountsFrom = "greatest(w.mailed_at, " + delivery.SettledAt("w.mailing_id", "w.account") + ")"

// warned is true of the rows whose warning lets them go.
func (s statements) warned() string {
	if s.promise.waived {
		return "true"
	}
	asOf := s.promise.asOf
	return s.hasWarning(fmt.Sprintf("w.goes_on <= '%s' AND %s <= %s",
		s.Zone.Date(asOf), warningCountsFrom, postgres.Instant(asOf.Add(-s.WarnBefore.Duration))))
}

// waiting counts the rows that match and may not go yet.
type waiting struct{ rows, unannounced int64 }

func (s statements) countWaiting(ctx context.Context, tx pgx.Tx) (w waiting, err error) {
	if !s.warns() || s.promise.waived {
		return w, nil
	}
	query := s.from("count(*), count(*) FILTER (WHERE NOT "+s.hasWarning("true")+")", s.matches(), "NOT "+s.warned())
	return w, tx.QueryRow(ctx, query).Scan(&w.rows, &w.unannounced)
}

// announcement is the rows that are to be announced for one date.
type announcement struct {
	condition string
	date      schedule.Date
}

// announcements returns them soonest first.
func (s statements) announcements(view outlook) (all []announcement) {
	earlier := "false"
	for _, n := range view.notices {
		matches := s.withCutoff(n.cutoff).matches()
		condition := matches + " AND " + earlier + " IS NOT TRUE AND NOT " + s.hasWarning("true")
		if s.promise.waived {
			condition += " AND " + s.matches() + " IS NOT TRUE"
		}
		all = append(all, announcement{condition, n.date})
		earlier = matches
	}
	return all
}

// soonestFirst orders the rows of one announcement.
func (s statements) soonestFirst() string {
	return strings.Join(append(s.times[:len(s.times):len(s.times)], s.order(byKey)), ", ")
}

// announce stores a warning for each row that is due one, with the results that the reports will list. It adds their
// accounts to the set, and returns the number of rows.
func (s statements) announce(
	ctx context.Context, tx pgx.Tx, r run.Run, view outlook, accounts accountSet,
) (announced int64, err error) {
	columns := s.mark() + ", " + s.reported() + ", row_number() OVER (ORDER BY " + s.soonestFirst() + ")"
	for _, a := range s.announcements(view) {
		statement := fmt.Sprintf(announceSQL, s.from(columns, a.condition), report.MaxLabels)
		var account []byte
		var size int64
		stored, _ := tx.Query(ctx, statement, s.spec.Name, r.ID, a.date)
		_, err := pgx.ForEachRow(stored, []any{&account, &size}, func() error {
			announced += size
			return s.note(accounts, account)
		})
		if err != nil {
			return 0, err
		}
	}
	return announced, nil
}

// looksAhead reports whether it falls to this run to announce rows. An account gets one mail a day, so that is the
// day's last run, or else the first one after a day whose last run was missed.
func (j *Job) looksAhead(ctx context.Context, db postgres.DB, r run.Run) (bool, error) {
	if !j.warns() || j.isLastOfDay(r) {
		return j.warns(), nil
	}
	before, err := run.In(db).LastWorkedBefore(ctx, r)
	return before != nil && before.Date < r.Date && !j.isLastOfDay(*before), err
}

// forgetStaleWarnings drops the warnings of rows that have gone, have changed hands or have been renewed.
func (s statements) forgetStaleWarnings(ctx context.Context, tx pgx.Tx, today schedule.Date, view outlook) error {
	if err := s.forgetSpentWarnings(ctx, tx, today); err != nil {
		return err
	}
	// After warn_before has been shortened, some rows have been announced for dates beyond the horizon.
	farthest, err := queries(tx).warningsFarthest(ctx, warningsFarthestParams{Job: s.spec.Name, Today: today})
	if err != nil {
		return err
	}
	return s.forgetUnlessMatching(ctx, tx, farthest, s.cutoff, schedule.Later(view.horizon, s.At(farthest)))
}

// forgetSpentWarnings drops the warnings whose date has come, unless their row still matches on that day. So a row that
// comes back, or that has outlived its date, is announced afresh.
func (s statements) forgetSpentWarnings(ctx context.Context, tx pgx.Tx, today schedule.Date) error {
	return s.forgetUnlessMatching(ctx, tx, today, s.cutoff, s.At(today))
}

// forgetUnlessMatching drops the warnings up to a date whose rows match at none of the cutoffs.
func (s statements) forgetUnlessMatching(
	ctx context.Context, tx pgx.Tx, upTo schedule.Date, cutoffs ...time.Time,
) error {
	var live []string
	for _, cutoff := range slices.CompactFunc(cutoffs, time.Time.Equal) {
		live = append(live, s.from(s.mark(), s.withCutoff(cutoff).matches()))
	}
	return postgres.InBulk(ctx, tx, func() error {
		_, err := tx.Exec(ctx, fmt.Sprintf(forgetWarningsSQL, strings.Join(live, " UNION ALL ")), s.spec.Name, upTo)
		return err
	})
}

// withdrawWarnings takes back what a run has announced and will not mail.
func withdrawWarnings(ctx context.Context, tx pgx.Tx, r run.Run) error {
	return queries(tx).warningsWithdraw(ctx, warningsWithdrawParams{Job: r.Job, RunID: r.ID})
}

// noteMailed starts the clocks of a period's warnings.
func noteMailed(ctx context.Context, tx pgx.Tx, p period, mailing uuid.UUID) error {
	for _, e := range p {
		if e.Counts[run.Expiring] == 0 {
			continue
		}
		err := queries(tx).warningsMailed(ctx, warningsMailedParams{Job: e.Job, RunID: e.ID, MailingID: mailing})
		if err != nil {
			return err
		}
	}
	return nil
}

// dateWarnings notes in the warnings of a run's mailings when their reports settled, so that those can be pruned.
func dateWarnings(ctx context.Context, db postgres.DB, runID int64) error {
	progress, err := delivery.TotalProgress(ctx, db, []int64{runID})
	if err != nil || len(progress.Mailings) == 0 {
		return err
	}
	_, err = db.Exec(ctx, fmt.Sprintf(dateWarningsSQL, warningCountsFrom), progress.Mailings)
	return err
}
