package cleanup

import (
	"context"
	"encoding/json"
	"errors"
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
func (r *removal) resumeTeardown(ctx context.Context) error {
	switch {
	case r.table == nil, len(r.table.Key) == 0, r.Teardown == nil && !r.step.Call.Succeeded:
		return r.strand(ctx, keptStayed)
	case r.step.Call.Succeeded:
		return r.removeTornDown(ctx)
	}
	return r.tearDown(ctx)
}

// tearDown calls for the page's row until the call succeeds or its attempts are spent.
func (r *removal) tearDown(ctx context.Context) error {
	finishing, stop := backoff.Grace(ctx, teardownGrace)
	defer stop()
	retries := httpclient.Retries{Attempts: r.Teardown.Attempts, First: 500 * time.Millisecond, Most: 10 * time.Second}
	err := retries.Do(ctx, func() (httpclient.Reply, bool, error) { return r.attemptCall(ctx, finishing) })
	if !errors.Is(err, errCallFailed) {
		return err
	}
	return r.commit(ctx, func(_ pgx.Tx, f *fate) error {
		f.kept[keptTeardown] = r.step.rows
		return nil
	})
}

var errCallFailed = errors.New("the teardown call failed")

// attemptCall rehearses, calls and removes once. It returns errCallFailed, and whether to try again, if the call was
// not answered with 2xx. Once the call has begun, it goes by the context finishing.
func (r *removal) attemptCall(ctx, finishing context.Context) (reply httpclient.Reply, again bool, err error) {
	call, rehearsed, err := r.rehearseRemoval(ctx)
	if err != nil || rehearsed.removed == 0 {
		return reply, false, r.skipCall(ctx, rehearsed, err)
	}
	calledBefore := r.step.Call != nil
	r.step.Call = call
	if err := r.task.Pin(ctx, r.step.encode()); err != nil {
		return reply, false, err
	}
	reply, err = r.call(finishing)
	answered := err == nil
	if answered && reply.OK() {
		r.step.Call.Succeeded = true
		return reply, false, r.removeTornDown(finishing)
	}
	// A call that was refused, or that reached nobody, has left the resource as it was.
	if !calledBefore && (answered || httpclient.Unreachable(err)) {
		r.step.Call = nil
		if err := r.task.Unpin(finishing, r.step.encode()); err != nil {
			return reply, false, err
		}
	}
	return reply, !answered || reply.Temporary(), errCallFailed
}

// rehearseRemoval removes the page's row and rolls that back. It returns the row's owner and what its fate was.
func (r *removal) rehearseRemoval(ctx context.Context) (*callRecord, *fate, error) {
	for {
		call := &callRecord{KeyedBy: r.keyedBy()}
		f := newFate()
		err := postgres.Tx(ctx, r.pool, r.pageLimits(), func(tx pgx.Tx) error {
			sel := r.selecting(r.step.rows).and(r.where())
			err := tx.QueryRow(ctx, r.from(r.owner(), sel.sql), sel.args...).Scan(&call.Account, &call.Label)
			if errors.Is(err, pgx.ErrNoRows) {
				return nil
			}
			if err != nil {
				return err
			}
			if owners := r.audience.unknownAmong([]string{call.Account}); r.mailsAccounts() && owners != nil {
				return unknownOwners(owners)
			}
			return postgres.Trial(ctx, tx, func(tx pgx.Tx) error { return r.removeRows(ctx, tx, nil, r.step, true, f) })
		})
		if err == nil {
			return call, f, nil
		}
		if err := r.catchUp(ctx, err); err != nil {
			return call, f, err
		}
	}
}

// skipCall ends the page of a row whose rehearsal has shown that it would stay.
func (r *removal) skipCall(ctx context.Context, rehearsed *fate, cause error) error {
	if r.step.Call != nil {
		// An earlier call went unanswered, so the resource may be gone already.
		return r.settleStayer(ctx, cause)
	}
	if cause != nil {
		return r.isolateFault(ctx, cause)
	}
	return r.commit(ctx, func(_ pgx.Tx, f *fate) error {
		*f = *rehearsed
		return nil
	})
}

func (r *removal) call(ctx context.Context) (httpclient.Reply, error) {
	called := r.step.rows[0]
	content := teardownBody{
		Type: "nightjar.teardown", Job: r.spec.Name, Table: r.table.Name,
		Key: map[string]string{}, Account: r.step.Call.Account, Label: r.step.Call.Label,
	}
	for c, value := range called.keyColumns() {
		content.Key[r.table.Key[c].Bare] = value
	}
	body, _ := json.Marshal(content) // Strings always marshal.
	// A later run has another id, since by then the key may stand for a new row.
	id := run.Fingerprint(r.task.Run.Key, r.table.Name, called.key)
	request := httpclient.Request{
		URL: r.Teardown.URL, Header: r.signer.Header(id, body), Body: body, Timeout: r.Teardown.Timeout.Duration,
	}
	return request.Do(ctx)
}

var (
	errRowHeld    = errors.New("the application holds the row")
	errRowStaying = errors.New("the row was not removed")
)

// removeTornDown removes a row whose call has succeeded.
func (r *removal) removeTornDown(ctx context.Context) error {
	r.step.Again = false
	for try := 1; ; try++ {
		err := r.commitWithin(ctx, r.pageLimits(), func(tx pgx.Tx, f *fate) error {
			err := r.removeRows(ctx, tx, r.destination(), r.step, true, f)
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
		if err := r.task.Pin(ctx, r.step.encode()); err != nil {
			return err
		}
		err = r.catchUp(ctx, err)
		held := errors.Is(err, errRowHeld) || culprit(err) == keptLocked
		if err != nil && (!held || try >= lockedTries || !backoff.Sleep(ctx, time.Second)) {
			return r.settleStayer(ctx, err)
		}
	}
}

// settleStayer ends the page of a row that was not removed after its call. If the cause is not the row's, the page
// is left for a later launch.
func (r *removal) settleStayer(ctx context.Context, cause error) error {
	rowsFault := cause == nil || culprit(cause) != "" || errors.Is(cause, errRowHeld) || errors.Is(cause, errRowStaying)
	if !rowsFault && !r.task.Run.Cancelling || ctx.Err() != nil {
		return r.blame(r.changeSetting(), cause)
	}
	var matches bool
	err := postgres.Tx(ctx, r.pool, r.pageLimits(), func(tx pgx.Tx) error {
		sel := r.selecting(r.step.rows)
		return tx.QueryRow(ctx, r.from(r.where()+" IS TRUE", sel.sql), sel.args...).Scan(&matches)
	})
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		// The service has deleted the row itself.
		return r.commit(ctx, func(pgx.Tx, *fate) error { return nil })
	case failure.Is(err, failure.Outage):
		return err
	case err == nil && !matches:
		return r.strand(ctx, keptRenewed)
	}
	return r.strand(ctx, keptStayed)
}

// strand records that the row stays without what it stood for. It reads none of the application's tables.
func (r *removal) strand(ctx context.Context, why reason) error {
	call := r.step.Call
	return r.task.Commit(ctx, r.spec.ScanLimits(), func(tx pgx.Tx) (run.Result, error) {
		err := queries(tx).resultInsert(ctx, resultInsertParams{
			RunID: r.task.Run.ID, PageID: r.step.Rank, Outcome: string(outcomeStranded),
			KeyedBy: call.KeyedBy, Account: call.Account, Label: call.Label,
		})
		return run.Result{Counts: run.Counts{run.KeptAs(string(why)): 1}}, err
	})
}
