package run

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/places"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// InLine describes a job to the line of runners.
func InLine(ctx context.Context, pool *postgres.Pool, job Job) places.Job {
	tables, _ := job.Tables(ctx, pool) // Binding the job reports what is wrong with its table.
	return places.Job{Name: job.Spec().Name, Frequent: job.Spec().Frequent(), Tables: tables}
}

// inTurn waits for the place and calls work. Whenever work has stopped because another job wanted the place, it waits
// and calls work again. If once is set, it leaves the work to any other runner of the job that is waiting already.
func (rn Runner) inTurn(ctx context.Context, job string, once bool, work func() error) error {
	for {
		err := rn.persist(ctx, job, func() error { return rn.awaitPlace(ctx, job, once) }, failure.Outage)
		if err != nil {
			return err
		}
		err = rn.persist(ctx, job, work, failure.Outage)
		if err == nil || !rn.Place.Wanted() || ctx.Err() != nil {
			return err
		}
		once = false
	}
}

func (rn Runner) awaitPlace(ctx context.Context, job string, once bool) error {
	if !rn.Until.IsZero() {
		var cancel context.CancelFunc
		// Even a runner with no time left asks once, so that its run is opened.
		ctx, cancel = context.WithTimeout(ctx, max(time.Until(rn.Until), 2*time.Second))
		defer cancel()
	}
	err := rn.Place.Take(ctx, places.Wait{Once: once, Began: func() { rn.Log.Info("waiting", zap.String("job", job)) }})
	switch {
	case errors.Is(err, places.ErrAlreadyWaiting):
		rn.Log.Info("already_claimed", zap.String("job", job))
		return ErrClaimed
	case err != nil && ctx.Err() != nil:
		return failure.Wait.Errorf("%s was still waiting for a place under jobs_at_once; the next launch goes on", job)
	}
	return err
}
