package delivery

import (
	"context"
	"sync"
	"time"

	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/report"
)

// weighRefusal tells a dead address from a provider that refuses everyone, and pauses sending for the latter.
func (s *sender) weighRefusal(ctx context.Context, c *claim, result mail.Result) mail.Result {
	// Greylisting defers every first try, which is not worth a question to the server.
	if result.Testable && (result.Class != mail.Deferred || c.Tries > 0) {
		if witness := s.witness.find(ctx, s.Pool, c); witness != "" {
			result.Fault = s.Transport.Blame(ctx, c.message, witness)
		}
	}
	if result.Fault == mail.FaultRecipient {
		s.streak.reset()
		if result.MaybeDead {
			result.Class = mail.Rejected
		}
		return result
	}
	// A night may begin with a block of dead addresses, and so may the witness have died. Such refusals suggest an
	// outage only when they come round again with no success in between.
	if result.MaybeDead && c.Tries == 0 {
		return result
	}
	outage, grew := s.streak.add(c.Recipient)
	c.try.outage = outage
	if outage && grew {
		s.end(&blocked{"refusals in a row, the last with " + result.Code, result.RetryAfter})
	}
	return result
}

// witness is an address for which the provider has lately accepted a report.
type witness struct {
	mu              sync.Mutex
	sender, address string
	lookedAt        time.Time
}

// lookEvery is how often a worker that has sent nothing itself looks for a witness in the ledger.
const lookEvery = time.Second

func (w *witness) remember(sent *claim) {
	if sent.mailing.Kind != report.KindReport || sent.message.To.Email != sent.Recipient {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sender, w.address = sent.mailing.Sender, sent.Recipient
}

// find returns a witness for the sender of a refused report, or nothing if there is none.
func (w *witness) find(ctx context.Context, db DBTX, refused *claim) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if refused.message.To.Email != refused.Recipient {
		return "" // A staging worker must name no customer's address to its server.
	}
	sender := refused.mailing.Sender
	if w.sender == sender && w.address != refused.Recipient {
		return w.address
	}
	if time.Since(w.lookedAt) < lookEvery {
		return ""
	}
	// Without an answer the fault stays unknown, which spends nothing.
	found, _ := New(db).deliveryWitness(ctx, deliveryWitnessParams{Sender: sender, Refused: refused.Recipient})
	w.lookedAt = time.Now()
	if len(found) == 0 {
		return ""
	}
	w.sender, w.address = sender, found[0]
	return w.address
}

// outageAt is how many different recipients must be refused in a row before the provider is taken to be at fault.
const outageAt = 5

// streak is the recipients that were refused since the last success.
type streak struct {
	mu         sync.Mutex
	recipients map[string]bool
}

// add notes a refusal. It reports whether the streak amounts to an outage, and whether this recipient is new to it;
// a few bad addresses that are retried in turn must not pause everything again and again.
func (s *streak) add(recipient string) (outage, grew bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.recipients == nil {
		s.recipients = map[string]bool{}
	}
	grew = !s.recipients[recipient]
	s.recipients[recipient] = true
	return len(s.recipients) >= outageAt, grew
}

func (s *streak) reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recipients = nil
}
