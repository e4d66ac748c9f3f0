package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nightjar-run/nightjar/internal/evidence"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// dayState is how far a day can be vouched for.
type dayState string

const (
	dayRead dayState = "read"
	// dayWithoutFile and dayCounted are read too: one is due no file, and of the other workers gave only counts.
	dayWithoutFile dayState = "read, no file due"
	dayCounted     dayState = "counts only"
	dayWithGap     dayState = "gap"
)

type dayLine struct {
	Date    schedule.Date `json:"date"`
	Account string        `json:"account"`
	State   dayState      `json:"state"`
	// These count the records that were read for the day. Batches are counted by file, so the first is nil for them.
	ProviderRecords *int64     `json:"provider_records"`
	InternalRecords int64      `json:"internal_records"`
	ReadAt          *time.Time `json:"read_at"`
}

type fileLine struct {
	// Date is the file's day, or for a batch the day whose run read it.
	Date    schedule.Date `json:"date"`
	Account string        `json:"account"`
	File    string        `json:"file"`
	Records int64         `json:"records"`
	LeftOut int64         `json:"left_out"`
	SHA256  string        `json:"sha256"`
}

// accountDays is what is known of one account's days.
type accountDays struct {
	*audit
	account  string
	stored   sources
	coverage coverage
	runs     []run.Run
	// unsettled has the dates that have unresolved records.
	unsettled map[schedule.Date]bool
}

// checkDays adds an account's days with their files and gaps.
func (a *audit) checkDays(ctx context.Context, account string, stored sources) error {
	runs, err := run.In(a.tx).Overlapping(ctx, a.spec.Name, account, a.start, a.end)
	if err != nil {
		return err
	}
	d := accountDays{audit: a, account: account, stored: stored, coverage: a.coverageOf(stored), runs: runs}
	unmatched, err := queries(a.tx).unmatchedDays(ctx, unmatchedDaysParams{Job: a.spec.Name, Account: account})
	if err != nil {
		return err
	}
	d.unsettled = map[schedule.Date]bool{}
	for _, row := range unmatched {
		d.unsettled[row.Date] = true
	}
	firstGap := len(a.gaps)
	for _, s := range stored.where(source.isFile, touching(a.start, a.end)) {
		a.files = append(a.files, fileLine{s.Date, account, s.Name, s.Records, s.LeftOut, s.Hash})
	}
	if err := d.checkFiles(); err != nil {
		return err
	}
	for _, s := range stored.where(source.isLedger, source.isLive, touching(a.start, a.end)) {
		if err := d.checkLedger(ctx, s); err != nil {
			return err
		}
	}
	for date := a.From; date <= a.To; date = date.Add(1) {
		line := d.checkDay(date)
		if slices.ContainsFunc(a.gaps[firstGap:], func(g evidence.Gap) bool { return g.Date == date }) {
			line.State = dayWithGap
		}
		if line.ReadAt != nil || slices.Contains(a.accounts, account) {
			a.days = append(a.days, line)
		}
	}
	return nil
}

// touching tests whether a source is for a stretch of time, or is a file that has records within it.
func touching(start, end time.Time) func(source) bool {
	return func(s source) bool {
		hasRecords := s.FirstAt != nil && s.FirstAt.Before(end) && !s.LastAt.Before(start)
		isFor := s.WindowStart.Before(end) && s.WindowEnd.After(start)
		return hasRecords || isFor && (!s.Batch || s.FirstAt == nil)
	}
}

func (d accountDays) addGap(date schedule.Date, why, command string) {
	d.gaps = append(d.gaps, evidence.Gap{Date: date, Account: d.account, Why: why, Command: command})
}

// command returns the command that reads a day, with any further flag.
func (d accountDays) command(date schedule.Date, flag string) string {
	if len(d.accounts) > 1 {
		flag = " --account " + d.account + flag
	}
	return fmt.Sprintf("reconcile %s --date %s%s", d.spec.Name, date, flag)
}

// laterDays is how long after a period a day's file is searched for rows of that period.
const laterDays = 31

// checkFiles adds a gap for each unread file that is for the period, or is for a later day and has rows of the period.
// A batch may have rows of any day, so it counts against the period's last.
func (d accountDays) checkFiles() error {
	if d.folder == nil {
		return nil
	}
	known := d.stored.known(d.From, d.To)
	for offset := 1; offset <= laterDays; offset++ {
		known.Days[d.To.Add(offset)] = true
	}
	unread, err := d.folder.Unread(d.account, known)
	for _, file := range unread {
		date := cmp.Or(file.Date, d.To)
		why := "the file " + file.Name + " is new or has changed, and has not been read"
		switch {
		case date <= d.To:
			d.addGap(date, why, d.command(date, " --again"))
		case !d.folder.MayStartBefore(file, d.end):
		case d.coverage.ledger[date]:
			d.addGap(d.To, why, d.command(date, " --again"))
		default:
			d.addGap(d.To, why, d.command(date, ""))
		}
	}
	return err
}

func (d accountDays) checkDay(date schedule.Date) dayLine {
	line := dayLine{Date: date, Account: d.account, State: dayRead}
	start, end := d.Zone.Day(date)
	near := d.stored.where(touching(start, end))
	own := near.where(func(s source) bool { return !s.Batch && s.Date == date })
	var providerRecords int64
	if !d.coverage.hasBatches() {
		line.ProviderRecords = &providerRecords
	}
	for _, s := range own {
		if s.isLedger() {
			line.InternalRecords += s.Records
		} else {
			providerRecords += s.Records
		}
		if line.ReadAt == nil || s.ReadAt.After(*line.ReadAt) {
			line.ReadAt = &s.ReadAt
		}
	}
	isFrozen := func(s source) bool { return s.isFrozen() && (s.Batch || s.Date == date) }
	switch {
	case len(own) == 0 && !slices.Contains(d.accounts, d.account): // The account had left the job.
	case end.After(d.now):
		d.addGap(date, "the day has not ended", "")
	case slices.ContainsFunc(near, isFrozen):
		d.addGap(date, "its records were pruned, or were stored without the ledger's side", d.command(date, " --again"))
	case !d.isRead(date, near):
		d.explainUnread(date)
	case len(own) > 0 && !slices.ContainsFunc(own, source.isLedger):
		line.State = dayCounted
	case d.folder != nil && !d.coverage.provider[date]:
		line.State = d.checkDayWithoutFile(date, near)
	}
	return line
}

// isRead reports whether a day has been read. Clients choose their own windows, so theirs must leave no moment out.
func (d accountDays) isRead(date schedule.Date, near sources) bool {
	if !d.provider.Traits().External {
		return d.coverage.ledger[date]
	}
	reached, end := d.Zone.Day(date)
	for _, s := range near {
		if !s.WindowStart.After(reached) {
			reached = schedule.Later(reached, s.WindowEnd)
		}
	}
	return !reached.Before(end)
}

func (d accountDays) explainUnread(date schedule.Date) {
	for _, r := range slices.Backward(d.runs) {
		switch {
		case r.Date != date || r.Replaced:
			continue
		case r.State == run.Held:
			d.addGap(date, "its run is held", "nightjar runs resume "+r.Key)
		case r.State == run.Open:
			d.addGap(date, "its run has not ended", d.command(date, ""))
		case r.State == run.Cancelled:
			d.addGap(date, "its run was cancelled", d.command(date, " --again"))
		default:
			continue
		}
		return
	}
	d.addGap(date, "it has not been read", d.command(date, ""))
}

func (d accountDays) checkDayWithoutFile(date schedule.Date, near sources) dayState {
	hasBatches := d.coverage.hasBatches()
	switch {
	case !hasBatches && d.Provider.Days.Has(date):
		d.addGap(date, "its run was cancelled, and it has no file; for a holiday, add one that has only the header",
			d.command(date, " --again"))
	case !d.coverage.hasPartnersOf(internalSide, date):
		d.addGap(date, "its payments may be in a file that has not been read yet", "reconcile "+d.spec.Name)
	case hasBatches && d.unsettled[date] && !slices.ContainsFunc(near, source.isFile):
		d.addGap(date, "no batch spans it, and its payments have no partners; add the batch, or resolve them",
			"nightjar differences --from "+string(date)+" --to "+string(date))
	case hasBatches:
		return dayRead
	}
	return dayWithoutFile
}
