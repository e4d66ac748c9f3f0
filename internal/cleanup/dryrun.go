package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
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
	Hold       string        `json:"hold"`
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
	Email       *Email          `json:"email"`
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

// Email is a rendered report.
type Email struct {
	Account string `json:"account"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
	HTML    string `json:"html"`
}

// DryRun reads what an occurrence's run would do. It needs neither Nightjar's schema nor any right to write. If the
// run would be refused for its cascades, DryRun returns the preview together with that error.
func (j *Job) DryRun(ctx context.Context, pool *postgres.Pool, o schedule.Occurrence) (preview *Preview, err error) {
	b := &Bound{Job: j, pool: pool}
	err = b.read(ctx, func(tx pgx.Tx) error {
		s, err := b.describe(ctx, tx, o.At)
		if err != nil {
			return err
		}
		if err := s.checkSQL(ctx, tx, false); err != nil {
			return err
		}
		p := &Preview{
			Key: j.spec.Key(o, ""), Job: j.spec.Name, Date: o.Date, Cutoff: o.At, Table: s.table.Name, Verb: j.Verb,
			Zones: s.zones,
		}
		steps := []func(context.Context, pgx.Tx, *Preview) error{
			s.previewRows, s.previewPartitions, s.previewCascades, s.previewAccounts, s.previewEmail,
		}
		for _, step := range steps {
			if err := step(ctx, tx, p); err != nil {
				return s.blame("where", err)
			}
		}
		preview = p
		return s.checkCascades(ctx, tx)
	})
	return preview, err
}

// planned is true of the rows that a plan would take on.
func (s statements) planned() string {
	if s.MaxRows == 0 {
		return s.where()
	}
	order := s.order(s.planAddressing())
	return fmt.Sprintf("(%s) IN (%s ORDER BY %[1]s LIMIT %[3]d)", order, s.from(order, s.where()), s.MaxRows)
}

func (s statements) previewRows(ctx context.Context, tx pgx.Tx, p *Preview) error {
	expiring := "0"
	if s.WarnBefore.Duration > 0 {
		expiring = s.from("count(*)", s.expiring())
	}
	query := fmt.Sprintf("SELECT (%s), (%s), (%s)", s.from("count(*)", "true"), s.from("count(*)", s.where()), expiring)
	err := tx.QueryRow(ctx, query).Scan(&p.Rows, &p.Candidates, &p.Expiring)
	if err != nil {
		return err
	}
	if s.MaxRows > 0 && p.Candidates > s.MaxRows {
		p.Candidates, p.Backlog = s.MaxRows, p.Candidates-s.MaxRows
	}
	p.Labels, err = s.firstLabels(ctx, tx, s.planned())
	if err != nil {
		return err
	}
	verdict, err := s.guard(ctx, tx, p.run(), p.Candidates+p.Backlog, 0)
	p.Hold = verdict.hold
	return err
}

func (s statements) firstLabels(ctx context.Context, tx pgx.Tx, condition string, args ...any) ([]string, error) {
	rows, _ := tx.Query(ctx, fmt.Sprintf("%s ORDER BY %s LIMIT %d",
		s.from(s.label(), condition, s.label()+" IS NOT NULL"), s.order(s.planAddressing()), report.MaxLabels), args...)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
		return mail.OneLine(string(row.RawValues()[0]), 200), nil
	})
}

func (s statements) previewPartitions(ctx context.Context, tx pgx.Tx, p *Preview) error {
	expired, err := s.expiredPartitions(ctx, tx, cmp.Or(s.MaxRows, unlimited))
	for _, e := range expired {
		p.Partitions = append(p.Partitions, e.Name)
	}
	return err
}

func (s statements) previewCascades(ctx context.Context, tx pgx.Tx, p *Preview) error {
	if !s.Set.Empty() {
		return nil
	}
	planned := selection{sql: s.planned(), addressing: s.planAddressing()}
	for _, r := range s.table.References {
		c := Cascade{Table: r.Child, Constraint: r.Constraint, Effect: effectOf(r)}
		err := postgres.Trial(ctx, tx, func(tx pgx.Tx) error {
			return tx.QueryRow(ctx, "SELECT count(*) "+s.tiedTo(planned, r)).Scan(&c.Rows)
		})
		if err != nil && !postgres.Is(err, "42501") {
			return err
		}
		p.Cascades = append(p.Cascades, c)
	}
	suggested, err := s.table.Suggested(ctx, tx, "")
	if err == nil && !slices.Equal(suggested.Children(), s.table.Children()) {
		p.Children = "children = " + tomlList(suggested.Children())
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

func (s statements) previewAccounts(ctx context.Context, tx pgx.Tx, p *Preview) error {
	if s.Account.Empty() {
		return nil
	}
	reachable, err := s.reachableAccounts(ctx, tx)
	if err != nil {
		return s.blame("recipients", err)
	}
	t := tally{hasRecipients: !s.Recipients.Empty()}
	query := fmt.Sprintf(
		"SELECT account, sum(removed) FROM (%s) AS news (account, removed) GROUP BY 1 ORDER BY 2 DESC, 1", s.news())
	err = postgres.Stream(ctx, tx, query, nil, chunk, func(rows pgx.Rows) error {
		result := accountResult{hasNews: true}
		if err := rows.Scan(&result.account, &result.removed); err != nil {
			return err
		}
		if reachable(result.account) {
			result.usable = 1
			p.Email = cmp.Or(p.Email, &Email{Account: result.account})
		}
		t.add(result)
		return nil
	}, nil)
	p.Accounts = t.accounts
	p.Largest = t.largest
	p.Unreachable = t.unreachable
	return err
}

// news selects the account of each row that a report would speak of, with 1 if the row would go and 0 otherwise.
func (s statements) news() string {
	query := s.from(s.account()+", 1", s.planned())
	if s.WarnBefore.Duration > 0 {
		query += " UNION ALL " + s.from(s.account()+", 0", s.expiring())
	}
	return query
}

// reachableAccounts returns a test of whether an account with news has a usable recipient. It keeps only a hash of
// each such account.
func (s statements) reachableAccounts(ctx context.Context, tx pgx.Tx) (func(account string) bool, error) {
	seed := maphash.MakeSeed()
	hashes := map[uint64]bool{}
	reachable := func(account string) bool { return hashes[maphash.String(seed, account)] }
	if s.Recipients.Empty() {
		return reachable, nil
	}
	query := fmt.Sprintf(
		"SELECT * FROM (%s) AS r (account) WHERE account IN (SELECT account FROM (%s) AS news (account))",
		s.recipients(), s.news())
	return reachable, postgres.Stream(ctx, tx, query, nil, chunk, func(rows pgx.Rows) error {
		values := rows.RawValues()
		if len(values[0]) > 0 && recipient(values).Email != "" {
			hashes[maphash.Bytes(seed, values[0])] = true
		}
		return nil
	}, nil)
}

// previewEmail renders the report of the largest account that would get one.
func (s statements) previewEmail(ctx context.Context, tx pgx.Tx, p *Preview) (err error) {
	if p.Email == nil {
		return nil
	}
	data := sharedData(period{{Run: p.run(), Terms: s.terms()}})
	data.Account = p.Email.Account
	data.Removed, data.Labels, err = s.rowsOf(ctx, tx, data.Account, s.planned())
	if err == nil && s.WarnBefore.Duration > 0 {
		data.Expiring, data.ExpiringLabels, err = s.rowsOf(ctx, tx, data.Account, s.expiring())
	}
	if err != nil {
		return err
	}
	var m mail.Message
	data.FillSections(nil)
	renderer, err := report.Compile(s.terms().template())
	if err == nil {
		err = renderer.Render(&data, &m)
	}
	p.Email.Subject = m.Subject
	p.Email.Text = m.Text
	p.Email.HTML = m.HTML
	return err
}

// rowsOf counts an account's rows that meet a condition, and returns their first labels.
func (s statements) rowsOf(ctx context.Context, tx pgx.Tx, account, condition string) (int64, []string, error) {
	condition += " AND " + s.account() + " = $1"
	var count int64
	if err := tx.QueryRow(ctx, s.from("count(*)", condition), account).Scan(&count); err != nil {
		return 0, nil, err
	}
	labels, err := s.firstLabels(ctx, tx, condition, account)
	return count, labels, err
}
