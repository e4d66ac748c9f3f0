package cleanup

import (
	"context"
	_ "embed"
	"errors"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/nightjar-run/nightjar/internal/postgres"
)

//go:embed sql/missing_grant.sql
var missingGrantSQL string

var (
	deniedObject = regexp.MustCompile(
		`permission denied for (table|view|sequence|schema|function) (.+?)(?:;| \(SQL|$)`,
	)
	deniedStatement = regexp.MustCompile(`(?i)^SQL statement "\s*(INSERT|UPDATE|DELETE)`)
)

// missingGrant returns the GRANT for the one privilege whose lack caused an error, or nothing for any other error.
func missingGrant(ctx context.Context, db postgres.DB, cause error) string {
	if cause == nil {
		return ""
	}
	e, ok := errors.AsType[*pgconn.PgError](cause)
	if !ok { // An error that is blamed on a setting keeps only the server's message.
		e = &pgconn.PgError{Message: cause.Error()}
	}
	denied := deniedObject.FindStringSubmatch(e.Message)
	if denied == nil {
		return ""
	}
	kind := strings.ToUpper(denied[1])
	name := denied[2]
	privilege := map[string]string{"SEQUENCE": "USAGE", "SCHEMA": "USAGE", "FUNCTION": "EXECUTE"}[kind]
	if privilege == "" {
		kind, privilege = "TABLE", "SELECT"
		if statement := deniedStatement.FindStringSubmatch(e.Where); statement != nil {
			privilege = strings.ToUpper(statement[1])
		}
	}
	var grant string
	err := db.QueryRow(ctx, missingGrantSQL, privilege, kind, name).Scan(&grant)
	if err != nil {
		return ""
	}
	return grant
}
