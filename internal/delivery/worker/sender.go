package worker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sethvargo/go-retry"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

const (
	// linger is how long an unused connection stays open.
	linger = 5 * time.Second
	// slow is how long an item waits behind another's send before it goes back for some other connection.
	slow = time.Second
)

// sender owns one connection to the provider.
type sender struct {
	transport mail.Transport
	refusals  *refusals
	pipe      pipeline
	// queue is pipe.claimed, or the pacer's output if there is a rate limit.
	queue chan *item
	// connections counts the session's connections that are open or opening.
	connections *atomic.Int32
	// end ends the session.
	end context.CancelCauseFunc

	conn mail.Conn
	// quick says that the last send was fast enough to be worth starting the next one behind.
	quick   bool
	redials retry.Backoff
}

// run sends until taking ends. A send under way goes on until ctx ends.
func (s *sender) run(taking, ctx context.Context) {
	defer s.hangUp()
	var it *item
	for {
		if it == nil {
			it = s.await(taking)
		}
		switch {
		case it == nil:
			return
		case taking.Err() != nil:
			s.pipe.finished <- it
			return
		case s.connect(taking, it):
			it = s.send(ctx, it)
		default:
			it = nil
		}
	}
}

func (s *sender) await(taking context.Context) *item {
	for {
		select {
		case it := <-s.queue:
			return it
		case <-taking.Done():
			return nil
		case <-time.After(linger):
			s.hangUp()
		}
	}
}

// connect makes sure of a connection, or puts the item back. A provider that limits connections refuses some and
// serves the others, so only the failure of the last one pauses the worker.
func (s *sender) connect(taking context.Context, it *item) bool {
	if s.conn != nil {
		return true
	}
	s.connections.Add(1)
	conn, err := s.transport.Dial(taking)
	if err == nil {
		s.conn = conn
		s.quick = false
		s.redials = nil
		return true
	}
	others := s.connections.Add(-1)
	if others == 0 {
		s.end(&blocked{reason: err.Error()})
	}
	s.pipe.claimed <- it
	if s.redials == nil {
		s.redials = backoff.New(time.Second, time.Minute)
	}
	backoff.Wait(taking, s.redials)
	return false
}

// send sends an item, and returns the one that this sender must take next, if any.
func (s *sender) send(ctx context.Context, it *item) *item {
	result, next := s.sendPipelined(ctx, it)
	it.outcome.Result = result
	switch result.Class {
	case mail.Sent:
		s.refusals.noteSuccess(it.delivery)
	case mail.Rejected:
	case mail.Stale:
		s.hangUp()
		if next != nil {
			s.pipe.claimed <- next
		}
		it.outcome.Result = mail.Result{Class: delivery.Untried}
		return it
	case mail.Withdrawn:
		s.end(postgres.ErrLeaseLost)
		it.outcome.Result = mail.Result{Class: delivery.Untried}
	case mail.Unavailable:
		s.end(&blocked{result.Code, result.RetryAfter})
	default:
		s.hangUp()
		if s.refusals.weigh(ctx, it) {
			s.end(&blocked{"refusals in a row, the last with " + result.Code, result.RetryAfter})
		}
	}
	s.pipe.finished <- it
	return next
}

// sendPipelined sends an item with the next one's envelope behind it, if one is waiting. It returns that next item,
// unless the send was so slow that the item has gone back for another connection.
func (s *sender) sendPipelined(ctx context.Context, it *item) (result mail.Result, next *item) {
	if s.quick {
		select {
		case next = <-s.queue:
		default:
		}
	}
	began := time.Now()
	defer func() { s.quick = time.Since(began) < slow/2 }()
	if next == nil {
		return s.conn.Send(ctx, it.delivery.Mail, nil), nil
	}
	waiting := next
	giveBack := time.AfterFunc(slow, func() { s.pipe.claimed <- waiting })
	result = s.conn.Send(ctx, it.delivery.Mail, next.delivery.Mail)
	if !giveBack.Stop() {
		s.hangUp()
		return result, nil
	}
	return result, next
}

func (s *sender) hangUp() {
	if s.conn != nil {
		s.conn.Close()
		s.conn = nil
		s.connections.Add(-1)
	}
}
