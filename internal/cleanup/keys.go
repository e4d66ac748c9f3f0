package cleanup

import (
	"strings"

	"github.com/jackc/pgx/v5"
)

// keys holds primary keys as text, one slice per key column.
type keys [][]string

func (k keys) len() int {
	if len(k) == 0 {
		return 0
	}
	return len(k[0])
}

func (k keys) slice(from, to int) keys {
	part := make(keys, len(k))
	for c := range k {
		part[c] = k[c][from:to]
	}
	return part
}

// id is the ith key as one string. Text in PostgreSQL never holds a zero byte.
func (k keys) id(i int) string {
	var id strings.Builder
	for _, column := range k {
		id.WriteString(column[i] + "\x00")
	}
	return id.String()
}

func (k keys) filter(keep func(i int) bool) keys {
	kept := make(keys, len(k))
	for i := range k.len() {
		if keep(i) {
			for c := range k {
				kept[c] = append(kept[c], k[c][i])
			}
		}
	}
	return kept
}

func (k keys) without(others keys) keys {
	drop := make(map[string]bool, others.len())
	for i := range others.len() {
		drop[others.id(i)] = true
	}
	return k.filter(func(i int) bool { return !drop[k.id(i)] })
}

// add appends the key in the first columns of the current row.
func (k keys) add(rows pgx.Rows) {
	for c, value := range rows.RawValues()[:len(k)] {
		k[c] = append(k[c], string(value))
	}
}

var arrayEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// args returns one array literal per column. The server reads each as the column's own type, whatever that is.
func (k keys) args() []any {
	args := make([]any, len(k))
	for c, column := range k {
		args[c] = arrayLiteral(column)
	}
	return args
}

func arrayLiteral(values []string) string {
	var literal strings.Builder
	literal.WriteByte('{')
	for i, value := range values {
		if i > 0 {
			literal.WriteByte(',')
		}
		literal.WriteByte('"')
		literal.WriteString(arrayEscapes.Replace(value))
		literal.WriteByte('"')
	}
	literal.WriteByte('}')
	return literal.String()
}
