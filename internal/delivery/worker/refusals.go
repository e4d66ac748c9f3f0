package worker

import (
	"context"
	"sync"
	"time"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/mail"
)

const (
	// outageAt is how many different recipients must be refused in a row before the provider is taken to be at fault.
	outageAt = 5
	// lookEvery is how often a worker that has sent nothing itself looks for a witness in the ledger.
	lookEvery = time.Second
)

// refusals tells a dead address from a provider that refuses everyone. All of a worker's senders share it.
type refusals struct {
	fleet     Fleet
	transport mail.Transport

	mu sync.Mutex
	// streak is the recipients that were refused since the provider last showed that it works.
	streak map[string]bool
	// witness is an address for which the provider has lately accepted a report from witnessSender.
	witness, witnessSender string
	lookedAt               time.Time
}

func (r *refusals) noteSuccess(sent *delivery.Loaded) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.streak = nil
	if sent.ToCustomer {
		r.witness = sent.Recipient
		r.witnessSender = sent.Sender
	}
}

// weigh adds to an item's outcome whose fault its refusal was. It reports whether sending should pause.
func (r *refusals) weigh(ctx context.Context, it *item) (pause bool) {
	result := &it.outcome.Result
	firstTry := it.delivery.Tries == 0
	// Greylisting defers every first try, which is not worth a question to the server.
	greylisted := result.Class == mail.Deferred && firstTry
	if result.Testable && !greylisted {
		if witness := r.findWitness(ctx, it.delivery); witness != "" {
			result.Fault = r.transport.Blame(ctx, it.delivery.Mail, witness)
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if result.Fault == mail.FaultRecipient {
		r.streak = nil
		if result.MaybeDead {
			result.Class = mail.Rejected
		}
		return false
	}
	// A night may begin with a block of dead addresses, and the witness may have died too. Such refusals suggest an
	// outage only when they come round again with no success in between.
	if result.MaybeDead && firstTry {
		return false
	}
	if r.streak == nil {
		r.streak = map[string]bool{}
	}
	// A few bad addresses that are retried one after the other must not pause everything again and again.
	isNew := !r.streak[it.delivery.Recipient]
	r.streak[it.delivery.Recipient] = true
	it.outcome.InOutage = len(r.streak) >= outageAt
	return it.outcome.InOutage && isNew
}

// findWitness returns a witness for the sender of a refused delivery, or nothing if there is none.
func (r *refusals) findWitness(ctx context.Context, refused *delivery.Loaded) string {
	if refused.Redirected {
		return "" // A staging worker must name no customer's address to its server.
	}
	r.mu.Lock()
	witness := r.witness
	known := r.witnessSender == refused.Sender && witness != refused.Recipient
	mayLook := time.Since(r.lookedAt) >= lookEvery
	r.mu.Unlock()
	if known {
		return witness
	}
	if !mayLook {
		return ""
	}

	// Without an answer the fault stays unknown, which spends nothing.
	witness, _ = r.fleet.Witness(ctx, refused.Sender, refused.Recipient)
	r.mu.Lock()
	defer r.mu.Unlock()
	if witness == "" {
		r.lookedAt = time.Now()
	} else {
		r.witness = witness
		r.witnessSender = refused.Sender
	}
	return witness
}
