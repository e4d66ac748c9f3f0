package cleanup

import (
	"context"
	_ "embed"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/cleanup/family"
	"github.com/nightjar-run/nightjar/internal/httpclient"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Bound is a job whose SQL the database has accepted.
type Bound struct {
	*Job
	pool *postgres.Pool
	// described is the table as the catalog last showed it. It is nil if the job is bound only for a cancel.
	described atomic.Pointer[family.Table]
	rule
	signer httpclient.Signer

	pacer    pacer
	audience audience
	// bounds has the condition of each partition that has been looked up, by its OID.
	bounds sync.Map
}

// rule is what the catalog says of the job's SQL. It is read once.
type rule struct {
	// zones are those in which a row must match the rule as well as in UTC.
	zones []string
	// readsOnlyItsRow says that `where` surely reads no other row.
	readsOnlyItsRow bool
	// times are the table's date and time columns that `where` names. They are read only for a job that warns.
	times []string
	// recipientColumns are those of the recipients query, and extraColumns those of them that the mail uses.
	recipientColumns map[string]bool
	extraColumns     []string
}

// Bind checks the job against the database and changes nothing. Whatever a run would stumble on, and can be seen
// beforehand, is an error here that names its setting.
func (j *Job) Bind(ctx context.Context, pool *postgres.Pool) (run.BoundJob, error) {
	return j.bindTo(ctx, pool)
}

func (j *Job) bindTo(ctx context.Context, pool *postgres.Pool) (*Bound, error) {
	b := &Bound{Job: j, pool: pool}
	if j.warns() && j.mail == nil {
		return nil, j.spec.Wrong("warn_before", "needs the [mail] table, since no row goes until its owner is warned")
	}
	if j.Teardown != nil {
		var err error
		b.signer, err = j.Teardown.signer()
		if err != nil {
			return nil, err
		}
	}
	return b, b.check(ctx)
}

// check describes the table afresh, and refuses what the job may not or cannot do to it.
func (b *Bound) check(ctx context.Context) error {
	var s statements
	err := b.read(ctx, func(tx pgx.Tx) (err error) {
		s, err = b.describe(ctx, tx, time.Now())
		if err != nil {
			return err
		}
		for _, check := range []func() error{
			func() error { return s.checkSQL(ctx, tx, true) },
			func() error { return s.checkCascades(ctx, tx) },
			func() error { return s.checkRole(ctx, tx) },
		} {
			if err := check(); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		b.bounds.Clear()
		b.described.Store(s.table)
	}
	return err
}

//go:embed sql/reads_only_its_row.sql
var readsOnlyItsRowSQL string

func (j *Job) ruleReadsOnlyItsRow(ctx context.Context, tx pgx.Tx) (only bool, err error) {
	err = tx.QueryRow(ctx, readsOnlyItsRowSQL, j.Where.Tokens()).Scan(&only)
	return only, err
}

// describe reads the catalog.
func (b *Bound) describe(ctx context.Context, tx pgx.Tx, cutoff time.Time) (s statements, err error) {
	s = statements{Bound: b, cutoff: cutoff}
	s.table, err = b.inspect(ctx, tx)
	if err != nil || b.described.Load() != nil {
		return s, err
	}
	b.zones, err = otherZones(ctx, tx, s.table, b.Where)
	if err != nil {
		return s, err
	}
	b.readsOnlyItsRow, err = b.ruleReadsOnlyItsRow(ctx, tx)
	if err != nil {
		return s, err
	}
	if b.warns() {
		err := tx.QueryRow(ctx, ruleTimesSQL, s.table.OID, b.Where.Tokens(), s.table.Name).Scan(&b.times)
		if err != nil {
			return s, err
		}
	}
	return s, b.readRecipientColumns(ctx, tx, s)
}

func (j *Job) inspect(ctx context.Context, tx pgx.Tx) (*family.Table, error) {
	t, err := family.Inspect(ctx, tx, j.spec.Setting("table"), j.Table)
	switch {
	case err != nil:
		return nil, err
	case len(t.Key) == 0 && j.Teardown != nil:
		return nil, j.spec.Wrong("teardown", "%s", needsKey(t))
	case len(t.Key) == 0 && j.warns():
		return nil, j.spec.Wrong("warn_before", "%s", needsKey(t))
	}
	return t.WithChildren(ctx, tx, j.spec.Setting("children"), j.Children)
}

func needsKey(t *family.Table) string {
	return fmt.Sprintf("needs a key to know a row by, and %s has neither a primary key nor a unique index on "+
		"NOT NULL columns that covers all its rows", t.Name)
}

// ForCancel returns the job as far as a cancel needs it. The finalizer reads none of the application's tables, so a run
// can be cancelled even when its SQL no longer works. Only rows whose teardown was called still need that SQL, and
// without it they are reported as stranded.
func (j *Job) ForCancel(ctx context.Context, pool *postgres.Pool) run.PageWorker {
	if j.Teardown != nil {
		if bound, err := j.Bind(ctx, pool); err == nil {
			return bound
		}
	}
	return &Bound{Job: j, pool: pool}
}

// Work does one page.
func (b *Bound) Work(ctx context.Context, task *run.Task) error {
	s := b.at(task.Run.ScheduledAt)
	s.promise = promiseOf(task.Run)
	switch task.Kind {
	case run.Plan:
		return s.planRun(ctx, task)
	case detachPage:
		return s.detach(ctx, task)
	case dropPage:
		return s.drop(ctx, task)
	case removePage:
		return s.remove(ctx, task)
	case recountPage:
		return s.recount(ctx, task)
	case run.Finalize:
		return b.finalize(ctx, task)
	default:
		return fmt.Errorf("unknown kind of page %q", task.Kind)
	}
}

func (j *Job) blame(setting string, err error) error {
	return postgres.Blame(j.spec.Setting(setting), err)
}

// checkSQL has the server plan each setting's SQL. Unless mayWrite is set, statements that write are only parsed, which
// needs no privilege.
func (s statements) checkSQL(ctx context.Context, tx pgx.Tx, mayWrite bool) (err error) {
	// The statements are planned for one row that does not exist.
	sel := s.selecting(rows{{table: s.table.OID, offset: 1}})
	if s.planAddressing() == byKey {
		sel = s.selectingKeys(make([][]string, len(s.table.Key)))
	}
	type check struct {
		setting, sql string
		writes       bool
	}
	checks := []check{
		{"table", s.from(s.name(sel.addressing), sel.sql), false},
		{"where", s.from("", sel.sql, s.matches()), false},
		// As conditions, these cannot be aggregates or return several rows.
		{"account", s.from("", sel.sql, s.account()+" <> ''"), false},
		{"label", s.from("", sel.sql, s.label()+" <> ''"), false},
		{"link", s.from("", sel.sql, s.link()+" <> ''"), false},
		{"table", s.lock("", sel), true},
		{s.changeSetting(), s.change(sel.sql), true},
	}
	for i, statement := range s.Before {
		checks = append(checks, check{beforeSetting(i), s.before(statement, sel), true})
	}
	if len(s.Children) > 0 {
		for _, statement := range s.deletion(sel) {
			checks = append(checks, check{"children", statement, true})
		}
	}
	for _, c := range checks {
		if c.writes && !mayWrite {
			_, err = tx.Prepare(ctx, "", c.sql)
		} else {
			_, err = tx.Exec(ctx, "EXPLAIN "+c.sql, sel.args...)
		}
		if postgres.Is(err, "42501") {
			return fmt.Errorf(
				"%w; `nightjar doctor` prints the fix", postgres.BlameUnrun(s.spec.Setting(c.setting), err),
			)
		} else if err != nil {
			return postgres.BlameUnrun(s.spec.Setting(c.setting), err)
		}
	}
	if !s.Recipients.Empty() {
		if _, err := tx.Prepare(ctx, "", s.recipientsQuery()); err != nil {
			return postgres.BlameUnrun(s.spec.Setting("recipients"), err)
		}
	}
	if err := s.checkUndo(ctx, tx, mayWrite); err != nil {
		return err
	}
	return s.checkDrops(ctx, tx, mayWrite)
}

func (j *Job) changeSetting() string {
	if j.Set.Empty() {
		return "table"
	}
	return "set"
}

//go:embed sql/role_privileges.sql
var rolePrivilegesSQL string

func (s statements) checkRole(ctx context.Context, tx pgx.Tx) error {
	var temporary, seesReplicas, counts bool
	err := tx.QueryRow(ctx, rolePrivilegesSQL).Scan(&temporary, &seesReplicas, &counts)
	switch {
	case err != nil:
		return err
	case !temporary && !s.Account.Empty():
		return s.spec.Wrong(
			"account", "summing up by account needs the TEMPORARY privilege; `nightjar doctor` prints the fix",
		)
	case !seesReplicas && s.MaxReplicaLag.Duration > 0:
		return s.spec.Wrong(
			"max_replica_lag", "this role cannot see the replicas' lag; `nightjar doctor` prints the fix",
		)
	case !counts && s.keepsCopies():
		return s.spec.Wrong("undo", "needs the server's track_counts on, to see that no row goes without a copy")
	case !counts && len(s.ownCascades()) > 0:
		return s.spec.Wrong("table", "cascades into itself, which is safe only with the server's track_counts on")
	}
	return nil
}
