package run

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"time"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/places"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Job is one job of the config, of any kind.
type Job interface {
	Spec() Spec
	// Check tries the job against the database for `nightjar doctor`, and commits nothing.
	Check(ctx context.Context, pool *postgres.Pool, checkup Checkup) ([]Finding, error)
	// Unopened returns the scheduled time of a run that is due by now and does not exist, or the zero time.
	Unopened(ctx context.Context, pool *postgres.Pool, now time.Time) (time.Time, error)
	// Unreported reports whether the job's runs have results that only a launch will turn into mail.
	Unreported(ctx context.Context, pool *postgres.Pool) (bool, error)
	// Tables names the application's table that the job changes, if any, and the tables that refer to it.
	Tables(ctx context.Context, pool *postgres.Pool) (places.Tables, error)
	// Bind checks the job against the database and the environment, and makes it ready to work.
	Bind(ctx context.Context, pool *postgres.Pool) (BoundJob, error)
	// ForCancel returns as much of the job as ending a run needs. It works even if the job's SQL no longer does.
	ForCancel(ctx context.Context, pool *postgres.Pool) PageWorker
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$`)

// ValidName reports whether a name can go into run keys, command lines and metric labels.
func ValidName(name string) bool { return validName.MatchString(name) }

// Names returns the names of the jobs.
func Names(jobs []Job) []string {
	names := make([]string, len(jobs))
	for i, job := range jobs {
		names[i] = job.Spec().Name
	}
	return names
}

// PageWorker does the pages of a job's runs.
type PageWorker interface {
	Spec() Spec
	// Work does one page, which it must end with a successful Commit or with an error.
	Work(ctx context.Context, task *Task) error
}

// BoundJob is a job that is ready to work.
type BoundJob interface {
	PageWorker
	// Launch opens the runs that the request means, and has the runner work them.
	Launch(ctx context.Context, runner Runner, request Request, now time.Time) (Launched, error)
}

// Launched is the runs that a launch has looked at.
type Launched struct {
	Keys []string
	// Ended has those of the keys whose runs had ended before the launch, so that it did nothing for them.
	Ended []string
	// Opened says that the runs that the request means now exist, so that to go on with them is not to run them again.
	Opened bool
}

// Request says which runs a command means. With no dates it means those that are due.
type Request struct {
	From, To schedule.Date
	Account  string
	// NoReports says that no account is to be emailed about these runs.
	NoReports bool
	// WarningsWaived, if set, says who lets these runs remove rows whose owners have not been warned.
	WarningsWaived *Signature
	// Again asks for a further run of each occurrence whose run has ended.
	Again bool
}

// Kind is a kind of job. It speaks for runs as they are stored, so it needs no config.
type Kind interface {
	Traits() Traits
	// Summarize words what a run has done, going by its counts so far.
	Summarize(r Run) Summary
	// SummarizeDate gives the headline figures of all a job's runs on one date. The newest comes first.
	SummarizeDate(runs []Run) []Figure
	// CloseMailings writes the mail that is due and that needs nothing from the config.
	CloseMailings(ctx context.Context, pool *postgres.Pool) error
	// Retired returns what is needed to cancel a run whose job has left the config. The mail settings may be nil.
	Retired(pool *postgres.Pool, r Run, mail *delivery.Config) (PageWorker, error)
}

// KindName is the name of a kind's table in the config, and of the program that runs its jobs.
type KindName string

// Kinds is every kind of job, by name.
type Kinds map[KindName]Kind

// Of returns the kind of a stored run.
func (kinds Kinds) Of(r Run) (Kind, error) {
	kind, known := kinds[r.Kind]
	if !known {
		return nil, failure.Setting.Errorf("%s is a %s run, which this build lacks; upgrade Nightjar", r.Key, r.Kind)
	}
	return kind, nil
}

// CloseMailings writes every kind's mail that is due.
func (kinds Kinds) CloseMailings(ctx context.Context, pool *postgres.Pool) (err error) {
	for _, kind := range kinds {
		err = errors.Join(err, kind.CloseMailings(ctx, pool))
	}
	return err
}

// Traits is what all jobs of one kind have in common.
type Traits struct {
	Name KindName
	// Headline is the counter that the log gives for a finished run.
	Headline Counter
	// InOrder says that a job's run must be finalized before its next one is opened.
	InOrder bool
	// PerAccount says that a job has a run for each of its accounts, over a window of time. Its pace is then measured
	// in accounts, since nobody knows beforehand how many pages one has. Any other job's pace is measured in rows.
	PerAccount bool
}

// Summary is a run's result in its kind's own words.
type Summary struct {
	// Result is a phrase such as "120 of 126 removed, 6 kept", and Detail may say more.
	Result, Detail string
	// Verb is what happened to the things that the kind's headline counts, such as "removed" or "matched".
	Verb string
	// Left has a phrase for each thing that the run has left undone, such as "300 rows remaining".
	Left []string
	// Missing, if set, says that what the job reads has stopped coming.
	Missing string
	// Fields is a JSON object whose fields are added to the run's in the output of commands. They are a contract.
	Fields json.RawMessage
}

// Figure is a named number, worded for the dashboard.
type Figure struct{ Name, Value string }

// Checkup says how a job is to be checked.
type Checkup struct {
	Now time.Time
	// Rehearse allows changes that are rolled back, although a trigger's outside effects cannot be.
	Rehearse bool
}

// Severity is how much a finding matters. Its values are what `nightjar doctor` prints.
type Severity string

// The severities.
const (
	Fine    Severity = "ok"
	Warning Severity = "warn"
	// Blocker means that the job cannot run until this is fixed.
	Blocker Severity = "FAIL"
)

// Finding is something about a job that its owner should know.
type Finding struct {
	Severity Severity
	Text     string
	Fix      string
}
