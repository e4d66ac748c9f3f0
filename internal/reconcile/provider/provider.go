// Package provider reads a payment provider's records: from Stripe's API, from files, or from external workers.
//
// A provider only reads. It says which pages a run needs and what each page holds, and the package reconcile stores
// that. No error quotes a reference or an amount.
package provider

import (
	"context"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/reconcile/money"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Provider is one way to get a provider's records.
type Provider interface {
	Traits() Traits
	// CheckSeveral refuses a list of several accounts that this provider could not tell apart.
	CheckSeveral(accounts []string) error
	// CheckEnvironment refuses an environment that lacks something, such as a key.
	CheckEnvironment() error
	// Rehearse reads a run's records as far as that takes no request to the provider.
	Rehearse(ctx context.Context, r run.Run) error
	// Plan says what a run has to read, given what has been read before.
	Plan(ctx context.Context, r run.Run, now time.Time, known Known) (Plan, error)
	// Read does what one of those pages needs before its transaction begins.
	Read(ctx context.Context, task *run.Task) (Page, error)
}

// Traits says how a provider's pages are worked.
type Traits struct {
	// Workers is how many pages of one run are read at once.
	Workers int
	// Replaceable says that what was read may be replaced, so that resuming a run reads it all again.
	Replaceable bool
	// External says that outside workers read the pages, and may also compare them.
	External bool
}

// Plan is what a run has to read.
type Plan struct {
	Pages []run.NewPage
	// Touched has the known files that have a new stamp and their old content.
	Touched []File
}

// Page is what one page holds.
type Page struct {
	Records Scan
	// File is set if the page is a file. It is complete once Records has given them all.
	File *File
	// Next is the pages that follow from this one.
	Next []run.NewPage
}

// Scan gives records one at a time, and stops at the first error.
type Scan func(each func(Record) error) error

func scanOf(records []Record) Scan {
	return func(each func(Record) error) error {
		for _, r := range records {
			if err := each(r); err != nil {
				return err
			}
		}
		return nil
	}
}

// Type is the name of a provider in the config.
type Type string

// The types.
const (
	Stripe   Type = "stripe"
	CSV      Type = "csv"
	External Type = "external"
)

// Config is a job's `provider` table.
type Config struct {
	Type Type `toml:"type"`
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

	Days     schedule.Weekdays   `toml:"days" json:"-"`
	Encoding string              `toml:"encoding" json:",omitzero"`
	Currency string              `toml:"currency" json:",omitzero"`
	Amounts  money.Units         `toml:"amounts" json:",omitzero"`
	Only     map[string][]string `toml:"only" json:",omitzero"`
}

// settingsOf names the settings that each type of provider goes by.
var settingsOf = map[Type]string{
	Stripe: "type reference key_env url rate",
	CSV: "type reference path preset columns kinds separator decimal date_layout timezone days encoding currency " +
		"amounts only",
	External: "type",
}

// checkUnused refuses a setting that does nothing for the type of provider, since its author expects something of it.
func (c Config) checkUnused(job run.Spec) error {
	used := strings.Fields(settingsOf[c.Type])
	for field, value := range reflect.ValueOf(c).Fields() {
		name := field.Tag.Get("toml")
		if !value.IsZero() && !slices.Contains(used, name) {
			return job.Wrong("provider."+name, "does nothing for a provider of type %q; remove it", c.Type)
		}
	}
	return nil
}

// Rule returns the settings that decide how records are read. Where the provider is reached is no part of it, so
// mending that holds no run. Open runs store its digest, so a change to its form would hold them after an upgrade.
func (c Config) Rule() string {
	c.KeyEnv = ""
	c.URL = ""
	c.Path = ""
	rule, _ := json.Marshal(c) // Strings always marshal.
	return string(rule)
}

var referenceChoice = regexp.MustCompile(`^(|source|payment_intent|metadata\..+)$`)

// New checks the settings and returns the job's provider. A relative path starts from dir.
func New(c Config, job run.Spec, dir string) (Provider, error) {
	if !referenceChoice.MatchString(c.Reference) {
		return nil, job.Wrong("provider.reference", `must be "source", "payment_intent" or "metadata.KEY"`)
	}
	if settingsOf[c.Type] == "" {
		return nil, job.Wrong("provider.type", `must be "stripe", "csv" or "external"`)
	}
	if err := c.checkUnused(job); err != nil {
		return nil, err
	}
	switch c.Type {
	case Stripe:
		return newStripe(c, job)
	case CSV:
		return newFolder(c, job, dir)
	}
	return external{}, nil
}

func newPage[Input any](kind run.PageKind, input Input) run.NewPage {
	encoded, _ := json.Marshal(input) // Inputs are strings and numbers.
	return run.NewPage{Kind: kind, Stage: run.Working, Input: encoded}
}

// faulty marks data that trying again cannot mend. The page fails at once and its run is held.
func faulty(format string, args ...any) error { return failure.Hold.Errorf(format, args...) }
