package cleanup

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/webhook"
)

// Bound is a job whose SQL the database has accepted.
type Bound struct {
	*Job
	pool             *pgxpool.Pool
	table            *table
	recipientColumns map[string]bool
	signer           webhook.Signer
	// zones are those in which a row must match the rule as well as in UTC.
	zones []string
}

// Bind checks the job against the database and changes nothing. Whatever a run would stumble on, and can be seen
// beforehand, is an error here that names its setting.
func (j *Job) Bind(ctx context.Context, pool *pgxpool.Pool) (run.Job, error) {
	b := &Bound{Job: j, pool: pool}
	if j.Teardown != nil {
		var err error
		if b.signer, err = j.Teardown.signer(); err != nil {
			return nil, err
		}
	}
	// No lease is held yet, so launches that waited for a lock would pile up behind it, one a minute.
	limits := j.scanLimits(true)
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
		return exit.Unfinished.Errorf("%s or another of the job's tables is locked, as by a migration; the next launch goes on", j.Table)
	}
	return err
}

// Ending returns the job as far as a cancel needs it. The finalizer reads none of the application's tables, so a run
// can be cancelled even when its SQL no longer works. Only rows whose teardown was called still need that SQL, and
// without it they are reported as stranded.
func (j *Job) Ending(ctx context.Context, pool *pgxpool.Pool) run.Job {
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

// scanLimits are for transactions that lock no row of the application's and may be long.
func (j *Job) scanLimits(readOnly bool) postgres.Limits {
	return postgres.Limits{Statement: max(j.Deadline.Duration, time.Hour), Silence: j.Lease.Duration / 2, ReadOnly: readOnly}
}

func (j *Job) blame(setting string, err error) error {
	return postgres.Blame(j.spec.Setting(setting), err)
}

// checkSQL reads the table's shape and has the server plan each setting's SQL. Unless mayWrite is set, statements
// that write are only parsed, which needs no privilege.
func (b *Bound) checkSQL(ctx context.Context, tx pgx.Tx, mayWrite bool) (err error) {
	if b.table, err = inspect(ctx, tx, b.spec.Setting("table"), b.Table); err != nil {
		return err
	}
	if b.zones, err = otherZones(ctx, tx, b.table, b.Where); err != nil {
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
			_, err = tx.Exec(ctx, "EXPLAIN "+c.sql, make(keys, len(b.table.key)).args()...)
		}
		if postgres.Is(err, "42501") {
			return fmt.Errorf("%w; `nightjar doctor` prints the fix", postgres.BlameUnrun(b.spec.Setting(c.setting), err))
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
		return b.wrong("recipients", `must return columns named account and email, as in "SELECT id AS account, email FROM accounts"`)
	}
	return postgres.BlameUnrun(b.spec.Setting("recipients"), err)
}

func (b *Bound) checkRole(ctx context.Context, tx pgx.Tx) error {
	var temporary, seesReplicas bool
	err := tx.QueryRow(ctx, "SELECT has_database_privilege(current_database(), 'TEMP'), pg_has_role('pg_read_all_stats', 'USAGE')").
		Scan(&temporary, &seesReplicas)
	switch {
	case err != nil:
		return err
	case !temporary && !b.Account.Empty():
		return b.wrong("account", "summing up by account needs the TEMPORARY privilege; `nightjar doctor` prints the fix")
	case !seesReplicas && b.MaxReplicaLag.Duration > 0:
		return b.wrong("max_replica_lag", "this role cannot see the replicas' lag; `nightjar doctor` prints the fix")
	}
	return nil
}
