package places

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/nightjar-run/nightjar/internal/backoff"
)

const (
	// waitingTerm is how long a dead process keeps its rank in the line.
	waitingTerm = 4 * time.Second
	// A runner that waits asks often at first. After eagerFor it asks each second, and holds no connection in between.
	eagerPoll = 50 * time.Millisecond
	eagerFor  = time.Second
)

// ErrAlreadyWaiting means that another runner of the same job is ahead in the line.
var ErrAlreadyWaiting = errors.New("another runner of the job is waiting for a place")

// Place is one runner's right to work.
type Place struct {
	line  Line
	job   Job
	token uuid.UUID
	term  time.Duration

	wanted   atomic.Bool
	stop     context.CancelFunc
	renewing sync.WaitGroup
}

// Place returns a place that is not yet taken. If its holder dies, it is free again after the term.
func (l Line) Place(job Job, term time.Duration) *Place {
	return &Place{line: l, job: job, token: uuid.New(), term: term, stop: func() {}}
}

// Wait says how a runner waits for its place.
type Wait struct {
	// Once says that the runner has nothing to do that another runner of its job would not, so one of them is enough.
	Once bool
	// Began is called if the place is not free at once.
	Began func()
}

// Take waits for the place and keeps it until Leave. If the place is held already, Take first gives it up and goes to
// the back of the line.
func (p *Place) Take(ctx context.Context, wait Wait) error {
	p.stopRenewing()
	taken, err := p.try(ctx, wait.Once)
	if err == nil && !taken {
		wait.Began()
	}
	for began := time.Now(); err == nil && !taken; {
		delay := eagerPoll
		if time.Since(began) > eagerFor {
			p.line.Pool.HangUp()
			delay = time.Second
		}
		backoff.Sleep(ctx, delay)
		taken, err = p.try(ctx, false)
	}
	if err != nil {
		return err
	}
	p.wanted.Store(false)
	// The place is kept until Leave, also while the runner is stopping after a signal.
	ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	p.renewing.Go(func() { p.renew(ctx) })
	return nil
}

func (p *Place) try(ctx context.Context, once bool) (taken bool, err error) {
	err = p.line.change(ctx, func(q *querySet) error {
		if err := q.put(ctx, p.job.row(p.token, waiting, waitingTerm)); err != nil {
			return err
		}
		line, err := q.list(ctx)
		if err != nil {
			return err
		}
		next, _ := p.line.turns(line)
		taken = slices.Contains(next, p.token)
		if taken {
			return q.put(ctx, p.job.row(p.token, working, p.term))
		}
		twin := func(e entry) bool { return e.Job == p.job.Name && e.State == waiting && e.Token != p.token }
		if once && slices.ContainsFunc(line, twin) {
			return ErrAlreadyWaiting
		}
		return nil
	})
	return taken, err
}

func (p *Place) renew(ctx context.Context) {
	q := queries(p.line.Pool)
	for backoff.Sleep(ctx, min(p.term/4, time.Second)) {
		if q.put(ctx, p.job.row(p.token, working, p.term)) != nil {
			continue // The runner meets and reports the database's faults too.
		}
		line, _ := q.list(ctx)
		_, crowded := p.line.turns(line)
		hadShare := func(e entry) bool { return e.Token == p.token && e.Now.Sub(e.Since) >= Share }
		if crowded && slices.ContainsFunc(line, hadShare) {
			p.wanted.Store(true)
		}
	}
}

// Wanted reports whether the runner should stop at the end of its pages and call Take again. It is false of nil.
func (p *Place) Wanted() bool { return p != nil && p.wanted.Load() }

// Leave gives up the place, or the rank in the line.
func (p *Place) Leave(ctx context.Context) {
	p.stopRenewing()
	p.line.leave(ctx, p.token)
}

func (p *Place) stopRenewing() {
	p.stop()
	p.renewing.Wait()
}
