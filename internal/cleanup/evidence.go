package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/cleanup/undo"
	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/evidence"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

type dayLine struct {
	Date schedule.Date `json:"date"`
	// State is that of the day's last run, and Cutoff is that run's.
	State     string     `json:"state"`
	Cutoff    *time.Time `json:"cutoff"`
	Removed   int64      `json:"removed"`
	Kept      int64      `json:"kept"`
	KeptWhy   string     `json:"kept_why"`
	Remaining *int64     `json:"remaining"`
	// These count the reports to accounts and the operators' summary.
	Reports     int64 `json:"reports"`
	ReportsSent int64 `json:"reports_sent"`
}

type tableLine struct {
	Date    schedule.Date `json:"date"`
	Table   string        `json:"table"`
	Removed int64         `json:"removed"`
}

// ruleLine is a setting as it was from some run on. Its text is empty if it has been taken away.
type ruleLine struct {
	Since   string `json:"since"`
	Setting string `json:"setting"`
	Text    string `json:"text"`
}

type copiesLine struct {
	Date      schedule.Date `json:"date"`
	Kept      int64         `json:"rows_kept"`
	KeptUntil *time.Time    `json:"kept_until"`
	Purged    int64         `json:"rows_purged"`
	PurgedAt  *time.Time    `json:"purged_at"`
}

type overdueLine struct {
	Table  string    `json:"table"`
	Rule   string    `json:"rule"`
	Cutoff time.Time `json:"cutoff"`
	Rows   int64     `json:"rows"`
	// Waiting rows match too, and are not overdue until their warning is old enough.
	Waiting int64 `json:"awaiting_warning"`
}

// audit gathers the evidence for a period, from one snapshot of the database.
type audit struct {
	*Bound
	evidence.Request
	tx  pgx.Tx
	now time.Time
	// completed is the job's latest run that has done all its work, if it has one.
	completed *run.Run

	gaps   []evidence.Gap
	days   []dayLine
	tables []tableLine
}

// Evidence shows what the job has removed on each day of a period, and counts afresh what is still overdue.
func (j *Job) Evidence(ctx context.Context, pool *postgres.Pool, request evidence.Request) (*evidence.Report, error) {
	if request.Account != "" {
		return nil, failure.InArgument("--account", "is for reconcile jobs; a cleanup's evidence is of its whole table")
	}
	b := &Bound{Job: j, pool: pool}
	var made *evidence.Report
	err := b.read(ctx, func(tx pgx.Tx) (err error) {
		made, err = (&audit{Bound: b, Request: request, tx: tx}).report(ctx)
		return err
	})
	return made, err
}

func (a *audit) report(ctx context.Context) (_ *evidence.Report, err error) {
	store := run.In(a.tx)
	name := a.spec.Name
	a.now, err = postgres.Now(ctx, a.tx)
	runs, runsErr := store.Between(ctx, name, a.From, a.To)
	completed, completedErr := store.LastCompleted(ctx, name)
	journal, journalErr := store.Journal(ctx, name, a.Zone, a.From, a.To)
	stock, stockErr := undo.InStock(ctx, a.tx, name)
	if err := cmp.Or(err, runsErr, completedErr, journalErr, stockErr); err != nil {
		return nil, err
	}
	a.completed = completed
	byDate := map[schedule.Date][]run.Run{}
	for _, r := range slices.Backward(runs) {
		byDate[r.Date] = append(byDate[r.Date], r)
	}
	for date := a.From; date <= a.To; date = date.Add(1) {
		if err := a.addDay(ctx, date, byDate[date]); err != nil {
			return nil, err
		}
	}
	overdue, err := a.countOverdue(ctx)
	copies := a.copiesLines(stock, journal)
	decisions := slices.DeleteFunc(journal, func(e run.Entry) bool { return e.Action == run.ActionPurge })
	return &evidence.Report{Job: name, Request: a.Request, MadeAt: a.now, Gaps: a.gaps, Sections: []evidence.Section{
		evidence.NewSection("rules", "The rule, and each change to it", ruleLines(runs)),
		evidence.NewSection("days", "Days", a.days),
		evidence.NewSection("tables", "Rows removed, by table", a.tables),
		evidence.NewSection("decisions", "Decisions", decisions),
		evidence.NewSection("copies", "Undo copies", copies),
		evidence.NewSection("overdue", "Rows that are overdue now", []overdueLine{overdue}),
	}}, err
}

// addDay takes a date's runs, newest first.
func (a *audit) addDay(ctx context.Context, date schedule.Date, runs []run.Run) (err error) {
	line := dayLine{Date: date, State: "not run"}
	if len(runs) == 0 && a.OnOrAfter(date) != date {
		return nil // The job is not scheduled on it.
	}
	for i := range runs {
		runs[i].Counts, err = run.CountsOf(ctx, a.tx, runs[i])
		if err != nil {
			return err
		}
	}
	counts := run.Total(runs)
	line.Removed = counts[run.Removed]
	line.Kept, _ = counts.Kept()
	if remaining, counted := counts[run.Remaining]; counted {
		line.Remaining = &remaining
	}
	if len(runs) > 0 {
		line.State = string(runs[0].State)
		line.Cutoff = new(runs[0].ScheduledAt.UTC())
	}
	if line.Kept > 0 {
		line.KeptWhy = strings.TrimSuffix(counts.KeptReasons()+": "+runs[0].Cause, ": ")
	}
	tables := counts.Tables()
	for _, table := range slices.Sorted(maps.Keys(tables)) {
		a.tables = append(a.tables, tableLine{date, table, tables[table]})
	}
	a.judge(&line, runs)
	mails, err := delivery.TotalProgress(ctx, a.tx, run.IDs(runs))
	line.Reports = mails.Expected
	line.ReportsSent = mails.Sent
	a.days = append(a.days, line)
	return err
}

// judge adds a gap for a day whose work has not been done, by its own last run or by a later one.
func (a *audit) judge(line *dayLine, runs []run.Run) {
	gap := evidence.Gap{Date: line.Date, Command: "cleanup " + a.spec.Name}
	isDone := func(r run.Run) bool { return r.State == run.Finished || r.State == run.Delivering }
	switch {
	case len(runs) > 0 && isDone(runs[0]):
		return
	case a.completed != nil && a.completed.Date > line.Date:
		line.State += ", made good later"
		return
	case len(runs) == 0 && line.Date > a.Latest(a.now).Date:
		gap.Why = "its run is not due yet"
		gap.Command = ""
	case len(runs) == 0 || runs[0].State == run.Skipped:
		gap.Why = "it has had no run, and no later run has made that good"
	case runs[0].State == run.Held:
		gap.Why = "its run is held"
		gap.Command = "nightjar runs resume " + runs[0].Key
	case runs[0].State == run.Cancelled:
		gap.Why = "its run was cancelled, and no later run has made that good"
		gap.Command += " --again"
	default:
		gap.Why = "its run has not ended"
	}
	a.gaps = append(a.gaps, gap)
}

// countOverdue counts the rows that today's rule matches at the period's last cutoff.
func (a *audit) countOverdue(ctx context.Context) (overdueLine, error) {
	_, end := a.Zone.Day(a.To)
	last := a.Latest(time.Unix(min(end.Unix()-1, a.now.Unix()), 0))
	s, err := a.describe(ctx, a.tx, last.At)
	if err != nil {
		return overdueLine{}, err
	}
	line := overdueLine{Table: s.table.Name, Rule: a.Where.String(), Cutoff: last.At.UTC()}
	s.promise.asOf = last.At
	if err := a.tx.QueryRow(ctx, s.from("count(*)", s.where())).Scan(&line.Rows); err != nil {
		return line, a.blame("where", err)
	}
	waiting, err := s.countWaiting(ctx, a.tx)
	if err != nil {
		return line, a.blame("warn_before", err)
	}
	line.Waiting = waiting.rows
	if line.Rows > 0 {
		a.gaps = append(a.gaps, evidence.Gap{
			Date: max(last.Date, a.From), Why: report.Count(line.Rows, "row") + " still overdue",
			Command: fmt.Sprintf("cleanup %s --again", a.spec.Name),
		})
	}
	return line, nil
}

// ruleLines takes runs oldest first.
func ruleLines(runs []run.Run) (lines []ruleLine) {
	current := run.RuleText{}
	for _, r := range runs {
		text := r.RuleText
		if len(text) == 0 || r.State == run.Skipped { // Runs of schema 1 have no text.
			continue
		}
		settings := slices.AppendSeq(slices.Collect(maps.Keys(text)), maps.Keys(current))
		for _, setting := range slices.Compact(slices.Sorted(slices.Values(settings))) {
			if text[setting] != current[setting] {
				lines = append(lines, ruleLine{r.Key, setting, text[setting]})
			}
		}
		current = text
	}
	return lines
}

// purgeLeeway is how long copies may outlast their time before that is a gap. Pruning comes round each minute.
const purgeLeeway = 10 * time.Minute

func (a *audit) copiesLines(stock []undo.Stock, journal []run.Entry) (lines []copiesLine) {
	for _, day := range a.days {
		line := copiesLine{Date: day.Date}
		if at := slices.IndexFunc(stock, func(s undo.Stock) bool { return s.Date == day.Date }); at >= 0 {
			line.Kept = stock[at].Rows
			line.KeptUntil = new(stock[at].Until.UTC())
		}
		if line.Kept > 0 && a.now.Sub(*line.KeptUntil) > purgeLeeway {
			a.gaps = append(
				a.gaps, evidence.Gap{Date: day.Date, Why: "its undo copies are past their time", Command: "clock"},
			)
		}
		for _, e := range journal {
			if e.Date == day.Date && e.Action.Purges() {
				line.Purged += e.Rows
				if line.PurgedAt == nil || e.At.After(*line.PurgedAt) {
					line.PurgedAt = &e.At
				}
			}
		}
		if line.Kept+line.Purged > 0 {
			lines = append(lines, line)
		}
	}
	return lines
}
