package cleanup

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/cleanup/undo"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

func (j *Job) keepsCopies() bool { return j.Undo.Duration > 0 }

func (s statements) undoScope() undo.Scope {
	return undo.Scope{Table: s.table, Sets: !s.Set.Empty(), HasAccounts: !s.Account.Empty()}
}

// copiesFamilies reports whether rows must be copied before they are changed.
func (s statements) copiesFamilies() bool { return s.keepsCopies() && !s.undoScope().IsPlain() }

func (s statements) checkUndo(ctx context.Context, tx pgx.Tx, mayWrite bool) error {
	if !s.keepsCopies() {
		return nil
	}
	assigned := assignedColumns(s.Set)
	for _, c := range s.table.Key {
		if slices.Contains(assigned, c.Bare) {
			return s.spec.Wrong("undo", "finds a row by its key, and `set` changes %s", c.Name)
		}
	}
	isAssigned := func(quoted string) bool { return slices.Contains(assigned, strings.Trim(quoted, `"`)) }
	for _, r := range s.table.References {
		if r.Parent == s.table.OID && slices.ContainsFunc(r.ParentColumns, isAssigned) {
			return s.spec.Wrong("undo", "cannot follow what `set` does to %s through the foreign key %s",
				r.Child, r.Constraint)
		}
	}
	switch err := s.undoScope().Check(ctx, tx, mayWrite); {
	case postgres.Is(err, "42501"):
		return s.spec.Wrong("undo", "must read and lock whole rows: %v; `nightjar doctor` prints the fix", err)
	case err != nil && !postgres.FromServer(err):
		return s.spec.Wrong("undo", "%w", err)
	default:
		return err
	}
}

// keepingCopies runs a change with the destination's capture set, if the job keeps copies and this is no rehearsal.
func (s statements) keepingCopies(ctx context.Context, tx pgx.Tx, to *destination, f *fate, change func() error) error {
	if !s.keepsCopies() || to == nil {
		return change()
	}
	var err error
	to.capture, err = s.undoScope().Begin(ctx, tx, to.task, s.Undo.Duration)
	if err != nil {
		return err
	}
	if err := change(); err != nil {
		return err
	}
	return to.capture.End(ctx, tx, f.removed)
}

// JobsReaching names the cleanup jobs that delete or change rows in any of the given tables. A job whose family cannot
// be read is not among them, since it cannot run either.
func JobsReaching(
	ctx context.Context, pool *postgres.Pool, jobs []run.Job, tables []uint32,
) (names []string, err error) {
	for _, job := range jobs {
		j, isCleanup := job.(*Job)
		if !isCleanup {
			continue
		}
		var reached []uint32
		err := postgres.Tx(ctx, pool, j.spec.ReadLimits(), func(tx pgx.Tx) error {
			t, err := j.inspect(ctx, tx)
			if err != nil {
				return err
			}
			reached = t.Members
			if j.Set.Empty() {
				reached = t.Changed()
			}
			return nil
		})
		if err != nil && !failure.Is(err, failure.Setting) {
			return nil, err
		}
		if slices.ContainsFunc(reached, func(table uint32) bool { return slices.Contains(tables, table) }) {
			names = append(names, j.spec.Name)
		}
	}
	return names, nil
}

// settingsAgainstUndo names the job's settings whose effects cannot be taken back.
func (j *Job) settingsAgainstUndo() string {
	var names []string
	if len(j.Before) > 0 {
		names = append(names, "`before`")
	}
	if j.Teardown != nil {
		names = append(names, "`teardown`")
	}
	return strings.Join(names, " and ")
}
