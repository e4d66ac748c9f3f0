// Package run holds what both kinds of job share: manifests, pages, leases and the loop that works them.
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
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Kind is a kind of job.
type Kind string

// The kinds. Each is also the name of its command.
const (
	Cleanup   Kind = "cleanup"
	Reconcile Kind = "reconcile"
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

// Settings are those that every job has.
type Settings struct {
	schedule.Schedule
	Deadline schedule.Duration `toml:"deadline"`
	Lease    schedule.Duration `toml:"lease"`
}

// DefaultSettings returns the settings that a job may leave out.
func DefaultSettings() Settings {
	return Settings{Deadline: schedule.For(time.Hour), Lease: schedule.For(30 * time.Second)}
}

// Spec is what the runner, the clock and the alerts know of a job.
type Spec struct {
	Kind Kind
	Name string
	Settings
	// Rule is a fingerprint of the settings that decide what the job does.
	Rule string
	// Workers is how many pages are worked at once, and Pause how long each worker rests between two.
	Workers int
	Pause   time.Duration
	// Staggered says that each recipient's report is ready at their own time, and its deadline counts from then.
	Staggered bool
	// Replans says that resuming always plans anew, since what the job reads may have been replaced.
	Replans bool
	// Wording is JSON that each run keeps, with which it can be reported after the job has left the config.
	Wording string
}

// Setting returns the full name of one of the job's settings.
func (s Spec) Setting(name string) string { return string(s.Kind) + "." + s.Name + "." + name }

// Validate names the first shared setting that is wrong.
func (s Spec) Validate() error {
	switch {
	case s.Cron.String() == "":
		return exit.Setting(s.Setting("schedule"), `not set; write it as "0 2 * * *"`)
	case s.Deadline.Duration <= 0:
		return exit.Setting(s.Setting("deadline"), "must be more than 0s")
	case s.Lease.Duration < time.Second:
		return exit.Setting(s.Setting("lease"), "must be at least 1s")
	}
	return nil
}

// Fingerprint digests the parts of a rule.
func Fingerprint(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:16])
}

// Scheduled is a configured job, as the clock and the alerts need it.
type Scheduled interface {
	Spec() Spec
	// Unopened returns the scheduled time of a run that is due by now and does not exist, or the zero time.
	Unopened(ctx context.Context, pool *pgxpool.Pool, now time.Time) (time.Time, error)
}

// Job is a kind of work, as the runner needs it.
type Job interface {
	Spec() Spec
	// Work does one page, which it must end with a successful Commit or with an error.
	Work(ctx context.Context, task *Task) error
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
	r, err := New(tx).runInsert(ctx, runInsertParams{
		Key: m.Key, Kind: spec.Kind, Job: spec.Name, Date: m.Date, Account: m.Account, WindowStart: m.WindowStart,
		WindowEnd: m.WindowEnd, SchemaVersion: max(m.SchemaVersion, 1), ScheduledAt: m.ScheduledAt, State: state, Rule: spec.Rule,
		Wording: cmp.Or(spec.Wording, "{}"),
	})
	if err != nil || state != Open {
		return r, err
	}
	return r, addPages(ctx, tx, r.ID, NewPage{Kind: Plan, Stage: Planning}, NewPage{Kind: Finalize, Stage: Finalizing})
}

// RecordError keeps the error that ended a launch of the job, for the alerts to show. A nil error clears it.
func RecordError(ctx context.Context, db DBTX, job string, cause error) error {
	text := ""
	if cause != nil {
		text = mail.OneLine(cause.Error(), 500)
	}
	return postgres.StoreText(func(fit func(string) string) error {
		return New(db).jobSetError(ctx, jobSetErrorParams{Name: job, Error: fit(text)})
	})
}

// Find returns the run with this key, or an error that says how to list the keys.
func Find(ctx context.Context, db DBTX, key string) (Run, error) {
	r, err := New(db).RunByKey(ctx, key)
	if errors.Is(err, pgx.ErrNoRows) {
		return r, exit.BadUsage.Errorf("there is no run %q; `nightjar runs list` shows their keys", key)
	}
	return r, err
}

// Unfinalized reports whether the run still has pages to work.
func (r Run) Unfinalized() bool { return r.State == Open || r.State == Held }

// HeldError says why the run is held and what to type.
func (r Run) HeldError() error {
	return exit.NeedsOperator.Errorf("%s is held: %s; %s", r.Key, r.Hold, HeldAdvice(r.Key))
}

// HeldAdvice says what to type about a held run.
func HeldAdvice(key string) string {
	return fmt.Sprintf("run `nightjar runs resume %s` or `nightjar runs cancel %[1]s`", key)
}
