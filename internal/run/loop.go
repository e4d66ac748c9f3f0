package run

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// pageLoop works the pages of one run under one lease.
type pageLoop struct {
	runner Runner
	job    PageWorker
	claim  Claim

	mu sync.Mutex
	// underWay can stop each page being worked. Only they are renewed, and every step of a page has a timeout, so a
	// page's lease lasts only while work goes on.
	underWay map[int64]context.CancelCauseFunc
}

func newPageLoop(runner Runner, job PageWorker, claim Claim) *pageLoop {
	return &pageLoop{runner: runner, job: job, claim: claim, underWay: map[int64]context.CancelCauseFunc{}}
}

// work takes pages, a few at a time, until none can be taken and none is under way.
func (l *pageLoop) work(ctx context.Context, r Run) (err error) {
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	go l.stopCancelled(watching)
	ends := make(chan error)
	busy := 0
	for {
		for err == nil && busy < max(l.job.Spec().Workers, 1) && !l.runner.outOfTime() && !l.runner.Place.Wanted() {
			var task *Task
			task, err = l.claim.Take(ctx, l.runner.Pool, r)
			if task == nil {
				break
			}
			busy++
			go func() { ends <- l.workPage(ctx, task) }()
		}
		if busy == 0 {
			return err
		}
		err = cmp.Or(err, <-ends)
		busy--
		if l.runner.Progress != nil {
			l.runner.Progress(r)
		}
	}
}

// workPage works one page. It returns an error only if the runner should stop.
func (l *pageLoop) workPage(ctx context.Context, task *Task) error {
	task.LogExpiry(l.runner.Log)
	working, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	l.startRenewing(task.ID, stop)
	err := l.job.Work(working, task)
	l.stopRenewing(task.ID)
	switch {
	case errors.Is(context.Cause(working), errCancelled):
		return nil
	case err != nil:
		return l.handBack(ctx, task, err)
	case task.Stage >= Working && task.Stage < Checking:
		l.rest(ctx, task)
	}
	return nil
}

// noticeCancelEvery is how often a runner looks whether an operator has cancelled what it is doing.
const noticeCancelEvery = 500 * time.Millisecond

var errCancelled = errors.New("the page has been cancelled")

// stopCancelled stops the work on each page that an operator cancels, until ctx ends.
func (l *pageLoop) stopCancelled(ctx context.Context) {
	for backoff.Sleep(ctx, noticeCancelEvery) {
		ids := l.pagesUnderWay()
		if len(ids) == 0 {
			continue
		}
		cancelled, _ := queries(l.runner.Pool).pagesCancelled(ctx, ids) // Such a page cannot commit in any case.
		l.mu.Lock()
		for _, id := range cancelled {
			if stop := l.underWay[id]; stop != nil {
				stop(errCancelled)
			}
		}
		l.mu.Unlock()
	}
}

// rest waits for the job's pause, or until the run is cancelled.
func (l *pageLoop) rest(ctx context.Context, task *Task) {
	for left := l.job.Spec().Pause; backoff.Sleep(ctx, min(left, noticeCancelEvery)); left -= noticeCancelEvery {
		if left <= noticeCancelEvery {
			return
		}
		if r, err := queries(l.runner.Pool).runByID(ctx, task.Run.ID); err == nil && r.Cancelling {
			return
		}
	}
}

// handBack gives up a page after an error, in the way that the error's kind calls for.
func (l *pageLoop) handBack(ctx context.Context, task *Task, cause error) error {
	log := l.runner.Log.With(zap.String("run", task.Run.Key), zap.Int64("page", task.ID))
	switch {
	case errors.Is(cause, ErrStale):
		event := "commit_refused"
		if task.Kind == Finalize {
			event = "finalization_refused"
		}
		log.Warn(event, zap.String("class", "stale"))
		return cause
	case failure.Is(cause, failure.Setting, failure.Wait):
		// The page is not at fault: a setting is wrong, or what it reads is not there yet.
		_ = task.Release(ctx, cause.Error()) // Otherwise its lease runs out.
		return cause
	case ctx.Err() != nil, failure.Is(cause, failure.Outage):
		_ = task.Release(ctx, "")
		return cause
	}
	log.Warn("page_failed",
		zap.String("class", postgres.Class(cause)), zap.Int("attempt", task.Attempts), zap.Error(cause))
	return task.Fail(ctx, cause.Error(), failure.Is(cause, failure.Hold))
}

func (l *pageLoop) startRenewing(page int64, stop context.CancelCauseFunc) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.underWay[page] = stop
}

func (l *pageLoop) stopRenewing(page int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.underWay, page)
}

func (l *pageLoop) pagesUnderWay() []int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.underWay))
}

func (l *pageLoop) renew(ctx context.Context) error {
	renewal := pagesRenewParams{Ids: l.pagesUnderWay(), Token: l.claim.Token, Term: l.claim.Term}
	_, err := queries(l.runner.Pool).pagesRenew(ctx, renewal)
	return err
}
