package delivery

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/outbox"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// Load reads and renders the deliveries that the messages name. A message that names none of this database's is left
// out. What a delivery says never changes, so this needs no claim.
func (l *Ledger) Load(ctx context.Context, messages []outbox.Message) (map[outbox.Message]*Loaded, error) {
	ids := make([]int64, len(messages))
	for i, message := range messages {
		ids[i] = message.Delivery
	}
	loaded, err := l.load(ctx, ids)
	return loaded, failure.While("loading reports", err)
}

func (l *Ledger) load(ctx context.Context, ids []int64) (map[outbox.Message]*Loaded, error) {
	rows, err := queries(l.Pool).deliveryLoad(ctx, ids)
	if postgres.BadValue(err) {
		return l.loadApart(ctx, ids, err)
	}
	if err != nil {
		return nil, err
	}
	loaded := make(map[outbox.Message]*Loaded, len(rows))
	for i := range rows {
		mailing, err := l.mailings.get(ctx, l.Pool, rows[i].MailingID)
		if err != nil {
			return nil, err
		}
		d := mailing.load(&rows[i], l.Config.RedirectTo)
		loaded[d.Message] = d
	}
	return loaded, nil
}

// loadApart is for when the database refuses to give out some delivery's text, as it does with bytes that are not
// UTF-8. It halves the ids until that delivery is alone, so that only that one fails.
func (l *Ledger) loadApart(ctx context.Context, ids []int64, cause error) (map[outbox.Message]*Loaded, error) {
	loaded := map[outbox.Message]*Loaded{}
	if len(ids) > 1 {
		for half := range slices.Chunk(ids, (len(ids)+1)/2) {
			some, err := l.load(ctx, half)
			if err != nil {
				return nil, err
			}
			maps.Copy(loaded, some)
		}
		return loaded, nil
	}
	rows, err := queries(l.Pool).deliveryLoadBare(ctx, ids[0])
	for _, row := range rows {
		message := outbox.Message{Mailing: row.MailingID, Delivery: ids[0]}
		loaded[message] = &Loaded{
			Message: message,
			Settled: row.Settled,
			Fault:   fmt.Errorf("its text cannot be read from the database: %w", cause),
		}
	}
	return loaded, err
}
