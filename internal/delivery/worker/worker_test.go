package worker_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/delivery/worker"
)

// The default eight connections may hold four claims each.
const connections, window = 8, 32

// runFor runs a worker, signals it after the given time and waits for it to stop.
func (w *world) runFor(d time.Duration) {
	ctx, stop := context.WithTimeout(w.t.Context(), d)
	defer stop()
	sender := &worker.Worker{
		Ledger: w, Fleet: w, Source: w, Transport: w,
		Config: delivery.DefaultConfig(), Log: zap.NewNop(), Metrics: worker.NewMetrics(),
	}
	if err := sender.Run(ctx); err != nil {
		w.t.Fatal(err)
	}
}

// expectSentOnce checks that so many deliveries were each sent once and recorded, and that no claim is left.
func (w *world) expectSentOnce(want int) {
	w.t.Helper()
	for id, sends := range w.sends {
		if sends != 1 {
			w.t.Errorf("delivery %s was sent %d times", id, sends)
		}
	}
	if len(w.sends) != want || len(w.recorded)-w.handedBack != want || len(w.claimed) > 0 {
		w.t.Errorf("%d sent, %d recorded, %d handed back and %d still claimed; want %d sent",
			len(w.sends), len(w.recorded), w.handedBack, len(w.claimed), want)
	}
}

func TestUnderLoadManySendsShareACommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1000)
		w.runFor(time.Second)
		w.expectSentOnce(1000)
		if w.commits > 1000/connections || w.mostClaims != window || w.acknowledged != 1000 {
			t.Errorf("%d commits, %d claims at once, %d acknowledged", w.commits, w.mostClaims, w.acknowledged)
		}
	})
}

func TestALoneDeliveryWaitsForNoBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1)
		time.AfterFunc(2*w.commitTime+w.sendTime+time.Microsecond, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.expectSentOnce(1)
		})
		w.runFor(time.Second)
	})
}

func TestARepeatedMessageIsSentOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 0)
		w.messages = []int64{1, 1, 2, 3, 2, 1}
		w.runFor(time.Second)
		w.expectSentOnce(3)
		if w.acknowledged != 6 {
			t.Errorf("%d messages were acknowledged", w.acknowledged)
		}
	})
}

func TestWhileTheLedgerIsAwayNoMoreThanAWindowIsSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1000)
		time.AfterFunc(20*time.Millisecond, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.awayUntil = time.Now().Add(5 * time.Second)
		})
		time.AfterFunc(5*time.Second, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			if unrecorded := len(w.sends) - len(w.recorded); unrecorded == 0 || unrecorded > window {
				t.Errorf("%d sends are not recorded", unrecorded)
			}
		})
		w.runFor(time.Minute)
		w.expectSentOnce(1000)
	})
}

func TestASignalFinishesTheSendsUnderWayAndHandsBackTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1000)
		w.sendTime = 10 * time.Second
		w.runFor(time.Second)
		w.expectSentOnce(connections)
		if w.handedBack != window-connections {
			t.Errorf("%d claims were handed back", w.handedBack)
		}
	})
}
