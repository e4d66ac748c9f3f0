package cleanup

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nightjar-run/nightjar/internal/postgres"
)

// guesses picks likely columns of the table $1 by their names and types.
const guesses = `
	WITH columns AS (
		SELECT attrelid, attnum, quote_ident(attname) AS name, lower(attname) AS word, y.typcategory AS category
		FROM pg_attribute JOIN pg_type y ON y.oid = atttypid WHERE attnum > 0 AND NOT attisdropped
	), own AS (SELECT * FROM columns WHERE attrelid = $1), owner AS (
		SELECT c.name, format('SELECT %s AS account, %s AS email FROM %s', id.name, email.name, f.confrelid::regclass) AS recipients
		FROM pg_constraint f, own c, columns id, columns email
		WHERE f.conrelid = $1 AND f.contype = 'f' AND f.conkey = ARRAY[c.attnum]
			AND id.attrelid = f.confrelid AND id.attnum = f.confkey[1]
			AND email.attrelid = f.confrelid AND email.word ~ 'e_?mail' AND email.category IN ('S', 'U')
		ORDER BY c.word !~ 'account|owner', c.attnum, length(email.word) LIMIT 1
	)
	SELECT
		coalesce((SELECT name FROM own WHERE category = 'D'
		          ORDER BY word !~ 'expir|valid_?(until|to)|not_?after', word !~ 'delet', word !~ 'updat|last', attnum LIMIT 1), ''),
		coalesce((SELECT name FROM owner), (SELECT name FROM own WHERE word ~ '^(account|owner|user|tenant|customer|org[a-z]*)_?id$' LIMIT 1), ''),
		coalesce((SELECT recipients FROM owner), ''),
		coalesce((SELECT name FROM own WHERE word ~ '(name|title|label|subject|slug)$' AND category = 'S' AND NOT EXISTS (
		          SELECT FROM pg_constraint WHERE conrelid = $1 AND contype = 'p' AND attnum = ANY(conkey)) ORDER BY attnum LIMIT 1), ''),
		(SELECT relname::text FROM pg_class WHERE oid = $1)`

var (
	expiryName = regexp.MustCompile(`(?i)expir|valid_?(until|to)|not_?after`)
	notInName  = regexp.MustCompile(`[^a-z0-9_-]+`)
)

// Draft writes a commented job for a table, from what the catalog says of it.
func Draft(ctx context.Context, pool *pgxpool.Pool, name string) (string, error) {
	var out strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&out, format+"\n", args...) }
	optional := func(setting, value, example, comment string) {
		if value == "" {
			setting, value = "# "+setting, example
		}
		line("\n# %s\n%s = %s", comment, setting, tomlText(value))
	}
	err := postgres.Tx(ctx, pool, postgres.Limits{ReadOnly: true}, func(tx pgx.Tx) error {
		t, err := inspect(ctx, tx, "--table", name)
		if err != nil {
			return err
		}
		var when, account, recipients, label, bare string
		if err := tx.QueryRow(ctx, guesses, t.oid).Scan(&when, &account, &recipients, &label, &bare); err != nil {
			return errors.Join(errors.New("reading the table's columns"), err)
		}
		job := strings.Trim(notInName.ReplaceAllString(strings.ToLower(bare), "_"), "_-")
		if job == "" {
			job = "rows"
		}
		line("# A draft from the catalog. Check each guess, then see what it would do: cleanup %s --dry-run\n", job)
		line("# Without this table nothing is emailed.\n# [mail]\n# from = \"Cleanup <cleanup@example.com>\"\n# operators = [\"ops@example.com\"]\n")
		line("[cleanup.%s]\nschedule = \"0 2 * * *\"\ntimezone = \"UTC\"", job)
		line("table = %s  # its key is (%s)", tomlText(t.name), statements{Bound: &Bound{table: t}}.eachKey(func(_ int, c column) string {
			return c.Name + " " + c.Type
		}))
		where := when + " < @cutoff"
		if when == "" {
			where = ""
		} else if !expiryName.MatchString(when) {
			where += " - interval '90 days'"
		}
		optional("where", where, "expires_at < @cutoff", "The rows to remove. @cutoff is the run's scheduled time.")
		optional("account", account, "account_id", "Whose each row is.")
		optional("label", label, "name", "What a report calls a row. Never use a secret.")
		optional("recipients", recipients, "SELECT id AS account, email FROM accounts", "Who is told, once [mail] is set.")
		if reached := t.reached(); len(reached) > 0 {
			line("\n# A delete also removes or changes rows in these tables. The job refuses to run until you agree.")
			line("# cascades = %s", tomlList(reached))
		}
		for _, r := range t.references {
			if r.via == nil && !r.changes() {
				line("\n# Rows that %s refers to are kept, unless a `before` statement removes the references:", r.Child)
				line("#   %s", tomlText(fmt.Sprintf("DELETE FROM %s WHERE (%s) IN (SELECT %s FROM batch)",
					r.Child, strings.Join(r.Columns, ", "), strings.Join(r.ParentColumns, ", "))))
			}
		}
		return nil
	})
	return out.String(), err
}
