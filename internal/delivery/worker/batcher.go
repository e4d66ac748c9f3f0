package worker

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/outbox"
)

// gatherFor is the longest that a finished send waits for others to share its commit.
const gatherFor = 5 * time.Millisecond

// batcher does all of a session's writing to the ledger. Each commit records the sends that have finished and claims
// as many new deliveries, so batches grow by themselves with the load.
type batcher struct {
	ledger  Ledger
	lease   *lease
	db      persister
	pipe    pipeline
	log     *zap.Logger
	metrics Metrics

	// window is the most claims that may be held at once.
	window int
	held   map[int64]bool
	// claimedInLedger carries the ids that the ledger says this session holds.
	claimedInLedger chan []int64
	sentAny         bool
}

func newBatcher(ledger Ledger, lease *lease, db persister, pipe pipeline, log *zap.Logger, metrics Metrics) *batcher {
	return &batcher{
		ledger: ledger, lease: lease, db: db, pipe: pipe, log: log, metrics: metrics,
		window: cap(pipe.claimed), held: map[int64]bool{}, claimedInLedger: make(chan []int64, 1),
	}
}

// run claims and records until taking ends, and then records until no claim is left.
func (b *batcher) run(taking, ctx context.Context) error {
	for taking.Err() == nil {
		if err := b.step(taking, ctx); err != nil {
			return err
		}
	}
	for len(b.held) > 0 {
		if err := b.handBack(ctx); err != nil {
			return err
		}
	}
	return nil
}

// step waits for something to record or to claim, and commits it with whatever else is ready by then.
func (b *batcher) step(taking, ctx context.Context) error {
	rendered := b.pipe.rendered
	if len(b.held) == b.window {
		rendered = nil
	}
	var done, wanted []*item
	select {
	case it := <-rendered:
		wanted = []*item{it}
	case it := <-b.pipe.finished:
		done = b.gather(it)
	case ids := <-b.claimedInLedger:
		return b.recoverStrays(ctx, ids)
	case <-taking.Done():
		return nil
	}
	done = drain(done, b.pipe.finished, b.window)
	if taking.Err() != nil {
		return b.commit(ctx, done, nil)
	}
	room := b.window - len(b.held) + len(done)
	return b.commit(ctx, done, drain(wanted, b.pipe.rendered, room))
}

// handBack waits for sends to finish, and records them together with the claims that no sender has started on.
func (b *batcher) handBack(ctx context.Context) error {
	var first *item
	select {
	case first = <-b.pipe.finished:
	case first = <-b.pipe.claimed:
	case <-ctx.Done():
		return ctx.Err()
	}
	done := drain([]*item{first}, b.pipe.claimed, b.window)
	done = drain(done, b.pipe.finished, b.window)
	return b.commit(ctx, done, nil)
}

// gather waits a moment for more sends to finish, if the senders have work in hand meanwhile. Half the claims are then
// sent while the other half are committed.
func (b *batcher) gather(first *item) []*item {
	done := []*item{first}
	if len(b.pipe.claimed) == 0 {
		return done
	}
	enough := time.After(gatherFor)
	for len(done) < b.window/2 {
		select {
		case it := <-b.pipe.finished:
			done = append(done, it)
		case <-enough:
			return done
		}
	}
	return done
}

// commit records the outcomes of the items that are done, and only then acknowledges their messages. It hands the
// senders those of the wanted items that it could claim.
func (b *batcher) commit(ctx context.Context, done, wanted []*item) error {
	outcomes := make([]delivery.Outcome, len(done))
	for i, it := range done {
		outcomes[i] = it.outcome
	}
	var messages []outbox.Message
	for _, it := range wanted {
		if !b.held[it.ticket.Delivery] {
			messages = append(messages, it.ticket.Message)
		}
	}
	claimed, err := b.recordAndClaim(ctx, outcomes, messages)
	if err != nil {
		return err
	}
	b.acknowledge(done)
	duplicates := b.handOut(wanted, claimed)

	// Claims also fail when the sweep has retired this worker, and then the messages are no duplicates.
	if len(duplicates) > 0 && b.lease.renew(ctx, b.db) {
		for _, it := range duplicates {
			it.ticket.Settle(true)
		}
	}
	return nil
}

func (b *batcher) recordAndClaim(
	ctx context.Context, outcomes []delivery.Outcome, wanted []outbox.Message,
) (claimed delivery.Generations, err error) {
	if len(outcomes)+len(wanted) == 0 {
		return nil, nil
	}
	err = b.db.persist(ctx, func(ctx context.Context) (err error) {
		claimed, err = b.ledger.RecordAndClaim(ctx, b.lease.id, outcomes, wanted)
		return err
	})
	return claimed, err
}

// handOut gives the senders each claimed delivery once, and returns the other items.
func (b *batcher) handOut(wanted []*item, claimed delivery.Generations) (others []*item) {
	for _, it := range wanted {
		id := it.ticket.Delivery
		generation, won := claimed[id]
		if !won || b.held[id] {
			others = append(others, it)
			continue
		}
		b.held[id] = true
		if it.delivery.Fault != nil {
			b.pipe.finished <- it
			continue
		}
		it.delivery.Mail.Key = it.delivery.Key(generation)
		it.delivery.Mail.Cleared = b.lease.isGood
		b.pipe.claimed <- it
	}
	return others
}

// acknowledge lets go of claims whose outcomes are committed.
func (b *batcher) acknowledge(done []*item) {
	sent := 0
	for _, it := range done {
		it.ticket.Settle(true)
		delete(b.held, it.ticket.Delivery)
		switch result := it.outcome.Result; result.Class {
		case mail.Sent:
			sent++
		case delivery.Untried:
		default:
			b.metrics.Outcomes.WithLabelValues(string(result.Class)).Inc()
			b.log.Warn("report_not_sent", zap.String("class", string(result.Class)),
				zap.String("code", result.Code), zap.Int64("delivery", it.ticket.Delivery))
		}
	}
	if sent > 0 {
		b.sentAny = true
		b.metrics.Outcomes.WithLabelValues(string(mail.Sent)).Add(float64(sent))
		b.log.Info("report_sent", zap.String("class", string(mail.Sent)), zap.Int("reports", sent))
	}
}

// watchClaims reads, once per lease, which claims the ledger says are this session's.
func (b *batcher) watchClaims(ctx context.Context) {
	for backoff.Sleep(ctx, b.lease.term) {
		ids, _ := b.ledger.ClaimsOf(ctx, b.lease.id) // The next look will do as well.
		select {
		case b.claimedInLedger <- ids:
		case <-ctx.Done():
		}
	}
}

// recoverStrays records as uncertain those of the claims that this session does not hold. A failover leaves such
// claims when it loses the commits that ended them.
func (b *batcher) recoverStrays(ctx context.Context, ids []int64) error {
	strays := slices.DeleteFunc(ids, func(id int64) bool { return b.held[id] })
	_, err := b.recordAndClaim(ctx, delivery.LostOutcomes(strays), nil)
	return err
}
