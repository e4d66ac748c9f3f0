package delivery

import (
	"context"

	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/outbox"
)

// load turns tickets into rendered mails until ctx ends. A report never changes, so this needs no claim, and is done
// while the ledger waits for its commits.
func (s *shift) load(ctx context.Context) {
	cache := mailings{}
	for {
		select {
		case first := <-s.tickets:
			s.loadBatch(ctx, cache, drain([]outbox.Ticket{first}, s.tickets, cap(s.tickets)))
		case <-ctx.Done():
			return
		}
	}
}

// loadBatch passes on the unsettled deliveries. It acknowledges the ticket of a settled one, and dead-letters a
// stranger's.
func (s *shift) loadBatch(ctx context.Context, cache mailings, tickets []outbox.Ticket) {
	var reports map[outbox.Message]stored
	if s.persist(ctx, func(ctx context.Context) (err error) {
		reports, err = s.read(ctx, cache, tickets)
		return err
	}) != nil {
		return
	}
	for _, t := range tickets {
		report, known := reports[t.Message]
		if !known {
			s.Outcomes.WithLabelValues("dead_letter").Inc()
			s.Log.Warn("message_dead_lettered", zap.String("class", "dead_letter"))
		}
		if !known || report.Settled {
			t.Settle(known)
			continue
		}
		c := &claim{stored: report, ticket: t, try: try{delivery: report.ID}}
		var err error
		if c.message, err = report.compose(s.Config.RedirectTo); err != nil {
			c.try.Result = mail.Result{Class: unrenderable, Reply: err.Error()}
		}
		select {
		case s.ready <- c:
		case <-ctx.Done():
			return
		}
	}
}

func (s *shift) read(ctx context.Context, cache mailings, tickets []outbox.Ticket) (map[outbox.Message]stored, error) {
	ids := make([]int64, len(tickets))
	for i, t := range tickets {
		ids[i] = t.Delivery
	}
	rows, err := New(s.Pool).deliveryLoad(ctx, ids)
	if err != nil {
		return nil, err
	}
	reports := make(map[outbox.Message]stored, len(rows))
	for i, row := range rows {
		mailing, err := cache.get(ctx, s.Pool, row.MailingID)
		if err != nil {
			return nil, err
		}
		reports[outbox.Message{Mailing: row.MailingID, Delivery: row.ID}] = stored{&rows[i], mailing}
	}
	return reports, nil
}
