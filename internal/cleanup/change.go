package cleanup

import (
	"cmp"
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/cleanup/family"
	"github.com/nightjar-run/nightjar/internal/failure"
)

var (
	errSuppressed    = errors.New("a trigger kept a row from changing")
	errFamilyChanged = errors.New("the table's keys or partitions have changed")
)

// mustLockFirst reports whether one statement would not be safe. PostgreSQL checks `where` again on a row that changes
// under a statement, but it does not look again at any other row.
func (s statements) mustLockFirst() bool {
	return !s.readsOnlyItsRow || s.takesSeveralStatements() || len(s.orderingKeys()) > 0
}

func (s statements) takesSeveralStatements() bool {
	return len(s.Before) > 0 || !s.Set.Empty() || len(s.Children) > 0 || len(s.ownCascades()) > 0 ||
		s.copiesFamilies()
}

// ownCascades returns the keys by which a delete could take rows of the job's own table.
func (s statements) ownCascades() []*family.Reference {
	return s.table.Where(func(r *family.Reference) bool { return r.Own && r.Cascades && s.Set.Empty() })
}

// removeRows removes those of the batch's rows that still match and that the application does not hold.
func (s statements) removeRows(
	ctx context.Context, tx pgx.Tx, to *destination, b batch, lockFirst bool, f *fate,
) (err error) {
	if err := s.prepareToFind(ctx, tx, b.rows); err != nil {
		return err
	}
	ours := b.rows
	if lockFirst {
		ours, err = s.lockRows(ctx, tx, b, f)
	}
	if err != nil || len(ours) == 0 {
		return err
	}
	change := s.deleteAtOnce
	if s.takesSeveralStatements() {
		change = s.changeInSteps
	}
	changeErr := s.keepingCopies(ctx, tx, to, f, func() error { return change(ctx, tx, to, ours, f) })
	if changeErr != nil && !failure.Is(changeErr, failure.Hold) { // A new key may be why a row has no copy.
		return changeErr
	}
	// A migration may have added a foreign key. The locks that are now held keep any more from being added.
	holds, err := s.table.Holds(ctx, tx)
	if err == nil && !holds {
		return errFamilyChanged
	}
	return cmp.Or(err, changeErr)
}

// lockRows locks what it can, in a statement of its own: the next one then sees whatever committed while this one
// ran, also in other tables that the rule reads. Rows that the application holds get one more chance.
func (s statements) lockRows(ctx context.Context, tx pgx.Tx, b batch, f *fate) (rows, error) {
	sel := s.selecting(b.rows)
	var count int
	err := tx.QueryRow(ctx, "SELECT count(*) FROM ("+s.lock("", sel)+") locked", sel.args...).Scan(&count)
	if err != nil || count == len(b.rows) {
		return b.rows, err
	}
	locked, err := s.collect(ctx, tx, s.lock(s.name(sel.addressing), sel), sel)
	if err != nil {
		return nil, err
	}
	ours, others := b.rows.divided(locked)
	busy, err := s.matching(ctx, tx, others)
	switch {
	case len(busy) == 0:
	case b.Again:
		f.kept[keptLocked] = busy
	case b.Chained: // The others may depend on those.
		f.later = []batch{b.retried()}
		return nil, err
	default:
		f.later = []batch{b.with(busy).retried()}
	}
	return ours, err
}

func (s statements) deleteAtOnce(ctx context.Context, tx pgx.Tx, to *destination, some rows, f *fate) (err error) {
	sel := s.selecting(some).and(s.recheck())
	err = s.countingRelatives(ctx, tx, f, func() error {
		if s.Account.Empty() && !to.captures() {
			deleted, err := tx.Exec(ctx, s.change(sel.sql), sel.args...)
			f.removed = deleted.RowsAffected()
			return err
		}
		statement := s.change(sel.sql) + " RETURNING " + s.reported()
		var alongside []string
		if to.captures() {
			statement += ", " + to.capture.Returning()
			alongside = append(alongside, to.capture.CopyReturned(recordedRows))
		}
		f.removed, err = s.record(ctx, tx, to, outcomeRemoved, statement, sel.args, alongside...)
		return err
	})
	if err != nil || f.removed == int64(len(some)) {
		return err
	}
	f.kept[keptRefused], err = s.matching(ctx, tx, some)
	if len(f.kept[keptRefused]) > 0 {
		f.cause = errSuppressed.Error()
	}
	return err
}

// changeInSteps is for locked rows. Its statements can change what the rule, the account and the label say of a row, so
// all three are read first.
func (s statements) changeInSteps(ctx context.Context, tx pgx.Tx, to *destination, locked rows, f *fate) error {
	due, _, err := s.anchor(ctx, tx, locked)
	if err != nil || len(due) == 0 {
		return err
	}
	sel := s.selecting(due)
	f.removed = int64(len(due))
	if !s.Account.Empty() {
		owners := s.from(s.reported(), sel.sql) + " ORDER BY " + s.order(sel.addressing)
		if _, err := s.record(ctx, tx, to, outcomeRemoved, owners, sel.args); err != nil {
			return err
		}
	}
	if to.captures() {
		heads := s.from(s.name(byPosition)+", "+s.account(), sel.sql)
		if err := to.capture.CopyFamilies(ctx, tx, heads, sel.args); err != nil {
			return err
		}
	}
	if err := s.runBefore(ctx, tx, due); err != nil {
		return err
	}
	if !s.Set.Empty() {
		return s.update(ctx, tx, due)
	}
	if err := s.checkOwnCascades(ctx, tx, due); err != nil {
		return err
	}
	return s.countingRelatives(ctx, tx, f, func() error {
		deleted, err := s.deleteWithChildren(ctx, tx, sel)
		if err == nil && deleted != f.removed {
			return errSuppressed
		}
		return err
	})
}

// anchor returns those of the rows that are due, under names that last through the page, and then under their own
// names. A `before` statement or a child's trigger may update a row, which gives it a new position.
func (s statements) anchor(ctx context.Context, tx pgx.Tx, among rows) (anchored, due rows, err error) {
	mayMove := len(s.Before) > 0 || len(s.Children) > 0
	if !mayMove || among.addressing() == byKey || len(s.table.Key) == 0 {
		due, err = s.matching(ctx, tx, among)
		return due, due, err
	}
	sel := s.selecting(among).and(s.recheck())
	query := s.from(s.name(byPosition)+", "+s.name(byKey), sel.sql)
	err = s.eachRow(ctx, tx, query, sel, func(r row, rest [][]byte) error {
		keyed, _ := s.readRow(byKey, rest)
		anchored = append(anchored, keyed)
		due = append(due, r)
		return nil
	})
	return anchored, due, err
}

func (s statements) runBefore(ctx context.Context, tx pgx.Tx, due rows) error {
	sel := s.selecting(due)
	for i, statement := range s.Before {
		if _, err := tx.Exec(ctx, s.before(statement, sel), sel.args...); culprit(err) != "" {
			return err
		} else if err != nil {
			return s.blame(beforeSetting(i), err)
		}
		if sel.addressing == byKey {
			continue
		}
		var left int
		if err := tx.QueryRow(ctx, s.from("count(*)", sel.sql), sel.args...).Scan(&left); err != nil {
			return err
		}
		if left != len(due) {
			return s.spec.Wrong(beforeSetting(i), "changes the batch's own rows, which %s", needsKey(s.table))
		}
	}
	return nil
}

func (s statements) update(ctx context.Context, tx pgx.Tx, due rows) error {
	sel := s.selecting(due)
	updated, err := s.collect(ctx, tx, s.change(sel.sql)+" RETURNING "+s.name(sel.addressing), sel)
	if err != nil {
		return err
	}
	if len(updated) != len(due) {
		return errSuppressed
	}
	still, err := s.matching(ctx, tx, updated)
	if err == nil && len(still) > 0 {
		return s.spec.Wrong("set", "leaves rows matching `where`, so they would be reported every night; "+
			"make `where` exclude them, as with AND deleted_at IS NULL")
	}
	return err
}
