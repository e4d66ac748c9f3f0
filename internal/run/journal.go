package run

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Signature says who has decided something, and perhaps why.
type Signature struct{ By, Why string }

// MaxSignature is the most bytes in a name or a reason.
const MaxSignature = 1000

// Sign makes a signature of what a person has typed.
func Sign(by, why string) (Signature, error) {
	if max(len(by), len(why)) > MaxSignature {
		return Signature{}, failure.Usage.Errorf("the name and the reason may each have up to %d bytes", MaxSignature)
	}
	return Signature{By: mail.OneLine(by, MaxSignature), Why: mail.OneLine(why, MaxSignature)}, nil
}

func (s Signature) String() string { return strings.TrimSuffix(s.By+": "+s.Why, ": ") }

// Action is what was decided.
type Action string

// The actions.
const (
	ActionApprove Action = "approve" // A held run was resumed.
	ActionResume  Action = "resume"
	ActionRetry   Action = "retry"
	ActionCancel  Action = "cancel"
	ActionPause   Action = "pause"
	// ActionWaive let a run remove rows whose owners had not been warned.
	ActionWaive Action = "waive_warnings"
	// These are about some of a run's reports.
	ActionRetryReports  Action = "retry_reports"
	ActionCancelReports Action = "cancel_reports"
	// These are about undo copies. The last is the end of their time, and so nobody's decision.
	ActionRestore        Action = "restore"
	ActionRestoreAccount Action = "restore_account"
	ActionForget         Action = "forget_account"
	ActionPurge          Action = "purge"
)

// Purges reports whether undo copies went for good.
func (a Action) Purges() bool { return a == ActionForget || a == ActionPurge }

// Entry is a line of a job's journal of decisions. It is kept for good, so it names no account.
type Entry struct {
	At time.Time `json:"at"`
	// Date is that of the runs which it is about, and is empty if it is about the whole job.
	Date   schedule.Date `json:"date"`
	Run    string        `json:"run"`
	Action Action        `json:"action"`
	By     string        `json:"by"`
	Why    string        `json:"why"`
	Rows   int64         `json:"rows"`
}

// Signature returns who made the decision, and why.
func (e Entry) Signature() Signature { return Signature{e.By, e.Why} }

// Entry returns the entry for a decision about a run.
func (s Signature) Entry(action Action, r Run) Entry {
	return Entry{Date: r.Date, Run: r.Key, Action: action, By: s.By, Why: s.Why}
}

// EntryID names a stored entry.
type EntryID int64

// Record adds an entry to a job's journal, with the time of its transaction.
func (s Store) Record(ctx context.Context, job string, e Entry) (EntryID, error) {
	id, err := queries(s.db).decisionInsert(ctx, decisionInsertParams{
		Job: job, Date: string(e.Date), RunKey: e.Run, Action: string(e.Action), Who: e.By, Why: e.Why, Size: e.Rows,
	})
	return EntryID(id), failure.While("recording the decision", err)
}

// RecordPurge notes that the time of some of a date's undo copies was up.
func (s Store) RecordPurge(ctx context.Context, job string, date schedule.Date, rows int64) error {
	return queries(s.db).purgeRecord(ctx, purgeRecordParams{Job: job, Date: date, Size: rows})
}

// CountRows adds to the rows of an entry, as the work that it stands for goes on.
func (s Store) CountRows(ctx context.Context, id EntryID, rows int64) error {
	return queries(s.db).decisionGrow(ctx, decisionGrowParams{ID: int64(id), More: rows})
}

// Journal returns the decisions about a job's runs on some dates, and those about the whole job that were made then.
func (s Store) Journal(
	ctx context.Context, job string, zone schedule.Zone, first, last schedule.Date,
) ([]Entry, error) {
	within := decisionsWithinParams{Job: job, First: first, Last: last}
	within.Start, _ = zone.Day(first)
	_, within.Finish = zone.Day(last)
	rows, err := queries(s.db).decisionsWithin(ctx, within)
	entries := make([]Entry, len(rows))
	for i, row := range rows {
		entries[i] = Entry{
			At: row.At.UTC(), Date: schedule.Date(row.Date), Run: row.RunKey, Action: Action(row.Action),
			By: row.Who, Why: row.Why, Rows: row.Size,
		}
	}
	return entries, failure.While("reading the decisions", err)
}

// DecisionsAbout returns the decisions about one run, oldest first.
func (s Store) DecisionsAbout(ctx context.Context, r Run) ([]Entry, error) {
	entries, err := s.Journal(ctx, r.Job, schedule.Zone{}, r.Date, r.Date)
	return slices.DeleteFunc(entries, func(e Entry) bool { return e.Run != r.Key }), err
}
