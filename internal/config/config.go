// Package config reads the TOML file. A config that loads has been checked as far as it can be without a server, and
// every error names its setting. Unknown settings are errors. Secrets are never in the file.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nightjar-run/nightjar/internal/cleanup"
	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/monitor"
	"github.com/nightjar-run/nightjar/internal/reconcile"
	"github.com/nightjar-run/nightjar/internal/retention"
	"github.com/nightjar-run/nightjar/internal/run"
)

const maxSize = 1 << 20

// File is the shape of the TOML file.
type File struct {
	Mail      *delivery.Config             `toml:"mail"`
	Alerts    monitor.Config               `toml:"alerts"`
	Retention retention.Config             `toml:"retention"`
	Cleanup   map[string]*cleanup.Config   `toml:"cleanup"`
	Reconcile map[string]*reconcile.Config `toml:"reconcile"`
}

// Config is a checked file.
type Config struct {
	// Mail is nil if nothing is emailed.
	Mail       *delivery.Config
	Alerts     monitor.Config
	Retention  retention.Config
	Cleanups   map[string]*cleanup.Job
	Reconciles map[string]*reconcile.Job
	// Jobs has those of both kinds, by name.
	Jobs []run.Scheduled
}

// Load reads and checks the file at path.
func Load(path string) (*Config, error) {
	file, err := os.Open(path) //nolint:gosec // The operator names the file.
	if errors.Is(err, fs.ErrNotExist) {
		return nil, exit.Setting("--config", "there is no file %s; `nightjar init --table TABLE` drafts one", path)
	} else if err != nil {
		return nil, exit.Setting("--config", "%w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxSize+1))
	if err != nil {
		return nil, exit.Setting("--config", "%w", err)
	}
	if len(text) > maxSize {
		return nil, exit.Setting("--config", "%s is over 1 MB", path)
	}
	// Line ends inside a multi-line string would otherwise make the same rule differ between hosts.
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	if countKeys(text) > maxKeys {
		return nil, exit.Setting("--config", "%s has over %d keys", path, maxKeys)
	}
	f, err := decode(text)
	if err != nil {
		return nil, exit.BadUsage.Errorf("%s, %w", path, explain(text, err))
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
		Alerts: monitor.DefaultConfig(), Retention: retention.DefaultConfig(),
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

// A job's name goes into run keys, command lines and metric labels.
var jobName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$`)

func (f *File) check(dir string) (c *Config, err error) {
	c = &Config{
		Mail: f.Mail, Alerts: f.Alerts, Retention: f.Retention,
		Cleanups: map[string]*cleanup.Job{}, Reconciles: map[string]*reconcile.Job{},
	}
	if f.Mail != nil {
		err = f.Mail.Validate()
	}
	if err = errors.Join(err, f.Alerts.Validate(), f.Retention.Validate()); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(f.Cleanup)) {
		if c.Cleanups[name], err = cleanup.NewJob(name, *f.Cleanup[name], f.Mail); err != nil {
			return nil, err
		}
		c.Jobs = append(c.Jobs, c.Cleanups[name])
	}
	for _, name := range slices.Sorted(maps.Keys(f.Reconcile)) {
		if c.Cleanups[name] != nil {
			return nil, exit.Setting("reconcile."+name, "a cleanup job has the same name")
		}
		if c.Reconciles[name], err = reconcile.NewJob(name, *f.Reconcile[name], f.Mail, dir); err != nil {
			return nil, err
		}
		c.Jobs = append(c.Jobs, c.Reconciles[name])
	}
	for _, job := range c.Jobs {
		if spec := job.Spec(); !jobName.MatchString(spec.Name) {
			return nil, exit.Setting(string(spec.Kind)+"."+spec.Name, "a job's name is up to 63 letters, digits, _ and -")
		}
	}
	return c, nil
}

// Names returns the names of all jobs.
func (c *Config) Names() []string {
	names := make([]string, len(c.Jobs))
	for i, job := range c.Jobs {
		names[i] = job.Spec().Name
	}
	return names
}

// NoSuchJob is the error for a name that is not among the jobs of the kind that a command takes.
func (c *Config) NoSuchJob(name string) error {
	var jobs []string
	for _, job := range c.Jobs {
		jobs = append(jobs, fmt.Sprintf("[%s.%s]", job.Spec().Kind, job.Spec().Name))
	}
	if jobs == nil {
		jobs = []string{"no jobs"}
	}
	return exit.BadUsage.Errorf("there is no job %q for this command; the config has %s", name, strings.Join(jobs, ", "))
}
