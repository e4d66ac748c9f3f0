package cleanup

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nightjar-run/nightjar/internal/postgres"
)

// Rehearse removes one matching row as a run would, without any teardown call, and rolls that back. It returns no
// finding if the row would have gone.
func (j *Job) Rehearse(ctx context.Context, pool *pgxpool.Pool, now time.Time) (finding *Finding, err error) {
	bound, err := j.Bind(ctx, pool)
	if err != nil {
		return nil, err
	}
	s := statements{bound.(*Bound), now}
	one := make(keys, len(s.table.key))
	err = postgres.Tx(ctx, pool, j.scanLimits(true), func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, s.from(s.keyText(), s.where())+" LIMIT 1")
		for rows.Next() {
			one.add(rows)
		}
		return rows.Err()
	})
	if err != nil {
		return nil, j.blame("where", err)
	}
	if one.len() == 0 {
		return &Finding{Problem: "no row matches now, so no removal could be rehearsed"}, nil
	}

	f := newFate()
	var grant string
	err = postgres.Tx(ctx, pool, j.pageLimits(), func(tx pgx.Tx) error {
		err := postgres.Trial(ctx, tx, func(tx pgx.Tx) error { return s.removeRows(ctx, tx, nil, batch{Keys: one}, f) })
		grant = missingGrant(ctx, tx, err)
		return err
	})
	switch {
	case grant != "":
		return &Finding{Blocks: true, Problem: "removing a row fails: " + err.Error(), Fix: grant}, nil
	case culprit(err) != "":
		return &Finding{Problem: fmt.Sprintf("the rehearsed row would be kept as %s: %v", culprit(err), err)}, nil
	case err != nil:
		return nil, j.blame(j.changeSetting(), err)
	case f.removed == 0:
		return &Finding{Problem: "the rehearsed row would stay, because it is locked or a trigger keeps it"}, nil
	}
	return nil, nil
}

var (
	deniedObject    = regexp.MustCompile(`^permission denied for (table|view|sequence|schema|function) (.+)$`)
	deniedStatement = regexp.MustCompile(`(?i)^SQL statement "\s*(INSERT|UPDATE|DELETE)`)
)

// missingGrant returns the GRANT for the one privilege whose lack caused an error, or nothing for any other error.
func missingGrant(ctx context.Context, tx pgx.Tx, cause error) string {
	e, ok := errors.AsType[*pgconn.PgError](cause)
	if !ok || e.Code != "42501" {
		return ""
	}
	denied := deniedObject.FindStringSubmatch(e.Message)
	if denied == nil {
		return ""
	}
	kind, name := strings.ToUpper(denied[1]), denied[2]
	privilege := map[string]string{"SEQUENCE": "USAGE", "SCHEMA": "USAGE", "FUNCTION": "EXECUTE"}[kind]
	if privilege == "" {
		kind, privilege = "TABLE", "SELECT"
		if statement := deniedStatement.FindStringSubmatch(e.Where); statement != nil {
			privilege = strings.ToUpper(statement[1])
		}
	}
	var grant string
	// The message leaves out the object's schema. A statement that may already write lacks the right to read.
	err := tx.QueryRow(ctx, `
		SELECT format('GRANT %s ON %s %s TO %I;',
			CASE WHEN $2 = 'TABLE' AND has_table_privilege(c.oid, $1) THEN 'SELECT' ELSE $1 END,
			$2::text, coalesce(c.oid::regclass::text, quote_ident($3)), current_user)
		FROM (SELECT) AS one LEFT JOIN pg_class c ON c.relname = $3 AND $2 IN ('TABLE', 'SEQUENCE')
		ORDER BY pg_table_is_visible(c.oid) DESC LIMIT 1`, privilege, kind, name).Scan(&grant)
	if err != nil {
		return ""
	}
	return grant
}
