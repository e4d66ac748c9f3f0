package cleanup

import (
	_ "embed"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/cleanup/family"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// statements writes the SQL that runs against the application's table, for one cutoff and one description of that
// table. The table is never aliased and nothing is joined to it, so the user's expressions mean what they would in a
// statement of their own.
type statements struct {
	*Bound
	cutoff time.Time
	table  *family.Table

	promise promise
}

func (b *Bound) at(cutoff time.Time) statements {
	return statements{Bound: b, cutoff: cutoff, table: b.described.Load()}
}

func (s statements) withCutoff(cutoff time.Time) statements {
	s.cutoff = cutoff
	return s
}

func (s statements) bind(f postgres.Fragment) string {
	return f.Bind(func(string) string { return postgres.Instant(s.cutoff) })
}

// where is true of the rows that are due to go.
func (s statements) where() string {
	if s.warns() {
		return "(" + s.matches() + " AND " + s.warned() + ")"
	}
	return s.matches()
}

// matches is true of the rows that the rule picks.
func (s statements) matches() string {
	rule := "(" + s.bind(s.Where) + ")"
	conditions := []string{rule}
	for _, zone := range s.zones {
		conditions = append(conditions, alsoInZone(rule, zone))
	}
	return "(" + strings.Join(conditions, " AND ") + ")"
}

// recheck is where for rows that are named. Written like this, a rule cannot tempt the planner to one of its own
// indexes. One with a subquery is left as it is, so that the planner can still make a join of it.
func (s statements) recheck() string {
	if s.readsOnlyItsRow {
		return s.where() + " IS TRUE"
	}
	return s.where()
}

// from selects the given columns of the rows that meet the conditions.
func (s statements) from(columns string, conditions ...string) string {
	return "SELECT " + columns + " FROM " + s.table.Name + " WHERE " + strings.Join(conditions, " AND ")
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

// link is empty for a row that has none, and NULL if the job has no links. One that is too long is left out, not cut.
func (s statements) link() string {
	if s.Link.Empty() {
		return "NULL::text"
	}
	return fmt.Sprintf(
		"CASE WHEN length(%[1]s) <= %[2]d THEN %[1]s ELSE '' END", "("+s.bind(s.Link)+")::text", mail.MaxLink,
	)
}

// reported is a row as a result stores it. Only an account's own report has a use for labels and links.
func (s statements) reported() string {
	if !s.mailsAccounts() {
		return s.unnamed()
	}
	return s.owner() + ", " + s.link()
}

func (s statements) unnamed() string { return s.account() + ", NULL::text, NULL::text" }

// lock takes the rows that nobody else holds. It never waits for the application.
func (s statements) lock(columns string, sel selection) string {
	return s.from(columns, sel.sql) + " FOR UPDATE SKIP LOCKED"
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
func (s statements) before(f postgres.Fragment, sel selection) string {
	batch := "batch AS (" + s.from("*", sel.sql) + ")"
	statement := s.bind(f)
	if with := leadingWith.FindString(statement); with != "" {
		return with + batch + ", " + statement[len(with):]
	}
	return "WITH " + batch + " " + statement
}
