// Package reconcile compares the application's payments with a provider's records, one account and day at a time.
//
// Both sides' records are kept, each with its source: a file, a provider's window or a day of the ledger. Pages stage
// the sources that are new or have changed. The finalizer swaps them in, and in the same transaction makes the totals
// and the differences what a fresh reading of all stored records would give, whatever the order in which they came.
// Matching is exact. References and amounts never reach a log.
package reconcile

import (
	"context"
	"errors"
	"regexp"
	"time"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/places"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile/money"
	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Config is one [reconcile.NAME] table.
type Config struct {
	run.Settings

	Accounts      []string          `toml:"accounts"`
	AccountsQuery postgres.Fragment `toml:"accounts_query"`
	Internal      postgres.Fragment `toml:"internal"`
	Amounts       money.Units       `toml:"amounts"`
	Grace         schedule.Duration `toml:"grace"`
	Lookback      schedule.Duration `toml:"lookback"`
	Provider      provider.Config   `toml:"provider"`
}

// DefaultConfig returns the settings that a job may leave out.
func DefaultConfig() *Config {
	return &Config{
		Settings: run.DefaultSettings(), Grace: schedule.For(48 * time.Hour), Lookback: schedule.For(7 * schedule.Day),
	}
}

// Job is a checked reconcile job.
type Job struct {
	Config
	spec     run.Spec
	mail     *delivery.Config
	provider provider.Provider
	// folder is the provider too, if that reads files.
	folder *provider.Folder
}

// NewJob checks a job's settings, as far as that can be done without the database. The mail settings may be nil. A
// relative path starts from dir.
func NewJob(name string, c Config, mail *delivery.Config, dir string) (j *Job, err error) {
	j = &Job{Config: c, mail: mail}
	j.spec = run.Spec{
		Kind: Kind{}.Traits(), Name: name, Settings: c.Settings,
		Rule: run.Fingerprint(c.Internal.String(), string(c.Amounts), c.Provider.Rule()),
		RuleText: run.RuleText{
			"internal": c.Internal.String(), "amounts": string(c.Amounts), "provider.type": string(c.Provider.Type),
		},
		// One is for leases. An account takes two while it reads the application's side.
		Connections: AccountsAtOnce + 2,
	}
	if err := j.spec.Validate(); err != nil {
		return nil, err
	}
	j.provider, err = provider.New(c.Provider, j.spec, dir)
	if err != nil {
		return nil, err
	}
	j.folder, _ = j.provider.(*provider.Folder)
	j.spec.Workers = j.provider.Traits().Workers
	j.spec.Replans = j.provider.Traits().Replaceable
	return j, j.validate()
}

// Spec describes the job to the runner.
func (j *Job) Spec() run.Spec { return j.spec }

// Tables names none, since a reconciliation changes no table of the application's.
func (j *Job) Tables(context.Context, *postgres.Pool) (places.Tables, error) {
	return places.Tables{}, nil
}

func (j *Job) validate() error {
	if j.Frequent() {
		return j.spec.Wrong("schedule",
			`a reconcile job runs at most once a day, so give one minute and one hour, such as "0 2 * * *"`)
	}
	if (len(j.Accounts) == 0) == j.AccountsQuery.Empty() {
		return j.spec.Wrong("accounts", "give either accounts or accounts_query")
	}
	if err := j.checkAccounts(j.Accounts); err != nil && j.AccountsQuery.Empty() {
		return j.spec.Wrong("accounts", "%w", err)
	}
	if err := j.AccountsQuery.Allow(); err != nil {
		return j.spec.Wrong("accounts_query", "%w", err)
	}
	if j.Internal.Empty() && j.provider.Traits().External {
		return nil // Its workers compare by themselves.
	}
	if err := j.Internal.Allow("account", "window_start", "window_end"); err != nil {
		return j.spec.Wrong("internal", "%w", err)
	}
	switch {
	case !j.Internal.Uses("window_start") || !j.Internal.Uses("window_end"):
		return j.spec.Wrong(
			"internal", "must select one day's payments, as with paid_at >= @window_start AND paid_at < @window_end",
		)
	case j.Amounts != money.Minor && j.Amounts != money.Major:
		return j.spec.Wrong(
			"amounts", `must be "minor" if the query gives 1250 for $12.50, or "major" if it gives 12.50`,
		)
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
	}
	switch {
	case len(accounts) == 0:
		return errors.New("it names no account, so nothing would be reconciled")
	case len(accounts) > maxAccounts:
		return errors.New("a job has at most 10,000 accounts")
	case several && !j.Internal.Empty() && !j.Internal.Uses("account"):
		return errors.New("with several accounts, `internal` must use @account")
	case several:
		return j.provider.CheckSeveral(accounts)
	}
	return nil
}
