package cleanup

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/cleanup/family"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

//go:embed sql/guesses.sql
var guessesSQL string

var (
	expiryName = regexp.MustCompile(`(?i)expir|valid_?(until|to)|not_?after`)
	notInName  = regexp.MustCompile(`[^a-z0-9_-]+`)
)

// Draft writes a commented job for a table, from what the catalog says of it.
func Draft(ctx context.Context, pool *postgres.Pool, name string) (string, error) {
	var out strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&out, format+"\n", args...) }
	optional := func(setting, value, example, comment string) {
		if value == "" {
			setting, value = "# "+setting, example
		}
		line("\n# %s\n%s = %s", comment, setting, tomlText(value))
	}
	err := postgres.Tx(ctx, pool, postgres.Limits{ReadOnly: true}, func(tx pgx.Tx) error {
		t, err := family.Inspect(ctx, tx, "--table", name)
		if err != nil {
			return err
		}
		var when, account, recipients, label, bare string
		if err := tx.QueryRow(ctx, guessesSQL, t.OID).Scan(&when, &account, &recipients, &label, &bare); err != nil {
			return errors.Join(errors.New("reading the table's columns"), err)
		}
		job := strings.Trim(notInName.ReplaceAllString(strings.ToLower(bare), "_"), "_-")
		if job == "" {
			job = "rows"
		}
		line("# A draft from the catalog. Check each guess, then see what it would do: cleanup %s --dry-run\n", job)
		line("# Without this table nothing is emailed.\n# [mail]")
		line("# from = \"Cleanup <cleanup@example.com>\"\n# operators = [\"ops@example.com\"]\n")
		line("[cleanup.%s]\nschedule = \"0 2 * * *\"\ntimezone = \"UTC\"", job)
		var key []string
		for _, column := range t.Key {
			key = append(key, column.Name+" "+column.Type)
		}
		line("table = %s  # its key is (%s)", tomlText(t.Name), strings.Join(key, ", "))
		where := when + " < @cutoff"
		if when == "" {
			where = ""
		} else if !expiryName.MatchString(when) {
			where += " - interval '90 days'"
		}
		optional("where", where, "expires_at < @cutoff", "The rows to remove. @cutoff is the run's scheduled time.")
		optional("account", account, "account_id", "Whose each row is.")
		optional("label", label, "name", "What a report calls a row. Never use a secret.")
		optional(
			"recipients", recipients, "SELECT id AS account, email FROM accounts", "Who is told, once [mail] is set.",
		)
		if reached := t.Reached(); len(reached) > 0 {
			line("\n# A delete also removes or changes rows in these tables. The job refuses to run until you agree.")
			line("# cascades = %s", tomlList(reached))
		}
		for _, r := range t.References {
			if r.Via == nil && !r.Changes {
				line(
					"\n# Rows that %s refers to are kept, unless a `before` statement removes the references:", r.Child,
				)
				line("#   %s", tomlText(fmt.Sprintf("DELETE FROM %s WHERE (%s) IN (SELECT %s FROM batch)",
					r.Child, strings.Join(r.Columns, ", "), strings.Join(r.ParentColumns, ", "))))
			}
		}
		return nil
	})
	return out.String(), err
}
