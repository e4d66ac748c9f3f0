package undo

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/cleanup/family"
)

// Scope is what a job does to its table.
type Scope struct {
	Table *family.Table
	// Sets says that the job updates its rows, and does not delete them.
	Sets        bool
	HasAccounts bool
}

// IsPlain reports whether the job deletes rows of one form and touches no others, so that the delete itself can return
// their copies.
func (s Scope) IsPlain() bool {
	return !s.Sets && !s.hasHeirs() && len(s.followed()) == 0
}

// hasHeirs reports whether the table has inheritance children, whose rows may have further columns.
func (s Scope) hasHeirs() bool { return !s.Table.Partitioned && len(s.Table.Members) > 1 }

// followed returns the keys by which the job's change reaches other rows.
func (s Scope) followed() []*family.Reference {
	return s.Table.Where(func(r *family.Reference) bool { return !s.Sets && r.Touches() })
}

// Check refuses a job whose changes could not be copied or taken back. Unless mayLock is set, it asks for no privilege
// beyond reading.
func (s Scope) Check(ctx context.Context, tx pgx.Tx, mayLock bool) error {
	if s.Sets && len(s.Table.Key) == 0 {
		return fmt.Errorf("takes an update back by the row's key, and %s has none", s.Table.Name)
	}
	if _, err := tx.Exec(ctx, "EXPLAIN SELECT ctid, * FROM "+s.Table.Name); err != nil {
		return err
	}
	for i := 0; i < len(s.Table.Members) && s.hasHeirs(); i++ {
		var heir string
		if err := tx.QueryRow(ctx, tableNameSQL, s.Table.Members[i]).Scan(&heir); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, "EXPLAIN SELECT ctid, * FROM "+heir); err != nil {
			return err
		}
	}
	for _, r := range s.followed() {
		key, err := family.KeyOf(ctx, tx, r.ChildOID)
		if err != nil {
			return err
		}
		if r.Unlinks() && len(key) == 0 {
			return fmt.Errorf("takes the change that the foreign key %s makes back by the row's key, and %s has none",
				r.Constraint, r.Child)
		}
		read := "EXPLAIN SELECT ctid, * FROM " + r.From
		if mayLock {
			read += " FOR UPDATE"
		}
		if _, err := tx.Exec(ctx, read); err != nil {
			return err
		}
	}
	return nil
}
