package delivery

import (
	"context"
	"time"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/outbox"
)

// Source tells a worker which deliveries are due.
type Source interface {
	// Consume feeds tickets until ctx ends or the source fails. Tickets that were not settled by then come again.
	Consume(ctx context.Context, tickets chan<- outbox.Ticket) error
}

// Direct is the source for when there is no broker: it reads the ledger. It leaves the outbox alone, so a broker can
// be added at any moment.
type Direct struct {
	DB DBTX
	// Job, if set, narrows the source to one job's deliveries.
	Job string
}

// Consume walks the due deliveries from the oldest, over and over.
func (s Direct) Consume(ctx context.Context, tickets chan<- outbox.Ticket) error {
	from := deliveryDueParams{Job: s.Job}
	for {
		rows, err := New(s.DB).deliveryDue(ctx, from)
		if err != nil {
			return err
		}
		for _, row := range rows {
			select {
			case tickets <- outbox.Ticket{Message: outbox.Message{Mailing: row.MailingID, Delivery: row.ID}, Settle: func(bool) {}}:
				from.AfterDue, from.AfterID = row.DueAt, row.ID
			case <-ctx.Done():
				return nil
			}
		}
		if len(rows) == 0 {
			if from = (deliveryDueParams{Job: s.Job}); !backoff.Sleep(ctx, 200*time.Millisecond) {
				return nil
			}
		}
	}
}
