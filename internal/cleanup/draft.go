package cleanup

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"regexp"
	"slices"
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
		line("table = %s  # %s", tomlText(t.Name), describeKey(t))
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
		line("\n# Keep an exact copy of all that goes, children and cascades too, so that `nightjar runs restore` can")
		line("# put it back. The copies stay in this database for that long. Leave this out to erase at once.")
		line(`undo = "7d"`)
		return draftFamily(ctx, tx, t, strings.Trim(when, `"`), line)
	})
	return out.String(), err
}

func describeKey(t *family.Table) string {
	if len(t.Key) == 0 {
		return "it has no key, and needs none to be cleaned"
	}
	var key []string
	for _, column := range t.Key {
		key = append(key, column.Name+" "+column.Type)
	}
	return "its key is (" + strings.Join(key, ", ") + ")"
}

// draftFamily writes the settings about other tables and about partitions. Each is left for the user to agree to.
func draftFamily(ctx context.Context, tx pgx.Tx, t *family.Table, timeColumn string, line func(string, ...any)) error {
	if reached := t.Reached(); len(reached) > 0 {
		line("\n# A delete also removes or changes rows in these tables. The job refuses to run until you agree.")
		line("# cascades = %s", tomlList(reached))
	}
	suggested, err := t.Suggested(ctx, tx, "")
	if err != nil {
		return err
	}
	if children := suggested.Children(); len(children) > 0 {
		line("\n# A row is kept while these tables refer to it. Name those whose rows should go with it.")
		line("# children = %s", tomlList(children))
		further := slices.DeleteFunc(suggested.Reached(), func(name string) bool {
			return slices.Contains(t.Reached(), name)
		})
		if len(further) > 0 {
			line(
				"# Deleting those also changes these tables, which then belong among the cascades: %s",
				tomlList(further),
			)
		}
	}
	gains, err := wouldGainByDrops(ctx, tx, t, []string{timeColumn})
	if gains {
		line("\n# Drop each partition that has expired as a whole, which is far quicker, but allows no undo.")
		line("# drop_partitions = true")
	}
	return err
}
