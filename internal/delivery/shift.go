package delivery

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/outbox"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

const (
	// claimsPerConnection bounds what a crash can leave uncertain.
	claimsPerConnection = 4
	// After a signal, sends get sendGrace to finish, and their outcomes recordGrace more to be committed.
	sendGrace   = 20 * time.Second
	recordGrace = 5 * time.Second
)

// claim is a delivery on its way through a shift. It is the worker's own once a turn has won it.
type claim struct {
	stored
	ticket  outbox.Ticket
	message *mail.Message
	try     try
}

// shift is one stretch of work under one lease. A signal, a blocked provider or a lost lease ends it, and all three
// end it alike: nothing new is started, what is under way is recorded, and the rest is handed back.
//
// One goroutine renders what tickets name into ready. Another does all the ledger's work, in batches that grow by
// themselves with the load. Senders take claims from claimed, or from paced if there is a rate limit, and return each
// one through finished.
type shift struct {
	*Worker
	id       int64
	tickets  chan outbox.Ticket
	ready    chan *claim
	claimed  chan *claim
	finished chan *claim
	// claimedInLedger carries the ids that the ledger says this worker holds.
	claimedInLedger chan []int64
	end             context.CancelCauseFunc
	// abort ends the shift at once, for a fault that no retry will clear.
	abort context.CancelCauseFunc

	began time.Time
	// leasedFor is how long after began the claims are surely still ours.
	leasedFor atomic.Int64
	// connections counts those that are open or opening.
	connections atomic.Int32

	// These belong to the ledger's goroutine.
	held    map[int64]bool
	sentAny bool
}

// shift runs one shift and reports whether it sent anything, and why it ended.
func (w *Worker) shift(ctx context.Context) (sent bool, err error) {
	window := claimsPerConnection * w.Config.Connections
	s := &shift{
		Worker: w, id: rand.Int64(), began: time.Now(), held: map[int64]bool{}, //nolint:gosec // Not a secret.
		tickets: make(chan outbox.Ticket, 4*window), ready: make(chan *claim, window),
		claimed: make(chan *claim, window), finished: make(chan *claim, window),
		claimedInLedger: make(chan []int64, 1),
	}
	err = New(w.Pool).workerRegister(ctx, workerRegisterParams{ID: s.id, Holder: w.Holder, Term: w.Config.Lease.Duration})
	if err != nil {
		return false, err
	}
	s.leasedFor.Store(int64(w.Config.Lease.Duration))

	ctx, s.abort = context.WithCancelCause(ctx)
	defer s.abort(nil)
	taking, end := context.WithCancelCause(ctx)
	s.end = end
	sending, stopSending := backoff.Grace(ctx, sendGrace)
	recording, stopRecording := backoff.Grace(ctx, sendGrace+recordGrace)
	var crew sync.WaitGroup
	crew.Go(func() { s.renew(recording) })
	crew.Go(func() { s.watchClaims(recording) })
	crew.Go(func() { s.consume(recording) })
	crew.Go(func() { s.load(recording) })
	queue := s.claimed
	if w.Config.Rate.Gap > 0 {
		queue = make(chan *claim)
		crew.Go(func() { s.pace(taking, queue) })
	}
	for range w.Config.Connections {
		crew.Go(func() { (&sender{shift: s, queue: queue}).run(taking, sending) })
	}

	if err = s.keepLedger(taking, recording); err == nil {
		err = context.Cause(taking)
		_ = New(w.Pool).workerLeave(recording, s.id) // Otherwise the sweep removes it, and finds no claims.
	}
	end(nil)
	stopSending()
	stopRecording()
	crew.Wait()
	return s.sentAny, err
}

// keepLedger claims and records until taking has ended and no claim is left.
func (s *shift) keepLedger(taking, ctx context.Context) error {
	for taking.Err() == nil || len(s.held) > 0 {
		var wanted, done []*claim
		incoming, ending, unstarted := s.ready, taking.Done(), chan *claim(nil)
		if taking.Err() != nil {
			incoming, ending, unstarted = nil, nil, s.claimed
		} else if len(s.held) == cap(s.claimed) {
			incoming = nil
		}
		select {
		case c := <-incoming:
			wanted = append(wanted, c)
		case c := <-s.finished:
			done = s.gather(c)
		case c := <-unstarted:
			done = drain([]*claim{c}, unstarted, cap(unstarted))
		case ids := <-s.claimedInLedger:
			if err := s.recoverStrays(ctx, ids); err != nil {
				return err
			}
		case <-ending:
		case <-ctx.Done():
			return ctx.Err()
		}
		if done = drain(done, s.finished, cap(s.finished)); taking.Err() == nil {
			wanted = drain(wanted, s.ready, cap(s.claimed)-len(s.held)+len(done))
		} else {
			wanted = nil
		}
		if err := s.turn(ctx, done, wanted); err != nil {
			return err
		}
	}
	return nil
}

// gather waits a moment for more sends to finish, if the senders have work in hand meanwhile. Half the claims are then
// sent while the other half are committed.
func (s *shift) gather(first *claim) []*claim {
	done := []*claim{first}
	if len(s.claimed) == 0 {
		return done
	}
	for enough := time.After(5 * time.Millisecond); len(done) < cap(s.claimed)/2; {
		select {
		case c := <-s.finished:
			done = append(done, c)
		case <-enough:
			return done
		}
	}
	return done
}

// drain adds what the channel has ready, up to a total of most.
func drain[T any](batch []T, from chan T, most int) []T {
	for len(batch) < most {
		select {
		case item := <-from:
			batch = append(batch, item)
		default:
			return batch
		}
	}
	return batch
}

// watchClaims reads, once per lease, which claims the ledger says are this worker's.
func (s *shift) watchClaims(ctx context.Context) {
	for backoff.Sleep(ctx, s.Config.Lease.Duration) {
		claims, _ := New(s.Pool).deliveryOldestClaims(ctx) // The next look will do as well.
		var ids []int64
		for _, claim := range claims {
			if claim.Worker == s.id {
				ids = append(ids, claim.ID)
			}
		}
		select {
		case s.claimedInLedger <- ids:
		case <-ctx.Done():
		}
	}
}

// recoverStrays records as uncertain those of the claims that this worker does not hold. A failover leaves such
// claims when it loses the commits that ended them.
func (s *shift) recoverStrays(ctx context.Context, ids []int64) error {
	strays := slices.DeleteFunc(ids, func(id int64) bool { return s.held[id] })
	if len(strays) == 0 {
		return nil
	}
	return s.persist(ctx, func(ctx context.Context) error {
		return s.tx(ctx, func(tx pgx.Tx) error {
			return s.recordUnsent(ctx, tx, s.id, s.Holder, crashes(strays, lostOutcome))
		})
	})
}

// renew keeps the lease, and with it every claim, until ctx ends.
func (s *shift) renew(ctx context.Context) {
	for alive := true; alive && backoff.Sleep(ctx, s.Config.Lease.Duration/4); {
		_ = s.persist(ctx, func(ctx context.Context) (err error) { // It fails only when ctx ends.
			alive, err = s.extend(ctx)
			return err
		})
	}
}

// extend renews the lease once. If the sweep has retired this worker, it ends the shift.
func (s *shift) extend(ctx context.Context) (alive bool, err error) {
	term, asked := s.Config.Lease.Duration, time.Since(s.began)
	n, err := New(s.Pool).workerRenew(ctx, workerRenewParams{ID: s.id, Term: term})
	if err != nil {
		return false, err
	}
	if n == 0 {
		s.leasedFor.Store(0)
		s.end(postgres.ErrLeaseLost)
		return false, nil
	}
	s.leasedFor.Store(int64(asked + term))
	return true, nil
}

// leased reports whether the claims are surely still ours. It is asked before each final dot.
func (s *shift) leased() bool { return time.Since(s.began) < time.Duration(s.leasedFor.Load()) }
