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
	// Key may be left empty for the usual one, which Spec.Key gives.
	Key string
	// Revision may be left zero for an occurrence's first run.
	Revision               int
	Date                   schedule.Date
	Account                string
	WindowStart, WindowEnd time.Time
	ScheduledAt            time.Time
	// SchemaVersion may be left zero, except by a client that numbers the formats of its own cursors.
	SchemaVersion int
}

// Key returns the usual key of an occurrence's first run: the job, the date or for a frequent job the instant, and any
// account.
func (s Spec) Key(o schedule.Occurrence, account string) string {
	when := string(o.Date)
	if s.Frequent() {
		when = o.At.UTC().Format("2006-01-02T15:04Z")
	}
	return strings.TrimSuffix(s.Name+":"+when+":"+account, ":")
}

// FirstKey returns the key of the first run of this run's occurrence.
func (r Run) FirstKey() string {
	if r.Revision == 1 {
		return r.Key
	}
	return strings.TrimSuffix(r.Key, fmt.Sprint("~", r.Revision))
}

// Again returns the manifest of a further run of this run's occurrence.
func (r Run) Again() Manifest {
	return Manifest{
		Key: fmt.Sprint(r.FirstKey(), "~", r.Revision+1), Revision: r.Revision + 1, Date: r.Date, Account: r.Account,
		WindowStart: r.WindowStart, WindowEnd: r.WindowEnd, ScheduledAt: r.ScheduledAt, SchemaVersion: r.SchemaVersion,
	}
}

// Create stores a run, with its planner and its finalizer if its state is Open. The caller holds the job's lock and
// has seen that the run does not exist.
func Create(ctx context.Context, tx pgx.Tx, spec Spec, m Manifest, state State) (Run, error) {
	if m.Key == "" {
		m.Key = spec.Key(schedule.Occurrence{Date: m.Date, At: m.ScheduledAt}, m.Account)
	}
	r, err := queries(tx).runInsert(ctx, runInsertParams{
		Key: m.Key, Kind: spec.Kind.Name, Job: spec.Name, Date: m.Date, Account: m.Account,
		WindowStart: m.WindowStart, WindowEnd: m.WindowEnd, ScheduledAt: m.ScheduledAt,
		SchemaVersion: max(m.SchemaVersion, 1), Revision: max(m.Revision, 1), State: state, Foldable: spec.Frequent(),
		Rule: spec.Rule, RuleText: spec.RuleText.encode(), Wording: cmp.Or(spec.Wording, "{}"),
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
