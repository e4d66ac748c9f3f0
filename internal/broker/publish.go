package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/nightjar-run/nightjar/internal/outbox"
)

// Publisher publishes with confirms on a connection of its own, which it dials when needed. It serves one goroutine.
type Publisher struct {
	broker   *Broker
	link     *link
	returned chan amqp.Return
	blocked  chan amqp.Blocking
	// ignored counts the windows in a row that got no answer at all.
	ignored int
}

// Publisher returns a new publisher.
func (b *Broker) Publisher() *Publisher { return &Publisher{broker: b} }

// Publish sends the messages, then waits for all their confirms. A message counts only if it was acknowledged and
// not returned, because the broker acknowledges unroutable messages too.
func (p *Publisher) Publish(ctx context.Context, messages []outbox.Message) ([]bool, error) {
	if err := p.connect(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	defer p.link.cutWhenDone(ctx)()

	var err error
	waits := make([]*amqp.DeferredConfirmation, 0, len(messages))
	for _, m := range messages {
		var wait *amqp.DeferredConfirmation
		wait, err = p.link.PublishWithDeferredConfirm(exchange, routingKey, true, false,
			amqp.Publishing{DeliveryMode: amqp.Persistent, Body: m.Encode()})
		if err != nil {
			break
		}
		waits = append(waits, wait)
	}
	confirmed := make([]bool, len(messages))
	for i, wait := range waits {
		confirmed[i], _ = wait.WaitContext(ctx)
	}
	// A return always comes before its confirm, so every one is in the buffer by now.
	returned := map[outbox.Message]bool{}
	for len(p.returned) > 0 {
		m, _ := outbox.Decode((<-p.returned).Body)
		returned[m] = true
		err = errors.New("the queue is missing or unbound")
	}
	for i, m := range messages {
		confirmed[i] = confirmed[i] && !returned[m]
	}
	ignored := p.ignored
	p.ignored = 0
	if ctx.Err() != nil || p.link.IsClosed() {
		err = errors.New("the broker did not confirm every message")
		if alarm := p.alarm(); alarm != "" {
			err = fmt.Errorf("the broker blocks publishers: %s", alarm)
		} else if errors.Is(ctx.Err(), context.DeadlineExceeded) && !slices.Contains(confirmed, true) {
			p.ignored = ignored + 1
		}
	}
	if err != nil {
		p.Close()
		return confirmed, fmt.Errorf("publishing: %w", err)
	}
	return confirmed, nil
}

// alarm returns the broker's reason for blocking this connection, if it does.
func (p *Publisher) alarm() (reason string) {
	for len(p.blocked) > 0 {
		reason = (<-p.blocked).Reason
	}
	return reason
}

func (p *Publisher) connect(ctx context.Context) error {
	if p.link != nil && !p.link.IsClosed() {
		p.alarm() // Old notices must not fill the buffer.
		return nil
	}
	p.Close()
	l, err := p.broker.dial(ctx, "relay", func(l *link) error {
		// A node that is killed just after it made a quorum queue comes back with the queue's name and no queue. That
		// one looks empty and never confirms. Making it anew can cost only messages, which the sweep replaces.
		if p.ignored >= 2 && l.depth == 0 && !l.borrowed {
			p.ignored = 0
			if _, err := l.QueueDelete(Queue, false, false, false); err != nil {
				return err
			}
			if err := l.declare(); err != nil {
				return err
			}
		}
		return l.Confirm(false)
	})
	if err != nil {
		return err
	}
	// The library drops what does not fit, and a dropped return would look like success. A pass is under 3 windows.
	p.link = l
	p.returned = l.NotifyReturn(make(chan amqp.Return, 3*outbox.Window))
	p.blocked = l.conn.NotifyBlocked(make(chan amqp.Blocking, 64))
	return nil
}

// Close ends the connection. Publish dials again if it is called later.
func (p *Publisher) Close() {
	if p.link != nil {
		p.link.close()
		p.link = nil
	}
}
