package cleanup

import (
	"context"
	"fmt"
	"slices"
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

// missingPrivileges lists what the role lacks for a job on the table $1. $2 says that the job deletes, $3 that it
// sums up by account, and $4 that it watches replicas. $5 has the columns that `set` assigns.
//
// Locking a row needs UPDATE on any one column, so a job that deletes is offered only that on its key.
const missingPrivileges = `
	WITH me AS (SELECT quote_ident(current_user) AS role, $1::oid::regclass::text AS t), missing AS (
		SELECT 1 AS n, 'SELECT' AS privilege WHERE NOT has_any_column_privilege($1::oid, 'SELECT')
		UNION ALL
		SELECT 2, format('UPDATE (%I)', attname) FROM pg_attribute JOIN pg_constraint ON conrelid = attrelid
		WHERE attrelid = $1::oid AND contype = 'p' AND attnum = conkey[1]
			AND $2 AND NOT has_any_column_privilege($1::oid, 'UPDATE')
		UNION ALL
		SELECT 2, format('UPDATE (%s)', string_agg(quote_ident(attname), ', ' ORDER BY attnum)) FROM pg_attribute
		WHERE attrelid = $1::oid AND attname = ANY($5::text[]) AND NOT has_column_privilege(attrelid, attnum, 'UPDATE')
		HAVING count(*) > 0
		UNION ALL
		SELECT 3, 'DELETE' WHERE $2 AND NOT has_table_privilege($1::oid, 'DELETE')
	)
	SELECT true, format('%s lacks %s on %s', role, privileges, t) ||
			CASE WHEN privileges LIKE '%UPDATE%' AND $2 THEN ' (locking a row needs UPDATE on one column)' ELSE '' END,
		format('GRANT %s ON %s TO %s;', privileges, t, role)
	FROM me, (SELECT string_agg(privilege, ', ' ORDER BY n) AS privileges FROM missing) m
	WHERE privileges IS NOT NULL
	UNION ALL
	SELECT true, format('row security hides rows of %s from %s', t, role), format('ALTER ROLE %s BYPASSRLS;', role)
	FROM me WHERE row_security_active($1::oid)
	UNION ALL
	SELECT true, format('%s may not make temporary tables', role),
		format('GRANT TEMPORARY ON DATABASE %I TO %s;', current_database(), role)
	FROM me WHERE $3 AND NOT has_database_privilege(current_database(), 'TEMP')
	UNION ALL
	SELECT true, format('%s cannot see the replicas'' lag', role), format('GRANT pg_read_all_stats TO %s;', role)
	FROM me WHERE $4 AND NOT pg_has_role('pg_read_all_stats', 'USAGE')`

// triggersFired lists the application's triggers that fire on a delete from the tables $1 or an update of the tables
// $2, or of their partitions.
const triggersFired = `
	WITH changed AS (SELECT unnest($1::oid[]) AS oid, 8 AS event UNION SELECT unnest($2::oid[]), 16)
	SELECT DISTINCT format('the trigger %I on %s', tgname, tgrelid::regclass)
	FROM changed, pg_trigger
	WHERE (tgrelid = changed.oid OR tgrelid IN (SELECT relid FROM pg_partition_tree(changed.oid)) AND tgparentid = 0)
		AND NOT tgisinternal AND tgenabled <> 'D' AND tgtype & event <> 0
	ORDER BY 1`

// Examine returns what would stop, slow or surprise the job.
func (j *Job) Examine(ctx context.Context, pool *pgxpool.Pool) (findings []Finding, err error) {
	err = postgres.Tx(ctx, pool, j.scanLimits(true), func(tx pgx.Tx) error {
		t, err := inspect(ctx, tx, j.spec.Setting("table"), j.Table)
		if err != nil {
			return err
		}
		for _, examine := range []func(context.Context, pgx.Tx, *table) ([]Finding, error){
			j.examinePrivileges, j.examineTriggers, j.examineZones, j.examineIndexes,
		} {
			found, err := examine(ctx, tx, t)
			if err != nil {
				return err
			}
			findings = append(findings, found...)
		}
		return nil
	})
	return findings, err
}

func (j *Job) examinePrivileges(ctx context.Context, tx pgx.Tx, t *table) ([]Finding, error) {
	rows, _ := tx.Query(ctx, missingPrivileges,
		t.oid, j.Set.Empty(), !j.Account.Empty(), j.MaxReplicaLag.Duration > 0, assignedColumns(j.Set))
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Finding])
}

// assignedColumns returns the words that stand to the left of the assignments in a SET clause.
func assignedColumns(set postgres.Fragment) []string {
	var columns []string
	depth := 0
	onTheLeft := true
	for _, token := range set.Tokens() {
		switch {
		case token == "(" || token == "[":
			depth++
		case token == ")" || token == "]":
			depth--
		case token == "=":
			onTheLeft = false
		case token == ",":
			onTheLeft = onTheLeft || depth == 0
		case onTheLeft:
			columns = append(columns, token)
		}
	}
	return columns
}

func (j *Job) examineTriggers(ctx context.Context, tx pgx.Tx, t *table) ([]Finding, error) {
	deleted, updated := []uint32{}, []uint32{t.oid}
	if j.Set.Empty() {
		deleted, updated = updated, deleted
		for _, r := range t.references {
			if r.cascades() {
				deleted = append(deleted, r.ChildOID)
			} else if r.changes() {
				updated = append(updated, r.ChildOID)
			}
		}
	}
	rows, _ := tx.Query(ctx, triggersFired, deleted, updated)
	triggers, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil || len(triggers) == 0 {
		return nil, err
	}
	return []Finding{{
		Problem: "removing a row runs " + strings.Join(triggers, ", ") +
			"; their effects are not counted, and their grants cannot be checked without running them",
		Fix: "`nightjar doctor --rehearse` removes one row and rolls that back. " +
			"A rollback cannot undo what a trigger does outside the database.",
	}}, nil
}

func (j *Job) examineZones(ctx context.Context, tx pgx.Tx, t *table) ([]Finding, error) {
	zones, err := otherZones(ctx, tx, t, j.Where)
	if err != nil || len(zones) == 0 {
		return nil, err
	}
	return []Finding{{
		Problem: "`where` may read a time that has no zone, so a row goes only once it matches in UTC and in " +
			strings.Join(zones, " and "),
		Fix: fmt.Sprintf("To have rows go on time, name the column's zone: expires_at AT TIME ZONE %s < @cutoff",
			postgres.Literal(zones[0])),
	}}, nil
}

func (j *Job) examineIndexes(_ context.Context, _ pgx.Tx, t *table) ([]Finding, error) {
	if !j.Set.Empty() {
		return nil, nil
	}
	var findings []Finding
	for _, r := range slices.DeleteFunc(slices.Clone(t.references), func(r *reference) bool { return r.Indexed }) {
		findings = append(findings, Finding{
			Problem: fmt.Sprintf("the foreign key %s has no index, so each deleted row scans all of %s", r.Constraint, r.Child),
			Fix:     fmt.Sprintf("CREATE INDEX CONCURRENTLY ON %s (%s);", r.Child, strings.Join(r.Columns, ", ")),
		})
	}
	return findings, nil
}
