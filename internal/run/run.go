// Package run holds what all kinds of job share: the [Job] interface, manifests, pages and the runner that works them.
//
// A run has one runner at a time. Its work is pages, in stages: no page starts while an earlier stage has one pending,
// leased or failed, so the finalizer, which is the last stage, sees every result. A page's effects, its counts, its
// continuations and its state commit in one transaction, which a stale lease cannot commit. A crash leaves a leased
// page and none of its effects, and the next runner takes it again.
package run

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// State is where a run stands.
type State string

// The states.
const (
	Open       State = "open"
	Held       State = "held"
	Delivering State = "delivering"
	Finished   State = "finished"
	Skipped    State = "skipped"
	Cancelled  State = "cancelled"
)

// Fingerprint digests the parts of a rule.
func Fingerprint(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:16])
}

// Manifest is what identifies a run.
type Manifest struct {
	// Key may be left empty for the usual one: the job, the date and any account.
	Key                    string
	Date                   schedule.Date
	Account                string
	WindowStart, WindowEnd time.Time
	ScheduledAt            time.Time
	// SchemaVersion may be left zero, except by a client that numbers the formats of its own cursors.
	SchemaVersion int
}

// Key returns the usual key of a run.
func Key(job string, date schedule.Date, account string) string {
	return strings.TrimSuffix(job+":"+string(date)+":"+account, ":")
}

// Create stores a run, with its planner and its finalizer if its state is Open. The caller holds the job's lock and
// has seen that the run does not exist.
func Create(ctx context.Context, tx pgx.Tx, spec Spec, m Manifest, state State) (Run, error) {
	if m.Key == "" {
		m.Key = Key(spec.Name, m.Date, m.Account)
	}
	r, err := queries(tx).runInsert(ctx, runInsertParams{
		Key: m.Key, Kind: spec.Kind.Name, Job: spec.Name, Date: m.Date, Account: m.Account,
		WindowStart: m.WindowStart, WindowEnd: m.WindowEnd, ScheduledAt: m.ScheduledAt,
		SchemaVersion: max(m.SchemaVersion, 1), State: state, Rule: spec.Rule, Wording: cmp.Or(spec.Wording, "{}"),
	})
	if err != nil || state != Open {
		return r, failure.While("opening "+m.Key, err)
	}
	return r, addPages(ctx, tx, r.ID, NewPage{Kind: Plan, Stage: Planning}, NewPage{Kind: Finalize, Stage: Finalizing})
}

// WithJobLock runs work in a transaction beside which no other opens or finalizes the job's runs under this lock.
func WithJobLock(ctx context.Context, pool *postgres.Pool, spec Spec, work func(pgx.Tx) error) error {
	return postgres.Tx(ctx, pool, spec.ScanLimits(), func(tx pgx.Tx) error {
		if err := LockJob(ctx, tx, spec.Name); err != nil {
			return err
		}
		return work(tx)
	})
}

// LockJob takes the lock of WithJobLock within a transaction.
func LockJob(ctx context.Context, tx pgx.Tx, job string) error {
	return postgres.Lock(ctx, tx, "job "+job)
}

// Unfinalized reports whether the run still has pages to work.
func (r Run) Unfinalized() bool { return r.State == Open || r.State == Held }

// HeldError says why the run is held and what to type.
func (r Run) HeldError() error {
	return failure.Hold.Errorf("%s is held: %s; %s", r.Key, r.Hold, HeldAdvice(r.Key))
}

// HeldAdvice says what to type about a held run.
func HeldAdvice(key string) string {
	return fmt.Sprintf("run `nightjar runs resume %s` or `nightjar runs cancel %[1]s`", key)
}
