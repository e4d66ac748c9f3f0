package worker_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/delivery/worker"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/outbox"
)

// world is everything around a worker, in memory and in virtual time: its source, its ledger and its mail provider.
type world struct {
	worker.Fleet
	t *testing.T
	// messages are the deliveries that the source names, in order.
	messages []int64
	// commitTime and sendTime are how long a commit and a send take.
	commitTime, sendTime time.Duration

	mu sync.Mutex
	// awayUntil is when the ledger begins to take commits.
	awayUntil                time.Time
	claimed, recorded        map[int64]bool
	sends                    map[string]int
	commits, mostClaims      int
	acknowledged, handedBack int
}

func newWorld(t *testing.T, deliveries int64) *world {
	w := &world{
		t: t, commitTime: 2 * time.Millisecond, sendTime: time.Millisecond,
		claimed: map[int64]bool{}, recorded: map[int64]bool{}, sends: map[string]int{},
	}
	for id := range deliveries {
		w.messages = append(w.messages, id)
	}
	return w
}

func (w *world) Consume(ctx context.Context, tickets chan<- outbox.Ticket) error {
	for _, id := range w.messages {
		ticket := outbox.Ticket{Message: outbox.Message{Delivery: id}, Settle: func(bool) { w.acknowledge(id) }}
		select {
		case tickets <- ticket:
		case <-ctx.Done():
		}
	}
	<-ctx.Done()
	return nil
}

func (w *world) acknowledge(id int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.acknowledged++
	if _, committed := w.recorded[id]; !committed && !w.isRepeated(id) {
		w.t.Errorf("delivery %d is acknowledged before its outcome is committed", id)
	}
}

func (w *world) isRepeated(id int64) bool {
	return slices.Contains(w.messages[slices.Index(w.messages, id)+1:], id)
}

func (*world) Register(context.Context, delivery.WorkerID) error            { return nil }
func (*world) Renew(context.Context, delivery.WorkerID) (bool, error)       { return true, nil }
func (*world) Leave(context.Context, delivery.WorkerID) error               { return nil }
func (*world) ClaimsOf(context.Context, delivery.WorkerID) ([]int64, error) { return nil, nil }

func (*world) Load(_ context.Context, messages []outbox.Message) (map[outbox.Message]*delivery.Loaded, error) {
	loaded := map[outbox.Message]*delivery.Loaded{}
	for _, message := range messages {
		loaded[message] = &delivery.Loaded{Message: message, Mail: &mail.Message{Subject: fmt.Sprint(message.Delivery)}}
	}
	return loaded, nil
}

func (w *world) RecordAndClaim(
	_ context.Context, _ delivery.WorkerID, outcomes []delivery.Outcome, wanted []outbox.Message,
) (delivery.Generations, error) {
	time.Sleep(w.commitTime)
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Now().Before(w.awayUntil) {
		return nil, failure.Outage.Errorf("the ledger is away")
	}
	w.commits++
	for _, outcome := range outcomes {
		delete(w.claimed, outcome.Message.Delivery)
		w.recorded[outcome.Message.Delivery] = outcome.Result.Class == mail.Sent
		if outcome.Result.Class == delivery.Untried {
			w.handedBack++
		}
	}
	won := delivery.Generations{}
	for _, message := range wanted {
		if id := message.Delivery; !w.claimed[id] && !w.recorded[id] {
			w.claimed[id] = true
			won[id] = 0
		}
	}
	w.mostClaims = max(w.mostClaims, len(w.claimed))
	return won, nil
}

func (w *world) Dial(context.Context) (mail.Conn, error)               { return w, nil }
func (*world) Blame(context.Context, *mail.Message, string) mail.Fault { return mail.FaultUnknown }
func (*world) Close()                                                  {}

func (w *world) Send(_ context.Context, m, _ *mail.Message) mail.Result {
	time.Sleep(w.sendTime)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sends[m.Subject]++
	return mail.Result{Class: mail.Sent}
}
