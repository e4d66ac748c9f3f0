package cleanup

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/cleanup/family"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// wouldTake is the error of a delete that would cascade to rows of the job's own table which are not in its page.
type wouldTake struct{ key *family.Reference }

func (e wouldTake) Error() string {
	return fmt.Sprintf("the foreign key %s would take other rows of %s with them", e.key.Constraint, e.key.Child)
}

// orderingKeys returns the keys by which one of the job's rows may have to wait for another.
func (s statements) orderingKeys() []*family.Reference {
	if !s.Set.Empty() {
		return nil
	}
	return s.table.Inward()
}

// readGraph finds out which of the selected rows are held back through the given keys, and by what. It passes over a
// key whose rows this role may not read; the database still enforces that one.
func (s statements) readGraph(
	ctx context.Context, tx pgx.Tx, sel selection, keys []*family.Reference,
) (graph, error) {
	g := graph{}
	for _, r := range keys {
		err := postgres.Trial(ctx, tx, func(tx pgx.Tx) error {
			var held, takers []rowID
			found, _ := tx.Query(ctx, s.links(sel, r), sel.args...)
			_, err := pgx.ForEachRow(found, []any{&held, &takers}, func() error {
				for _, id := range held {
					g[id] = append(g[id], slices.Clone(takers))
				}
				return nil
			})
			return err
		})
		if err != nil && !postgres.Is(err, "42501") {
			return nil, err
		}
	}
	return g, nil
}

// links gives a line for each row that refers through a key to what would go with the selected rows. The line has the
// selected rows that it holds back, and those that would take it with them.
func (s statements) links(sel selection, r *family.Reference) string {
	if !r.Own && !s.table.Takes(r.ChildOID) { // No such row goes, so it is enough to know that there is one.
		held := s.descendAll(sel, s.table.Through(r), nil, nil)
		return "SELECT ARRAY[id], NULL::text[] FROM (" + held + ") held GROUP BY id"
	}
	position := []string{"tableoid", "ctid"}
	takerPaths := []family.Path{nil}
	if !r.Own {
		takerPaths = s.table.PathsTo(r.ChildOID)
	}
	return fmt.Sprintf(`SELECT held, takers FROM (
		SELECT array_agg(id) FILTER (WHERE holds) AS held, array_agg(id) FILTER (WHERE NOT holds) AS takers
		FROM (SELECT *, true AS holds FROM (%s) held UNION ALL SELECT *, false FROM (%s) takers) links
		GROUP BY k1, k2) referrers
		WHERE NOT held <@ coalesce(takers, '{}')`,
		s.descendAll(sel, s.table.Through(r), position, nil), s.descendAll(sel, takerPaths, position, nil))
}

// descendAll is descend over several paths.
func (s statements) descendAll(sel selection, paths []family.Path, columns []string, members []uint32) string {
	selects := make([]string, len(paths))
	for i, path := range paths {
		selects[i] = s.descend(sel, path, columns, members)
	}
	return strings.Join(selects, " UNION ALL ")
}

// checkOwnCascades refuses to delete rows that would take others of their table with them.
func (s statements) checkOwnCascades(ctx context.Context, tx pgx.Tx, due rows) error {
	for _, r := range s.ownCascades() {
		g, err := s.readGraph(ctx, tx, s.selecting(due), []*family.Reference{r})
		if err != nil {
			return err
		}
		if len(g.stuck()) > 0 {
			return wouldTake{r}
		}
	}
	return nil
}

// findStuck returns those of the rows that cannot go even if all the others do. It rolls back what it does.
func (s statements) findStuck(ctx context.Context, tx pgx.Tx, among rows) (stuck rows, err error) {
	err = postgres.Trial(ctx, tx, func(tx pgx.Tx) error {
		anchored, due, err := s.anchor(ctx, tx, among)
		if err != nil || len(due) == 0 {
			return err
		}
		if err := s.runBefore(ctx, tx, anchored); err != nil {
			return err
		}
		g, err := s.readGraph(ctx, tx, s.selecting(anchored), s.table.Where((*family.Reference).Keeps))
		isStuck := g.stuck()
		for i, r := range anchored {
			if isStuck[r.id()] {
				stuck = append(stuck, due[i])
			}
		}
		return err
	})
	return stuck, err
}
