// Package schedule turns a cron line and a time zone into business dates and instants. It is pure: it reads no clock.
//
// A schedule occurs at most once per local date. A time that daylight saving skips occurs at the jump, and a time
// that it repeats occurs at its first pass.
package schedule

import (
	"errors"
	"fmt"
	"math/bits"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

// Cron is a five-field cron line that fires at most once a day.
type Cron struct {
	line string
	days cron.Schedule
	at   TimeOfDay
}

// UnmarshalText parses a cron line.
func (c *Cron) UnmarshalText(text []byte) error {
	fields := strings.Fields(string(text))
	if len(fields) != 5 || strings.Contains(fields[0], "=") {
		return errors.New(`a schedule has five fields, such as "0 2 * * *"`)
	}
	line := strings.Join(fields, " ")
	parsed, err := cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.DowOrDom).Parse(
		line,
	)
	if err != nil {
		return fmt.Errorf("not a cron schedule: %w", err)
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok || bits.OnesCount64(spec.Minute) != 1 || bits.OnesCount64(spec.Hour) != 1 {
		return errors.New(`a job runs at most once a day, so give one minute and one hour, such as "0 2 * * *"`)
	}
	if dom, dow := fields[2], fields[4]; dom != "*" && dow != "*" && strings.Contains(dom+dow, "*") {
		return errors.New("crons disagree on a */n day beside the other day field; write the days as a list")
	}
	if spec.Next(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return errors.New("this schedule never occurs")
	}
	*c = Cron{line, spec, TimeOfDay{bits.TrailingZeros64(spec.Hour), bits.TrailingZeros64(spec.Minute)}}
	return nil
}

func (c Cron) String() string { return c.line }

// Schedule is a cron line in a time zone.
type Schedule struct {
	Cron Cron `toml:"schedule"`
	Zone Zone `toml:"timezone"`
}

// OnOrAfter returns the first date from d on which the schedule occurs.
func (s Schedule) OnOrAfter(d Date) Date {
	// The cron library only picks the day, in UTC, where no day is odd.
	return dateOf(s.Cron.days.Next(d.Time().Add(-time.Second)))
}

// Previous returns the last date before d on which the schedule occurs.
func (s Schedule) Previous(d Date) Date {
	for {
		d = d.Add(-1)
		if s.OnOrAfter(d) == d {
			return d
		}
	}
}

// At returns the scheduled instant on d.
func (s Schedule) At(d Date) time.Time { return s.Zone.At(d, s.Cron.at) }

// Latest returns the date of the last occurrence at or before now.
func (s Schedule) Latest(now time.Time) Date {
	d := s.Previous(s.Zone.Date(now).Add(2))
	for s.At(d).After(now) {
		d = s.Previous(d)
	}
	return d
}

// Next returns the date of the first occurrence after now.
func (s Schedule) Next(now time.Time) Date { return s.OnOrAfter(s.Latest(now).Add(1)) }
