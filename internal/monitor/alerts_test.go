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
		r := RunStatus{Key: "j:1", State: run.Delivering, StartedAt: new(at("02:00:00")), FinalizedAt: new(at(c.since)), Deadline: at("03:00:00"), pace: pace{left: c.left, done: c.done, since: at(c.since)}}
		job := JobStatus{Spec: run.Spec{Settings: run.DefaultSettings()}, Runs: []RunStatus{r}}
		alerts := DefaultConfig().Evaluate(&Status{Now: at(c.now), oldestDue: time.Minute, Jobs: []JobStatus{job}})
		if c.want == "" && len(alerts) != 0 || c.want != "" && (len(alerts) != 1 || alerts[0].Summary != "delivery is late for j:1: "+c.want) {
			t.Errorf("%+v: got %+v", c, alerts)
		}
	}
}
