package reconcile

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/mailing"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// largestInDigest is how many differences a digest names.
const largestInDigest = 10

// news is what a run has for its digest beyond its counts.
type news struct {
	// Changed has the earlier dates on which the run has changed either side, in order.
	Changed []schedule.Date `json:"changed,omitempty"`
}

func (n *news) add(date schedule.Date) {
	if at, found := slices.BinarySearch(n.Changed, date); !found {
		n.Changed = slices.Insert(n.Changed, at, date)
	}
}

// period is the runs of one date that operators have not heard of.
type period = mailing.Period[news]

func (j *Job) hasOperators() bool { return j.mail != nil && len(j.mail.Operators) > 0 }

func (b *Bound) digests() mailing.Mail[news] {
	return mailing.Mail[news]{Kind: report.KindDigest, Job: b.spec.Name, Over: b.isOver, Write: b.writeDigest}
}

func periodOf(r run.Run) string { return r.Job + " " + string(r.Date) }

func (b *Bound) oweDigest(ctx context.Context, tx pgx.Tx, r run.Run, n news) error {
	if !b.hasOperators() {
		return nil
	}
	return b.digests().Owe(ctx, tx, r, periodOf(r), r.OpenedAt, n)
}

// digestIfLast is the finalizer's way to the digest. It reads the whole date only if this may be its last run, so that
// a date of many accounts is read once.
func (b *Bound) digestIfLast(ctx context.Context, tx pgx.Tx, r run.Run, n news) error {
	if !b.hasOperators() {
		return nil
	}
	if err := b.digests().Lock(ctx, tx, periodOf(r)); err != nil {
		return err
	}
	if err := b.oweDigest(ctx, tx, r, n); err != nil { // A digest may have gone out while the run was unfinished.
		return err
	}
	open, err := run.In(tx).AnyOpenFrom(ctx, r.Job, r.Date)
	if err != nil || open {
		return err
	}
	runs, err := run.In(tx).CountOnDate(ctx, r.Job, r.Date)
	if err != nil {
		return err
	}
	mailed, err := delivery.Mailed(ctx, tx, r.Job, report.KindDigest, r.Date)
	if err != nil || !mailed && runs < int64(len(b.accounts)) {
		return err
	}
	return b.digests().Close(ctx, tx, periodOf(r))
}

// SendDigests binds the job and enqueues the digests that are due.
func (j *Job) SendDigests(ctx context.Context, pool *postgres.Pool) error {
	b, err := j.bindTo(ctx, pool)
	if err != nil {
		return err
	}
	return b.sendDigests(ctx)
}

// sendDigests enqueues the digests that no finalizer has: those of a backfill, and of dates that did not finish.
func (b *Bound) sendDigests(ctx context.Context) error { return b.digests().CloseDue(ctx, b.pool) }

// Unreported reports whether a digest can be written and has not been. It reads the accounts only if that depends on
// them.
func (j *Job) Unreported(ctx context.Context, pool *postgres.Pool) (bool, error) {
	b := &Bound{Job: j, pool: pool}
	digests := b.digests()
	digests.Over = func(ctx context.Context, db postgres.DB, p period) (_ bool, err error) {
		if b.accounts == nil {
			b.accounts, err = j.readAccounts(ctx, pool)
		}
		if err != nil {
			return false, err
		}
		return b.isOver(ctx, db, p)
	}
	due, err := digests.Due(ctx, pool)
	return len(due) > 0, err
}

// isOver reports whether a date has no more runs to wait for, or has passed its deadline.
func (b *Bound) isOver(ctx context.Context, db postgres.DB, p period) (bool, error) {
	waiting, err := b.awaitsRuns(ctx, db, p)
	if err != nil || !waiting {
		return true, err
	}
	start := slices.MinFunc(p, func(a, b mailing.Entry[news]) int { return a.OwedAt.Compare(b.OwedAt) }).OwedAt
	for _, e := range p {
		start = schedule.Later(start, schedule.Later(e.ScheduledAt, e.OpenedAt))
	}
	now, err := postgres.Now(ctx, db)
	return now.Sub(start) >= b.Deadline.Duration, err
}

// awaitsRuns is true while a run of the date is open. Later dates count too, since they may bring the partners of
// records that the digest would call differences. The date's first digest also waits for accounts that have no run,
// and for any figures at all if every run is held.
func (b *Bound) awaitsRuns(ctx context.Context, db postgres.DB, p period) (bool, error) {
	date := p[0].Date
	open, err := run.In(db).AnyOpenFrom(ctx, b.spec.Name, date)
	if err != nil || open {
		return open, err
	}
	mailed, err := delivery.Mailed(ctx, db, b.spec.Name, report.KindDigest, date)
	if err != nil || mailed || !b.hasOperators() {
		return false, err
	}
	runs, err := run.In(db).OnDate(ctx, b.spec.Name, date)
	allHeld := !slices.ContainsFunc(runs, func(r run.Run) bool { return r.State != run.Held })
	return allHeld || len(withoutRun(b.accounts, runs)) > 0, err
}

func (b *Bound) writeDigest(ctx context.Context, tx pgx.Tx, p period) (err error) {
	if !b.hasOperators() {
		return nil
	}
	date := p[0].Date
	d := new(report.Digest)
	d.Further, err = delivery.Mailed(ctx, tx, b.spec.Name, report.KindDigest, date)
	if err != nil {
		return err
	}
	if err := b.addRuns(ctx, tx, d, p); err != nil {
		return err
	}
	if err := b.addDifferences(ctx, tx, d); err != nil {
		return err
	}
	// The digest counts among the reports of the run that was finalized last.
	last := slices.MaxFunc(p, func(a, b mailing.Entry[news]) int {
		return cmp.Or(a.FinalizedAt, new(time.Time)).Compare(*cmp.Or(b.FinalizedAt, new(time.Time)))
	})
	data := report.Data{Job: b.spec.Name, Date: date, Digest: d}
	m := period{last}.Mailing(report.KindDigest, report.Default(report.KindDigest), data)
	return b.mail.Envelope().TellOperators(ctx, tx, m)
}

// addRuns gives the digest the figures of the period's runs, and the accounts that have not finished the date.
func (b *Bound) addRuns(ctx context.Context, tx pgx.Tx, d *report.Digest, p period) error {
	runs, err := run.In(tx).OnDate(ctx, b.spec.Name, p[0].Date)
	if err != nil {
		return err
	}
	d.Unfinished = withoutRun(b.accounts, runs)
	for _, r := range runs {
		if !r.Replaced && (r.Unfinalized() || r.State == run.Cancelled) {
			d.Unfinished = append(d.Unfinished, r.Account)
		}
	}
	accounts := slices.Clone(d.Unfinished)
	current := slices.DeleteFunc(p.Runs(), func(r run.Run) bool { return r.Replaced || r.Unfinalized() })
	for _, r := range current {
		d.Matched += r.Counts[run.Matched]
		d.LeftOut += r.Counts[countLeftOut]
		if missing := (Kind{}).Summarize(r).Missing; missing != "" {
			d.Missing = append(d.Missing, missing)
		}
		accounts = append(accounts, r.Account)
	}
	slices.Sort(accounts)
	d.Accounts = int64(len(slices.Compact(accounts)))
	var all news
	for _, e := range p {
		for _, date := range e.Terms.Changed {
			all.add(date)
		}
	}
	d.Changed = all.Changed
	d.Totals, err = totalsOfRuns(ctx, tx, b.spec.Name, current)
	return err
}

// addDifferences gives the digest the job's differences, of any date.
func (b *Bound) addDifferences(ctx context.Context, tx pgx.Tx, d *report.Digest) error {
	counts, err := queries(tx).differenceCounts(ctx, b.spec.Name)
	if err != nil {
		return err
	}
	for _, c := range counts {
		if c.Type == "" {
			d.Waiting = c.Records
			continue
		}
		d.Open += c.Records
		d.ByType = append(d.ByType, report.Figure{Name: c.Type, Count: c.Records})
	}
	never := time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	largest, err := queries(tx).differencesLargest(ctx,
		differencesLargestParams{Job: b.spec.Name, Finish: never, Most: largestInDigest})
	for _, row := range largest {
		d.Largest = append(d.Largest, differenceListRow(row).difference().brief())
	}
	return err
}
