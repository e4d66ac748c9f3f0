package delivery

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/outbox"
	"github.com/nightjar-run/nightjar/internal/postgres"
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
		if t.Redelivered {
			s.Redeliveries.Inc()
		}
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
	if postgres.BadValue(err) {
		return s.readApart(ctx, cache, tickets, err)
	}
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

// readApart is for when the database refuses to give out some report's text, as it does with bytes that are not
// UTF-8. It halves the tickets until that report is alone, so that only that one fails.
func (s *shift) readApart(ctx context.Context, cache mailings, tickets []outbox.Ticket, cause error) (map[outbox.Message]stored, error) {
	reports := map[outbox.Message]stored{}
	if len(tickets) > 1 {
		for half := range slices.Chunk(tickets, (len(tickets)+1)/2) {
			some, err := s.read(ctx, cache, half)
			if err != nil {
				return nil, err
			}
			maps.Copy(reports, some)
		}
		return reports, nil
	}
	id := tickets[0].Delivery
	rows, err := New(s.Pool).deliveryLoadBare(ctx, id)
	for _, row := range rows {
		bare := &deliveryLoadRow{ID: id, MailingID: row.MailingID, Settled: row.Settled}
		broken := fmt.Errorf("its text cannot be read from the database: %w", cause)
		reports[outbox.Message{Mailing: row.MailingID, Delivery: id}] = stored{bare, &frozen{broken: broken}}
	}
	return reports, err
}
