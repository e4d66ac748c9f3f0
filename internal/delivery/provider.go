package delivery

import (
	"context"
	"time"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// ReserveSlot takes the fleet's next slot to send under the configured rate, and returns how long it is until then.
// It reports false, and takes nothing, if that slot is over a second away.
func (l *Ledger) ReserveSlot(ctx context.Context) (wait time.Duration, reserved bool, err error) {
	slots, err := queries(l.Pool).providerReserve(ctx, l.Config.Rate.Gap)
	if len(slots) == 0 {
		return 0, false, failure.While("reserving a slot to send", err)
	}
	return slots[0], true, nil
}

// Witness returns an address, other than the refused one, for which a report from the sender was accepted lately. It
// returns nothing if there is none.
func (l *Ledger) Witness(ctx context.Context, sender, refused string) (string, error) {
	found, err := queries(l.Pool).deliveryWitness(ctx, deliveryWitnessParams{Sender: sender, Refused: refused})
	if len(found) == 0 {
		return "", err
	}
	return found[0], nil
}

// NoteBlocked tells the alerts that the provider takes no mail, and why.
func (l *Ledger) NoteBlocked(ctx context.Context, reason string) error {
	return postgres.StoreText(func(fit func(string) string) error {
		return queries(l.Pool).providerBlock(ctx, fit(reason))
	})
}

// NoteQueueRefused tells the alerts that the broker refuses to declare the queue.
func (l *Ledger) NoteQueueRefused(ctx context.Context) error {
	return queries(l.Pool).providerQueueRefused(ctx)
}
