package delivery

import (
	"context"
	"time"

	"github.com/sethvargo/go-retry"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

const (
	// linger is how long an unused connection stays open.
	linger = 5 * time.Second
	// slow is how long a claim waits behind another's send before it goes back for some other connection.
	slow = time.Second
)

// sender owns one connection to the provider.
type sender struct {
	*shift
	queue chan *claim
	conn  mail.Conn
	// quick says that the last send was fast enough to be worth starting the next one behind.
	quick   bool
	redials retry.Backoff
}

// run sends until taking ends. A send under way goes on until ctx ends.
func (s *sender) run(taking, ctx context.Context) {
	defer s.hangUp()
	var c *claim
	for {
		if c == nil {
			if c = s.await(taking); c == nil {
				return
			}
		}
		if taking.Err() != nil {
			s.finished <- c
			return
		}
		if !s.connect(taking, c) {
			c = nil
			continue
		}
		c = s.send(ctx, c)
	}
}

func (s *sender) await(taking context.Context) *claim {
	for {
		select {
		case c := <-s.queue:
			return c
		case <-taking.Done():
			return nil
		case <-time.After(linger):
			s.hangUp()
		}
	}
}

// connect makes sure of a connection, or puts c back. A provider that limits connections refuses some and serves
// the others, so only the failure of the last one pauses the worker.
func (s *sender) connect(taking context.Context, c *claim) bool {
	if s.conn != nil {
		return true
	}
	s.connections.Add(1)
	conn, err := s.Transport.Dial(taking)
	if err == nil {
		s.conn, s.quick, s.redials = conn, false, nil
		return true
	}
	if s.connections.Add(-1) == 0 {
		s.end(&blocked{reason: err.Error()})
	}
	s.claimed <- c
	if s.redials == nil {
		s.redials = backoff.New(time.Second, time.Minute)
	}
	backoff.Wait(taking, s.redials)
	return false
}

// send sends c and returns the claim that the connection has already started on, if any.
func (s *sender) send(ctx context.Context, c *claim) (next *claim) {
	var ahead *mail.Message
	var impatience *time.Timer
	if s.quick {
		select {
		case waiting := <-s.queue:
			next, ahead = waiting, waiting.message
			impatience = time.AfterFunc(slow, func() { s.claimed <- waiting })
		default:
		}
	}
	began := time.Now()
	result := s.conn.Send(ctx, c.message, ahead)
	s.quick = time.Since(began) < slow/2
	if impatience != nil && !impatience.Stop() {
		next = nil
		s.hangUp()
	}

	switch result.Class {
	case mail.Sent:
		s.streak.reset()
		s.witness.remember(c)
	case mail.Rejected:
	case mail.Stale:
		s.hangUp()
		if next != nil {
			s.claimed <- next
		}
		return c
	case mail.Withdrawn:
		s.end(postgres.ErrLeaseLost)
		result = mail.Result{Class: untried}
	case mail.Unavailable:
		s.end(&blocked{result.Code, result.RetryAfter})
	default:
		s.hangUp()
		result = s.weighRefusal(ctx, c, result)
	}
	c.try.Result = result
	s.finished <- c
	return next
}

func (s *sender) hangUp() {
	if s.conn != nil {
		s.conn.Close()
		s.conn = nil
		s.connections.Add(-1)
	}
}

// pace lets claims through to the senders at the rate that the whole fleet shares.
func (s *shift) pace(taking context.Context, paced chan<- *claim) {
	for {
		select {
		case c := <-s.claimed:
			if !s.admit(taking, c, paced) {
				s.finished <- c
			}
		case <-taking.Done():
			return
		}
	}
}

// admit waits for a turn and gives c to a sender. A turn that no sender is free for lapses, or turns would bunch up.
func (s *shift) admit(taking context.Context, c *claim, paced chan<- *claim) bool {
	gap := s.Config.Rate.Gap
	for {
		var slots []time.Duration
		err := s.persist(taking, func(ctx context.Context) (err error) {
			slots, err = New(s.Pool).providerReserve(ctx, gap)
			return err
		})
		wait := 500 * time.Millisecond
		if len(slots) > 0 {
			wait = slots[0]
		}
		if err != nil || !backoff.Sleep(taking, wait) {
			return false
		}
		if len(slots) == 0 {
			continue
		}
		select {
		case paced <- c:
			return true
		case <-taking.Done():
			return false
		case <-time.After(max(gap, 100*time.Millisecond)):
		}
	}
}
