package delivery

import (
	"testing"
	"time"

	"github.com/nightjar-run/nightjar/internal/mail"
)

func TestWhatFollowsATry(t *testing.T) {
	type row = deliveryLockClaimedRow
	for name, c := range map[string]struct {
		before row
		class  mail.Class
		outage bool
		want   verdict
	}{
		"a deferral spends an attempt": {
			row{}, mail.Deferred, false, verdict{Pending, 1, 0, 30 * time.Second},
		},
		"but not in an outage": {
			row{Tries: 2}, mail.Deferred, true, verdict{Pending, 0, 0, 2 * time.Minute},
		},
		"an unclear refusal spends none": {
			row{Tries: 20, Attempts: 7}, mail.Refused, false, verdict{Pending, 7, 0, time.Hour},
		},
		"unless others get through": {
			row{Attempts: 7, OthersSent: true}, mail.Refused, false, verdict{Failed, 8, 0, 30 * time.Second},
		},
		"a day of its own faults is the ceiling": {
			row{Overdue: true, OthersSent: true}, mail.Refused, false, verdict{Failed, 1, 0, 30 * time.Second},
		},
		"a day of outage is not": {
			row{Overdue: true}, mail.Refused, true, verdict{Pending, 0, 0, 30 * time.Second},
		},
		"nor is the start of an outage": {
			row{Attempts: 7, OthersSent: true}, mail.Refused, true, verdict{Pending, 7, 0, 30 * time.Second},
		},
		"a provider that is away fails none": {
			row{Overdue: true}, mail.Unavailable, false, verdict{Pending, 0, 0, 0},
		},
		"a crash is resent at once": {row{Overdue: true}, Crashed, false, verdict{Pending, 0, 1, 0}},
		"crashes go on past the bound": {
			row{Resent: 9}, Crashed, false, verdict{Pending, 0, 10, 30 * time.Second},
		},
		"but not for ever": {
			row{Resent: 30}, Crashed, false, verdict{Uncertain, 0, 30, 30 * time.Second},
		},
		"unanswered sends stop at that bound": {
			row{Resent: 3}, mail.Unanswered, false, verdict{Uncertain, 0, 3, 30 * time.Second},
		},
	} {
		got := DefaultConfig().judge(c.before, Outcome{Result: mail.Result{Class: c.class}, InOutage: c.outage})
		if (got.delay - c.want.delay).Abs() <= c.want.delay/5 {
			got.delay = c.want.delay
		}
		if got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
