package delivery

import (
	"context"

	"github.com/jackc/pgx/v5"
	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/outbox"
)

// turn is one visit to the ledger: it commits the outcomes of the claims that are done, only then acknowledges their
// messages, and hands the senders whatever the tickets let it claim. While all goes well that takes one statement.
func (s *shift) turn(ctx context.Context, done []*claim, tickets []outbox.Ticket) error {
	if len(done)+len(tickets) == 0 {
		return nil
	}
	p := deliveryTurnParams{Worker: s.id}
	var unsent []try
	for _, c := range done {
		if c.try.Class == mail.Sent {
			p.Sent, p.Receipts = append(p.Sent, c.ID), append(p.Receipts, mail.OneLine(c.try.Reply, 500))
		} else {
			unsent = append(unsent, c.try)
		}
	}
	for _, t := range tickets {
		if !s.held[t.Delivery] {
			p.Ids, p.Mailings = append(p.Ids, t.Delivery), append(p.Mailings, t.Mailing)
		}
	}
	var won map[outbox.Message]*claim
	err := s.persist(ctx, func(ctx context.Context) (err error) {
		won, err = s.commit(ctx, unsent, p)
		return err
	})
	if err != nil {
		return err
	}
	s.acknowledge(done)

	var others []outbox.Ticket
	for _, t := range tickets {
		if c := won[t.Message]; c != nil && !s.held[c.ID] {
			s.held[c.ID], c.ticket = true, t
			s.claimed <- c
		} else {
			others = append(others, t)
		}
	}
	if len(others) == 0 {
		return nil
	}
	return s.persist(ctx, func(ctx context.Context) error { return s.dismiss(ctx, others) })
}

// commit makes a turn's changes and returns its new claims. It may be repeated when a reply was lost.
func (s *shift) commit(ctx context.Context, unsent []try, p deliveryTurnParams) (map[outbox.Message]*claim, error) {
	if len(unsent) > 0 {
		if err := s.tx(ctx, func(tx pgx.Tx) error { return s.recordUnsent(ctx, tx, s.id, s.Holder, unsent) }); err != nil {
			return nil, err
		}
	}
	rows, err := New(s.Pool).deliveryTurn(ctx, p)
	if err != nil {
		return nil, err
	}
	won := make(map[outbox.Message]*claim, len(rows))
	for _, row := range rows {
		mailing, err := s.mailings.get(ctx, s.Pool, row.MailingID)
		if err != nil {
			return nil, err
		}
		won[outbox.Message{Mailing: row.MailingID, Delivery: row.ID}] = &claim{deliveryTurnRow: row, mailing: mailing, try: try{delivery: row.ID}}
	}
	return won, nil
}

// acknowledge lets go of claims whose outcomes are committed.
func (s *shift) acknowledge(done []*claim) {
	sent := 0
	for _, c := range done {
		c.ticket.Settle(true)
		delete(s.held, c.ID)
		if class := string(c.try.Class); c.try.Class == mail.Sent {
			sent++
		} else if c.try.Class != untried {
			s.Outcomes.WithLabelValues(class).Inc()
			s.Log.Warn("report_not_sent", zap.String("class", class), zap.String("code", c.try.Code), zap.Int64("delivery", c.ID))
		}
	}
	if sent > 0 {
		s.sentAny = true
		s.Outcomes.WithLabelValues(string(mail.Sent)).Add(float64(sent))
		s.Log.Info("report_sent", zap.String("class", string(mail.Sent)), zap.Int("reports", sent))
	}
}

// dismiss settles tickets that gave no claim: a duplicate is acknowledged, and a stranger is dead-lettered.
func (s *shift) dismiss(ctx context.Context, tickets []outbox.Ticket) error {
	// Claims also fail when this worker has been retired, and then the tickets are no duplicates.
	if alive, err := s.extend(ctx); err != nil || !alive {
		return err
	}
	ids := make([]int64, len(tickets))
	for i, t := range tickets {
		ids[i] = t.Delivery
	}
	rows, err := New(s.Pool).deliveryKnown(ctx, ids)
	if err != nil {
		return err
	}
	known := make(map[outbox.Message]bool, len(rows))
	for _, row := range rows {
		known[outbox.Message{Mailing: row.MailingID, Delivery: row.ID}] = true
	}
	for _, t := range tickets {
		if t.Settle(known[t.Message]); !known[t.Message] {
			s.Outcomes.WithLabelValues("dead_letter").Inc()
			s.Log.Warn("message_dead_lettered", zap.String("class", "dead_letter"))
		}
	}
	return nil
}
