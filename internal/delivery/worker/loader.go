package worker

import (
	"context"

	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/outbox"
)

// loader turns tickets into rendered mails. That needs no claim, so it goes on while the batcher waits for a commit.
type loader struct {
	ledger  Ledger
	db      persister
	pipe    pipeline
	log     *zap.Logger
	metrics Metrics
}

func (l *loader) run(ctx context.Context) {
	for {
		select {
		case first := <-l.pipe.tickets:
			l.load(ctx, drain([]outbox.Ticket{first}, l.pipe.tickets, cap(l.pipe.tickets)))
		case <-ctx.Done():
			return
		}
	}
}

func (l *loader) load(ctx context.Context, tickets []outbox.Ticket) {
	messages := make([]outbox.Message, len(tickets))
	for i, ticket := range tickets {
		messages[i] = ticket.Message
	}
	var loaded map[outbox.Message]*delivery.Loaded
	err := l.db.persist(ctx, func(ctx context.Context) (err error) {
		loaded, err = l.ledger.Load(ctx, messages)
		return err
	})
	if err != nil {
		return // The session is ending, and the source gives the tickets out again.
	}
	for _, ticket := range tickets {
		l.pass(ctx, ticket, loaded[ticket.Message])
	}
}

// pass hands a delivery to the batcher. It acknowledges the ticket of one that is settled, and dead-letters a ticket
// that names none.
func (l *loader) pass(ctx context.Context, ticket outbox.Ticket, d *delivery.Loaded) {
	if ticket.Redelivered {
		l.metrics.Redeliveries.Inc()
	}
	if d == nil {
		l.metrics.Outcomes.WithLabelValues("dead_letter").Inc()
		l.log.Warn("message_dead_lettered", zap.String("class", "dead_letter"))
		ticket.Settle(false)
		return
	}
	if d.Settled {
		ticket.Settle(true)
		return
	}
	it := &item{ticket: ticket, delivery: d, outcome: delivery.Outcome{Message: ticket.Message}}
	if d.Fault != nil {
		it.outcome.Result = mail.Result{Class: delivery.Unrenderable, Reply: d.Fault.Error()}
	}
	select {
	case l.pipe.rendered <- it:
	case <-ctx.Done():
	}
}
