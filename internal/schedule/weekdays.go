package schedule

import "fmt"

// Weekdays is cron's day-of-week field, such as "mon-fri". The zero value means every day.
type Weekdays struct{ cron *Cron }

// UnmarshalText parses the field.
func (w *Weekdays) UnmarshalText(text []byte) error {
	w.cron = new(Cron)
	if w.cron.UnmarshalText(append([]byte("0 0 * * "), text...)) != nil {
		return fmt.Errorf(`%q names no days of the week; write them as cron does, such as "mon-fri" or "1,4"`, text)
	}
	return nil
}

// IsSet reports whether any days were named.
func (w Weekdays) IsSet() bool { return w.cron != nil }

// OnOrAfter returns the first of the days from d.
func (w Weekdays) OnOrAfter(d Date) Date {
	if w.cron == nil {
		return d
	}
	return Schedule{Cron: *w.cron}.OnOrAfter(d)
}

// Has reports whether d is one of the days.
func (w Weekdays) Has(d Date) bool { return w.OnOrAfter(d) == d }
