package cleanup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/nightjar-run/nightjar/internal/cleanup/family"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// reason is why a row was kept.
type reason string

const (
	keptLocked     reason = "locked"
	keptReferenced reason = "referenced"
	keptRefused    reason = "refused" // By a trigger, a constraint or a `before` statement.
	keptTimeout    reason = "timeout"
	keptTeardown   reason = "teardown"
	keptRenewed    reason = "renewed_after_teardown"
	keptStayed     reason = "stayed_after_teardown"
)

// fate says what became of a page's rows. Any that it does not mention were spared.
type fate struct {
	removed int64
	kept    map[reason]keys
	later   []batch
}

func newFate() *fate { return &fate{kept: map[reason]keys{}} }

var errSuppressed = errors.New("a trigger kept a row from changing")

// remove works one page.
func (s statements) remove(ctx context.Context, task *run.Task) error {
	var b batch
	if err := json.Unmarshal(task.Input, &b); err != nil {
		return err
	}
	if b.Call != nil {
		return s.resumeTeardown(ctx, task, b)
	}
	if s.Teardown != nil && b.Keys.len() > 1 {
		return s.commit(ctx, task, b, func(_ pgx.Tx, f *fate) error {
			f.later = b.split(1)
			return nil
		})
	}
	if err := s.awaitReplicas(ctx, task); err != nil {
		return err
	}
	if s.Teardown != nil {
		return s.tearDown(ctx, task, b)
	}
	err := s.commit(ctx, task, b, func(tx pgx.Tx, f *fate) error { return s.removeRows(ctx, tx, task, b, f) })
	return s.isolateFault(ctx, task, b, err)
}

// commit completes the page with the fate that decide gives its rows.
func (s statements) commit(ctx context.Context, task *run.Task, b batch, decide func(pgx.Tx, *fate) error) error {
	return task.Commit(ctx, s.pageLimits(), func(tx pgx.Tx) (run.Result, error) {
		f := newFate()
		if err := decide(tx, f); err != nil {
			return run.Result{}, err
		}
		return s.store(ctx, tx, task, b.Keys.len(), f)
	})
}

// isolateFault deals with an error from removing a batch. If one row can have caused it, the rows are passed on in
// smaller pages, until that row is alone and can be kept.
func (s statements) isolateFault(ctx context.Context, task *run.Task, b batch, cause error) error {
	why := culprit(cause)
	if why == "" || ctx.Err() != nil {
		return s.blame(s.changeSetting(), cause)
	}
	return s.commit(ctx, task, b, func(tx pgx.Tx, f *fate) error { return s.divide(ctx, tx, b, why, cause, f) })
}

// removeRows removes those of the batch's rows that it can lock and that still match. A rehearsal has no task, and
// then nothing is stored about them.
func (s statements) removeRows(ctx context.Context, tx pgx.Tx, task *run.Task, b batch, f *fate) error {
	// A lock on the whole table is no row's fault, so it is met first.
	if _, err := tx.Exec(ctx, "LOCK TABLE "+s.table.Name+" IN ROW EXCLUSIVE MODE"); err != nil {
		return s.lockedOut(err)
	}
	ours, err := s.lockRows(ctx, tx, task, b, f)
	if err != nil {
		return err
	}
	if err := s.changeRows(ctx, tx, task, ours, f); err != nil {
		return err
	}
	return s.recheckCascades(ctx, tx)
}

// culprit returns the reason to keep a row for an error that one row can cause, or nothing for any other.
func culprit(err error) reason {
	switch {
	case postgres.Is(err, "23503", "23001"):
		return keptReferenced
	case postgres.Is(err, "55P03", "40P01"):
		return keptLocked
	case postgres.Is(err, "57014"):
		return keptTimeout
	case postgres.Is(err, "22", "23"), postgres.Raised(err), errors.Is(err, errSuppressed):
		return keptRefused
	}
	return ""
}

func (s statements) selectKeys(ctx context.Context, tx pgx.Tx, query string, among keys) (keys, error) {
	found := make(keys, len(among))
	rows, _ := tx.Query(ctx, query, among.args()...)
	for rows.Next() {
		found.add(rows)
	}
	return found, rows.Err()
}

func (s statements) matching(ctx context.Context, tx pgx.Tx, among keys) (keys, error) {
	return s.selectKeys(ctx, tx, s.from(s.keyText(), s.inBatch(), s.where()), among)
}

// lockRows locks what it can, in a statement of its own: the next one then sees whatever committed while this one
// ran, also in other tables that the rule reads. Rows that the application holds get one more chance.
func (s statements) lockRows(ctx context.Context, tx pgx.Tx, task *run.Task, b batch, f *fate) (keys, error) {
	locked, err := s.lockAndMeetOwners(ctx, tx, task, b)
	if err != nil || locked == b.Keys.len() {
		return b.Keys, err
	}
	ours, err := s.selectKeys(ctx, tx, s.lock(s.keyText()), b.Keys)
	if err != nil {
		return nil, err
	}
	// The application may have let go of some rows between the two statements.
	if ours.len() > locked {
		_, err = s.lockAndMeetOwners(ctx, tx, task, b.only(ours))
	}
	if err != nil {
		return nil, err
	}
	busy, err := s.matching(ctx, tx, b.Keys.without(ours))
	if b.Again {
		f.kept[keptLocked] = busy
	} else if busy.len() > 0 {
		f.later = append(f.later, b.only(busy).retried())
	}
	return ours, err
}

// lockAndMeetOwners locks the batch's rows and returns how many it got. If one has changed hands since the plan, it
// stores the new owner's recipients, which may go with the row.
func (s statements) lockAndMeetOwners(ctx context.Context, tx pgx.Tx, task *run.Task, b batch) (locked int, err error) {
	args := b.Keys.args()
	if task == nil || !s.mailsAccounts() {
		err = tx.QueryRow(ctx, "SELECT count(*) FROM ("+s.lock("")+") locked", args...).Scan(&locked)
		return locked, err
	}
	query := fmt.Sprintf(`
		SELECT count(*), array_agg(DISTINCT account) FILTER (WHERE account <> ALL($%d::text[]))
		FROM (%s) AS locked (account)`, len(args)+1, s.lock(s.account()))
	var newOwners []string
	if err := tx.QueryRow(ctx, query, append(args, arrayLiteral(b.Owners))...).Scan(&locked, &newOwners); err != nil {
		return 0, err
	}
	return locked, s.freezeNewOwners(ctx, tx, task, newOwners)
}

// changeRows removes or updates the locked rows that still match.
func (s statements) changeRows(ctx context.Context, tx pgx.Tx, task *run.Task, locked keys, f *fate) error {
	if len(s.Before) == 0 && s.Set.Empty() {
		deletion := s.change(s.inBatch(), s.where()) + " RETURNING " + s.owner()
		err := tx.QueryRow(ctx, s.record(task, outcomeRemoved, deletion), locked.args()...).Scan(&f.removed)
		if err == nil && f.removed < int64(locked.len()) {
			f.kept[keptRefused], err = s.matching(ctx, tx, locked)
		}
		return err
	}

	// `before` and `set` can change what the rule, the account and the label say of a row, so all three are read first.
	due, err := s.matching(ctx, tx, locked)
	if err != nil || due.len() == 0 {
		return err
	}
	args := due.args()
	owners := s.from(s.owner(), s.inBatch()) + " ORDER BY " + s.key()
	err = tx.QueryRow(ctx, s.record(task, outcomeRemoved, owners), args...).Scan(&f.removed)
	if err != nil {
		return err
	}
	if err := s.runBefore(ctx, tx, args); err != nil {
		return err
	}
	if changed, err := tx.Exec(ctx, s.change(s.inBatch()), args...); err != nil {
		return err
	} else if changed.RowsAffected() != f.removed {
		return errSuppressed
	}
	if s.Set.Empty() {
		return nil
	}
	still, err := s.matching(ctx, tx, due)
	if err == nil && still.len() > 0 {
		return s.spec.Wrong("set", "leaves rows matching `where`, so they would be reported every night; "+
			"make `where` exclude them, as with AND deleted_at IS NULL")
	}
	return err
}

func (s statements) runBefore(ctx context.Context, tx pgx.Tx, args []any) error {
	for i, statement := range s.Before {
		if _, err := tx.Exec(ctx, s.before(statement), args...); culprit(err) != "" {
			return err
		} else if err != nil {
			return s.blame(beforeSetting(i), err)
		}
	}
	return nil
}

// divide narrows a failed batch down towards the rows at fault.
func (s statements) divide(ctx context.Context, tx pgx.Tx, b batch, why reason, cause error, f *fate) error {
	n := b.Keys.len()
	if n == 1 && why == keptLocked && !b.Again {
		f.later = []batch{b.retried()}
		return nil
	} else if n == 1 {
		f.kept[why] = b.Keys
		return nil
	}
	if referenced := s.findReferenced(ctx, tx, b.Keys, cause); referenced.len() > 0 {
		f.kept[keptReferenced] = referenced
		if referenced.len() < n {
			f.later = []batch{b.only(b.Keys.without(referenced))}
		}
		return nil
	}
	f.later = b.split((n + 7) / 8)
	return nil
}

// findReferenced is a short cut for when the cause is a foreign key straight into the table: one query finds all the
// rows that it stops. It rolls back what it does, and finds nothing if it fails.
func (s statements) findReferenced(ctx context.Context, tx pgx.Tx, among keys, cause error) keys {
	e, _ := errors.AsType[*pgconn.PgError](cause)
	at := slices.IndexFunc(s.table.References, func(r *family.Reference) bool {
		return e != nil && r.Constraint == e.ConstraintName && r.Via == nil && !r.Changes
	})
	if at < 0 {
		return nil
	}
	var found keys
	err := postgres.Trial(ctx, tx, func(tx pgx.Tx) error {
		due, err := s.matching(ctx, tx, among)
		if err != nil {
			return err
		}
		if err := s.runBefore(ctx, tx, due.args()); err != nil {
			return err
		}
		found, err = s.selectKeys(ctx, tx, s.from(s.keyText(), s.inBatch(), s.referenced(s.table.References[at])), due)
		return err
	})
	if err != nil {
		return nil
	}
	return found
}

// store writes down the rows that did not go, and counts all of them.
func (s statements) store(ctx context.Context, tx pgx.Tx, task *run.Task, size int, f *fate) (run.Result, error) {
	counts := run.Counts{run.Removed: f.removed}
	for why, kept := range f.kept {
		if kept.len() == 0 {
			continue
		}
		counts[run.KeptAs(string(why))] = int64(kept.len())
		owners := s.from(s.account()+", NULL::text", s.inBatch())
		if _, err := tx.Exec(ctx, s.record(task, outcomeKept, owners), kept.args()...); err != nil {
			return run.Result{}, err
		}
	}
	var pages []run.NewPage
	for _, b := range f.later {
		size -= b.Keys.len()
		var delay time.Duration
		if b.Again {
			delay = time.Second
		}
		pages = append(pages, b.page(delay))
	}
	if spared := int64(size) - counts.Handled(); spared > 0 {
		counts[run.Spared] = spared
	}
	return run.Result{Counts: counts}, task.Add(ctx, tx, pages...)
}
