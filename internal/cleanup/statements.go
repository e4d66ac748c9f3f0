package cleanup

import (
	_ "embed"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/cleanup/family"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
)

// statements writes the SQL that runs against the application's table, for one cutoff. The table is never aliased
// and nothing is joined to it, so the user's expressions mean what they would in a statement of their own. Keys come
// as the first parameters, one array per key column.
type statements struct {
	*Bound
	cutoff time.Time
}

func (s statements) bind(f postgres.Fragment) string {
	return f.Bind(func(string) string { return postgres.Instant(s.cutoff) })
}

// where is true of the rows that are due to go.
func (s statements) where() string {
	rule := "(" + s.bind(s.Where) + ")"
	conditions := []string{rule}
	for _, zone := range s.zones {
		conditions = append(conditions, alsoInZone(rule, zone))
	}
	return "(" + strings.Join(conditions, " AND ") + ")"
}

// from selects the given columns of the rows that meet the conditions.
func (s statements) from(columns string, conditions ...string) string {
	return "SELECT " + columns + " FROM " + s.table.Name + " WHERE " + strings.Join(conditions, " AND ")
}

func (s statements) eachKey(format func(n int, c family.Column) string) string {
	parts := make([]string, len(s.table.Key))
	for i, c := range s.table.Key {
		parts[i] = format(i+1, c)
	}
	return strings.Join(parts, ", ")
}

// key is qualified, so that ORDER BY means the columns and not their text.
func (s statements) key() string {
	return s.eachKey(func(_ int, c family.Column) string { return s.table.Name + "." + c.Name })
}

func (s statements) keyText() string {
	return s.eachKey(func(_ int, c family.Column) string { return c.Name + "::text" })
}

// inBatch is true of the rows whose keys are the parameters.
func (s statements) inBatch() string {
	if first := s.table.Key[0]; len(s.table.Key) == 1 && !first.IsArray {
		return fmt.Sprintf("%s = ANY($1::%s[])", first.Name, first.Type)
	}
	return fmt.Sprintf("(%s) IN (SELECT %s FROM unnest(%s) AS k (%s))", s.key(),
		s.eachKey(func(n int, c family.Column) string { return fmt.Sprintf("k%d::%s", n, c.Type) }),
		s.eachKey(func(n int, _ family.Column) string { return fmt.Sprintf("$%d::text[]", n) }),
		s.eachKey(func(n int, _ family.Column) string { return fmt.Sprintf("k%d", n) }))
}

func (s statements) account() string {
	if s.Account.Empty() {
		return "''::text"
	}
	return "coalesce((" + s.bind(s.Account) + ")::text, '')"
}

func (s statements) label() string {
	if s.Label.Empty() {
		return "NULL::text"
	}
	text := "(" + s.bind(s.Label) + ")::text"
	if s.table.Bytewise {
		// Here left() counts bytes and could cut a character in two, so the pattern takes whole UTF-8 sequences.
		return "nullif(substring(" + text + ` COLLATE "C" FROM '^(?:.[\x80-\xBF]{0,3}){0,200}'), '')`
	}
	return "nullif(left(" + text + ", 200), '')"
}

func (s statements) owner() string { return s.account() + ", " + s.label() }

// expiring is true of the rows that do not match yet and will within warn_before.
func (s statements) expiring() string {
	later := statements{s.Bound, s.cutoff.Add(s.WarnBefore.Duration)}
	return later.where() + " AND " + s.where() + " IS NOT TRUE"
}

// lock takes the rows that nobody else holds. It never waits for the application.
func (s statements) lock(columns string) string {
	return s.from(columns, s.inBatch()) + " FOR UPDATE SKIP LOCKED"
}

// change deletes or updates the rows that meet the conditions.
func (s statements) change(conditions ...string) string {
	if s.Set.Empty() {
		return "DELETE FROM " + s.table.Name + " WHERE " + strings.Join(conditions, " AND ")
	}
	return "UPDATE " + s.table.Name + " SET " + s.bind(s.Set) + " WHERE " + strings.Join(conditions, " AND ")
}

var leadingWith = regexp.MustCompile(`(?i)^WITH\s+(RECURSIVE\s)?`)

// before gives a statement of the user's the relation `batch`.
func (s statements) before(f postgres.Fragment) string {
	batch := "batch AS (" + s.from("*", s.inBatch()) + ")"
	statement := s.bind(f)
	if with := leadingWith.FindString(statement); with != "" {
		return with + batch + ", " + statement[len(with):]
	}
	return "WITH " + batch + " " + statement
}

//go:embed sql/record.sql
var recordSQL string

// record stores the (account, label) rows that source yields as a page's result, and returns their number.
func (s statements) record(task *run.Task, outcome outcome, source string) string {
	with := "WITH nightjar_rows (account, label) AS (" + source + ") "
	if s.Account.Empty() || task == nil {
		return with + "SELECT count(*) FROM nightjar_rows"
	}
	return with + fmt.Sprintf(recordSQL, task.Run.ID, task.ID, outcome, s.keyedBy(), report.MaxLabels)
}

func (s statements) keyedBy() string { return run.Fingerprint(s.Account.String()) }

// outcome is what a page's result says of its rows.
type outcome string

const (
	outcomeRemoved outcome = "removed"
	outcomeKept    outcome = "kept"
	// outcomeStranded is a row that stayed after its teardown was called.
	outcomeStranded outcome = "stranded"
)

// referenced is true of the rows that a foreign key points at.
func (s statements) referenced(r *family.Reference) string {
	pairs := make([]string, len(r.Columns))
	for i, c := range r.Columns {
		pairs[i] = "nightjar_child." + c + " = " + s.table.Name + "." + r.ParentColumns[i]
	}
	return "EXISTS (SELECT FROM " + r.Child + " nightjar_child WHERE " + strings.Join(pairs, " AND ") + ")"
}

// recipients gives the user's query four text columns: account, email, name and timezone.
func (s statements) recipients() string {
	columns := []string{"account", "email", "name", "timezone"}
	for i, name := range columns {
		if s.recipientColumns[name] {
			columns[i] = "coalesce(" + name + "::text, '')"
		} else {
			columns[i] = "''::text"
		}
	}
	return "SELECT " + strings.Join(columns, ", ") + " FROM (" + s.bind(s.Recipients) + ") nightjar_recipients"
}
