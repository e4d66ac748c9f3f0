package run

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// PageKind says what a page does. Jobs add kinds of their own.
type PageKind string

// The kinds that this package knows.
const (
	Plan     PageKind = "plan"
	Finalize PageKind = "finalize"
	External PageKind = "external" // Left to workers that claim it over HTTP.
)

// Stage orders pages.
type Stage int16

// The stages. A job that must work its pages in order may use any stage from Working up to Checking.
const (
	Planning   Stage = 0
	Working    Stage = 1
	Checking   Stage = 32000
	Finalizing Stage = 32001
)

// PageState is where a page stands.
type PageState string

// The states that a page can be handed back in or left in.
const (
	PagePending PageState = "pending"
	PageLeased  PageState = "leased"
	PageDone    PageState = "done"
	PageFailed  PageState = "failed"
)

// MaxAttempts is how often a page is tried before it fails and its run is held.
const MaxAttempts = 5

// ErrStale means that a page's lease has run out or passed to someone else. Nothing was changed.
var ErrStale = failure.Retry.Errorf("the page's lease is no longer held")

// PastAttempt is an attempt on a page that did not complete it.
type PastAttempt struct {
	Holder    string    `json:"holder"`
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at"`
	Outcome   string    `json:"outcome"`
}

// NewPage is a page to add to a run.
type NewPage struct {
	Kind  PageKind
	Stage Stage
	Input []byte
	Delay time.Duration
	// Pinned is for a page that must end something that has begun. See Task.Pin.
	Pinned bool
}

// First is the delay of a page that is to be taken before the others of its stage.
const First = -365 * 24 * time.Hour

// pagesAtOnce bounds one insert, since the driver copies its values several times over.
const pagesAtOnce = 50

func addPages(ctx context.Context, tx pgx.Tx, runID int64, pages ...NewPage) error {
	for some := range slices.Chunk(pages, pagesAtOnce) {
		if err := insertPages(ctx, tx, runID, some); err != nil {
			return err
		}
	}
	return nil
}

func insertPages(ctx context.Context, tx pgx.Tx, runID int64, pages []NewPage) error {
	rows := pagesInsertParams{RunID: runID}
	for _, p := range pages {
		if p.Input == nil {
			p.Input = []byte{}
		}
		rows.Kinds = append(rows.Kinds, string(p.Kind))
		rows.Stages = append(rows.Stages, int16(p.Stage))
		rows.Inputs = append(rows.Inputs, p.Input)
		rows.Delays = append(rows.Delays, p.Delay)
		rows.Pinned = append(rows.Pinned, p.Pinned)
	}
	return queries(tx).pagesInsert(ctx, rows)
}

// Task is a leased page.
type Task struct {
	Page
	Run  Run
	pool *postgres.Pool
}

// Claim says who asks for a page and for how long.
type Claim struct {
	Holder   string
	Token    uuid.UUID
	Term     time.Duration
	External bool
}

// Take leases the run's next page, or returns nil if none can be taken now.
func (c Claim) Take(ctx context.Context, pool *postgres.Pool, r Run) (*Task, error) {
	for {
		pages, err := queries(pool).pageClaim(ctx, pageClaimParams{
			RunID: r.ID, Rule: r.Rule, Token: c.Token, Holder: c.Holder, Term: c.Term, External: c.External,
		})
		if err != nil || len(pages) == 0 {
			return nil, failure.While("claiming a page of "+r.Key, err)
		}
		task := &Task{Page: pages[0], Run: r, pool: pool}
		if task.Attempts <= MaxAttempts {
			return task, nil
		}
		if err := task.giveBack(ctx, PageFailed, "its holders died or ran out of time", 0, false); err != nil {
			return nil, err
		}
	}
}

// LogExpiry logs it if this page was taken from a holder whose lease had run out.
func (t *Task) LogExpiry(log *zap.Logger) {
	if n := len(t.History); n > 0 && t.History[n-1].Outcome == "expired" {
		log.Warn("lease_expired", zap.String("class", "page"), zap.String("run", t.Run.Key), zap.Int64("page", t.ID),
			zap.String("holder", t.History[n-1].Holder))
	}
}

// Resume returns the task for a page that was leased in an earlier request. Its token is checked when it is used.
func Resume(pool *postgres.Pool, r Run, p Page, token uuid.UUID) *Task {
	p.Token = uuid.NullUUID{UUID: token, Valid: true}
	return &Task{Page: p, Run: r, pool: pool}
}

// Through returns the same task, to be committed through another pool.
func (t Task) Through(pool *postgres.Pool) *Task {
	t.pool = pool
	return &t
}

// Result is what a page has found.
type Result struct {
	Counts Counts
	// Hold, if set, holds the run for this reason.
	Hold string
	// Cause, if set, says why some of the page's work could not be done. The run keeps it.
	Cause string
	// Then, if a finalizer sets it, runs last in the transaction, when the run's own row shows how it ended.
	Then func() error
}

// Commit runs the page's effects and completes the page in one transaction.
func (t *Task) Commit(ctx context.Context, limits postgres.Limits, effects func(pgx.Tx) (Result, error)) error {
	return postgres.Tx(ctx, t.pool, limits, func(tx pgx.Tx) error {
		if t.Kind == Finalize {
			if err := t.seal(ctx, queries(tx)); err != nil {
				return err
			}
		}
		result, err := effects(tx)
		if err != nil {
			return err
		}
		return t.complete(ctx, tx, result)
	})
}

// complete marks the page done, which fails for a stale lease, and passes its result on to the run.
func (t *Task) complete(ctx context.Context, tx pgx.Tx, result Result) error {
	done := pageCompleteParams{ID: t.ID, Token: t.Token.UUID, Counts: Counts{}, Receipt: t.Receipt}
	done.Note = result.Cause
	done.Counts.Add(result.Counts)
	if err := staleIfNone(queries(tx).pageComplete(ctx, done)); err != nil {
		return err
	}
	if result.Hold != "" {
		return queries(tx).runHold(ctx, runHoldParams{ID: t.Run.ID, Hold: result.Hold})
	}
	if t.Kind != Finalize {
		return nil
	}
	counts, err := CountsOf(ctx, tx, t.Run)
	if err != nil {
		return err
	}
	if err := queries(tx).runFinalize(ctx, runFinalizeParams{ID: t.Run.ID, Counts: counts}); err != nil {
		return err
	}
	if result.Then == nil {
		return nil
	}
	return result.Then()
}

// seal locks the run, so that no operator changes its ending while it is written, and makes sure that no page has
// been added since the finalizer was taken.
func (t *Task) seal(ctx context.Context, q *querySet) error {
	r, err := q.runLock(ctx, t.Run.ID)
	if err != nil {
		return err
	}
	t.Run = r
	others, err := q.pagesUnfinishedBeside(ctx, pagesUnfinishedBesideParams{RunID: r.ID, ID: t.ID})
	if err == nil && others > 0 {
		return ErrStale
	}
	return err
}

// Add adds pages to the run, within the transaction of Commit.
func (t *Task) Add(ctx context.Context, tx pgx.Tx, pages ...NewPage) error {
	return addPages(ctx, tx, t.Run.ID, pages...)
}

// Pin is for a page that is about to do something that no rollback can take back. It stores a new input, and from
// then on a cancel lets the page finish. It returns ErrStale if the lease is lost or the run is being cancelled.
func (t *Task) Pin(ctx context.Context, input []byte) error {
	return t.setPinned(ctx, true, input)
}

// Unpin says that the page has left nothing behind after all.
func (t *Task) Unpin(ctx context.Context, input []byte) error {
	return t.setPinned(ctx, false, input)
}

func (t *Task) setPinned(ctx context.Context, pinned bool, input []byte) error {
	change := pagePinParams{ID: t.ID, Token: t.Token.UUID, Pinned: pinned, Input: input}
	return staleIfNone(queries(t.pool).pagePin(ctx, change))
}

// Fence makes a transaction other than the page's own fail if the lease is lost. The page cannot be cancelled before
// that transaction has ended.
func (t *Task) Fence(ctx context.Context, tx pgx.Tx) error {
	return staleIfNone(queries(tx).pageFence(ctx, pageFenceParams{ID: t.ID, Token: t.Token.UUID}))
}

// Explain tells operators what the page is waiting for.
func (t *Task) Explain(ctx context.Context, note string) error {
	return queries(t.pool).pageSetNote(ctx, pageSetNoteParams{ID: t.ID, Token: t.Token.UUID, Note: note})
}

// Extend renews the lease for a term from now.
func (t *Task) Extend(ctx context.Context, term time.Duration) error {
	return staleIfNone(
		queries(t.pool).pagesRenew(ctx, pagesRenewParams{Ids: []int64{t.ID}, Token: t.Token.UUID, Term: term}),
	)
}

// Release hands the page back without spending an attempt. The note says why.
func (t *Task) Release(ctx context.Context, note string) error {
	return t.giveBack(ctx, PagePending, note, 0, false)
}

// Fail spends an attempt. The page is tried again after a while, unless that was the last or the fault is final.
func (t *Task) Fail(ctx context.Context, reason string, final bool) error {
	state := PagePending
	if final || t.Attempts >= MaxAttempts {
		state = PageFailed
	}
	return t.giveBack(ctx, state, reason, backoff.Nth(t.Attempts, 500*time.Millisecond, time.Minute), true)
}

func (t *Task) giveBack(ctx context.Context, state PageState, note string, delay time.Duration, spent bool) error {
	ctx, cancel := postgres.Uncancelled(ctx)
	defer cancel()
	return postgres.StoreText(func(fit func(string) string) error {
		return staleIfNone(queries(t.pool).pageReturn(ctx, pageReturnParams{
			ID: t.ID, Token: t.Token.UUID, State: state, Note: fit(mail.OneLine(note, 500)),
			Delay: delay, Spent: spent, Receipt: t.Receipt,
		}))
	})
}

func staleIfNone(rows int64, err error) error {
	if err == nil && rows == 0 {
		return ErrStale
	}
	return err
}
