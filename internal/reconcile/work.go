package reconcile

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Any other page between the plan and the finalizer is the provider's.
const (
	// ledgerPage reads one day of the application's side.
	ledgerPage run.PageKind = "internal"
	// lookbackPage finds the earlier days whose ledger has changed, and adds a ledgerPage for each.
	lookbackPage run.PageKind = "lookback"
)

// ledgerPages returns the pages that a run needs for the application's side.
func ledgerPages() []run.NewPage {
	return []run.NewPage{{Kind: ledgerPage, Stage: run.Working}, {Kind: lookbackPage, Stage: run.Working}}
}

// Work does one page.
func (b *Bound) Work(ctx context.Context, task *run.Task) error {
	switch task.Kind {
	case run.Plan:
		return b.plan(ctx, task)
	case ledgerPage:
		return b.readLedger(ctx, task)
	case lookbackPage:
		return b.lookBack(ctx, task)
	case run.Finalize:
		return b.finalize(ctx, task)
	}
	page, err := b.provider.Read(ctx, task)
	if err != nil {
		return err
	}
	if page.File != nil {
		return b.storeFile(ctx, task, page)
	}
	return b.storePage(ctx, task, page)
}

// plan adds the first pages, and drops whatever an earlier plan had staged.
func (b *Bound) plan(ctx context.Context, task *run.Task) error {
	r := task.Run
	now, err := postgres.Now(ctx, b.pool)
	if err != nil {
		return err
	}
	known, err := b.knownFiles(ctx, r)
	if err != nil {
		return err
	}
	plan, err := b.provider.Plan(ctx, r, now, known)
	if err != nil {
		return err
	}
	// External workers may give counts, so their last page says whether the ledger is needed.
	if !b.provider.Traits().External {
		plan.Pages = withLedgerPages(plan.Pages)
	}
	return task.Commit(ctx, b.spec.ScanLimits(), func(tx pgx.Tx) (run.Result, error) {
		// A run's counts are sums over its pages, so a second plan takes back what the first had counted.
		takenBack, err := run.CountsOf(ctx, tx, r)
		if err != nil {
			return run.Result{}, err
		}
		for counter := range takenBack {
			takenBack[counter] *= -1
		}
		if err := b.startStaging(ctx, tx, r, plan); err != nil {
			return run.Result{}, err
		}
		return run.Result{Counts: takenBack}, task.Add(ctx, tx, plan.Pages...)
	})
}

// withLedgerPages adds the ledger's pages, which wait for as long as the provider's first does.
func withLedgerPages(providers []run.NewPage) []run.NewPage {
	pages := ledgerPages()
	for i := range pages {
		if len(providers) > 0 {
			pages[i].Delay = providers[0].Delay
		}
	}
	return slices.Concat(pages[:1], providers, pages[1:])
}

func (b *Bound) startStaging(ctx context.Context, tx pgx.Tx, r run.Run, plan provider.Plan) error {
	if err := queries(tx).sourcesDiscard(ctx, r.ID); err != nil {
		return err
	}
	if b.folder != nil {
		return restamp(ctx, tx, r, plan.Touched)
	}
	_, err := addSource(ctx, tx, r, providerSide, dayOf(r), provider.File{})
	return err
}

// storePage stages one page of a window's records, and adds the pages that follow from it.
func (j *Job) storePage(ctx context.Context, task *run.Task, page provider.Page) error {
	return task.Commit(ctx, j.spec.ScanLimits(), func(tx pgx.Tx) (run.Result, error) {
		id, err := queries(tx).sourceOfWindow(ctx, task.Run.ID)
		if errors.Is(err, pgx.ErrNoRows) { // The run has been cancelled since the page was taken.
			return run.Result{}, run.ErrStale
		} else if err != nil {
			return run.Result{}, err
		}
		window := source{ID: id, Side: providerSide, WindowStart: task.Run.WindowStart}
		if _, err := stage(ctx, tx, window, page.Records); err != nil {
			return run.Result{}, err
		}
		return run.Result{}, task.Add(ctx, tx, page.Next...)
	})
}
