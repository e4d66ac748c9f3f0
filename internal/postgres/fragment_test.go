package postgres

import (
	"strings"
	"testing"
)

var fragments = map[string]string{
	"a<@x AND b = @y::date":                    "a<[x] AND b = [y]::date",
	`'@x' || "@x" || E'\'@x' || $t$ @x $t$ @x`: `'@x' || "@x" || E'\'@x' || $t$ @x $t$ [x]`,
	`name LIKE '\' || @x`:                      `name LIKE '\' || [x]`,
	"tags @> x AND doc @@q AND a <@ b":         "tags @> x AND doc @@q AND a <@ b",
	"a /* ) /* @x */ ' */ b -- @x)\n;\n":       "a   b",
	"price$1 = ';)'":                           "price$1 = ';)'",
}

func TestPlaceholdersAreFoundOnlyInCode(t *testing.T) {
	for sql, want := range fragments {
		var f Fragment
		if err := f.UnmarshalText([]byte(sql)); err != nil {
			t.Errorf("%s: %v", sql, err)
		} else if got := f.Bind(func(name string) string { return "[" + name + "]" }); got != want {
			t.Errorf("%s: got %s, want %s", sql, got, want)
		}
	}
}

func TestSQLThatCouldEscapeItsParenthesesIsRefused(t *testing.T) {
	for sql, want := range map[string]string{
		"a) OR (true": "closes", "(a": "parenthesis open", "a; DROP TABLE b": "semicolon", "a = 'b": "quote open",
		`a = E'b\'`: "quote open",
		"a /* b":    "comment open", "a = $1": "$n", "$$ a": "dollar quote",
	} {
		if err := new(Fragment).UnmarshalText([]byte(sql)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", sql, err, want)
		}
	}
}

// Whatever is accepted stays whole when it is bound and put in parentheses, and then has no placeholder left.
func FuzzFragment(f *testing.F) {
	for sql := range fragments {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		var first, second Fragment
		if first.UnmarshalText([]byte(sql)) != nil {
			return
		}
		bound := "(" + first.Bind(func(string) string { return "(0)" }) + ")"
		if err := second.UnmarshalText([]byte(bound)); err != nil || second.String() != bound || second.Allow() != nil {
			t.Fatalf("%q became %q, which reads as %q: %v", sql, bound, second, err)
		}
	})
}
