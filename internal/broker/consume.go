package broker

import (
	"context"
	"errors"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/nightjar-run/nightjar/internal/outbox"
)

// Consume feeds tickets, whose capacity is the prefetch, until ctx ends or the consumer is lost. Either way it sends
// the acknowledgements made so far and hands the other messages back.
func (b *Broker) Consume(ctx context.Context, tickets chan<- outbox.Ticket) error {
	var messages <-chan amqp.Delivery
	l, err := b.dial(ctx, "consumer", func(ch *link) (err error) {
		err = ch.Qos(cap(tickets), 0, false)
		if err == nil {
			messages, err = ch.Consume(Queue, b.process, false, false, false, false, nil)
		}
		return err
	})
	if err != nil {
		return err
	}
	defer l.close()

	acks := &acker{channel: l.Channel, wake: make(chan struct{}, 1), settled: map[uint64]status{}}
	acking, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { acks.run(acking) })
	defer running.Wait()
	defer stop()

	for {
		select {
		case <-ctx.Done():
			return nil
		case m, ok := <-messages:
			if !ok { // Deleting the queue ends the consumer and leaves the channel open, so this is the sign to watch.
				return errors.New("the broker cancelled the consumer or closed the connection")
			}
			message, _ := outbox.Decode(m.Body)
			settle := func(known bool) { acks.settle(m.DeliveryTag, known) }
			select {
			case tickets <- outbox.Ticket{Message: message, Redelivered: m.Redelivered, Settle: settle}:
			case <-ctx.Done():
				return nil
			}
		}
	}
}

// straggle is how long an acknowledgement waits for earlier messages before it goes alone.
const straggle = 100 * time.Millisecond

type status int

const (
	toAck status = iota + 1
	toReject
	told
)

// acknowledger is the part of a channel that the acker uses.
type acknowledger interface {
	Ack(tag uint64, multiple bool) error
	Reject(tag uint64, requeue bool) error
}

// acker turns many acknowledgements into few frames. One frame covers every earlier tag, so it can only be used up to
// the first message that is still being worked on.
type acker struct {
	channel acknowledger
	wake    chan struct{}

	mu      sync.Mutex
	settled map[uint64]status // Tags above floor.
	floor   uint64            // The broker has been told of every tag up to this.
}

func (a *acker) settle(tag uint64, known bool) {
	verdict := toReject
	if known {
		verdict = toAck
	}
	a.mu.Lock()
	a.settled[tag] = verdict
	a.mu.Unlock()
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

func (a *acker) run(ctx context.Context) {
	var overdue <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			a.flush(true)
			return
		case <-overdue:
			a.flush(true)
			overdue = nil
		case <-a.wake:
			a.flush(false)
			if overdue == nil {
				overdue = time.After(straggle)
			}
		}
	}
}

// flush acknowledges the settled run of tags above the floor and, if all is set, each of the others alone. Errors are
// left to Consume, which sees the channel close.
func (a *acker) flush(all bool) {
	var upTo uint64
	alone := map[uint64]status{}
	a.mu.Lock()
	if all {
		for tag, s := range a.settled {
			if s == toReject {
				alone[tag], a.settled[tag] = s, told
			}
		}
	}
	for s := a.settled[a.floor+1]; s == toAck || s == told; s = a.settled[a.floor+1] {
		a.floor++
		delete(a.settled, a.floor)
		if s == toAck {
			upTo = a.floor
		}
	}
	if all {
		for tag, s := range a.settled {
			if s == toAck {
				alone[tag], a.settled[tag] = s, told
			}
		}
	}
	a.mu.Unlock()
	// Rejections go first, or the frame for many would acknowledge them.
	for tag, s := range alone {
		if s == toReject {
			_ = a.channel.Reject(tag, false)
		} else {
			_ = a.channel.Ack(tag, false)
		}
	}
	if upTo > 0 {
		_ = a.channel.Ack(upTo, true)
	}
}
