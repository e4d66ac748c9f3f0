package cleanup

import (
	"context"
	_ "embed"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/cleanup/family"
	"github.com/nightjar-run/nightjar/internal/places"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// recheckCascades reads the catalog again, since a migration may have added a foreign key. It is called after a
// page's delete, whose locks keep any more from being added to the tables that it reached.
func (b *Bound) recheckCascades(ctx context.Context, tx pgx.Tx) error {
	if !b.Set.Empty() {
		return nil
	}
	current, err := b.table.Reread(ctx, tx)
	if err != nil {
		return err
	}
	return b.checkCascades(ctx, tx, current)
}

// checkCascades refuses a delete that would reach rows which the job has not named. Those rows are counted nowhere,
// and `where` does not protect them.
func (b *Bound) checkCascades(ctx context.Context, tx pgx.Tx, t *family.Table) error {
	if !b.Set.Empty() {
		return nil
	}
	var allowed []uint32
	for _, name := range b.Cascades {
		oid, err := family.RootOf(ctx, tx, name)
		if err != nil {
			return postgres.BlameUnrun(b.spec.Setting("cascades"), err)
		}
		allowed = append(allowed, oid)
	}
	for _, r := range t.References {
		if r.Cascades && r.ChildOID == t.Root {
			return b.spec.Wrong("table", "the foreign key %s cascades back into %s, so a delete could take rows that "+
				"`where` protects; use `set`, or change the key to NO ACTION or SET NULL", r.Constraint, r.Child)
		}
	}
	for _, r := range t.References {
		if r.Changes && !slices.Contains(allowed, r.ChildOID) {
			return b.spec.Wrong("cascades",
				"deleting from %s also changes %s, through the foreign key %s; if that is meant, write cascades = %s",
				t.Name, r.Child, r.Constraint, tomlList(t.Reached()))
		}
	}
	return nil
}

// tomlText quotes text, without backslashes where that can be done.
func tomlText(text string) string {
	if strings.Contains(text, `"`) && !strings.Contains(text, "'") && strconv.CanBackquote(text) {
		return "'" + text + "'"
	}
	return strconv.Quote(text)
}

func tomlList(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = tomlText(name)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

//go:embed sql/tables.sql
var tablesSQL string

// Tables names the job's table and its children, so that a job on a child can go first.
func (j *Job) Tables(ctx context.Context, pool *postgres.Pool) (tables places.Tables, err error) {
	err = postgres.Tx(ctx, pool, j.spec.ReadLimits(), func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, tablesSQL, j.Table).Scan(&tables.Target, &tables.Children)
	})
	return tables, err
}
