package schedule

import (
	"errors"
	"fmt"
	"time"
)

// Date is a calendar date such as 2027-01-02. Dates compare as strings do; the zero Date is before all others.
type Date string

func dateOf(t time.Time) Date { return Date(t.Format(time.DateOnly)) }

// UnmarshalText accepts only YYYY-MM-DD.
func (d *Date) UnmarshalText(text []byte) error {
	t, err := time.Parse(time.DateOnly, string(text))
	if err != nil || t.Year() < 1970 {
		return fmt.Errorf("%q is not a date; write it as 2027-01-31", text)
	}
	*d = dateOf(t)
	return nil
}

// Scan reads a PostgreSQL date.
func (d *Date) Scan(src any) error {
	t, ok := src.(time.Time)
	if !ok {
		return errors.New("not a date")
	}
	*d = dateOf(t)
	return nil
}

// Time returns midnight of d in UTC.
func (d Date) Time() time.Time {
	t, _ := time.Parse(time.DateOnly, string(d))
	return t
}

// Add returns the date some days later.
func (d Date) Add(days int) Date { return dateOf(d.Time().AddDate(0, 0, days)) }

// Later returns the later of two instants.
func Later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
