package undo

import (
	"context"
	_ "embed"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

var (
	//go:embed sql/shapes.sql
	shapesSQL string
	//go:embed sql/pages.sql
	pagesSQL string
)

// Request says what is to be restored.
type Request struct {
	Runs []run.Run
	// Account, unless it is nil, narrows it to that account's rows.
	Account *string
}

// Plan is a restore that has been checked against the catalog, and has changed nothing yet.
type Plan struct {
	Request
	// Expected is what returns if nothing is left out.
	Expected Result
	// Members has the ids of the tables and partitions that are written to.
	Members []uint32
	// OnTurn, if set, runs when no other restore is working any more, and before the first row returns.
	OnTurn func(context.Context) error
	// Progress, if set, hears after each page how many rows have returned so far.
	Progress func(rows int64)
	pages    []pageID
	// workers is how many of one run's pages may be restored at once.
	workers int
}

type pageID struct{ Run, Page int64 }

// Prepare finds the copies, and refuses them all if any of their tables has changed in a way that cannot be mapped.
func Prepare(ctx context.Context, pool *postgres.Pool, request Request) (*Plan, error) {
	if at := slices.IndexFunc(request.Runs, run.Run.Unfinalized); at >= 0 {
		return nil, failure.Usage.Errorf(
			"%s may still remove rows; end it first with `nightjar runs cancel %[1]s`", request.Runs[at].Key)
	}
	p := &Plan{Request: request, workers: 1}
	err := postgres.Tx(ctx, pool, postgres.Limits{ReadOnly: true}, func(tx pgx.Tx) error {
		type counted struct {
			shape
			Rows int64
		}
		found, _ := tx.Query(ctx, shapesSQL, run.IDs(p.Runs), p.Account)
		shapes, err := pgx.CollectRows(found, pgx.RowToStructByPos[counted])
		if err != nil {
			return err
		}
		for _, s := range shapes {
			m, err := s.fit(ctx, tx)
			if err != nil {
				return err
			}
			p.Expected.count(m, s.Rows)
			p.Members = append(p.Members, m.members...)
			if len(shapes) == 1 && !m.refersToItself && len(m.triggers) == 0 { // No page depends on another.
				p.workers = 2
			}
		}
		found, _ = tx.Query(ctx, pagesSQL, run.IDs(p.Runs), p.Account)
		p.pages, err = pgx.CollectRows(found, pgx.RowToStructByPos[pageID])
		return err
	})
	return p, err
}

const (
	// leaseTerm is how long a restore that was killed keeps the next one waiting.
	leaseTerm = 5 * time.Second
	pageTries = 8
)

var pageLimits = postgres.Limits{Lock: time.Second, Silence: 30 * time.Second, GiveWay: true}

// ErrAnotherRestore means that a restore has not begun, because a live process is working on another.
var ErrAnotherRestore = failure.Wait.Errorf("another restore is under way; repeat the command when it has ended")

// Restore works the pages, newest first. Only one restore works at a time. It returns what was done even if it fails.
func (p *Plan) Restore(ctx context.Context, pool *postgres.Pool, holder string, by run.Signature) (Result, error) {
	var total Result
	lease := postgres.NewLease(pool, "restore", holder, leaseTerm)
	if err := lease.Await(ctx); errors.Is(err, postgres.ErrLeaseTaken) {
		return total, ErrAnotherRestore
	} else if err != nil {
		return total, err
	}
	err := lease.Hold(ctx, nil, func(ctx context.Context) error {
		if p.OnTurn != nil {
			if err := p.OnTurn(ctx); err != nil {
				return err
			}
		}
		for left := p.pages; len(left) > 0; {
			n := 1
			for n < len(left) && left[n].Run == left[0].Run {
				n++
			}
			if err := p.restoreRun(ctx, pool, left[:n], by, &total); err != nil {
				return err
			}
			left = left[n:]
		}
		return nil
	})
	if err != nil && ctx.Err() != nil {
		err = failure.Wait.Errorf("the restore was interrupted; repeat the command to go on")
	}
	return total, err
}

// restoreRun notes who restores a run, works its pages, and adds what they have done to the total.
func (p *Plan) restoreRun(
	ctx context.Context, pool *postgres.Pool, pages []pageID, by run.Signature, total *Result,
) error {
	action := run.ActionRestore
	if p.Account != nil {
		action = run.ActionRestoreAccount
	}
	r := p.Runs[slices.IndexFunc(p.Runs, func(r run.Run) bool { return r.ID == pages[0].Run })]
	entry, err := run.In(pool).Record(ctx, r.Job, by.Entry(action, r))
	if err != nil {
		return err
	}
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(p.workers)
	for _, which := range pages {
		group.Go(func() error {
			done, err := p.commitPage(ctx, pool, which, entry)
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				total.add(done)
				if p.Progress != nil {
					p.Progress(total.Rows())
				}
			}
			return err
		})
	}
	return group.Wait()
}

// commitPage tries a page again if it had to give way to the application, or to wait for it.
func (p *Plan) commitPage(
	ctx context.Context, pool *postgres.Pool, which pageID, entry run.EntryID,
) (done Result, err error) {
	ended := backoff.Briefly(ctx, pageTries, 100*time.Millisecond, func() bool {
		err = postgres.Tx(ctx, pool, pageLimits, func(tx pgx.Tx) (err error) {
			done, err = restorePage(ctx, tx, which, p.Account)
			if err != nil {
				return err
			}
			return run.In(tx).CountRows(ctx, entry, done.Rows())
		})
		return !errors.Is(err, postgres.ErrGaveWay) && !postgres.Is(err, "55P03", "40P01")
	})
	if !ended {
		return done, failure.Wait.Errorf("the application has kept a page's rows busy; repeat the command to go on")
	}
	return done, failure.While("restoring a page", err)
}
