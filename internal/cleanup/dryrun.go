package cleanup

import (
	"context"
	"fmt"
	"hash/maphash"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Preview is what a run would do.
type Preview struct {
	Job        string        `json:"job"`
	Date       schedule.Date `json:"date"`
	Cutoff     time.Time     `json:"cutoff"`
	Table      string        `json:"table"`
	Verb       string        `json:"verb"`
	Rows       int64         `json:"rows"`
	Candidates int64         `json:"candidates"`
	Backlog    int64         `json:"backlog"`
	Expiring   int64         `json:"expiring"`
	Hold       string        `json:"hold"`
	// Zones are those in which a row must match as well as in UTC, because the rule reads a time that has no zone.
	Zones       []string        `json:"zones,omitempty"`
	Labels      []string        `json:"labels"`
	Cascades    []Cascade       `json:"cascades"`
	Accounts    int64           `json:"accounts"`
	Largest     []report.Figure `json:"largest"`
	Unreachable report.Accounts `json:"accounts_without_recipient"`
	Email       *Email          `json:"email"`
}

// Cascade is what a delete would do to another table.
type Cascade struct {
	Table      string `json:"table"`
	Constraint string `json:"constraint"`
	Effect     string `json:"effect"`
	// Rows is nil if this role may not count them.
	Rows *int64 `json:"rows"`
}

// Email is a rendered report.
type Email struct {
	Account string `json:"account"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
	HTML    string `json:"html"`
}

// DryRun reads what the run for a date would do. It needs neither Nightjar's schema nor any right to write. If the
// run would be refused for its cascades, DryRun returns the preview together with that error.
func (j *Job) DryRun(ctx context.Context, pool *pgxpool.Pool, date schedule.Date) (preview *Preview, err error) {
	s := statements{&Bound{Job: j, pool: pool}, j.At(date)}
	err = postgres.Tx(ctx, pool, j.scanLimits(true), func(tx pgx.Tx) error {
		if err := s.checkSQL(ctx, tx, false); err != nil {
			return err
		}
		p := &Preview{Job: j.spec.Name, Date: date, Cutoff: s.cutoff, Table: s.table.name, Verb: j.Verb, Zones: s.zones}
		for _, step := range []func(context.Context, pgx.Tx, *Preview) error{s.previewRows, s.previewCascades, s.previewAccounts, s.previewEmail} {
			if err := step(ctx, tx, p); err != nil {
				return s.blame("where", err)
			}
		}
		preview = p
		return s.checkCascades(ctx, tx, s.table)
	})
	return preview, err
}

// planned is true of the rows that a plan would take on.
func (s statements) planned() string {
	if s.MaxRows == 0 {
		return s.where()
	}
	return fmt.Sprintf("(%s) IN (%s ORDER BY %[1]s LIMIT %[3]d)", s.key(), s.from(s.key(), s.where()), s.MaxRows)
}

func (s statements) previewRows(ctx context.Context, tx pgx.Tx, p *Preview) error {
	expiring := "0"
	if s.WarnBefore.Duration > 0 {
		expiring = s.from("count(*)", s.expiring())
	}
	err := tx.QueryRow(ctx, fmt.Sprintf("SELECT (%s), (%s), (%s)", s.from("count(*)", "true"), s.from("count(*)", s.where()), expiring)).
		Scan(&p.Rows, &p.Candidates, &p.Expiring)
	if err != nil {
		return err
	}
	if s.MaxRows > 0 && p.Candidates > s.MaxRows {
		p.Candidates, p.Backlog = s.MaxRows, p.Candidates-s.MaxRows
	}
	if p.Labels, err = s.firstLabels(ctx, tx, s.planned()); err != nil {
		return err
	}
	verdict, err := s.guard(ctx, tx, p.Date, p.Candidates+p.Backlog)
	p.Hold = verdict.hold
	return err
}

func (s statements) firstLabels(ctx context.Context, tx pgx.Tx, condition string, args ...any) ([]string, error) {
	rows, _ := tx.Query(ctx, fmt.Sprintf("%s ORDER BY %s LIMIT %d",
		s.from(s.label(), condition, s.label()+" IS NOT NULL"), s.key(), report.MaxLabels), args...)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
		return mail.OneLine(string(row.RawValues()[0]), 200), nil
	})
}

// children selects from the rows that a foreign key ties to the planned ones.
func (s statements) children(r *reference, columns string) string {
	parents := s.from(strings.Join(r.ParentColumns, ", "), s.planned())
	if r.via != nil {
		parents = s.children(r.via, strings.Join(r.ParentColumns, ", "))
	}
	return fmt.Sprintf("SELECT %s FROM %s WHERE (%s) IN (%s)", columns, r.Child, strings.Join(r.Columns, ", "), parents)
}

func (s statements) previewCascades(ctx context.Context, tx pgx.Tx, p *Preview) error {
	if !s.Set.Empty() {
		return nil
	}
	for _, r := range s.table.references {
		c := Cascade{Table: r.Child, Constraint: r.Constraint, Effect: "would keep their parents, unless `before` removes them"}
		if r.cascades() {
			c.Effect = "would be deleted too"
		} else if r.changes() {
			c.Effect = "would lose their reference"
		}
		err := pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return tx.QueryRow(ctx, s.children(r, "count(*)")).Scan(&c.Rows) })
		if err != nil && !postgres.Is(err, "42501") {
			return err
		}
		p.Cascades = append(p.Cascades, c)
	}
	return nil
}

func (s statements) previewAccounts(ctx context.Context, tx pgx.Tx, p *Preview) error {
	if s.Account.Empty() {
		return nil
	}
	seed, reachable := maphash.MakeSeed(), map[uint64]struct{}{}
	nothing := func() error { return nil }
	if !s.Recipients.Empty() {
		query := fmt.Sprintf("SELECT * FROM (%s) AS r (account) WHERE account IN (%s)", s.recipients(), s.from(s.account(), s.planned()))
		err := postgres.Stream(ctx, tx, query, nil, chunk, func(rows pgx.Rows) error {
			if values := rows.RawValues(); len(values[0]) > 0 && recipient(values).Email != "" {
				reachable[maphash.Bytes(seed, values[0])] = struct{}{}
			}
			return nil
		}, nothing)
		if err != nil {
			return s.blame("recipients", err)
		}
	}
	query := s.from(s.account()+", count(*)", s.planned()) + " GROUP BY 1 ORDER BY 2 DESC, 1"
	return postgres.Stream(ctx, tx, query, nil, chunk, func(rows pgx.Rows) error {
		var account report.Figure
		err := rows.Scan(&account.Name, &account.Count)
		_, ok := reachable[maphash.String(seed, account.Name)]
		if ok && p.Email == nil {
			p.Email = &Email{Account: account.Name}
		}
		if account.Name == "" {
			account.Name = "(no account)"
		} else {
			p.Accounts++
		}
		if len(p.Largest) < 5 {
			p.Largest = append(p.Largest, account)
		}
		if !ok && !s.Recipients.Empty() {
			if p.Unreachable.Count++; p.Unreachable.Count <= maxNamed {
				p.Unreachable.First = append(p.Unreachable.First, account.Name)
			}
		}
		return err
	}, nothing)
}

// previewEmail renders the report of the largest account that would get one.
func (s statements) previewEmail(ctx context.Context, tx pgx.Tx, p *Preview) (err error) {
	if p.Email == nil {
		return nil
	}
	data := s.shared(run.Run{Date: p.Date})
	data.Account = p.Email.Account
	section := func(condition string, count *int64, labels *[]string) {
		condition += " AND " + s.account() + " = $1"
		if err == nil {
			err = tx.QueryRow(ctx, s.from("count(*)", condition), data.Account).Scan(count)
		}
		if err == nil {
			*labels, err = s.firstLabels(ctx, tx, condition, data.Account)
		}
	}
	if section(s.planned(), &data.Removed, &data.Labels); s.WarnBefore.Duration > 0 {
		section(s.expiring(), &data.Expiring, &data.ExpiringLabels)
	}
	if err != nil {
		return err
	}
	var m mail.Message
	renderer, err := report.Compile(s.Template)
	if err == nil {
		err = renderer.Render(&data, &m)
	}
	p.Email.Subject, p.Email.Text, p.Email.HTML = m.Subject, m.Text, m.HTML
	return err
}
