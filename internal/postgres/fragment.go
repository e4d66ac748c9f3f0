package postgres

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
)

// Fragment is SQL from the config file: an expression or one statement, with @name placeholders. Its parentheses
// balance and it has no comment or semicolon, so it cannot reach outside the parentheses that it is put in.
type Fragment struct {
	// parts alternates between SQL and placeholder names.
	parts []string
}

// token matches what PostgreSQL's lexer would take as one piece at the start of the text. For a block comment or a
// dollar quote it matches only the opening. The operator @@ comes whole, so "a @@b" has no placeholder.
var token = regexp.MustCompile(`^(?s:--[^\n\r]*|/\*|[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|[eE]'` +
	`|\$(?:` + letter + `(?:` + letter + `|[0-9])*)?\$|\$[0-9]|@@+|@?` + letter + `(?:` + letter + `|[0-9$])*|.)`)

const letter = `[A-Za-z_[:^ascii:]]`

// UnmarshalText checks the SQL's shape and finds its placeholders.
func (f *Fragment) UnmarshalText(text []byte) error {
	var parts []string
	var sql strings.Builder
	depth, ended := 0, false
	for rest := string(text); rest != ""; {
		piece, err := nextToken(rest)
		if err != nil {
			return err
		}
		rest = rest[len(piece):]
		switch {
		case strings.HasPrefix(piece, "--"), strings.HasPrefix(piece, "/*"):
			piece = " "
		case strings.TrimSpace(piece) == "":
		case piece == ";":
			ended = true
			continue
		case ended:
			return errors.New("the SQL has a semicolon in it; give one statement")
		case piece == "(":
			depth++
		case piece == ")":
			depth--
			if depth < 0 {
				return errors.New("the SQL closes a parenthesis that it did not open")
			}
		case len(piece) > 1 && piece[0] == '@' && piece[1] != '@':
			parts = append(parts, sql.String(), piece[1:])
			sql.Reset()
			continue
		}
		sql.WriteString(piece)
	}
	if depth > 0 {
		return errors.New("the SQL leaves a parenthesis open")
	}
	f.parts = append(parts, sql.String())
	return nil
}

func nextToken(sql string) (string, error) {
	piece := token.FindString(sql)
	switch {
	case piece == "'", piece == `"`, strings.EqualFold(piece, "e'"):
		return "", errors.New("the SQL leaves a quote open")
	case piece == "/*":
		for i, depth := 2, 1; i+2 <= len(sql); i++ {
			switch sql[i : i+2] {
			case "/*":
				depth, i = depth+1, i+1
			case "*/":
				depth, i = depth-1, i+1
				if depth == 0 {
					return sql[:i+1], nil
				}
			}
		}
		return "", errors.New("the SQL leaves a comment open")
	case len(piece) > 1 && piece[0] == '$':
		if !strings.HasSuffix(piece, "$") {
			return "", errors.New("the SQL has a $n parameter; placeholders are written with @")
		}
		end := strings.Index(sql[len(piece):], piece)
		if end < 0 {
			return "", errors.New("the SQL leaves a dollar quote open")
		}
		return sql[:end+2*len(piece)], nil
	}
	return piece, nil
}

// Empty reports whether no SQL was given.
func (f Fragment) Empty() bool { return f.String() == "" }

// Uses reports whether the placeholder appears outside quotes and comments.
func (f Fragment) Uses(name string) bool {
	found := false
	f.Bind(func(n string) string { found = found || n == name; return "" })
	return found
}

// Tokens returns the SQL's pieces without the blanks between them. A name is given as the catalog has it: without
// its quotes if it had any, and otherwise in lower case.
func (f Fragment) Tokens() []string {
	var tokens []string
	for rest := f.String(); rest != ""; {
		piece, err := nextToken(rest)
		if err != nil {
			break // A fragment has been read once already, so this cannot happen.
		}
		rest = rest[len(piece):]
		if name, quoted := strings.CutPrefix(piece, `"`); quoted {
			tokens = append(tokens, strings.TrimSuffix(name, `"`))
		} else if strings.TrimSpace(piece) != "" {
			tokens = append(tokens, strings.Map(lowerASCII, piece))
		}
	}
	return tokens
}

func lowerASCII(r rune) rune {
	if r > unicode.MaxASCII {
		return r
	}
	return unicode.ToLower(r)
}

// Allow refuses any placeholder but the named ones.
func (f Fragment) Allow(names ...string) (err error) {
	f.Bind(func(name string) string {
		if len(names) == 0 {
			err = fmt.Errorf("@%s: this setting takes no placeholder", name)
		} else if !slices.Contains(names, name) {
			err = fmt.Errorf("unknown placeholder @%s; this setting takes @%s", name, strings.Join(names, ", @"))
		}
		return ""
	})
	return err
}

// Bind returns the SQL with each placeholder replaced by the SQL that value gives for it.
func (f Fragment) Bind(value func(name string) string) string {
	var sql strings.Builder
	for i, part := range f.parts {
		if i%2 == 1 {
			part = value(part)
		}
		sql.WriteString(part)
	}
	return strings.TrimSpace(sql.String())
}

func (f Fragment) String() string { return f.Bind(func(name string) string { return "@" + name }) }

// Instant returns t as a typed SQL constant, so that arithmetic on it works and partitions are pruned by it.
func Instant(t time.Time) string {
	return "('" + t.UTC().Format(time.RFC3339Nano) + "'::timestamptz)"
}

// Literal returns text as an SQL constant. It relies on standard_conforming_strings, which Tx sets.
func Literal(text string) string {
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}
