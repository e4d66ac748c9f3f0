package cleanup

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nightjar-run/nightjar/internal/postgres"
)

// Finding is something about a job's table that its owner should know.
type Finding struct {
	// Blocks says that the job cannot run until this is fixed.
	Blocks  bool
	Problem string
	Fix     string
}

// examination lists findings on the table $1. $2 says that the job deletes, $3 that it sums up by account, and $4 that
// it watches replicas.
const examination = `
	WITH me AS (SELECT quote_ident(current_user) AS role, $1::oid::regclass::text AS t)
	SELECT true, format('%s lacks %s on %s', role, missing, t) ||
			CASE WHEN missing LIKE '%UPDATE%' AND $2 THEN ' (locking a row needs UPDATE)' ELSE '' END,
		format('GRANT %s ON %s TO %s;', missing, t, role)
	FROM me, (SELECT string_agg(p, ', ') AS missing FROM unnest(ARRAY['SELECT', 'UPDATE', 'DELETE']) p
	          WHERE NOT CASE p WHEN 'DELETE' THEN has_table_privilege($1::oid, p) OR NOT $2
	                           ELSE has_any_column_privilege($1::oid, p) END) m
	WHERE missing IS NOT NULL
	UNION ALL
	SELECT true, format('row security hides rows of %s from %s', t, role), format('ALTER ROLE %s BYPASSRLS;', role)
	FROM me WHERE row_security_active($1::oid)
	UNION ALL
	SELECT true, format('%s may not make temporary tables', role), format('GRANT TEMPORARY ON DATABASE %I TO %s;', current_database(), role)
	FROM me WHERE $3 AND NOT has_database_privilege(current_database(), 'TEMP')
	UNION ALL
	SELECT true, format('%s cannot see the replicas'' lag', role), format('GRANT pg_read_all_stats TO %s;', role)
	FROM me WHERE $4 AND NOT pg_has_role('pg_read_all_stats', 'USAGE')
	UNION ALL
	SELECT false, format('the trigger %I runs when rows of %s go; its effects are not counted, and a row that it stops is kept', tgname, t),
		format('Read it: SELECT pg_get_functiondef(%L::regprocedure);', tgfoid::regprocedure)
	FROM me, pg_trigger
	WHERE tgrelid = $1::oid AND NOT tgisinternal AND tgenabled <> 'D' AND tgtype & CASE WHEN $2 THEN 8 ELSE 16 END <> 0`

// Examine returns what would stop, slow or surprise the job.
func (j *Job) Examine(ctx context.Context, pool *pgxpool.Pool) (findings []Finding, err error) {
	err = postgres.Tx(ctx, pool, j.scanLimits(true), func(tx pgx.Tx) error {
		t, err := inspect(ctx, tx, j.spec.Setting("table"), j.Table)
		if err != nil {
			return err
		}
		rows, _ := tx.Query(ctx, examination, t.oid, j.Set.Empty(), !j.Account.Empty(), j.MaxReplicaLag.Duration > 0)
		findings, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Finding])
		for _, r := range t.references {
			if !r.Indexed && j.Set.Empty() {
				findings = append(findings, Finding{
					Problem: fmt.Sprintf("the foreign key %s has no index, so each deleted row scans all of %s", r.Constraint, r.Child),
					Fix:     fmt.Sprintf("CREATE INDEX CONCURRENTLY ON %s (%s);", r.Child, strings.Join(r.Columns, ", ")),
				})
			}
		}
		return err
	})
	return findings, err
}
