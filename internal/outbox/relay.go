package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// term is how long rows stay with one relay. After it another relay takes them, in case the first has died.
const term = 5 * time.Second

// Publisher is the broker as the relay needs it.
type Publisher interface {
	// Publish reports, for each message, whether the broker has taken responsibility for it. It may return some
	// confirmations together with an error.
	Publish(ctx context.Context, messages []Message) (confirmed []bool, err error)
}

// Relay moves due outbox rows to the broker. Any number may run at once.
type Relay struct {
	DB        postgres.DB
	Publisher Publisher
}

// Drain publishes until no row is due, waiting for rows that another relay has taken.
func (r Relay) Drain(ctx context.Context) error {
	for {
		if due, err := AnyDue(ctx, r.DB); err != nil || !due {
			return err
		}
		n, err := r.pass(ctx)
		if err != nil {
			return err
		}
		if n == 0 && !backoff.Sleep(ctx, 100*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

// pass publishes one window and returns its size.
func (r Relay) pass(ctx context.Context) (int, error) {
	q := queries(r.DB)
	rows, err := q.outboxTake(ctx, outboxTakeParams{Term: term, WindowSize: 2 * Window})
	if err != nil || len(rows) == 0 {
		return 0, err
	}
	var messages []Message
	for _, row := range rows {
		for _, id := range row.Deliveries {
			messages = append(messages, Message{row.MailingID, id})
		}
	}
	confirmed, err := r.Publisher.Publish(ctx, messages)

	ctx, cancel := postgres.Uncancelled(ctx)
	defer cancel()
	var done []int64
	next, refused := 0, 0
	for _, row := range rows {
		var left []int64
		for _, id := range row.Deliveries {
			if next >= len(confirmed) || !confirmed[next] {
				left = append(left, id)
			}
			next++
		}
		refused += len(left)
		if len(left) == 0 {
			done = append(done, row.ID)
		} else if keepErr := q.outboxKeep(ctx, outboxKeepParams{ID: row.ID, Deliveries: left}); keepErr != nil {
			return 0, errors.Join(err, keepErr)
		}
	}
	if err == nil && refused > 0 {
		err = fmt.Errorf("the broker did not take %d of %d messages; its queue may be full", refused, len(messages))
	}
	return len(messages), errors.Join(err, q.outboxDelete(ctx, done))
}
