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

// checkCascades refuses a delete that would reach rows which the job has not named, since `where` does not protect
// them.
func (s statements) checkCascades(ctx context.Context, tx pgx.Tx) error {
	if !s.Set.Empty() {
		return nil
	}
	var allowed []uint32
	for _, name := range s.Cascades {
		oid, err := family.RootOf(ctx, tx, name)
		if err != nil {
			return postgres.BlameUnrun(s.spec.Setting("cascades"), err)
		}
		allowed = append(allowed, oid)
	}
	for _, r := range s.table.Where((*family.Reference).NeedsConsent) {
		if !slices.Contains(allowed, r.ChildOID) {
			return s.spec.Wrong("cascades",
				"deleting from %s also changes %s, through the foreign key %s; if that is meant, write cascades = %s",
				s.table.Name, r.Child, r.Constraint, tomlList(s.table.Reached()))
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
		return tx.QueryRow(ctx, tablesSQL, j.Table, len(j.Children) > 0).Scan(&tables.Target, &tables.Children)
	})
	return tables, err
}
