// Package schedule turns a cron line and a time zone into business dates and instants. It is pure: it reads no clock.
//
// A daily schedule, which has one minute and one hour, occurs exactly once on each of its local dates. A time that
// daylight saving skips occurs at the jump, and a time that it repeats occurs at its first pass. Any other schedule is
// frequent, and follows real time: it occurs whenever local clocks show one of its times.
package schedule

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

// Cron is a five-field cron line.
type Cron struct {
	line string
	days cron.Schedule
	// minutes and hours have a bit for each that the line names.
	minutes, hours uint64
}

var parser = cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.DowOrDom)

// UnmarshalText parses a cron line.
func (c *Cron) UnmarshalText(text []byte) error {
	fields := strings.Fields(string(text))
	if len(fields) != 5 || strings.Contains(fields[0], "=") {
		return errors.New(`a schedule has five fields, such as "0 2 * * *"`)
	}
	line := strings.Join(fields, " ")
	parsed, err := parser.Parse(line)
	if err != nil {
		return fmt.Errorf("not a cron schedule: %w", err)
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok || spec.Next(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return errors.New("this schedule never occurs")
	}
	if dom, dow := fields[2], fields[4]; dom != "*" && dow != "*" && strings.Contains(dom+dow, "*") {
		return errors.New("crons disagree on a */n day beside the other day field; write the days as a list")
	}
	*c = Cron{line: line, days: spec, minutes: spec.Minute & (1<<60 - 1), hours: spec.Hour & (1<<24 - 1)}
	return nil
}

func (c Cron) String() string { return c.line }

// Schedule is a cron line in a time zone.
type Schedule struct {
	Cron Cron `toml:"schedule"`
	Zone Zone `toml:"timezone"`
}

// Frequent reports whether the schedule occurs several times a day.
func (s Schedule) Frequent() bool {
	return bits.OnesCount64(s.Cron.minutes) > 1 || bits.OnesCount64(s.Cron.hours) > 1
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

// instants returns the scheduled instants on d, in order. There is at least one: if daylight saving skips them all, it
// is the jump.
func (s Schedule) instants(d Date) []time.Time {
	var all []time.Time
	if s.Frequent() {
		start, end := s.Zone.Day(d)
		for t := start; t.Before(end); t = t.Add(time.Minute) {
			hour, minute, _ := t.In(s.Zone.Location()).Clock()
			if s.Cron.hours&(1<<hour) != 0 && s.Cron.minutes&(1<<minute) != 0 {
				all = append(all, t)
			}
		}
	}
	if all == nil {
		first := TimeOfDay{bits.TrailingZeros64(s.Cron.hours), bits.TrailingZeros64(s.Cron.minutes)}
		return []time.Time{s.Zone.At(d, first)}
	}
	return all
}

// At returns the last scheduled instant on d.
func (s Schedule) At(d Date) time.Time {
	all := s.instants(d)
	return all[len(all)-1]
}

// Occurrence is a scheduled instant with its business date.
type Occurrence struct {
	Date Date
	At   time.Time
}

// LastOn returns the last occurrence on d.
func (s Schedule) LastOn(d Date) Occurrence { return Occurrence{d, s.At(d)} }

// Latest returns the last occurrence at or before now.
func (s Schedule) Latest(now time.Time) Occurrence {
	for d := s.Previous(s.Zone.Date(now).Add(2)); ; d = s.Previous(d) {
		for _, at := range slices.Backward(s.instants(d)) {
			if !at.After(now) {
				return Occurrence{d, at}
			}
		}
	}
}

// Before returns the occurrence before o.
func (s Schedule) Before(o Occurrence) Occurrence { return s.Latest(o.At.Add(-time.Second)) }

// Next returns the first occurrence after now.
func (s Schedule) Next(now time.Time) Occurrence {
	for d := s.Latest(now).Date; ; d = s.OnOrAfter(d.Add(1)) {
		for _, at := range s.instants(d) {
			if at.After(now) {
				return Occurrence{d, at}
			}
		}
	}
}
