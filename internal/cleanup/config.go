// Package cleanup removes or updates the rows of one table that match a rule, and reports them.
//
// A plan lists the matching keys as pages. A page locks its rows, checks the rule again, changes them and stores what
// it changed in one short transaction, so a row that was renewed survives and no removal goes unreported. Keys may be
// secrets: they are never logged, and a page forgets them when it is done.
package cleanup

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
	"github.com/nightjar-run/nightjar/internal/webhook"
)

// Config is one [cleanup.NAME] table.
type Config struct {
	run.Settings

	Table    string              `toml:"table"`
	Where    postgres.Fragment   `toml:"where"`
	NoCutoff bool                `toml:"no_cutoff"`
	Set      postgres.Fragment   `toml:"set"`
	Before   []postgres.Fragment `toml:"before"`
	Teardown *Teardown           `toml:"teardown"`
	Cascades []string            `toml:"cascades"`

	MaxPercent    float64           `toml:"max_percent"`
	MaxRows       int64             `toml:"max_rows"`
	BatchSize     int               `toml:"batch_size"`
	Workers       int               `toml:"workers"`
	Pause         schedule.Duration `toml:"pause"`
	MaxReplicaLag schedule.Duration `toml:"max_replica_lag"`

	Account    postgres.Fragment   `toml:"account"`
	Label      postgres.Fragment   `toml:"label"`
	Recipients postgres.Fragment   `toml:"recipients"`
	WarnBefore schedule.Duration   `toml:"warn_before"`
	SendAt     *schedule.TimeOfDay `toml:"send_at"`
	Empty      EmptyPolicy         `toml:"empty"`
	Verb       string              `toml:"verb"`
	Template   report.Template     `toml:"template"`
}

// EmptyPolicy says whether an account with nothing to hear gets a report.
type EmptyPolicy string

// The policies.
const (
	SkipEmpty EmptyPolicy = "skip"
	SendEmpty EmptyPolicy = "send"
)

// Teardown is the call that removes what a row stands for outside the database.
type Teardown struct {
	URL         string            `toml:"url"`
	SecretEnv   string            `toml:"secret_env"`
	Concurrency int               `toml:"concurrency"`
	Timeout     schedule.Duration `toml:"timeout"`
	Attempts    int               `toml:"attempts"`
}

const maxBatchSize = 100_000

// DefaultConfig returns the settings that a job may leave out.
func DefaultConfig() *Config {
	return &Config{Settings: run.DefaultSettings(), MaxPercent: 25, BatchSize: 5000, Empty: SkipEmpty}
}

// Job is a checked cleanup job.
type Job struct {
	Config
	spec run.Spec
	mail *delivery.Config
	// retired says that the job has left the config, so that only its stored wording is known.
	retired bool
}

// NewJob checks a job's settings, as far as that can be done without the database. The mail settings may be nil.
func NewJob(name string, c Config, mail *delivery.Config) (*Job, error) {
	j := &Job{Config: c, mail: mail}
	// Two pages that update the same counters, or call the same service, would only get in each other's way.
	if len(j.Before) > 0 || j.Teardown != nil || j.Pause.Duration > 0 {
		j.Workers = cmp.Or(j.Workers, 1)
	}
	wording, err := postgres.PortableJSON(wordingOf(c))
	if err != nil {
		return nil, err
	}
	if !j.Set.Empty() {
		j.Verb = cmp.Or(j.Verb, "updated")
	}
	j.Workers, j.Verb = cmp.Or(j.Workers, 2), cmp.Or(j.Verb, "removed")
	j.Template = j.Template.Or(report.Default(report.KindReport))
	// The rule is whatever a plan depends on, so that resuming a run never goes by settings that have been changed.
	rule := []string{j.Table, j.Where.String(), j.Set.String(), j.Account.String(), j.Recipients.String(),
		fmt.Sprint(j.Before, j.MaxRows, j.WarnBefore, j.SendAt, j.Empty, j.reports())}
	if t := j.Teardown; t != nil {
		t.Concurrency, t.Attempts = cmp.Or(t.Concurrency, 4), cmp.Or(t.Attempts, 3)
		t.Timeout.Duration = cmp.Or(t.Timeout.Duration, 15*time.Second)
		j.Template = j.Template.WithStranded()
		rule = append(rule, t.URL)
	}
	j.spec = run.Spec{
		Kind: run.Cleanup, Name: name, Settings: j.Settings, Rule: run.Fingerprint(rule...),
		Workers: j.Workers, Pause: j.Pause.Duration, Staggered: j.SendAt != nil, Wording: wording,
	}
	if j.Teardown != nil {
		j.spec.Workers *= j.Teardown.Concurrency // Each row has a page of its own.
	}
	if err := cmp.Or(j.spec.Validate(), j.validateSQL(), j.validateNumbers(), j.validateTeardown()); err != nil {
		return nil, err
	}
	if c.Template == (report.Template{}) {
		return j, nil
	}
	return j, report.Check(j.spec.Setting("template"), j.Template)
}

// Spec describes the job to the runner.
func (j *Job) Spec() run.Spec { return j.spec }

func (j *Job) wrong(setting, format string, args ...any) error {
	return exit.Setting(j.spec.Setting(setting), format, args...)
}

func (j *Job) validateSQL() error {
	fragments := map[string]postgres.Fragment{
		"where": j.Where, "set": j.Set, "account": j.Account, "label": j.Label, "recipients": j.Recipients,
	}
	for i, statement := range j.Before {
		if fragments[beforeSetting(i)] = statement; statement.Empty() {
			return j.wrong(beforeSetting(i), "is empty")
		}
	}
	for setting, sql := range fragments {
		if err := sql.Allow("cutoff"); err != nil {
			return j.wrong(setting, "%w", err)
		}
	}
	switch {
	case j.Table == "":
		return j.wrong("table", "not set")
	case j.Where.Empty():
		return j.wrong("where", `not set; write it as "expires_at < @cutoff"`)
	case !j.Where.Uses("cutoff") && !j.NoCutoff:
		return j.wrong("where", "does not use @cutoff, so it does not depend on the run's time; if that is meant, add no_cutoff = true")
	case !j.Recipients.Empty() && j.Account.Empty():
		return j.wrong("recipients", "needs `account`, which says whose each row is")
	case j.WarnBefore.Duration > 0 && !j.Where.Uses("cutoff"):
		return j.wrong("warn_before", "needs a `where` that uses @cutoff")
	case j.Recipients.Empty() && (j.WarnBefore.Duration > 0 || j.SendAt != nil || j.Empty == SendEmpty):
		return j.wrong("recipients", `not set, but warn_before, send_at and empty = "send" need it`)
	}
	return nil
}

func beforeSetting(i int) string { return fmt.Sprintf("before[%d]", i+1) }

func (j *Job) validateNumbers() error {
	switch {
	case !(j.MaxPercent >= 0 && j.MaxPercent <= 100):
		return j.wrong("max_percent", "must be from 0 to 100")
	case j.MaxRows < 0:
		return j.wrong("max_rows", "must not be negative")
	case j.Teardown != nil && (j.Teardown.Concurrency < 1 || j.Teardown.Concurrency > 32):
		return j.wrong("teardown.concurrency", "must be from 1 to 32")
	case j.BatchSize < 1 || j.BatchSize > maxBatchSize:
		return j.wrong("batch_size", "must be from 1 to %d", maxBatchSize)
	case j.Workers < 1 || j.Workers > 16:
		return j.wrong("workers", "must be from 1 to 16")
	case j.Empty != SkipEmpty && j.Empty != SendEmpty:
		return j.wrong("empty", `must be "skip" or "send"`)
	}
	return nil
}

func (j *Job) validateTeardown() error {
	switch t := j.Teardown; {
	case t == nil:
		return nil
	case t.SecretEnv == "":
		return j.wrong("teardown.secret_env", "not set; name the environment variable that holds the signing secret")
	case t.Attempts < 1:
		return j.wrong("teardown.attempts", "must be at least 1")
	default:
		return webhook.CheckURL(j.spec.Setting("teardown.url"), t.URL)
	}
}

func (t *Teardown) signer() (webhook.Signer, error) {
	return webhook.NewSigner(t.SecretEnv, os.Getenv(t.SecretEnv))
}

// reports says whether accounts are emailed at all.
func (j *Job) reports() bool { return j.mail != nil && (!j.Recipients.Empty() || j.retired) }
