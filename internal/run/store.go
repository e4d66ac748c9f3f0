package run

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Store is how other packages read and change jobs, runs and pages.
type Store struct{ db postgres.DB }

// In returns the store as a pool or a transaction sees it.
func In(db postgres.DB) Store { return Store{db} }

// JobState is what is stored about a job apart from its runs.
type JobState struct {
	// FirstSeenAt is when the clock and the alerts began to expect runs.
	FirstSeenAt time.Time
	Paused      bool
}

// RegisterJobs notes when each job was first seen.
func (s Store) RegisterJobs(ctx context.Context, names []string) error {
	return failure.While("registering the jobs", queries(s.db).registerJobs(ctx, names))
}

// Job returns a job's state. The error is of the kind failure.NotFound if the database has never seen the job.
func (s Store) Job(ctx context.Context, name string) (JobState, error) {
	row, err := queries(s.db).jobStatus(ctx, name)
	if errors.Is(err, pgx.ErrNoRows) {
		return JobState{}, failure.NotFound.Errorf("there is no job %q", name)
	}
	return JobState(row), failure.While("reading the state of "+name, err)
}

// RecordError keeps the error that ended a launch of the job, for the alerts to show. A nil error clears it.
func (s Store) RecordError(ctx context.Context, job string, cause error) error {
	text := ""
	if cause != nil {
		text = mail.OneLine(cause.Error(), 500)
	}
	return postgres.StoreText(func(fit func(string) string) error {
		return queries(s.db).jobSetError(ctx, jobSetErrorParams{Name: job, Error: fit(text)})
	})
}

// JobsUnfinished returns the jobs that have an unfinished run, leaving out the given ones.
func (s Store) JobsUnfinished(ctx context.Context, except ...string) ([]string, error) {
	jobs, err := queries(s.db).jobsUnfinished(ctx)
	jobs = slices.DeleteFunc(jobs, func(job string) bool { return slices.Contains(except, job) })
	return jobs, failure.While("listing the unfinished jobs", err)
}

// Find returns the run with this key. The error is of the kind failure.NotFound if there is none.
func (s Store) Find(ctx context.Context, key string) (Run, error) {
	r, err := queries(s.db).runByKey(ctx, key)
	if errors.Is(err, pgx.ErrNoRows) {
		return r, failure.NotFound.Errorf("there is no run %q; `nightjar runs list` shows their keys", key)
	}
	return r, failure.While("reading "+key, err)
}

// Revisions returns the runs of the occurrence whose first run has this key, oldest first.
func (s Store) Revisions(ctx context.Context, firstKey string) ([]Run, error) {
	runs, err := queries(s.db).runRevisions(ctx, firstKey)
	return runs, reading(err)
}

// ByID returns the runs with these ids, by job and then oldest first.
func (s Store) ByID(ctx context.Context, ids []int64) ([]Run, error) {
	runs, err := queries(s.db).runsByID(ctx, ids)
	return runs, reading(err)
}

// IDs returns the ids of the runs.
func IDs(runs []Run) []int64 {
	ids := make([]int64, len(runs))
	for i, r := range runs {
		ids[i] = r.ID
	}
	return ids
}

// Replace notes that a further run has taken the place of these runs' results.
func (s Store) Replace(ctx context.Context, runs []Run) error {
	return failure.While("replacing earlier runs", queries(s.db).runsReplace(ctx, IDs(runs)))
}

// SetMail notes from when the deadline of a run's reports counts, and whether the run must wait for them to be written.
func (s Store) SetMail(ctx context.Context, r Run, at time.Time, awaits bool) error {
	return queries(s.db).runSetMail(ctx, runSetMailParams{ID: r.ID, MailAt: at, AwaitsMail: awaits})
}

// LockFinalized locks those of the runs that are finalized, until the transaction ends.
func (s Store) LockFinalized(ctx context.Context, ids []int64) error {
	return queries(s.db).runsLockFinalized(ctx, ids)
}

// NoteMailed lets the runs finish once their reports are settled.
func (s Store) NoteMailed(ctx context.Context, ids []int64) error {
	return queries(s.db).runsMailed(ctx, ids)
}

// AnyOpenFrom reports whether the job has an open run on this date or a later one.
func (s Store) AnyOpenFrom(ctx context.Context, job string, date schedule.Date) (bool, error) {
	open, err := queries(s.db).runsOpenFrom(ctx, runsOpenFromParams{Job: job, Date: date})
	return open, reading(err)
}

// CountOnDate returns how many runs the job has on a date.
func (s Store) CountOnDate(ctx context.Context, job string, date schedule.Date) (int64, error) {
	count, err := queries(s.db).runsCountOnDate(ctx, runsCountOnDateParams{Job: job, Date: date})
	return count, reading(err)
}

// Between returns the job's runs from one date to another, oldest first.
func (s Store) Between(ctx context.Context, job string, first, last schedule.Date) ([]Run, error) {
	runs, err := queries(s.db).runsBetween(ctx, runsBetweenParams{Job: job, First: first, Last: last})
	return runs, reading(err)
}

// LastCompleted returns the job's latest run that has done all its work, or nil if it has none.
func (s Store) LastCompleted(ctx context.Context, job string) (*Run, error) {
	return firstOrNil(queries(s.db).runLastCompleted(ctx, job))
}

// Newest returns the last run of the job's latest occurrence, or nil if it has none.
func (s Store) Newest(ctx context.Context, job string) (*Run, error) {
	return firstOrNil(queries(s.db).runNewest(ctx, job))
}

// LastWorkedBefore returns the job's last run before r that was not skipped, or nil if there is none.
func (s Store) LastWorkedBefore(ctx context.Context, r Run) (*Run, error) {
	before := runBeforeParams{Job: r.Job, Date: r.Date, ScheduledAt: r.ScheduledAt, Revision: r.Revision}
	return firstOrNil(queries(s.db).runBefore(ctx, before))
}

func firstOrNil(runs []Run, err error) (*Run, error) {
	if len(runs) == 0 {
		return nil, reading(err)
	}
	return &runs[0], nil
}

func reading(err error) error { return failure.While("reading runs", err) }

// OnDate returns the job's runs on a date, by account.
func (s Store) OnDate(ctx context.Context, job string, date schedule.Date) ([]Run, error) {
	runs, err := queries(s.db).runsOnDate(ctx, runsOnDateParams{Job: job, Date: date})
	return runs, reading(err)
}

// Overlapping returns an account's runs whose windows overlap the given one, oldest first.
func (s Store) Overlapping(ctx context.Context, job, account string, start, end time.Time) ([]Run, error) {
	window := runsOverlappingParams{Job: job, Account: account, WindowStart: start, WindowEnd: end}
	runs, err := queries(s.db).runsOverlapping(ctx, window)
	return runs, reading(err)
}

// Unfinalized returns the job's open and held runs, oldest first.
func (s Store) Unfinalized(ctx context.Context, job string) ([]Run, error) {
	runs, err := queries(s.db).runsUnfinalized(ctx, job)
	return runs, reading(err)
}

// Unowned returns the job's open runs that have no live runner and something that a runner could do.
func (s Store) Unowned(ctx context.Context, job string) ([]Run, error) {
	runs, err := queries(s.db).runsWorkable(ctx, job)
	if err != nil || len(runs) == 0 {
		return nil, reading(err)
	}
	leases := make([]string, len(runs))
	for i, r := range runs {
		leases[i] = r.leaseName()
	}
	live, err := postgres.LiveLeases(ctx, s.db, leases...)
	return slices.DeleteFunc(runs, func(r Run) bool { return live[r.leaseName()] }), err
}

func (r Run) leaseName() string { return "run " + r.Key }

// AwaitingWorkers returns some of the jobs' runs that have an external page to claim, oldest window first.
func (s Store) AwaitingWorkers(ctx context.Context, jobs []string) ([]Run, error) {
	runs, err := queries(s.db).runsAwaitingWorkers(ctx, jobs)
	return runs, reading(err)
}

// AccountDate is a date on which an account should have a run.
type AccountDate = datesMissedRow

// MissedQuery says where to look for dates that have no run.
type MissedQuery = datesMissedParams

// Missed finds, for each account, the dates up to the latest that have no run.
func (s Store) Missed(ctx context.Context, query MissedQuery) ([]AccountDate, error) {
	missed, err := queries(s.db).datesMissed(ctx, query)
	return missed, reading(err)
}

// Quieten makes a run that is not yet finalized send no reports to accounts.
func (s Store) Quieten(ctx context.Context, r Run) error {
	return failure.While("turning off the reports of "+r.Key, queries(s.db).quieten(ctx, r.ID))
}

// WaiveWarnings lets a run that is not yet finalized remove rows whose owners have not been warned, and records that.
func (s Store) WaiveWarnings(ctx context.Context, r Run, by Signature) error {
	changed, err := queries(s.db).runWaiveWarnings(ctx, r.ID)
	if err == nil && changed > 0 {
		_, err = s.Record(ctx, r.Job, by.Entry(ActionWaive, r))
	}
	return failure.While("waiving the warnings of "+r.Key, err)
}

// Page returns a page with its run. The error is of the kind failure.NotFound if there is no such page.
func (s Store) Page(ctx context.Context, id int64) (Page, Run, error) {
	page, err := queries(s.db).pageByID(ctx, id)
	if errors.Is(err, pgx.ErrNoRows) {
		return Page{}, Run{}, ErrNoSuchPage
	}
	if err != nil {
		return Page{}, Run{}, failure.While("reading a page", err)
	}
	r, err := queries(s.db).runByID(ctx, page.RunID)
	return page, r, reading(err)
}

// ErrNoSuchPage means that an id names no page.
var ErrNoSuchPage = failure.NotFound.Errorf("there is no such page")

// PageStatus is a page as operators see it. Its JSON form is a contract.
type PageStatus = pagesOfRunRow

// Pages returns a part of a run's pages, and counts them all. The failed and the leased ones come first.
func (s Store) Pages(ctx context.Context, runID int64, part postgres.Part) ([]PageStatus, int64, error) {
	total, countErr := queries(s.db).pagesOfRunCount(ctx, runID)
	pages, err := queries(s.db).pagesOfRun(ctx, pagesOfRunParams{RunID: runID, Skip: part.Skip, Most: part.Most})
	return pages, total, failure.While("reading the pages", cmp.Or(countErr, err))
}
