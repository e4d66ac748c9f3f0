package schedule

import (
	"fmt"
	"time"
	_ "time/tzdata" // Containers often have no zone files.
)

// Zone is an IANA time zone. The zero Zone is UTC.
type Zone struct{ location *time.Location }

// UnmarshalText loads the named zone. "Local" is refused, because hosts would disagree on it.
func (z *Zone) UnmarshalText(text []byte) error {
	location, err := time.LoadLocation(string(text))
	if err != nil || len(text) == 0 || location == time.Local {
		return fmt.Errorf(`%q is not a time zone; use an IANA name such as "Europe/Berlin"`, text)
	}
	z.location = location
	return nil
}

// Location returns the zone for use with package time.
func (z Zone) Location() *time.Location {
	if z.location == nil {
		return time.UTC
	}
	return z.location
}

func (z Zone) String() string { return z.Location().String() }

// Date returns the local date of t.
func (z Zone) Date(t time.Time) Date { return dateOf(t.In(z.Location())) }

// At returns the first instant at which local clocks show the given time on d, or later.
func (z Zone) At(d Date, at TimeOfDay) time.Time {
	wall := d.Time().Add(time.Duration(at.Hour)*time.Hour + time.Duration(at.Minute)*time.Minute)
	// time.Date leaves skipped and repeated times undefined, so walk the zone's offsets from well before.
	for from := wall.Add(-36 * time.Hour).In(z.Location()); ; {
		_, offset := from.Zone()
		_, end := from.ZoneBounds()
		t := wall.Add(-time.Duration(offset) * time.Second)
		if t.Before(from) {
			return from.UTC()
		}
		if !end.After(from) || t.Before(end) {
			return t
		}
		from = end
	}
}

// Day returns the half-open window of the local date d, which may last 23 or 25 hours.
func (z Zone) Day(d Date) (start, end time.Time) {
	return z.At(d, TimeOfDay{}), z.At(d.Add(1), TimeOfDay{})
}

// Following returns the first instant from t at which it is the given time of day.
func (z Zone) Following(t time.Time, at TimeOfDay) time.Time {
	if today := z.At(z.Date(t), at); !today.Before(t) {
		return today
	}
	return z.At(z.Date(t).Add(1), at)
}

// TimeOfDay is a wall-clock time such as 08:00.
type TimeOfDay struct{ Hour, Minute int }

// UnmarshalText accepts a 24-hour time.
func (t *TimeOfDay) UnmarshalText(text []byte) error {
	parsed, err := time.Parse("15:04", string(text))
	if err != nil {
		return fmt.Errorf(`%q is not a time of day; write it as "08:00"`, text)
	}
	*t = TimeOfDay{parsed.Hour(), parsed.Minute()}
	return nil
}
