package delivery

import (
	"context"

	"github.com/jackc/pgx/v5"
	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// turn is one visit to the ledger: it commits the outcomes of the claims that are done, only then acknowledges their
// messages, and hands the senders those of the wanted ones that it wins. While all goes well that takes one statement.
func (s *shift) turn(ctx context.Context, done, wanted []*claim) error {
	if len(done)+len(wanted) == 0 {
		return nil
	}
	p := deliveryTurnParams{Worker: s.id}
	var unsent []try
	for _, c := range done {
		if c.try.Class == mail.Sent {
			p.Sent, p.Receipts = append(p.Sent, c.ID), append(p.Receipts, mail.OneLine(c.try.Reply, 500))
			p.SentMailings = append(p.SentMailings, c.MailingID)
		} else {
			unsent = append(unsent, c.try)
		}
	}
	for _, c := range wanted {
		if !s.held[c.ID] {
			p.Wanted, p.WantedMailings = append(p.Wanted, c.ID), append(p.WantedMailings, c.MailingID)
		}
	}
	var won []deliveryTurnRow
	err := s.persist(ctx, func(ctx context.Context) (err error) {
		return postgres.StoreText(func(fit func(string) string) error {
			for i := range unsent {
				unsent[i].Reply, unsent[i].Code = fit(mail.OneLine(unsent[i].Reply, 400)), fit(unsent[i].Code)
			}
			for i := range p.Receipts {
				p.Receipts[i] = fit(p.Receipts[i])
			}
			won, err = s.commit(ctx, unsent, p)
			return err
		})
	})
	if err != nil {
		return err
	}
	s.acknowledge(done)
	return s.dismiss(ctx, s.hand(wanted, won))
}

// commit makes a turn's changes and returns its new claims. It may be repeated when a reply was lost.
func (s *shift) commit(ctx context.Context, unsent []try, p deliveryTurnParams) ([]deliveryTurnRow, error) {
	if len(unsent) > 0 {
		if err := s.tx(ctx, func(tx pgx.Tx) error { return s.recordUnsent(ctx, tx, s.id, s.Holder, unsent) }); err != nil {
			return nil, err
		}
	}
	return New(s.Pool).deliveryTurn(ctx, p)
}

// hand gives the senders the claims that were won, each once, and returns the others.
func (s *shift) hand(wanted []*claim, won []deliveryTurnRow) (others []*claim) {
	generations := make(map[int64]int, len(won))
	for _, row := range won {
		generations[row.ID] = row.Generation
	}
	for _, c := range wanted {
		generation, ok := generations[c.ID]
		if !ok || s.held[c.ID] {
			others = append(others, c)
			continue
		}
		s.held[c.ID] = true
		if c.try.Class == unrenderable {
			s.finished <- c
			continue
		}
		c.message.Key, c.message.Cleared = c.key(generation), s.leased
		s.claimed <- c
	}
	return others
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

// dismiss acknowledges the messages that gave no claim, and so were duplicates.
func (s *shift) dismiss(ctx context.Context, lost []*claim) error {
	if len(lost) == 0 {
		return nil
	}
	return s.persist(ctx, func(ctx context.Context) error {
		// Claims also fail when this worker has been retired, and then the messages are no duplicates.
		if alive, err := s.extend(ctx); err != nil || !alive {
			return err
		}
		for _, c := range lost {
			c.ticket.Settle(true)
		}
		return nil
	})
}
