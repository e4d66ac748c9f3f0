package delivery

import (
	"context"
	"time"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/outbox"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// Direct tells a worker what is due when there is no broker to do so. It reads the ledger and leaves the outbox
// alone, so a broker can be added at any moment.
type Direct struct {
	DB postgres.DB
	// Job, if set, narrows the source to one job's deliveries.
	Job string
}

// Consume walks the due deliveries from the oldest, over and over.
func (s Direct) Consume(ctx context.Context, tickets chan<- outbox.Ticket) error {
	for {
		if err := s.walk(ctx, tickets); err != nil {
			return failure.While("reading the reports that are due", err)
		}
		if !backoff.Sleep(ctx, 200*time.Millisecond) {
			return nil
		}
	}
}

func (s Direct) walk(ctx context.Context, tickets chan<- outbox.Ticket) error {
	from := deliveryDueParams{Job: s.Job}
	for {
		rows, err := queries(s.DB).deliveryDue(ctx, from)
		if err != nil || len(rows) == 0 {
			return err
		}
		for _, row := range rows {
			message := outbox.Message{Mailing: row.MailingID, Delivery: row.ID}
			select {
			case tickets <- outbox.Ticket{Message: message, Settle: func(bool) {}}:
				from.AfterDue, from.AfterID = row.DueAt, row.ID
			case <-ctx.Done():
				return nil
			}
		}
	}
}
