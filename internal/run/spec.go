package run

import (
	"maps"
	"time"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/schedule"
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
	Kind Traits
	Name string
	Settings
	// Rule is a fingerprint of the settings that decide what the job does.
	Rule string
	// RuleText has those settings as people read them, by name.
	RuleText RuleText
	// Connections is how many connections a runner of the job can use at once.
	Connections int
	// Workers is how many pages are worked at once, and Pause how long each worker rests between two.
	Workers int
	Pause   time.Duration
	// Staggered says that each recipient's report is ready at their own time, and its deadline counts from then.
	Staggered bool
	// Replans says that resuming a held run plans anew, since what its pages stand for may have changed meanwhile.
	Replans bool
	// Wording is JSON that each run keeps, with which it can be reported after the job has left the config.
	Wording string
}

// RuleText is some of a job's settings, by name. A run stores it to be shown, and it is never executed.
type RuleText map[string]string

// encode leaves out the settings that are not set.
func (t RuleText) encode() string {
	set := maps.Collect(maps.All(t))
	maps.DeleteFunc(set, func(_, value string) bool { return value == "" })
	text, _ := postgres.PortableJSON(set) // Strings always marshal.
	return text
}

// RetiredSpec returns the spec of a job that is known only by one of its runs.
func RetiredSpec(kind Traits, r Run) Spec {
	return Spec{Kind: kind, Name: r.Job, Settings: DefaultSettings(), Rule: r.Rule, Workers: 1}
}

// Table returns the name of the job's table in the config.
func (s Spec) Table() string { return string(s.Kind.Name) + "." + s.Name }

// Setting returns the full name of one of the job's settings.
func (s Spec) Setting(name string) string { return s.Table() + "." + name }

// Wrong returns the error for a fault in one of the job's settings.
func (s Spec) Wrong(setting, format string, args ...any) error {
	return failure.InSetting(s.Setting(setting), format, args...)
}

// Validate names the first shared setting that is wrong.
func (s Spec) Validate() error {
	switch {
	case s.Cron.String() == "":
		return s.Wrong("schedule", `not set; write it as "0 2 * * *"`)
	case s.Deadline.Duration <= 0:
		return s.Wrong("deadline", "must be more than 0s")
	case s.Lease.Duration < time.Second:
		return s.Wrong("lease", "must be at least 1s")
	}
	return nil
}

// ScanLimits are for the job's transactions that lock no row of the application's and may be long.
func (s Spec) ScanLimits() postgres.Limits {
	return postgres.Limits{Statement: max(s.Deadline.Duration, time.Hour), Silence: s.Lease.Duration / 2}
}

// ReadLimits are ScanLimits for a transaction that only reads.
func (s Spec) ReadLimits() postgres.Limits {
	limits := s.ScanLimits()
	limits.ReadOnly = true
	return limits
}
