package cleanup

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// reason is why a row was kept.
type reason string

const (
	keptLocked     reason = "locked"
	keptReferenced reason = "referenced"
	keptRefused    reason = "refused" // By a trigger, a constraint or a `before` statement.
	keptTimeout    reason = "timeout"
	keptTeardown   reason = "teardown"
	keptRenewed    reason = "renewed_after_teardown"
	keptStayed     reason = "stayed_after_teardown"
)

// fate says what became of a step's rows. Any that it does not mention were spared.
type fate struct {
	removed int64
	// relatives counts the rows that went from other tables.
	relatives run.Counts
	kept      map[reason]rows
	// cause says why rows were kept, and quotes none.
	cause string
	later []batch
}

func newFate() *fate { return &fate{kept: map[reason]rows{}} }

// removal is the work of one remove page. It takes one step, and hands the rest of its rows on to further pages.
type removal struct {
	statements
	task       *run.Task
	step, rest batch
}

func (s statements) remove(ctx context.Context, task *run.Task) error {
	b, err := batchOf(task)
	if err != nil {
		return err
	}
	if err := s.audience.recall(ctx, s.pool, task.Run); err != nil {
		return err
	}
	r := &removal{statements: s, task: task, step: b}
	if b.Call != nil {
		return r.resumeTeardown(ctx)
	}
	if s.Teardown != nil && len(b.rows) > 1 {
		return r.commit(ctx, func(_ pgx.Tx, f *fate) error {
			f.later = b.eachAlone()
			return nil
		})
	}
	if err := s.awaitReplicas(ctx, task); err != nil {
		return err
	}
	if s.Teardown != nil {
		return r.tearDown(ctx)
	}
	return r.takeStep(ctx, b)
}

func (r *removal) destination() *destination {
	return &destination{task: r.task, rank: r.step.Rank}
}

// restAfterGivingWay lets whoever was waiting finish.
const restAfterGivingWay = 50 * time.Millisecond

// takeStep removes as many of the batch's rows as fit in a step, and tries fewer if those prove to be too many.
func (r *removal) takeStep(ctx context.Context, b batch) error {
	size := r.pacer.size(r.BatchSize)
	if len(b.rows) <= min(size+size/2, r.BatchSize) { // A small rest is not worth a transaction of its own.
		size = len(b.rows)
	}
	if b.Most > 0 {
		size = min(size, b.Most)
	}
	for {
		r.step, r.rest = b.cut(size)
		err := r.removeStep(ctx)
		size = max(len(r.step.rows)/4, 1)
		// The server has run out of something, such as memory or room for locks, or someone was kept waiting.
		tooMany := postgres.Is(err, "53", "54") || errors.Is(err, postgres.ErrGaveWay)
		if !tooMany || b.rows.cutAt(size) == len(r.step.rows) || !backoff.Sleep(ctx, restAfterGivingWay) {
			return r.isolateFault(ctx, err)
		}
		r.pacer.set(size)
	}
}

// briefWait is how long a single statement waits for a row before the page starts again and passes such rows over.
const briefWait = 20 * time.Millisecond

// removeStep removes the step's rows and completes the page.
func (r *removal) removeStep(ctx context.Context) error {
	lockFirst := false
	for {
		limits := r.pageLimits()
		lockFirst = lockFirst || r.mustLockFirst()
		if !lockFirst {
			limits.Lock = briefWait
		}
		began := time.Now()
		err := r.commitWithin(ctx, limits, func(tx pgx.Tx, f *fate) error {
			return r.removeRows(ctx, tx, r.destination(), r.step, lockFirst, f)
		})
		if err == nil {
			r.pacer.observe(step{len(r.step.rows), time.Since(began)})
			return nil
		}
		if !lockFirst && postgres.Is(err, "55P03") {
			lockFirst = true
		} else if err := r.catchUp(ctx, err); err != nil {
			return err
		}
	}
}

// catchUp learns what has changed since the plan, if that is why a removal failed. It returns any other error.
func (r *removal) catchUp(ctx context.Context, cause error) (err error) {
	if owners, ok := errors.AsType[unknownOwners](cause); ok {
		return r.meetOwners(ctx, r.task, owners)
	}
	if !errors.Is(cause, errFamilyChanged) {
		return cause
	}
	err = r.check(ctx)
	r.table = r.described.Load()
	return err
}

// commit completes the page with the fate that decide gives the step's rows.
func (r *removal) commit(ctx context.Context, decide func(pgx.Tx, *fate) error) error {
	return r.patiently(ctx, r.pageLimits(), func(limits postgres.Limits) error {
		return r.commitWithin(ctx, limits, decide)
	})
}

func (r *removal) commitWithin(ctx context.Context, limits postgres.Limits, decide func(pgx.Tx, *fate) error) error {
	return r.task.Commit(ctx, limits, func(tx pgx.Tx) (run.Result, error) {
		f := newFate()
		if err := decide(tx, f); err != nil {
			return run.Result{}, err
		}
		return r.store(ctx, tx, f)
	})
}

// store writes down the rows that did not go, and counts all of them.
func (r *removal) store(ctx context.Context, tx pgx.Tx, f *fate) (run.Result, error) {
	counts := r.removedCounts(f.removed)
	counts.Add(f.relatives)
	for why, kept := range f.kept {
		if len(kept) == 0 {
			continue
		}
		if err := r.prepareToFind(ctx, tx, kept); err != nil {
			return run.Result{}, err
		}
		counts[run.KeptAs(string(why))] = int64(len(kept))
		sel := r.selecting(kept)
		owners := r.from(r.unnamed(), sel.sql)
		if _, err := r.record(ctx, tx, r.destination(), outcomeKept, owners, sel.args); err != nil {
			return run.Result{}, err
		}
	}
	spared := int64(len(r.step.rows)) - counts.Handled()
	for _, b := range f.later {
		spared -= int64(len(b.rows))
	}
	if spared > 0 {
		counts[run.Spared] = spared
	}
	return run.Result{Counts: counts, Cause: f.cause}, r.task.Add(ctx, tx, r.furtherPages(f.later)...)
}

// removedCounts counts rows that went from the job's own table.
func (s statements) removedCounts(removed int64) run.Counts {
	counts := run.Counts{run.Removed: removed}
	if removed > 0 && s.Set.Empty() {
		counts[run.RemovedFrom(s.table.Name)] = removed
	}
	return counts
}

// furtherPages returns the pages for the step's rows that are left for later, and for the rest.
func (r *removal) furtherPages(later []batch) (pages []run.NewPage) {
	rest := r.rest
	if rest.Chained && len(later) > 0 && len(rest.rows) > 0 {
		later = []batch{later[0].followedBy(rest)}
		rest = batch{}
	}
	for _, b := range later {
		var delay time.Duration
		if b.Again && !r.step.Again {
			delay = time.Second
		}
		pages = append(pages, b.page(r.task.Stage, delay))
	}
	// A long rest is halved, so that other workers can share it and less is written again at each step.
	size := len(rest.rows)
	if rest.Chained {
		rest.Again = false
	} else if size > 4*r.pacer.size(r.BatchSize) && r.pacer.isSettled() {
		size = (size + 1) / 2
	}
	for _, b := range rest.split(size) {
		pages = append(pages, b.page(r.task.Stage, run.First))
	}
	return pages
}
