package cleanup

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/webhook"
)

// teardownCall is the body of a teardown request.
type teardownCall struct {
	Type    string            `json:"type"`
	Job     string            `json:"job"`
	Table   string            `json:"table"`
	Key     map[string]string `json:"key"`
	Account string            `json:"account"`
	Label   *string           `json:"label"`
}

type teardownOutcome int

const (
	notDue teardownOutcome = iota
	tornDown
	standing
)

// tearDown calls for each row that still matches, and returns those whose call succeeded and those whose call failed.
func (s statements) tearDown(ctx context.Context, task *run.Task, k keys) (done, failed keys, err error) {
	outcomes := make([]teardownOutcome, k.len())
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(s.Teardown.Concurrency)
	for i := range outcomes {
		calls.Go(func() (err error) {
			outcomes[i], err = s.tearDownRow(ctx, task, k.slice(i, i+1))
			return err
		})
	}
	err = calls.Wait()
	return k.filter(func(i int) bool { return outcomes[i] == tornDown }), k.filter(func(i int) bool { return outcomes[i] == standing }), err
}

func (s statements) tearDownRow(ctx context.Context, task *run.Task, key keys) (teardownOutcome, error) {
	call := teardownCall{Type: "nightjar.teardown", Job: s.spec.Name, Table: s.table.name, Key: map[string]string{}}
	for c, column := range s.table.key {
		call.Key[column.Bare] = key[c][0]
	}
	// A later run has another id, since by then the key may stand for a new row.
	id := run.Fingerprint(task.Run.Key, s.table.name, key.id(0))
	for attempt := 1; ; attempt++ {
		// The lease and the row are read before every call, in a transaction that has ended when the call starts.
		err := postgres.Tx(ctx, s.pool, s.pageLimits(), func(tx pgx.Tx) error {
			if err := task.Check(ctx, tx); err != nil {
				return err
			}
			return tx.QueryRow(ctx, s.from(s.owner(), s.inBatch(), s.where()), key.args()...).Scan(&call.Account, &call.Label)
		})
		if errors.Is(err, pgx.ErrNoRows) {
			return notDue, nil
		} else if err != nil {
			return standing, err
		}
		body, _ := json.Marshal(call) // Strings always marshal.
		reply, err := webhook.Request{
			URL: s.Teardown.URL, Header: s.signer.Header(id, body), Body: body, Timeout: s.Teardown.Timeout.Duration,
		}.Do(ctx)
		// 404 is not "already gone": a mistyped URL would answer that for every row.
		if err == nil && (reply.OK() || reply.Status == http.StatusGone) {
			return tornDown, nil
		}
		wait := max(backoff.Nth(attempt, 500*time.Millisecond, 10*time.Second), min(reply.RetryAfter(), time.Minute))
		if err == nil && !reply.Temporary() || attempt >= s.Teardown.Attempts || !backoff.Sleep(ctx, wait) {
			return standing, ctx.Err()
		}
	}
}
