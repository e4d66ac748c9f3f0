package schedule

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func parse(t *testing.T, line, zone string) (s Schedule) {
	t.Helper()
	if err := errors.Join(s.Cron.UnmarshalText([]byte(line)), s.Zone.UnmarshalText([]byte(zone))); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestOddLocalTimes(t *testing.T) {
	for _, c := range []struct{ line, zone, date, want string }{
		{"30 2 * * *", "America/New_York", "2027-03-14", "2027-03-14T07:00:00Z"},
		{"30 1 * * *", "America/New_York", "2027-11-07", "2027-11-07T05:30:00Z"},
		{"15 2 * * *", "Australia/Lord_Howe", "2027-10-03", "2027-10-02T15:30:00Z"},
		{"0 0 * * *", "America/Santiago", "2026-09-06", "2026-09-06T04:00:00Z"},
		{"0 2 * * *", "Pacific/Apia", "2011-12-30", "2011-12-30T10:00:00Z"},
		{"0 2 * * *", "Asia/Kathmandu", "2040-12-31", "2040-12-30T20:15:00Z"},
		{"0 2 * * *", "Europe/Berlin", "2041-01-01", "2041-01-01T01:00:00Z"},
	} {
		if got := parse(t, c.line, c.zone).At(Date(c.date)).Format(time.RFC3339); got != c.want {
			t.Errorf("%v: got %s", c, got)
		}
	}
}

func TestEveryTickOfAYearAdvancesByOneDateOnTime(t *testing.T) {
	for _, zone := range []string{
		"America/New_York", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Africa/Casablanca",
		"Antarctica/Troll",
	} {
		for _, line := range []string{"0 0 * * *", "30 1 * * *", "15 2 * * *", "45 23 * * *"} {
			s := parse(t, line, zone)
			now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
			last := s.Latest(now)
			runs := 0
			for ; now.Year() == 2027; now = now.Add(15 * time.Minute) {
				if latest := s.Latest(now); latest.Date != last.Date {
					if latest.Date != last.Date.Add(1) || !latest.At.Equal(now) {
						t.Fatalf("%s in %s: %s follows %s at %s", line, zone, latest, last, now)
					}
					last, runs = latest, runs+1
				}
			}
			if runs < 364 || runs > 365 {
				t.Errorf("%s in %s: %d runs", line, zone, runs)
			}
		}
	}
}

func TestAFrequentScheduleFollowsRealTime(t *testing.T) {
	cases := []struct {
		line, zone string
		date       Date
		want       int
	}{
		{"* * * * *", "Asia/Kathmandu", "2027-01-04", 1440},
		{"*/15 * * * *", "Europe/Berlin", "2027-03-28", 92},
		{"*/15 * * * *", "Europe/Berlin", "2027-10-31", 100},
		{"0,30 * * * *", "Australia/Lord_Howe", "2027-10-03", 47},
		{"30 2,14 * * *", "Europe/Berlin", "2027-03-28", 1},
		{"30 2,14 * * *", "Europe/Berlin", "2027-10-31", 3},
		{"0,30 2 * * *", "Europe/Berlin", "2027-03-28", 1},
		{"0 9-17 * * mon-fri", "America/New_York", "2027-01-04", 9},
	}
	for _, c := range cases {
		s := parse(t, c.line, c.zone)
		runs := 0
		last := s.LastOn(s.Previous(c.date))
		for o := s.Next(last.At); o.Date == c.date; o = s.Next(o.At) {
			if before := s.Before(o); !before.At.Equal(last.At) || before.Date != last.Date {
				t.Fatalf("%v: %v comes before %v, want %v", c, before, o, last)
			}
			last = o
			runs++
		}
		if runs != c.want || !last.At.Equal(s.At(c.date)) {
			t.Errorf("%v: %d runs, the last at %s", c, runs, last.At)
		}
	}
}

func TestDayFieldsCombineAsInCron(t *testing.T) {
	s := parse(t, "0 2 13 * 7", "UTC")
	sunday := s.OnOrAfter("2027-01-04")
	thirteenth := s.OnOrAfter("2027-01-11")
	if sunday != "2027-01-10" || thirteenth != "2027-01-13" {
		t.Errorf("got %s and %s", sunday, thirteenth)
	}
}

func TestSchedulesThatAreRefused(t *testing.T) {
	for line, want := range map[string]string{
		"@daily":         "five fields",
		"TZ=UTC 0 2 * *": "five fields",
		"0 25 * * *":     "not a cron schedule", "0 2 30 2 *": "never", "0 2 */2 * 1": "disagree",
	} {
		if err := new(Cron).UnmarshalText([]byte(line)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}
