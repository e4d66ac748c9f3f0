package reconcile

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/time/rate"

	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// The kinds of page, beside those of every run.
const (
	internalPage run.PageKind = "internal"
	stripePage   run.PageKind = "stripe"
	filePage     run.PageKind = "file"
)

// Bound is a job whose SQL the database has accepted.
type Bound struct {
	*Job
	pool *pgxpool.Pool
	// accounts is sorted.
	accounts []string
	// timed says that the internal query has the optional column occurred_at.
	timed bool

	mu       sync.Mutex
	limiters map[string]*rate.Limiter
}

// Bind checks the job against the database and the environment, and reads its accounts.
func (j *Job) Bind(ctx context.Context, pool *pgxpool.Pool) (*Bound, error) {
	b := j.Ending(pool)
	if j.Provider.Type == Stripe && os.Getenv(j.Provider.KeyEnv) == "" {
		return nil, j.wrong("provider.key_env", "the environment variable that it names is not set")
	}
	var err error
	if b.accounts, err = j.readAccounts(ctx, pool); err != nil || j.Internal.Empty() {
		return b, err
	}
	return b, postgres.Tx(ctx, pool, j.limits(true), func(tx pgx.Tx) error {
		query, args := j.internalQuery(run.Run{Account: b.accounts[0], WindowStart: time.Now(), WindowEnd: time.Now()})
		columns, err := postgres.Columns(ctx, tx, query, args...)
		if err == nil && (!columns["reference"] || !columns["kind"] || !columns["amount"] || !columns["currency"]) {
			return j.wrong("internal", "must return columns named reference, kind, amount and currency, and may return occurred_at")
		}
		b.timed = columns["occurred_at"]
		return postgres.BlameUnrun(j.spec.Setting("internal"), err)
	})
}

// Ending returns the job as far as a cancel needs it, which is without its SQL or its provider.
func (j *Job) Ending(pool *pgxpool.Pool) *Bound {
	return &Bound{Job: j, pool: pool, accounts: j.Accounts, limiters: map[string]*rate.Limiter{}}
}

func (j *Job) readAccounts(ctx context.Context, pool *pgxpool.Pool) ([]string, error) {
	accounts := slices.Clone(j.Accounts)
	if !j.AccountsQuery.Empty() {
		err := postgres.Tx(ctx, pool, j.limits(true), func(tx pgx.Tx) (err error) {
			rows, _ := tx.Query(ctx, fmt.Sprintf("SELECT DISTINCT account::text FROM (%s) AS listed (account) WHERE account IS NOT NULL LIMIT %d",
				j.AccountsQuery, maxAccounts+1))
			accounts, err = pgx.CollectRows(rows, pgx.RowTo[string])
			return err
		})
		if err != nil {
			return nil, postgres.Blame(j.spec.Setting("accounts_query"), err)
		}
		if err := j.checkAccounts(accounts); err != nil {
			return nil, j.wrong("accounts_query", "%w", err)
		}
	}
	slices.Sort(accounts)
	return slices.Compact(accounts), nil
}

func (j *Job) limits(readOnly bool) postgres.Limits {
	return postgres.Limits{Statement: max(j.Deadline.Duration, time.Hour), Silence: j.Lease.Duration / 2, ReadOnly: readOnly}
}

// Rehearse reads the first account's latest night, as far as that takes no provider, and stores nothing. A file that
// has not arrived gives an error with the code exit.Unfinished.
func (j *Job) Rehearse(ctx context.Context, pool *pgxpool.Pool, now time.Time) error {
	b, err := j.Bind(ctx, pool)
	if err != nil {
		return err
	}
	r, discard := run.Run{Account: b.accounts[0], Date: j.Latest(now).Add(-1)}, func(record) error { return nil }
	r.Key = run.Key(j.spec.Name, r.Date, r.Account)
	if r.WindowStart, r.WindowEnd = j.Zone.Day(r.Date); !j.Internal.Empty() {
		err = b.scanInternal(ctx, r, discard)
	}
	if err != nil || j.Provider.Type != CSV {
		return err
	}
	files, err := j.files(ctx, r)
	for _, file := range files {
		err = errors.Join(err, j.scanFile(file, r.WindowStart, discard))
	}
	return err
}

// Work does one page.
func (b *Bound) Work(ctx context.Context, task *run.Task) error {
	switch task.Kind {
	case run.Plan:
		return b.plan(ctx, task)
	case internalPage:
		return b.readInternal(ctx, task)
	case stripePage:
		return b.readStripe(ctx, task)
	case filePage:
		return b.readFile(ctx, task)
	case run.Finalize:
		return b.finalize(ctx, task)
	default:
		return fmt.Errorf("unknown kind of page %q", task.Kind)
	}
}

func newPage[Input any](kind run.PageKind, input Input) run.NewPage {
	encoded, _ := json.Marshal(input) // Inputs are strings and numbers.
	return run.NewPage{Kind: kind, Stage: run.Working, Input: encoded}
}

// settling is how long after a window closes Stripe may still be adding to it.
const settling = 5 * time.Minute

// plan adds the first pages, and drops whatever an earlier plan had staged.
func (b *Bound) plan(ctx context.Context, task *run.Task) error {
	r := task.Run
	pages := []run.NewPage{{Kind: internalPage, Stage: run.Working}}
	switch b.Provider.Type {
	case External:
		pages = []run.NewPage{newPage(run.External, chainLink{})}
	case CSV:
		files, err := b.files(ctx, r)
		if err != nil {
			return err
		}
		for _, file := range files {
			pages = append(pages, newPage(filePage, file))
		}
	case Stripe:
		now, err := postgres.New(b.pool).Now(ctx)
		if err != nil {
			return err
		}
		pages = append(pages, newPage(stripePage, slice{From: r.WindowStart.Unix(), To: r.WindowEnd.Unix()}))
		for i := range pages {
			pages[i].Delay = max(r.WindowEnd.Add(settling).Sub(now), 0)
		}
	}
	return task.Commit(ctx, b.limits(false), func(tx pgx.Tx) (run.Result, error) {
		earlier, err := run.CountsOf(ctx, tx, r)
		for counter := range earlier {
			earlier[counter] *= -1
		}
		if err == nil {
			err = New(tx).recordsDelete(ctx, recordsDeleteParams{RunID: r.ID, ProviderToo: true})
		}
		if err != nil {
			return run.Result{}, err
		}
		return run.Result{Counts: earlier}, task.Add(ctx, tx, pages...)
	})
}

// faulty marks data that trying again cannot mend. The page fails at once and its run is held.
func faulty(format string, args ...any) error { return exit.NeedsOperator.Errorf(format, args...) }
