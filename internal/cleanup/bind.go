package cleanup

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/cleanup/family"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/httpclient"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Bound is a job whose SQL the database has accepted.
type Bound struct {
	*Job
	pool             *postgres.Pool
	table            *family.Table
	recipientColumns map[string]bool
	signer           httpclient.Signer
	// zones are those in which a row must match the rule as well as in UTC.
	zones []string
}

// Bind checks the job against the database and changes nothing. Whatever a run would stumble on, and can be seen
// beforehand, is an error here that names its setting.
func (j *Job) Bind(ctx context.Context, pool *postgres.Pool) (run.BoundJob, error) {
	return j.bindTo(ctx, pool)
}

func (j *Job) bindTo(ctx context.Context, pool *postgres.Pool) (*Bound, error) {
	b := &Bound{Job: j, pool: pool}
	if j.Teardown != nil {
		var err error
		b.signer, err = j.Teardown.signer()
		if err != nil {
			return nil, err
		}
	}
	// No lease is held yet, so launches that waited for a lock would pile up behind it, one a minute.
	limits := j.spec.ReadLimits()
	limits.Lock = j.pageLimits().Statement
	return b, j.lockedOut(postgres.Tx(ctx, pool, limits, func(tx pgx.Tx) error {
		if err := b.checkSQL(ctx, tx, true); err != nil {
			return err
		}
		if err := b.checkCascades(ctx, tx, b.table); err != nil {
			return err
		}
		return b.checkRole(ctx, tx)
	}))
}

// lockedOut marks a timeout on a whole table's lock as safe to run again. Other errors pass.
func (j *Job) lockedOut(err error) error {
	if postgres.Is(err, "55P03") {
		return failure.Wait.Errorf(
			"%s or another of the job's tables is locked, as by a migration; the next launch goes on", j.Table,
		)
	}
	return err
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
	s := statements{b, task.Run.ScheduledAt}
	switch task.Kind {
	case run.Plan:
		return s.plan(ctx, task)
	case recipientsPage:
		return s.refreshRecipients(ctx, task)
	case removePage:
		return s.remove(ctx, task)
	case run.Finalize:
		return b.finalize(ctx, task)
	default:
		return fmt.Errorf("unknown kind of page %q", task.Kind)
	}
}

// pageLimits keep a page from holding the application up. The lock timeout is under PostgreSQL's deadlock timeout, so
// in a deadlock it is the cleanup that gives way.
func (j *Job) pageLimits() postgres.Limits {
	third := j.Lease.Duration / 3
	return postgres.Limits{Lock: min(third/2, 500*time.Millisecond), Statement: third, Silence: third}
}

func (j *Job) blame(setting string, err error) error {
	return postgres.Blame(j.spec.Setting(setting), err)
}

// checkSQL reads the table's shape and has the server plan each setting's SQL. Unless mayWrite is set, statements
// that write are only parsed, which needs no privilege.
func (b *Bound) checkSQL(ctx context.Context, tx pgx.Tx, mayWrite bool) (err error) {
	b.table, err = family.Inspect(ctx, tx, b.spec.Setting("table"), b.Table)
	if err != nil {
		return err
	}
	b.zones, err = otherZones(ctx, tx, b.table, b.Where)
	if err != nil {
		return err
	}
	s := statements{b, time.Now()}
	type check struct {
		setting, sql string
		writes       bool
	}
	checks := []check{
		{"table", s.from(s.keyText(), s.inBatch()), false},
		{"where", s.from("", s.inBatch(), s.where()), false},
		// As conditions, these cannot be aggregates or return several rows.
		{"account", s.from("", s.inBatch(), s.account()+" <> ''"), false},
		{"label", s.from("", s.inBatch(), s.label()+" <> ''"), false},
		{"table", s.lock(""), true},
		{b.changeSetting(), s.change(s.inBatch()), true},
	}
	for i, statement := range b.Before {
		checks = append(checks, check{beforeSetting(i), s.before(statement), true})
	}
	for _, c := range checks {
		if c.writes && !mayWrite {
			_, err = tx.Prepare(ctx, "", c.sql)
		} else {
			_, err = tx.Exec(ctx, "EXPLAIN "+c.sql, make(keys, len(b.table.Key)).args()...)
		}
		if postgres.Is(err, "42501") {
			return fmt.Errorf(
				"%w; `nightjar doctor` prints the fix", postgres.BlameUnrun(b.spec.Setting(c.setting), err),
			)
		} else if err != nil {
			return postgres.BlameUnrun(b.spec.Setting(c.setting), err)
		}
	}
	return b.checkRecipients(ctx, tx, s)
}

func (j *Job) changeSetting() string {
	if j.Set.Empty() {
		return "table"
	}
	return "set"
}

func (b *Bound) checkRecipients(ctx context.Context, tx pgx.Tx, s statements) (err error) {
	if b.Recipients.Empty() {
		return nil
	}
	b.recipientColumns, err = postgres.Columns(ctx, tx, s.bind(b.Recipients))
	if err == nil && (!b.recipientColumns["account"] || !b.recipientColumns["email"]) {
		return b.spec.Wrong(
			"recipients",
			`must return columns named account and email, as in "SELECT id AS account, email FROM accounts"`,
		)
	}
	return postgres.BlameUnrun(b.spec.Setting("recipients"), err)
}

//go:embed sql/role_privileges.sql
var rolePrivilegesSQL string

func (b *Bound) checkRole(ctx context.Context, tx pgx.Tx) error {
	var temporary, seesReplicas bool
	err := tx.QueryRow(ctx, rolePrivilegesSQL).Scan(&temporary, &seesReplicas)
	switch {
	case err != nil:
		return err
	case !temporary && !b.Account.Empty():
		return b.spec.Wrong(
			"account", "summing up by account needs the TEMPORARY privilege; `nightjar doctor` prints the fix",
		)
	case !seesReplicas && b.MaxReplicaLag.Duration > 0:
		return b.spec.Wrong(
			"max_replica_lag", "this role cannot see the replicas' lag; `nightjar doctor` prints the fix",
		)
	}
	return nil
}
