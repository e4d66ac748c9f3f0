package config

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"sort"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

var (
	settingName = regexp.MustCompile(`^\s*([\w.-]+)\s*=`)
	tableName   = regexp.MustCompile(`^\s*\[([\w."-]+)\]`)
	wrongType   = regexp.MustCompile(`cannot (?:decode|store) (?:TOML |an? )?([a-z ]+?) in.*`)
	goType      = regexp.MustCompile(` (\[\]|int|float|bool|string)\S*$`)
)

// takes words the start of a Go type's name.
var takes = map[string]string{
	"[]": `a list, as in ["a", "b"]`, "int": "a whole number without quotes", "float": "a number without quotes",
	"bool": "true or false", "string": "text in quotes",
}

// explain puts the line and the setting before a decoding error.
func explain(text []byte, err error) error {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		key := unknown.Errors[0].Key()
		return fmt.Errorf("line %d: %s: unknown setting; %s", line, strings.Join(key, "."), suggest(key))
	}
	lines := strings.Split(string(text), "\n")
	line := min(lineOf(text, err), len(lines))
	var table, setting string
	for _, source := range lines[:line] {
		if match := tableName.FindStringSubmatch(source); match != nil {
			table, setting = match[1], ""
		} else if match := settingName.FindStringSubmatch(source); match != nil {
			setting = match[1]
		}
	}
	cause := wrongType.ReplaceAllString(
		strings.TrimPrefix(err.Error(), "toml: "), "this setting does not take a value of type $1",
	)
	if match := goType.FindStringSubmatch(err.Error()); match != nil && wrongType.MatchString(err.Error()) {
		cause += "; it takes " + takes[match[1]]
	} else if strings.HasPrefix(cause, "expected newline") {
		cause += "; if the text has double quotes in it, put it between ''' and '''"
	}
	return fmt.Errorf("line %d: %s", line, strings.TrimPrefix(strings.Trim(table+"."+setting, ".")+": "+cause, ": "))
}

// lineOf finds where an error is. The library gives no position when a bare number is refused, as in lease = 30, so
// that one is in the first setting at which the file so far fails in the same way.
func lineOf(text []byte, err error) int {
	if e, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := e.Position()
		return line
	}
	ends := settingEnds(text)
	first := sort.Search(len(ends), func(i int) bool {
		_, again := decode(text[:ends[i]])
		return again != nil && again.Error() == err.Error()
	})
	if first < len(ends) {
		text = text[:ends[first]]
	}
	return bytes.Count(text, []byte("\n")) + 1
}
