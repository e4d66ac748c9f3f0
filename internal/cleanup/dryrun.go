package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/cleanup/family"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Preview is what a run would do.
type Preview struct {
	Key        string        `json:"key"`
	Job        string        `json:"job"`
	Date       schedule.Date `json:"date"`
	Cutoff     time.Time     `json:"cutoff"`
	Table      string        `json:"table"`
	Verb       string        `json:"verb"`
	Rows       int64         `json:"rows"`
	Candidates int64         `json:"candidates"`
	Backlog    int64         `json:"backlog"`
	Expiring   int64         `json:"expiring"`
	// AwaitingWarning counts the rows that match and whose warning is not old enough. RemovalDate is the first date
	// that the expiring rows would be announced for.
	AwaitingWarning int64         `json:"awaiting_warning"`
	RemovalDate     schedule.Date `json:"removal_date,omitempty"`
	Hold            string        `json:"hold"`
	// Judged is the number of rows that the guard goes by, and that an approval covers.
	Judged int64 `json:"-"`
	// Zones are those in which a row must match as well as in UTC, because the rule reads a time that has no zone.
	Zones    []string  `json:"zones,omitempty"`
	Labels   []string  `json:"labels"`
	Cascades []Cascade `json:"cascades"`
	// Children is the setting that would let the rows go which other tables refer to, if the job's own does not.
	Children string `json:"children,omitempty"`
	// Partitions would be dropped.
	Partitions  []string        `json:"partitions,omitempty"`
	Accounts    int64           `json:"accounts"`
	Largest     []report.Figure `json:"largest"`
	Unreachable report.Accounts `json:"accounts_without_recipient"`
	Reports     int64           `json:"reports"`
	// TooSlow says so if mail.rate cannot carry the reports within the deadline.
	TooSlow string `json:"too_slow,omitempty"`
	// Email is nil if no account would get one. If one was asked for, NoEmail then says why.
	Email   *Email `json:"email"`
	NoEmail string `json:"no_email,omitempty"`
}

func (p *Preview) run() run.Run {
	return run.Run{Job: p.Job, Date: p.Date, ScheduledAt: p.Cutoff, Revision: 1}
}

// Cascade is what a delete would do to another table.
type Cascade struct {
	Table      string `json:"table"`
	Constraint string `json:"constraint"`
	Effect     string `json:"effect"`
	// Rows is nil if this role may not count them.
	Rows *int64 `json:"rows"`
}

// Trial says which run is to be previewed.
type Trial struct {
	schedule.Occurrence
	NoReports, NoWarnings bool
	// MailOf is the account whose mail to render. If it is empty, that is the largest account which would get one.
	MailOf string
}

// TrialOf returns the trial of a run that exists.
func TrialOf(r run.Run) Trial {
	o := schedule.Occurrence{Date: r.Date, At: r.ScheduledAt}
	return Trial{Occurrence: o, NoReports: r.Quiet, NoWarnings: r.WaivesWarnings}
}

// previewing is the work of a dry run.
type previewing struct {
	statements
	Trial
	tx pgx.Tx
	p  *Preview
	// announced is empty if the run would warn nobody.
	announced []announcement
}

// DryRun reads what an occurrence's run would do. It needs no right to write, and Nightjar's schema need not exist. If
// the run would be refused for its cascades, DryRun returns the preview together with that error.
func (j *Job) DryRun(ctx context.Context, pool *postgres.Pool, trial Trial) (preview *Preview, err error) {
	b := &Bound{Job: j, pool: pool}
	err = b.read(ctx, func(tx pgx.Tx) error {
		s, err := b.describe(ctx, tx, trial.At)
		if err != nil {
			return err
		}
		if err := s.checkSQL(ctx, tx, false); err != nil {
			return err
		}
		v := previewing{statements: s, Trial: trial, tx: tx, p: &Preview{
			Key: j.spec.Key(trial.Occurrence, ""), Job: j.spec.Name, Date: trial.Date, Cutoff: trial.At,
			Table: s.table.Name, Verb: j.Verb, Zones: s.zones,
		}}
		if err := v.previewWarnings(ctx); err != nil {
			return s.blame("warn_before", err)
		}
		steps := []func(context.Context) error{
			v.previewRows, v.previewPartitions, v.previewCascades, v.previewAccounts, v.previewEmail,
		}
		for _, step := range steps {
			if err := step(ctx); err != nil {
				return s.blame("where", err)
			}
		}
		preview = v.p
		return s.checkCascades(ctx, tx)
	})
	return preview, err
}

func (v *previewing) previewWarnings(ctx context.Context) error {
	if !v.warns() {
		return nil
	}
	now, err := postgres.Now(ctx, v.tx)
	if err != nil {
		return err
	}
	stored, err := queries(v.tx).warningsAreStored(ctx)
	v.promise = promise{asOf: schedule.Later(now, v.cutoff), waived: v.NoWarnings, noneStored: !stored}
	if err != nil || v.NoReports {
		return err
	}
	v.announced = v.announcements(v.lookAhead(v.Occurrence, now))
	for _, a := range v.announced {
		var rows int64
		if err := v.tx.QueryRow(ctx, v.from("count(*)", a.condition)).Scan(&rows); err != nil {
			return err
		}
		v.p.Expiring += rows
		if rows > 0 {
			v.p.RemovalDate = cmp.Or(v.p.RemovalDate, a.date)
		}
	}
	return nil
}

// planned is true of the rows that a plan would take on.
func (s statements) planned() string {
	if s.MaxRows == 0 {
		return s.where()
	}
	order := s.order(s.planAddressing())
	return fmt.Sprintf("(%s) IN (%s ORDER BY %[1]s LIMIT %[3]d)", order, s.from(order, s.where()), s.MaxRows)
}

func (v *previewing) previewRows(ctx context.Context) error {
	p := v.p
	query := fmt.Sprintf("SELECT (%s), (%s)", v.from("count(*)", "true"), v.from("count(*)", v.where()))
	if err := v.tx.QueryRow(ctx, query).Scan(&p.Rows, &p.Candidates); err != nil {
		return err
	}
	waiting, err := v.countWaiting(ctx, v.tx)
	if err != nil {
		return err
	}
	p.AwaitingWarning = waiting.rows
	p.Judged = p.Candidates
	if len(v.announced) > 0 && v.isLastOfDay(p.run()) {
		p.Judged += waiting.unannounced
	}
	if v.MaxRows > 0 && p.Candidates > v.MaxRows {
		p.Candidates, p.Backlog = v.MaxRows, p.Candidates-v.MaxRows
	}
	shown := v.planned()
	if p.Candidates == 0 { // The rows that wait show best what the rule picks.
		shown = v.matches()
	}
	p.Labels, _, err = v.firstLabels(ctx, v.order(v.planAddressing()), shown)
	if err != nil {
		return err
	}
	verdict, err := v.guard(ctx, v.tx, p.run(), p.Judged, 0)
	p.Hold = verdict.hold
	return err
}

func (v *previewing) firstLabels(
	ctx context.Context, order, condition string, args ...any,
) (labels []string, links []mail.Link, err error) {
	query := v.from(v.label()+", coalesce("+v.link()+", '')", condition, v.label()+" IS NOT NULL")
	rows, _ := v.tx.Query(ctx, fmt.Sprintf("%s ORDER BY %s LIMIT %d", query, order, report.MaxLabels), args...)
	var label, link string
	labels = []string{}
	_, err = pgx.ForEachRow(rows, []any{&label, &link}, func() error {
		labels = append(labels, mail.OneLine(label, 200))
		links = append(links, mail.Link(link))
		return nil
	})
	return labels, links, err
}

func (v *previewing) previewPartitions(ctx context.Context) error {
	expired, err := v.expiredPartitions(ctx, v.tx, cmp.Or(v.MaxRows, unlimited))
	for _, e := range expired {
		v.p.Partitions = append(v.p.Partitions, e.Name)
	}
	return err
}

func (v *previewing) previewCascades(ctx context.Context) error {
	if !v.Set.Empty() {
		return nil
	}
	planned := selection{sql: v.planned(), addressing: v.planAddressing()}
	for _, r := range v.table.References {
		c := Cascade{Table: r.Child, Constraint: r.Constraint, Effect: effectOf(r)}
		err := postgres.Trial(ctx, v.tx, func(tx pgx.Tx) error {
			return tx.QueryRow(ctx, "SELECT count(*) "+v.tiedTo(planned, r)).Scan(&c.Rows)
		})
		if err != nil && !postgres.Is(err, "42501") {
			return err
		}
		v.p.Cascades = append(v.p.Cascades, c)
	}
	suggested, err := v.table.Suggested(ctx, v.tx, "")
	if err == nil && !slices.Equal(suggested.Children(), v.table.Children()) {
		v.p.Children = "children = " + tomlList(suggested.Children())
	}
	return err
}

func effectOf(r *family.Reference) string {
	switch {
	case r.Own && r.Keeps():
		return "would keep their parents, unless they match too"
	case r.Keeps():
		return "would keep their parents, unless they go first"
	case r.Takes():
		return "would be deleted too"
	}
	return "would lose their reference"
}
