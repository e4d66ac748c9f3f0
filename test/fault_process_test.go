package test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/nightjar-run/nightjar/internal/fake"
)

const shortLease = "lease = '3s'\n"

func TestAKilledRunnerIsResumedByTheNextLaunch(t *testing.T) {
	for moment, event := range map[string]string{
		"planning":                   "BEFORE INSERT ON nightjar.recipients FOR EACH STATEMENT",
		"mid-page":                   "AFTER DELETE ON items FOR EACH ROW WHEN (OLD.name = '12-item-5')",
		"finalizing":                 "AFTER INSERT ON nightjar.outbox FOR EACH STATEMENT",
		"between confirm and commit": "BEFORE DELETE ON nightjar.outbox FOR EACH ROW",
	} {
		t.Run(moment, func(t *testing.T) {
			w := newWorld(t).withBroker().items(100, "", "batch_size = 50\nlease = '6s'")
			gate := w.gate(event)
			runner := w.start("cleanup", "items")
			gate.await()
			runner.kill()
			gate.abort()
			w.run(0, "cleanup", "items")
			w.worker()
			w.judgeExact(100)
		})
	}
}

// stallAt makes the mail server wait at a stage of one recipient's first mail. It returns a way to wait for that
// moment, and a way to let the server go on.
func (w *world) stallAt(stage fake.Stage, to string) (await, release func()) {
	var reached, released atomic.Bool
	resume := make(chan struct{})
	release = func() {
		if !released.Swap(true) {
			close(resume)
		}
	}
	w.Cleanup(release)
	w.smtp.Script(func(s fake.Step) string {
		if s.Stage == stage && s.To == to && !reached.Swap(true) {
			<-resume
		}
		return ""
	})
	return func() { w.await("the mail server stalls", reached.Load) }, release
}

func TestAKilledWorkerLosesNothing(t *testing.T) {
	for moment, stage := range map[string]fake.Stage{"before the send": fake.Rcpt, "after acceptance": fake.Dot} {
		t.Run(moment, func(t *testing.T) {
			w := newWorld(t).withBroker().items(100, shortLease+"connections = 2", "")
			await, release := w.stallAt(stage, owner(50))
			w.run(0, "cleanup", "items")
			doomed := w.worker()
			await()
			doomed.kill()
			release()
			w.worker()
			w.judge(100)
			equal(w, "copies", len(w.inbox()[owner(50)]), map[fake.Stage]int{fake.Rcpt: 1, fake.Dot: 2}[stage])
			if resent := w.latest().Reports.Resent; resent > 8 {
				t.Errorf("two connections left %d deliveries uncertain", resent)
			}
		})
	}
}

func TestAWorkerKilledBeforeItsAckSendsNothingTwice(t *testing.T) {
	w := newWorld(t).withBroker().items(1, "", "")
	gate := w.gate("BEFORE UPDATE ON nightjar.deliveries FOR EACH ROW WHEN (NEW.state = 'sent')")
	w.run(0, "cleanup", "items")
	doomed := w.worker()
	gate.await()
	doomed.kill()
	// No ack may have left while the outcome was not yet committed.
	w.awaitQueue("nightjar.deliveries", 1)
	gate.open()
	w.worker()
	w.awaitQueue("nightjar.deliveries", 0)
	w.judgeExact(1)
}

func TestAFrozenWorkerWritesNoFinalDotAfterItsLease(t *testing.T) {
	w := newWorld(t).withBroker().items(30, shortLease+"connections = 1", "")
	await, release := w.stallAt(fake.Rcpt, owner(15))
	w.run(0, "cleanup", "items")
	frozen := w.worker()
	await()
	frozen.freeze()
	release()
	other := w.worker()
	w.judge(30)
	other.stop()
	frozen.wake().awaitLog("the lease expired").stop()
	w.judge(30)
	equal(w, "copies of the mail that was under way", len(w.inbox()[owner(15)]), 1)
}

func TestCrashesAloneNeverLeaveAReportUnsent(t *testing.T) {
	w := newWorld(t).items(1, "lease = '1s'\nmax_attempts = 1", "")
	w.withBroker().run(0, "cleanup", "items")
	for range 5 {
		await, release := w.stallAt(fake.Rcpt, owner(1))
		doomed := w.worker()
		await()
		doomed.kill()
		release()
	}
	w.worker()
	equal(w, "extra copies", w.judge(1), 0)
}

func TestARollingRestartCausesNoDuplicate(t *testing.T) {
	w := newWorld(t).withBroker()
	w.useSMTP(&fake.SMTP{RoundTrip: 20e6})
	w.items(1500, "connections = 4", "").run(0, "cleanup", "items")
	workers := []*process{w.worker(), w.worker()}
	restarts := 0
	for ; w.smtp.Count() < 1200; restarts++ {
		sent := w.smtp.Count()
		w.await("mail flows", func() bool { return w.smtp.Count() > sent })
		workers[restarts%2].stop()
		workers[restarts%2] = w.worker()
	}
	w.judgeExact(1500)
	if restarts < 2 {
		t.Errorf("only %d restarts fell within the night", restarts)
	}
}

func TestASignalFinishesTheSendUnderWay(t *testing.T) {
	w := newWorld(t).withBroker().items(40, "connections = 2", "")
	await, release := w.stallAt(fake.Dot, owner(20))
	w.run(0, "cleanup", "items")
	worker := w.worker()
	await()
	// One slow send holds up no other send and no other ack.
	w.await("the others are sent", func() bool { return w.smtp.Count() == 39 })
	w.awaitQueue("nightjar.deliveries", 1)
	worker.signal(sigterm)
	release()
	worker.exits(0)
	w.judgeExact(40)
}

func TestAReportCancelledInAWorkersHandsIsNotSent(t *testing.T) {
	w := newWorld(t).withBroker().items(8, "connections = 1", "")
	await, release := w.stallAt(fake.Greeting, "")
	w.run(0, "cleanup", "items")
	w.worker()
	await()
	w.awaitQueue("nightjar.deliveries", 8)
	// The other four are rendered and wait for a claim.
	w.awaitSQL("(SELECT count(claimed_by) FROM nightjar.deliveries) = 4")
	w.run(0, "nightjar", "deliveries", "cancel", "--job", "items")
	release()
	w.awaitQueue("nightjar.deliveries", 0)
	w.expect("SELECT state, count(*) FROM nightjar.deliveries GROUP BY 1 ORDER BY 1", "cancelled 4; sent 4")
	equal(w, "mails", w.smtp.Count(), 4)
}

func TestTheRateHoldsAcrossTheFleet(t *testing.T) {
	w := newWorld(t).withBroker().items(150, "rate = '50/s'\nconnections = 1", "")
	for range 3 {
		w.worker()
	}
	w.run(0, "cleanup", "items")
	w.judgeExact(150)
	// A busy machine can only make this take longer.
	received := w.smtp.Received()
	w.expect(fmt.Sprintf("SELECT '%s'::timestamptz - finalized_at >= 149 * interval '20ms' FROM nightjar.runs",
		received[len(received)-1].At.UTC().Format("2006-01-02 15:04:05.999999Z")), "t")
}
