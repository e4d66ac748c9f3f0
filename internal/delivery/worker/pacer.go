package worker

import (
	"context"
	"time"

	"github.com/nightjar-run/nightjar/internal/backoff"
)

// askAgainAfter is how long the pacer waits when the fleet's next slot is too far off to be reserved.
const askAgainAfter = 500 * time.Millisecond

// pacer lets claimed items through to the senders at the rate that the whole fleet shares.
type pacer struct {
	fleet Fleet
	db    persister
	gap   time.Duration
	pipe  pipeline
	paced chan<- *item
}

func (p *pacer) run(taking context.Context) {
	for {
		select {
		case it := <-p.pipe.claimed:
			if !p.admit(taking, it) {
				p.pipe.finished <- it
			}
		case <-taking.Done():
			return
		}
	}
}

// admit gives the item to a sender in a slot of its own. A slot that no sender is free for lapses, or the sends would
// bunch up.
func (p *pacer) admit(taking context.Context, it *item) bool {
	for p.awaitSlot(taking) {
		select {
		case p.paced <- it:
			return true
		case <-taking.Done():
		case <-time.After(max(p.gap, 100*time.Millisecond)):
		}
	}
	return false
}

func (p *pacer) awaitSlot(taking context.Context) bool {
	for {
		var wait time.Duration
		var reserved bool
		err := p.db.persist(taking, func(ctx context.Context) (err error) {
			wait, reserved, err = p.fleet.ReserveSlot(ctx)
			return err
		})
		if err != nil {
			return false
		}
		if reserved {
			return backoff.Sleep(taking, wait)
		}
		if !backoff.Sleep(taking, askAgainAfter) {
			return false
		}
	}
}
