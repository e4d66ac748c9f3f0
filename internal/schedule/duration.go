package schedule

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Day is 24 hours.
const Day = 24 * time.Hour

// Duration is a length of time as a setting: Go's "90s" or "1h30m", or whole days as "30d".
type Duration struct{ time.Duration }

// For wraps d.
func For(d time.Duration) Duration { return Duration{d} }

// UnmarshalText parses a duration that is not negative.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if number, ok := strings.CutSuffix(string(text), "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		parsed = time.Duration(days) * Day
	}
	if err != nil || parsed < 0 {
		return fmt.Errorf(`%q is not a duration; write it with a unit, as "30s", "5m", "48h" or "30d"`, text)
	}
	d.Duration = parsed
	return nil
}

// Exact writes d as a config could.
func (d Duration) Exact() string {
	if d.Duration%Day == 0 {
		return fmt.Sprintf("%dd", d.Duration/Day)
	}
	return d.String()
}

// Brief writes d for people, to the precision that matters at its size.
func Brief(d time.Duration) string {
	switch {
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	case d < time.Hour:
		return d.Round(time.Second).String()
	case d < 2*Day:
		return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
	}
	return fmt.Sprintf("%dd", d/Day)
}

// BriefSeconds is Brief for a number of seconds.
func BriefSeconds(seconds float64) string {
	return Brief(time.Duration(seconds * float64(time.Second)))
}
