package provider

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/schedule"
)

const defaultLayout = "YYYY-MM-DD"

// abbreviations holds the zone names that mean one offset wherever providers use them. IST, CST and BST do not.
var abbreviations = map[string]int{
	"UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "SGT": 8, "HKT": 8,
	"JST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "BRT": -3, "EDT": -4, "EST": -5, "CDT": -5,
	"MDT": -6, "MST": -7, "PDT": -7, "PST": -8,
}

func (s *sheet) zone() *time.Location {
	name := s.text(fieldZone)
	if s.zones[name] != nil {
		return s.zones[name]
	}
	location := cmp.Or(s.config.Zone, &s.jobZone).Location()
	var named schedule.Zone
	if hours, ok := abbreviations[strings.ToUpper(name)]; ok {
		location = time.FixedZone(name, hours*3600)
	} else if offset, err := time.Parse("-07:00", strings.TrimLeft(name, "GMTUC")); err == nil {
		_, seconds := offset.Zone()
		location = time.FixedZone(name, seconds)
	} else if named.UnmarshalText([]byte(name)) == nil {
		location = named.Location()
	} else if name != "" && s.config.Zone == nil {
		s.fail(fieldZone, errors.New("this zone's name is unknown or has several meanings; set provider.timezone"))
	}
	if s.zones == nil {
		s.zones = map[string]*time.Location{}
	}
	s.zones[name] = location
	return location
}

// instant returns the row's time, or the zero time if it has none.
func (s *sheet) instant() time.Time {
	f, location := fieldDateUTC, time.UTC
	if s.at[f] < 0 {
		f = fieldDate
		location = s.zone()
	}
	text := s.text(f)
	if text == "" {
		return time.Time{}
	}
	if clock := s.text(fieldTime); clock != "" {
		text += " " + clock
	}
	for _, layout := range s.format.layouts {
		if t, err := time.ParseInLocation(layout, text, location); err == nil {
			return t
		}
	}
	layout := cmp.Or(s.config.DateLayout, defaultLayout)
	const advice = `set provider.date_layout, such as "MM/DD/YYYY" or "DD.MM.YYYY", which a time may follow`
	s.fail(f, fmt.Errorf("the date is not written as %s; %s", layout, advice))
	return time.Time{}
}

// nearItsDay is how far from a file's day a date may be and still fit it. Swapping a date's day and month moves it by
// 27 days or more.
const nearItsDay = 10 * schedule.Day

// dateCheck finds a file's earliest and latest dates, and whether they were read with day and month swapped.
type dateCheck struct {
	// day is the start of the file's own day, or zero for a batch.
	day         time.Time
	first, last time.Time

	fitsAsRead, fitsSwapped bool
}

func newDateCheck(date schedule.Date, zone schedule.Zone) (c dateCheck) {
	if date != "" {
		c.day, _ = zone.Day(date)
	}
	return c
}

func (c *dateCheck) note(t time.Time) {
	if t.IsZero() {
		return
	}
	if c.first.IsZero() || t.Before(c.first) {
		c.first = t
	}
	if t.After(c.last) {
		c.last = t
	}
	if c.fitsAsRead || c.day.IsZero() {
		return
	}
	year, month, day := t.Date()
	if int(month) == day { // It reads the same either way.
		return
	}
	swapped := time.Date(year, time.Month(day), int(month), 0, 0, 0, 0, t.Location())
	c.fitsAsRead = day > 12 || t.Sub(c.day).Abs() < nearItsDay
	c.fitsSwapped = c.fitsSwapped || swapped.Sub(c.day).Abs() < nearItsDay
}

func (c *dateCheck) areSwapped() bool { return c.fitsSwapped && !c.fitsAsRead }
