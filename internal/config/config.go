// Package config reads the TOML file. A config that loads has been checked as far as it can be without a server, and
// every error names its setting. Unknown settings are errors. Secrets are never in the file.
package config

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nightjar-run/nightjar/internal/cleanup"
	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/monitor"
	"github.com/nightjar-run/nightjar/internal/places"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile"
	"github.com/nightjar-run/nightjar/internal/retention"
	"github.com/nightjar-run/nightjar/internal/run"
)

const maxSize = 1 << 20

// File is the shape of the TOML file.
type File struct {
	Mail      *delivery.Config             `toml:"mail"`
	Clock     places.Config                `toml:"clock"`
	Alerts    monitor.Config               `toml:"alerts"`
	Retention retention.Config             `toml:"retention"`
	Cleanup   map[string]*cleanup.Config   `toml:"cleanup"`
	Reconcile map[string]*reconcile.Config `toml:"reconcile"`
}

// Config is a checked file.
type Config struct {
	// Mail is nil if nothing is emailed.
	Mail      *delivery.Config
	Alerts    monitor.Config
	Retention retention.Config
	Clock     places.Config
	// Jobs is sorted by kind, and then by name.
	Jobs []run.Job
}

// Kinds is every kind of job.
var Kinds = run.Kinds{
	cleanup.Kind{}.Traits().Name:   cleanup.Kind{},
	reconcile.Kind{}.Traits().Name: reconcile.Kind{},
}

// Load reads and checks the file at path.
func Load(path string) (*Config, error) {
	file, err := os.Open(path) //nolint:gosec // The operator names the file.
	if errors.Is(err, fs.ErrNotExist) {
		return nil, failure.InArgument(
			"--config", "there is no file %s; `nightjar init --table TABLE` drafts one", path,
		)
	} else if err != nil {
		return nil, failure.InArgument("--config", "%w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxSize+1))
	if err != nil {
		return nil, failure.InArgument("--config", "%w", err)
	}
	if len(text) > maxSize {
		return nil, failure.InArgument("--config", "%s is over 1 MB", path)
	}
	// Line ends inside a multi-line string would otherwise make the same rule differ between hosts.
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	if countKeys(text) > maxKeys {
		return nil, failure.InArgument("--config", "%s has over %d keys", path, maxKeys)
	}
	f, err := decode(text)
	if err != nil {
		return nil, failure.Setting.Errorf("%s, %w", path, explain(text, err))
	}
	return f.check(filepath.Dir(path))
}

// decode reads the text twice: once for the tables that it has, and then over those tables' defaults.
func decode(text []byte) (*File, error) {
	var tables struct {
		Mail               *struct{}
		Cleanup, Reconcile map[string]struct{}
	}
	f := &File{
		Clock: places.DefaultConfig(), Alerts: monitor.DefaultConfig(), Retention: retention.DefaultConfig(),
		Cleanup: map[string]*cleanup.Config{}, Reconcile: map[string]*reconcile.Config{},
	}
	if err := toml.Unmarshal(text, &tables); err != nil {
		return nil, err
	}
	if tables.Mail != nil {
		f.Mail = delivery.DefaultConfig()
	}
	for name := range tables.Cleanup {
		f.Cleanup[name] = cleanup.DefaultConfig()
	}
	for name := range tables.Reconcile {
		f.Reconcile[name] = reconcile.DefaultConfig()
	}
	return f, toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(f)
}

func (f *File) check(dir string) (*Config, error) {
	c := &Config{Mail: f.Mail, Clock: f.Clock, Alerts: f.Alerts, Retention: f.Retention}
	var mailErr error
	if f.Mail != nil {
		mailErr = f.Mail.Validate()
	}
	if err := errors.Join(mailErr, f.Clock.Validate(), f.Alerts.Validate(), f.Retention.Validate()); err != nil {
		return nil, err
	}
	var cleanups []*cleanup.Job
	for _, name := range slices.Sorted(maps.Keys(f.Cleanup)) {
		job, err := cleanup.NewJob(name, *f.Cleanup[name], f.Mail)
		if err := c.add(job, err); err != nil {
			return nil, err
		}
		cleanups = append(cleanups, job)
	}
	if err := cleanup.Introduce(cleanups); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(f.Reconcile)) {
		if err := c.add(reconcile.NewJob(name, *f.Reconcile[name], f.Mail, dir)); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// add takes what a kind's constructor has returned.
func (c *Config) add(job run.Job, err error) error {
	if err != nil {
		return err
	}
	spec := job.Spec()
	if !run.ValidName(spec.Name) {
		return failure.InSetting(spec.Table(), "a job's name is up to 63 letters, digits, _ and -")
	}
	if other := c.Job(spec.Name); other != nil {
		return failure.InSetting(spec.Table(), "a %s job has the same name", other.Spec().Kind.Name)
	}
	c.Jobs = append(c.Jobs, job)
	return nil
}

// AllJobs returns the jobs.
func (c *Config) AllJobs() []run.Job { return c.Jobs }

// Job returns the job with this name, or nil.
func (c *Config) Job(name string) run.Job {
	at := slices.IndexFunc(c.Jobs, func(job run.Job) bool { return job.Spec().Name == name })
	if at < 0 {
		return nil
	}
	return c.Jobs[at]
}

// JobOf returns the job with this name, for a command that takes only one kind of job.
func JobOf[Job run.Job](c *Config, name string) (Job, error) {
	job, ok := c.Job(name).(Job)
	if !ok {
		return job, c.NoSuchJob(name)
	}
	return job, nil
}

// JobFor returns the job that a stored run belongs to, or nil if that job has left the config.
func (c *Config) JobFor(r run.Run) run.Job {
	job := c.Job(r.Job)
	if job == nil || job.Spec().Kind.Name != r.Kind {
		return nil
	}
	return job
}

// ForCancel returns what is needed to cancel a run, whether or not its job is still in the config.
func (c *Config) ForCancel(ctx context.Context, pool *postgres.Pool, r run.Run) (run.PageWorker, error) {
	if job := c.JobFor(r); job != nil {
		return job.ForCancel(ctx, pool), nil
	}
	kind, err := Kinds.Of(r)
	if err != nil {
		return nil, err
	}
	return kind.Retired(pool, r, c.Mail)
}

// NoSuchJob is the error for a name that is not among the jobs of the kind that a command takes.
func (c *Config) NoSuchJob(name string) error {
	var tables []string
	for _, job := range c.Jobs {
		tables = append(tables, "["+job.Spec().Table()+"]")
	}
	has := cmp.Or(strings.Join(tables, ", "), "no jobs")
	return failure.NotFound.Errorf("there is no job %q for this command; the config has %s", name, has)
}
