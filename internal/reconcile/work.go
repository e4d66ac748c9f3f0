package reconcile

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
	"github.com/nightjar-run/nightjar/internal/run"
)

// internalPage reads the application's side. Any other page between the plan and the finalizer is the provider's.
const internalPage run.PageKind = "internal"

// Work does one page.
func (b *Bound) Work(ctx context.Context, task *run.Task) error {
	switch task.Kind {
	case run.Plan:
		return b.plan(ctx, task)
	case internalPage:
		return b.readInternal(ctx, task)
	case run.Finalize:
		return b.finalize(ctx, task)
	}
	page, err := b.provider.Read(ctx, task)
	if err != nil {
		return err
	}
	return b.storePage(ctx, task, page)
}

// plan adds the first pages, and drops whatever an earlier plan had staged.
func (b *Bound) plan(ctx context.Context, task *run.Task) error {
	now, err := postgres.Now(ctx, b.pool)
	if err != nil {
		return err
	}
	pages, err := b.provider.Plan(ctx, task.Run, now)
	if err != nil {
		return err
	}
	// External workers may give counts, so their last page says whether the internal side is needed.
	if !b.provider.Traits().External {
		internal := run.NewPage{Kind: internalPage, Stage: run.Working, Delay: pages[0].Delay}
		pages = append([]run.NewPage{internal}, pages...)
	}
	return task.Commit(ctx, b.spec.ScanLimits(), func(tx pgx.Tx) (run.Result, error) {
		// A run's counts are sums over its pages, so a second plan takes back what the first had counted.
		takenBack, err := run.CountsOf(ctx, tx, task.Run)
		if err != nil {
			return run.Result{}, err
		}
		for counter := range takenBack {
			takenBack[counter] *= -1
		}
		err = queries(tx).recordsDelete(ctx, recordsDeleteParams{RunID: task.Run.ID, ProviderToo: true})
		if err != nil {
			return run.Result{}, err
		}
		return run.Result{Counts: takenBack}, task.Add(ctx, tx, pages...)
	})
}

// storePage stages one page of the provider's records, and adds the pages that follow from it.
func (j *Job) storePage(ctx context.Context, task *run.Task, page provider.Page) error {
	return task.Commit(ctx, j.spec.ScanLimits(), func(tx pgx.Tx) (run.Result, error) {
		if err := stage(ctx, tx, task.Run, providerSide, page.Records); err != nil {
			return run.Result{}, err
		}
		return run.Result{}, task.Add(ctx, tx, page.Next...)
	})
}
