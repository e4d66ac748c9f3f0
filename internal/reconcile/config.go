// Package reconcile compares the application's payments with a provider's records, one account and day at a time.
//
// Pages stage both sides, and the finalizer matches them exactly: by kind and reference, then currency and amount.
// A provider record that is read twice counts once. A record with no partner stays in the differences table, where a
// later night can still clear it. Amounts are integers throughout, and one that would need rounding is an error.
// References and amounts never reach a log.
package reconcile

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
	"github.com/nightjar-run/nightjar/internal/webhook"
)

// Config is one [reconcile.NAME] table.
type Config struct {
	run.Settings

	Accounts      []string          `toml:"accounts"`
	AccountsQuery postgres.Fragment `toml:"accounts_query"`
	Internal      postgres.Fragment `toml:"internal"`
	Amounts       Units             `toml:"amounts"`
	Grace         schedule.Duration `toml:"grace"`
	Provider      Provider          `toml:"provider"`
}

// Units says what an amount counts.
type Units string

// The units.
const (
	Minor Units = "minor"
	Major Units = "major"
)

// ProviderType is a way to get the provider's records.
type ProviderType string

// The provider types.
const (
	Stripe   ProviderType = "stripe"
	CSV      ProviderType = "csv"
	External ProviderType = "external"
)

// Provider is a job's `provider` table.
type Provider struct {
	Type ProviderType `toml:"type"`
	// Reference is "source", "payment_intent" or "metadata.KEY", for Stripe's API and its report.
	Reference string `toml:"reference"`

	KeyEnv string        `toml:"key_env"`
	URL    string        `toml:"url"`
	Rate   delivery.Rate `toml:"rate" json:"-"`

	Path       string            `toml:"path"`
	Preset     string            `toml:"preset"`
	Columns    Columns           `toml:"columns"`
	Kinds      map[string]string `toml:"kinds"`
	Separator  string            `toml:"separator"`
	Decimal    string            `toml:"decimal"`
	DateLayout string            `toml:"date_layout"`
	Zone       *schedule.Zone    `toml:"timezone" json:"-"`
}

// DefaultConfig returns the settings that a job may leave out.
func DefaultConfig() *Config {
	return &Config{Settings: run.DefaultSettings(), Grace: schedule.For(48 * time.Hour)}
}

// Job is a checked reconcile job.
type Job struct {
	Config
	spec run.Spec
	mail *delivery.Config
	// dir is what a relative file path starts from.
	dir    string
	format *format
}

// NewJob checks a job's settings, as far as that can be done without the database. The mail settings may be nil.
func NewJob(name string, c Config, mail *delivery.Config, dir string) (*Job, error) {
	j := &Job{Config: c, mail: mail, dir: dir}
	// Where the provider is reached is no part of the rule, so mending that holds no run.
	reading := c.Provider
	reading.KeyEnv, reading.URL, reading.Path = "", "", ""
	provider, _ := json.Marshal(reading) // Strings always marshal.
	j.spec = run.Spec{
		Kind: run.Reconcile, Name: name, Settings: c.Settings, Workers: 2, Replans: c.Provider.Type == CSV,
		Rule: run.Fingerprint(c.Internal.String(), string(c.Amounts), string(provider)),
	}
	if c.Provider.Type == Stripe {
		j.spec.Workers = stripeChains
	}
	return j, cmp.Or(j.spec.Validate(), j.validate(), j.validateProvider())
}

// Spec describes the job to the runner.
func (j *Job) Spec() run.Spec { return j.spec }

func (j *Job) wrong(setting, format string, args ...any) error {
	return exit.Setting(j.spec.Setting(setting), format, args...)
}

func (j *Job) validate() error {
	if (len(j.Accounts) == 0) == j.AccountsQuery.Empty() {
		return j.wrong("accounts", "give either accounts or accounts_query")
	}
	if err := j.checkAccounts(j.Accounts); err != nil && j.AccountsQuery.Empty() {
		return j.wrong("accounts", "%w", err)
	}
	if err := j.AccountsQuery.Allow(); err != nil {
		return j.wrong("accounts_query", "%w", err)
	}
	if j.Internal.Empty() && j.Provider.Type == External {
		return nil // Its workers compare by themselves.
	}
	if err := j.Internal.Allow("account", "window_start", "window_end"); err != nil {
		return j.wrong("internal", "%w", err)
	}
	switch {
	case !j.Internal.Uses("window_start") || !j.Internal.Uses("window_end"):
		return j.wrong("internal", "must select one day's payments, as with paid_at >= @window_start AND paid_at < @window_end")
	case j.Amounts != Minor && j.Amounts != Major:
		return j.wrong("amounts", `must be "minor" if the query gives 1250 for $12.50, or "major" if it gives 12.50`)
	}
	return nil
}

// An account's name goes into run keys, file paths and headers.
var accountName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.@-]{0,99}$`)

const maxAccounts = 10_000

func (j *Job) checkAccounts(accounts []string) error {
	several := len(accounts) > 1
	for _, account := range accounts {
		if !accountName.MatchString(account) {
			return errors.New("an account's name is up to 100 letters, digits and _ . @ -")
		}
		if several && j.Provider.Type == Stripe && !strings.HasPrefix(account, "acct_") {
			return errors.New("several Stripe accounts are told apart by their ids, which start with acct_")
		}
	}
	switch {
	case len(accounts) == 0:
		return errors.New("it names no account, so nothing would be reconciled")
	case len(accounts) > maxAccounts:
		return errors.New("a job has at most 10,000 accounts")
	case several && !j.Internal.Empty() && !j.Internal.Uses("account"):
		return errors.New("with several accounts, `internal` must use @account")
	case several && j.Provider.Type == CSV && !strings.Contains(j.Provider.Path, "{account}"):
		return errors.New("with several accounts, `provider.path` must use {account}")
	}
	return nil
}

var referenceChoice = regexp.MustCompile(`^(|source|payment_intent|metadata\..+)$`)

func (j *Job) validateProvider() (err error) {
	p := &j.Provider
	if !referenceChoice.MatchString(p.Reference) {
		return j.wrong("provider.reference", `must be "source", "payment_intent" or "metadata.KEY"`)
	}
	switch p.Type {
	case Stripe:
		if p.KeyEnv == "" {
			return j.wrong("provider.key_env", "not set; name the environment variable that holds the API key")
		}
		p.URL, p.Rate.Gap = strings.TrimSuffix(cmp.Or(p.URL, "https://api.stripe.com"), "/"), cmp.Or(p.Rate.Gap, time.Second/10)
		return webhook.CheckURL(j.spec.Setting("provider.url"), p.URL)
	case CSV:
		j.format, err = j.newFormat()
		return err
	case External:
		return nil
	}
	return j.wrong("provider.type", `must be "stripe", "csv" or "external"`)
}

// Retired returns the job of a run whose name is no longer in the config. All that it can do is to end that run.
func Retired(r run.Run, mail *delivery.Config) *Job {
	j := &Job{Config: *DefaultConfig(), mail: mail}
	j.spec = run.Spec{Kind: run.Reconcile, Name: r.Job, Settings: j.Settings, Rule: r.Rule, Workers: 1}
	return j
}
