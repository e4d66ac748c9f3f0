package cleanup

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/httpclient"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// A job with a teardown has one row to a page. The page rehearses the row's removal, pins itself, calls, and removes
// the row. So a call is made only for a row that can go, and neither another row nor a cancel comes in between.

const (
	// teardownGrace is how long a call and its row's removal may go on after a signal.
	teardownGrace = 20 * time.Second
	// lockedTries is how often a row that the application holds is tried after its call.
	lockedTries = 5
)

// callRecord is what a page remembers of its call. It is enough to tell the owner without reading the row again.
type callRecord struct {
	Account string  `json:"account"`
	Label   *string `json:"label"`
	// KeyedBy is the fingerprint of the expression that the account came from.
	KeyedBy string `json:"keyed_by"`
	// Succeeded says that the call was answered with 2xx. Without it, the call's outcome is unknown.
	Succeeded bool `json:"succeeded,omitempty"`
}

// teardownBody is the body of a teardown request.
type teardownBody struct {
	Type    string            `json:"type"`
	Job     string            `json:"job"`
	Table   string            `json:"table"`
	Key     map[string]string `json:"key"`
	Account string            `json:"account"`
	Label   *string           `json:"label"`
}

// resumeTeardown goes on with a page whose call was begun by an earlier runner.
func (s statements) resumeTeardown(ctx context.Context, task *run.Task, b batch) error {
	switch {
	case s.table == nil, s.Teardown == nil && !b.Call.Succeeded:
		return s.strand(ctx, task, b, keptStayed)
	case b.Call.Succeeded:
		return s.removeTornDown(ctx, task, b)
	}
	return s.tearDown(ctx, task, b)
}

// tearDown calls for the page's row until the call succeeds or its attempts are spent.
func (s statements) tearDown(ctx context.Context, task *run.Task, b batch) error {
	finishing, stop := backoff.Grace(ctx, teardownGrace)
	defer stop()
	retries := httpclient.Retries{Attempts: s.Teardown.Attempts, First: 500 * time.Millisecond, Most: 10 * time.Second}
	err := retries.Do(ctx, func() (httpclient.Reply, bool, error) { return s.attemptCall(ctx, finishing, task, &b) })
	if !errors.Is(err, errCallFailed) {
		return err
	}
	return s.commit(ctx, task, b, func(_ pgx.Tx, f *fate) error {
		f.kept[keptTeardown] = b.Keys
		return nil
	})
}

var errCallFailed = errors.New("the teardown call failed")

// attemptCall rehearses, calls and removes once. It returns errCallFailed, and whether to try again, if the call was
// not answered with 2xx. Once the call has begun, it goes by the context finishing.
func (s statements) attemptCall(
	ctx, finishing context.Context, task *run.Task, b *batch,
) (reply httpclient.Reply, again bool, err error) {
	call, rehearsed, err := s.rehearseRemoval(ctx, *b)
	if err != nil || rehearsed.removed == 0 {
		return reply, false, s.skipCall(ctx, task, *b, rehearsed, err)
	}
	calledBefore := b.Call != nil
	b.Call = call
	if err := task.Pin(ctx, b.encode()); err != nil {
		return reply, false, err
	}
	reply, err = s.call(finishing, task.Run, *b)
	answered := err == nil
	if answered && reply.OK() {
		b.Call.Succeeded = true
		return reply, false, s.removeTornDown(finishing, task, *b)
	}
	// A call that was refused, or that reached nobody, has left the resource as it was.
	if !calledBefore && (answered || httpclient.Unreachable(err)) {
		b.Call = nil
		if err := task.Unpin(finishing, b.encode()); err != nil {
			return reply, false, err
		}
	}
	return reply, !answered || reply.Temporary(), errCallFailed
}

// rehearseRemoval removes a batch's one row and rolls that back. It returns the row's owner and what its fate was.
func (s statements) rehearseRemoval(ctx context.Context, b batch) (*callRecord, *fate, error) {
	call := &callRecord{KeyedBy: s.keyedBy()}
	f := newFate()
	err := postgres.Tx(ctx, s.pool, s.pageLimits(), func(tx pgx.Tx) error {
		owner := s.from(s.owner(), s.inBatch(), s.where())
		err := tx.QueryRow(ctx, owner, b.Keys.args()...).Scan(&call.Account, &call.Label)
		if errors.Is(err, pgx.ErrNoRows) {
			return nil
		}
		if err != nil {
			return s.lockedOut(err)
		}
		return postgres.Trial(ctx, tx, func(tx pgx.Tx) error { return s.removeRows(ctx, tx, nil, b, f) })
	})
	return call, f, err
}

// skipCall ends the page of a row whose rehearsal has shown that it would stay.
func (s statements) skipCall(ctx context.Context, task *run.Task, b batch, rehearsed *fate, cause error) error {
	if b.Call != nil {
		// An earlier call went unanswered, so the resource may be gone already.
		return s.settleStayer(ctx, task, b, cause)
	}
	if cause != nil {
		return s.isolateFault(ctx, task, b, cause)
	}
	return s.commit(ctx, task, b, func(_ pgx.Tx, f *fate) error {
		*f = *rehearsed
		return nil
	})
}

func (s statements) call(ctx context.Context, r run.Run, b batch) (httpclient.Reply, error) {
	content := teardownBody{
		Type: "nightjar.teardown", Job: s.spec.Name, Table: s.table.Name,
		Key: map[string]string{}, Account: b.Call.Account, Label: b.Call.Label,
	}
	for c, column := range s.table.Key {
		content.Key[column.Bare] = b.Keys[c][0]
	}
	body, _ := json.Marshal(content) // Strings always marshal.
	// A later run has another id, since by then the key may stand for a new row.
	id := run.Fingerprint(r.Key, s.table.Name, b.Keys.id(0))
	request := httpclient.Request{
		URL: s.Teardown.URL, Header: s.signer.Header(id, body), Body: body, Timeout: s.Teardown.Timeout.Duration,
	}
	return request.Do(ctx)
}

var (
	errRowHeld    = errors.New("the application holds the row")
	errRowStaying = errors.New("the row was not removed")
)

// removeTornDown removes a row whose call has succeeded.
func (s statements) removeTornDown(ctx context.Context, task *run.Task, b batch) error {
	b.Again = false
	for try := 1; ; try++ {
		err := s.commit(ctx, task, b, func(tx pgx.Tx, f *fate) error {
			err := s.removeRows(ctx, tx, task, b, f)
			switch {
			case err != nil || f.removed > 0:
				return err
			case len(f.later) > 0:
				return errRowHeld
			}
			return errRowStaying
		})
		if err == nil {
			return nil
		}
		// The page remembers the success, so that no later launch calls again.
		if err := task.Pin(ctx, b.encode()); err != nil {
			return err
		}
		held := errors.Is(err, errRowHeld) || culprit(err) == keptLocked
		if !held || try == lockedTries || !backoff.Sleep(ctx, time.Second) {
			return s.settleStayer(ctx, task, b, err)
		}
	}
}

// settleStayer ends the page of a row that was not removed after its call. If the cause is not the row's, the page
// is left for a later launch.
func (s statements) settleStayer(ctx context.Context, task *run.Task, b batch, cause error) error {
	rowsFault := cause == nil || culprit(cause) != "" || errors.Is(cause, errRowHeld) || errors.Is(cause, errRowStaying)
	if !rowsFault && !task.Run.Cancelling || ctx.Err() != nil {
		return s.blame(s.changeSetting(), cause)
	}
	var matches bool
	err := postgres.Tx(ctx, s.pool, s.pageLimits(), func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, s.from(s.where()+" IS TRUE", s.inBatch()), b.Keys.args()...).Scan(&matches)
	})
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		// The service has deleted the row itself.
		return s.commit(ctx, task, b, func(pgx.Tx, *fate) error { return nil })
	case failure.Is(err, failure.Outage):
		return err
	case err == nil && !matches:
		return s.strand(ctx, task, b, keptRenewed)
	}
	return s.strand(ctx, task, b, keptStayed)
}

// strand records that the row stays without what it stood for. It reads none of the application's tables.
func (s statements) strand(ctx context.Context, task *run.Task, b batch, why reason) error {
	return task.Commit(ctx, s.pageLimits(), func(tx pgx.Tx) (run.Result, error) {
		if s.table != nil && s.mailsAccounts() && !slices.Contains(b.Owners, b.Call.Account) {
			if err := s.freezeNewOwners(ctx, tx, task, []string{b.Call.Account}); err != nil {
				return run.Result{}, err
			}
		}
		err := queries(tx).resultInsert(ctx, resultInsertParams{
			RunID: task.Run.ID, PageID: task.ID, Outcome: string(outcomeStranded),
			KeyedBy: b.Call.KeyedBy, Account: b.Call.Account, Label: b.Call.Label,
		})
		return run.Result{Counts: run.Counts{run.KeptAs(string(why)): 1}}, err
	})
}
