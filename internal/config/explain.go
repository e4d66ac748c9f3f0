package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

var (
	settingName = regexp.MustCompile(`^\s*([\w.-]+)\s*=`)
	tableName   = regexp.MustCompile(`^\s*\[([\w."-]+)\]`)
	unquoted    = regexp.MustCompile(`=\s*[\w+-]`)
	wrongType   = regexp.MustCompile(`cannot (?:decode|store) (?:TOML |an? )?([a-z ]+?) in.*`)
)

// explain puts the line and the setting before a decoding error.
func explain(text []byte, err error) error {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return fmt.Errorf("line %d: %s: unknown setting", line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	lines := strings.Split(string(text), "\n")
	line := lineOf(lines, err)
	var table, setting string
	for _, source := range lines[:line] {
		if match := tableName.FindStringSubmatch(source); match != nil {
			table, setting = match[1], ""
		} else if match := settingName.FindStringSubmatch(source); match != nil {
			setting = match[1]
		}
	}
	cause := wrongType.ReplaceAllString(strings.TrimPrefix(err.Error(), "toml: "), "this setting does not take a value of type $1")
	return fmt.Errorf("line %d: %s", line, strings.TrimPrefix(strings.Trim(table+"."+setting, ".")+": "+cause, ": "))
}

// lineOf finds where an error is. The library gives no position when a bare number is refused, as in lease = 30, so
// that one is the first line at which the file so far fails in the same way.
func lineOf(lines []string, err error) int {
	if e, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := e.Position()
		return min(line, len(lines))
	}
	for i, source := range lines {
		if !unquoted.MatchString(source) {
			continue
		}
		if _, again := decode([]byte(strings.Join(lines[:i+1], "\n"))); again != nil && again.Error() == err.Error() {
			return i + 1
		}
	}
	return len(lines)
}
