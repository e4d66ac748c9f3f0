package run

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// loop works the pages of one run under one lease.
type loop struct {
	Runner
	job   Job
	claim Claim

	mu sync.Mutex
	// leased is the pages being worked. Only they are renewed, and every step of a page has a timeout, so a lease
	// lasts only while work goes on.
	leased map[int64]bool
}

// work takes pages, a few at a time, until none can be taken and none is under way.
func (l *loop) work(ctx context.Context, r Run) error {
	spec := l.job.Spec()
	counts, err := CountsOf(ctx, l.Pool, r)
	if err != nil {
		return err
	}
	type ending struct {
		task *Task
		err  error
	}
	endings := make(chan ending)
	for busy := 0; ; {
		for err == nil && busy < spec.Workers && !l.spent() {
			var task *Task
			if task, err = l.claim.Take(ctx, l.Pool, r); task == nil {
				break
			}
			busy++
			go func() { endings <- ending{task, l.page(ctx, task)} }()
		}
		if busy == 0 {
			return err
		}
		e := <-endings
		if busy--; err == nil {
			err = e.err
		}
		for counter, n := range e.task.counts {
			counts[counter] += n
		}
		if l.Progress != nil {
			l.Progress(counts)
		}
	}
}

// page works one page. It returns an error only if the runner should stop.
func (l *loop) page(ctx context.Context, task *Task) error {
	log := l.Log.With(zap.String("run", task.Run.Key), zap.Int64("page", task.ID))
	task.LogExpiry(l.Log)
	l.track(task.ID, true)
	err := l.job.Work(ctx, task)
	l.track(task.ID, false)

	switch code := exit.CodeOf(err); {
	case err == nil:
		if task.Stage == Working {
			backoff.Sleep(ctx, l.job.Spec().Pause)
		}
		return nil
	case errors.Is(err, ErrStale):
		event := "commit_refused"
		if task.Kind == Finalize {
			event = "finalization_refused"
		}
		log.Warn(event, zap.String("class", "stale"))
		return err
	case code == exit.BadUsage, code == exit.Unfinished:
		// The page is not at fault: a setting is wrong, or what it reads is not there yet.
		_ = task.Release(ctx, err.Error()) // Otherwise its lease runs out.
		return err
	case ctx.Err() != nil, code == exit.Failed && postgres.Transient(err) && !postgres.Is(err, "40"):
		_ = task.Release(ctx, "")
		return err
	default:
		log.Warn("page_failed", zap.String("class", postgres.Class(err)), zap.Int("attempt", task.Attempts), zap.Error(err))
		return task.Fail(ctx, err.Error(), code == exit.NeedsOperator)
	}
}

func (l *loop) track(page int64, leased bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.leased[page] = true; !leased {
		delete(l.leased, page)
	}
}

func (l *loop) renew(ctx context.Context) error {
	l.mu.Lock()
	ids := slices.Collect(maps.Keys(l.leased))
	l.mu.Unlock()
	_, err := New(l.Pool).pagesRenew(ctx, pagesRenewParams{Ids: ids, Token: l.claim.Token, Term: l.claim.Term})
	return err
}
