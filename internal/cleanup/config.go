// Package cleanup removes or updates the rows of one table that match a rule, and reports them.
//
// A plan lists where the matching rows are stored, as pages. A page checks the rule again, changes the rows and stores
// what it changed in one short transaction, so a row that was renewed survives and no removal goes unreported. Every
// transaction gives way to anyone who waits for it. Keys may be secrets: they are never logged, and a page that has any
// forgets them when it is done.
package cleanup

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/httpclient"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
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
	Children []string            `toml:"children"`

	DropPartitions bool              `toml:"drop_partitions"`
	Undo           schedule.Duration `toml:"undo"`

	MaxPercent    float64           `toml:"max_percent"`
	MaxRows       int64             `toml:"max_rows"`
	BatchSize     int               `toml:"batch_size"`
	Workers       int               `toml:"workers"`
	Pause         schedule.Duration `toml:"pause"`
	MaxReplicaLag schedule.Duration `toml:"max_replica_lag"`

	Account    postgres.Fragment   `toml:"account"`
	Label      postgres.Fragment   `toml:"label"`
	Link       postgres.Fragment   `toml:"link"`
	Recipients postgres.Fragment   `toml:"recipients"`
	Report     string              `toml:"report"`
	WarnBefore schedule.Duration   `toml:"warn_before"`
	SendAt     *schedule.TimeOfDay `toml:"send_at"`
	Empty      EmptyPolicy         `toml:"empty"`
	Title      string              `toml:"title"`
	Noun       []string            `toml:"noun"`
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
	return &Config{Settings: run.DefaultSettings(), MaxPercent: 25, BatchSize: 25_000, Empty: SkipEmpty}
}

// Job is a checked cleanup job.
type Job struct {
	Config
	spec run.Spec
	mail *delivery.Config

	wording wording
	// all is the cleanup jobs of the config, and sharers those that name this job's report. Both include this job.
	all, sharers []*Job
	// retired says that the job has left the config, so that only its stored wording is known.
	retired bool
}

// NewJob checks a job's settings, as far as that can be done without the database. The mail settings may be nil.
func NewJob(name string, c Config, mail *delivery.Config) (*Job, error) {
	j := &Job{Config: c, mail: mail}
	j.all = []*Job{j}
	j.sharers = j.all
	j.Report = cmp.Or(j.Report, name)
	j.fillDefaults()
	j.wording = wording{Verb: j.Verb, Title: j.Title, Links: !j.Link.Empty(), Template: j.Template}
	copy(j.wording.Noun[:], j.Noun)
	stored, err := postgres.PortableJSON(j.wording)
	if err != nil {
		return nil, err
	}
	j.spec = run.Spec{
		Kind: Kind{}.Traits(), Name: name, Settings: j.Settings, Rule: j.rule(), RuleText: j.ruleText(),
		Wording: stored,
		Workers: j.Workers, Pause: j.Pause.Duration, Staggered: j.SendAt != nil, Replans: true,
	}
	j.spec.Connections = j.Workers + 1
	if j.Teardown != nil {
		j.spec.Workers *= j.Teardown.Concurrency // Each row has a page of its own.
	}
	if err := cmp.Or(j.spec.Validate(), j.validateSQL(), j.validateNumbers(), j.validateTeardown()); err != nil {
		return nil, err
	}
	switch {
	case c.Report != "" && !run.ValidName(c.Report):
		return nil, j.spec.Wrong("report", "a report's name is up to 63 letters, digits, _ and -")
	case c.Report != "" && c.Recipients.Empty():
		return nil, j.spec.Wrong("recipients", "not set, but `report` needs it")
	case c.Noun != nil && (len(c.Noun) != 2 || slices.Contains(c.Noun, "")):
		return nil, j.spec.Wrong("noun", `takes the word for one row and for several: ["preview", "previews"]`)
	case !c.Link.Empty() && c.Label.Empty():
		return nil, j.spec.Wrong("link", "needs `label`, which is the link's text")
	case c.Template == report.Template{}:
		return j, nil
	}
	return j, report.Check(j.spec.Setting("template"), j.terms().template(), nil)
}

// fillDefaults sets what depends on other settings.
func (j *Job) fillDefaults() {
	// Two pages that update the same counters, or call the same service, would only get in each other's way.
	if len(j.Before) > 0 || j.Teardown != nil || j.Pause.Duration > 0 {
		j.Workers = cmp.Or(j.Workers, 1)
	}
	j.Workers = cmp.Or(j.Workers, 2)
	if !j.Set.Empty() {
		j.Verb = cmp.Or(j.Verb, "updated")
	}
	j.Verb = cmp.Or(j.Verb, "removed")
	if t := j.Teardown; t != nil {
		t.Concurrency = cmp.Or(t.Concurrency, 4)
		t.Attempts = cmp.Or(t.Attempts, 3)
		t.Timeout.Duration = cmp.Or(t.Timeout.Duration, 15*time.Second)
	}
}

// rule digests whatever a plan depends on, so that resuming a run never goes by settings that have been changed. Open
// runs store it, so a change to its form would hold them all after an upgrade.
func (j *Job) rule() string {
	parts := []string{
		j.Table, j.Where.String(), j.Set.String(), j.Account.String(), j.Recipients.String(),
		fmt.Sprint(j.Before, j.MaxRows, j.WarnBefore, j.SendAt, j.Empty, j.mailsAccounts()),
	}
	if j.Teardown != nil {
		parts = append(parts, j.Teardown.URL)
	}
	if len(j.Children) > 0 {
		parts = append(parts, tomlList(j.Children))
	}
	return run.Fingerprint(parts...)
}

// ruleText leaves out the teardown's URL, which may hold a secret.
func (j *Job) ruleText() run.RuleText {
	text := run.RuleText{"table": j.Table, "where": j.Where.String(), "set": j.Set.String()}
	for i, statement := range j.Before {
		text[beforeSetting(i)] = statement.String()
	}
	if len(j.Children) > 0 {
		text["children"] = tomlList(j.Children)
	}
	if j.warns() {
		text["warn_before"] = j.WarnBefore.Exact()
	}
	if j.keepsCopies() {
		text["undo"] = j.Undo.Exact()
	}
	return text
}

// Spec describes the job to the runner.
func (j *Job) Spec() run.Spec { return j.spec }

func (j *Job) validateSQL() error {
	fragments := map[string]postgres.Fragment{
		"where": j.Where, "set": j.Set, "account": j.Account, "label": j.Label, "link": j.Link,
		"recipients": j.Recipients,
	}
	for i, statement := range j.Before {
		fragments[beforeSetting(i)] = statement
		if statement.Empty() {
			return j.spec.Wrong(beforeSetting(i), "is empty")
		}
	}
	for setting, sql := range fragments {
		if err := sql.Allow("cutoff"); err != nil {
			return j.spec.Wrong(setting, "%w", err)
		}
	}
	switch {
	case j.Table == "":
		return j.spec.Wrong("table", "not set")
	case j.Where.Empty():
		return j.spec.Wrong("where", `not set; write it as "expires_at < @cutoff"`)
	case !j.Where.Uses("cutoff") && !j.NoCutoff:
		return j.spec.Wrong(
			"where",
			"does not use @cutoff, so it does not depend on the run's time; if that is meant, add no_cutoff = true",
		)
	case len(j.Children) > 0 && !j.Set.Empty():
		return j.spec.Wrong("children", "go with rows that are deleted, and with `set` none is")
	case j.keepsCopies() && j.settingsAgainstUndo() != "":
		return j.spec.Wrong("undo", "cannot take back the effects of %s", j.settingsAgainstUndo())
	case j.DropPartitions && len(j.settingsAgainstDrops()) > 0:
		return j.spec.Wrong("drop_partitions", "a drop would skip %s", strings.Join(j.settingsAgainstDrops(), " and "))
	case !j.Recipients.Empty() && j.Account.Empty():
		return j.spec.Wrong("recipients", "needs `account`, which says whose each row is")
	case j.warns() && !j.Where.Uses("cutoff"):
		return j.spec.Wrong("warn_before", "needs a `where` that uses @cutoff")
	case j.Recipients.Empty() && (j.warns() || j.SendAt != nil || j.Empty == SendEmpty):
		return j.spec.Wrong("recipients", `not set, but warn_before, send_at and empty = "send" need it`)
	}
	return nil
}

func beforeSetting(i int) string { return fmt.Sprintf("before[%d]", i+1) }

func (j *Job) validateNumbers() error {
	switch {
	case !(j.MaxPercent >= 0 && j.MaxPercent <= 100):
		return j.spec.Wrong("max_percent", "must be from 0 to 100")
	case j.MaxRows < 0:
		return j.spec.Wrong("max_rows", "must not be negative")
	case j.Teardown != nil && (j.Teardown.Concurrency < 1 || j.Teardown.Concurrency > 32):
		return j.spec.Wrong("teardown.concurrency", "must be from 1 to 32")
	case j.BatchSize < 1 || j.BatchSize > maxBatchSize:
		return j.spec.Wrong("batch_size", "must be from 1 to %d", maxBatchSize)
	case j.Workers < 1 || j.Workers > 16:
		return j.spec.Wrong("workers", "must be from 1 to 16")
	case j.Empty != SkipEmpty && j.Empty != SendEmpty:
		return j.spec.Wrong("empty", `must be "skip" or "send"`)
	}
	return nil
}

func (j *Job) validateTeardown() error {
	switch t := j.Teardown; {
	case t == nil:
		return nil
	case t.SecretEnv == "":
		return j.spec.Wrong(
			"teardown.secret_env", "not set; name the environment variable that holds the signing secret",
		)
	case t.Attempts < 1:
		return j.spec.Wrong("teardown.attempts", "must be at least 1")
	default:
		return httpclient.CheckURL(j.spec.Setting("teardown.url"), t.URL)
	}
}

func (t *Teardown) signer() (httpclient.Signer, error) {
	return httpclient.NewSigner(t.SecretEnv, os.Getenv(t.SecretEnv))
}

// mailsAccounts reports whether accounts are emailed at all.
func (j *Job) mailsAccounts() bool { return j.mail != nil && (!j.Recipients.Empty() || j.retired) }
