package monitor

import (
	"testing"
	"time"

	"github.com/nightjar-run/nightjar/internal/run"
)

func TestTheDeadlineForecast(t *testing.T) {
	at := func(clock string) time.Time {
		moment, _ := time.Parse(time.DateTime, "2027-01-02 "+clock)
		return moment
	}
	for _, c := range []struct {
		now, since string
		left, done int64
		want       string
	}{
		{"02:47:00", "02:43:00", 37, 2, "37 reports left at 0.5 a minute: done 04:01, due 03:00"},
		{"02:47:00", "02:43:00", 37, 12, ""},
		{"02:00:20", "02:00:00", 5000, 0, ""},
		{"02:02:00", "02:00:00", 5000, 0, "5000 reports left and none done in 2m0s, due 03:00"},
		{"03:10:00", "03:05:00", 1, 500, "1 report left at 100 a minute: done 03:10, due 03:00"},
	} {
		r := RunStatus{
			Key: "j:1", State: run.Delivering, StartedAt: new(at("02:00:00")), FinalizedAt: new(at(c.since)),
			Deadline: at("03:00:00"), pace: pace{left: c.left, done: c.done, since: at(c.since)},
		}
		job := JobStatus{Spec: run.Spec{Settings: run.DefaultSettings()}, Runs: []RunStatus{r}}
		alerts := DefaultConfig().Evaluate(&Status{Now: at(c.now), oldestDue: time.Minute, Jobs: []JobStatus{job}})
		if c.want == "" && len(alerts) != 0 ||
			c.want != "" && (len(alerts) != 1 || alerts[0].Summary != "delivery is late for j:1: "+c.want) {
			t.Errorf("%+v: got %+v", c, alerts)
		}
	}
}

func TestABacklogFiresUnlessItShrinks(t *testing.T) {
	for _, c := range []struct {
		newestFirst []int64
		fires       bool
	}{
		{[]int64{3560, 3000, 2440}, true},
		{[]int64{100, 100, 100, 0}, true},
		{[]int64{2440, 3000, 3560}, false},
		{[]int64{0, 3000, 2440}, false},
		{[]int64{5, 0, 5}, false},
		{[]int64{3000, 2440}, false},
	} {
		var job JobStatus
		for _, remaining := range c.newestFirst {
			job.Runs = append(
				job.Runs, RunStatus{Counts: run.Counts{run.Remaining: remaining}, FinalizedAt: new(time.Time)},
			)
		}
		if alert := backlog(nil, job); (alert != nil) != c.fires {
			t.Errorf("with %v remaining, the alert is %+v", c.newestFirst, alert)
		}
	}
}

func TestReportsBehindAnotherJobsBacklog(t *testing.T) {
	now := time.Date(2027, 1, 2, 2, 2, 0, 0, time.UTC)
	delivering := func(key string, left, done int64, ready, due time.Duration) RunStatus {
		since := now.Add(-ready)
		return RunStatus{
			Key: key, State: run.Delivering, StartedAt: &since, FinalizedAt: &since, Deadline: now.Add(due),
			pace: pace{left: left, done: done, fleetDone: 600, since: since, readyAt: since},
		}
	}
	for name, c := range map[string]struct {
		backlog, ownDone int64
		want             string
	}{
		"a long one": {
			20_000, 0, "50 reports and 20000 ahead of them left at 300 a minute: done 03:08, due 02:10",
		},
		"a short one":                  {1000, 0, ""},
		"one that is sent beside them": {20_000, 300, ""},
	} {
		bulk := delivering("bulk", c.backlog, 600, 3*time.Minute, 6*time.Hour)
		urgent := delivering("urgent", 50, c.ownDone, 2*time.Minute, 8*time.Minute)
		if got := forecastDelivery(&Status{Now: now, Runs: []RunStatus{bulk, urgent}}, urgent); got != c.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
