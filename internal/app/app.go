package app

import (
	"context"
	"os"
	"strings"

	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/broker"
	"github.com/nightjar-run/nightjar/internal/config"
	"github.com/nightjar-run/nightjar/internal/delivery/worker"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/httpclient"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// SlackSetting names the environment variable with the alerts' Slack-compatible webhook, whose URL is a secret.
const SlackSetting = "NIGHTJAR_ALERT_WEBHOOK_URL"

// App is one process's view of Nightjar. Load, Connect and Start fill it in.
type App struct {
	ConfigPath string
	// Holder names this process in leases, connections and attempts.
	Holder string
	Log    *zap.Logger

	Config *config.Config
	// Broker and Transport are nil if their URL is not set.
	Broker    *broker.Broker
	Transport mail.Transport
	Pool      *postgres.Pool

	dispatcher *worker.Dispatcher
}

// Env reads a setting from the environment, without the blanks that a pasted value brings.
func Env(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// Load reads the config and the URLs. It reaches no server.
func (a *App) Load() (err error) {
	a.Config, err = config.Load(a.ConfigPath)
	if err != nil {
		return err
	}
	if urls := Env(broker.URLSetting); urls != "" {
		a.Broker, err = broker.New(urls, a.Holder)
		if err != nil {
			return err
		}
	}
	if url := Env(mail.URLSetting); url != "" {
		a.Transport, err = mail.Open(url, Env(mail.SecretSetting))
		if err != nil {
			return err
		}
	}
	if url := Env(SlackSetting); url != "" {
		return httpclient.CheckURL(SlackSetting, url)
	}
	return nil
}

// These are the most connections that a process opens, unless the URL says otherwise. There may be many workers and
// clocks, and two are all that each needs.
const (
	residentConnections = 2
	defaultConnections  = 10
)

// openPool makes the pool, which connects only when it is first used.
func (a *App) openPool(ctx context.Context, connections int) (err error) {
	if a.Pool == nil {
		a.Pool, err = postgres.Open(ctx, Env(postgres.URLSetting), a.Holder, connections)
	}
	return err
}

// Connect reaches the database. It needs neither the config nor Nightjar's schema.
func (a *App) Connect(ctx context.Context) error {
	if err := a.openPool(ctx, defaultConnections); err != nil {
		return err
	}
	return a.Pool.Ping(ctx)
}

// Start loads the config, connects, checks the schema and makes the jobs known.
func (a *App) Start(ctx context.Context) error {
	if err := a.Load(); err != nil {
		return err
	}
	return a.attach(ctx)
}

// StartRunner is Start with no more connections than the named job can use.
func (a *App) StartRunner(ctx context.Context, name string) error {
	if err := a.Load(); err != nil {
		return err
	}
	if job := a.Config.Job(name); job != nil {
		if err := a.openPool(ctx, job.Spec().Connections); err != nil {
			return err
		}
	}
	return a.attach(ctx)
}

// StartFor is Start for a command that may be narrowed to a job. A name that the database has never seen is refused,
// since an empty answer would read as good news.
func (a *App) StartFor(ctx context.Context, job string) error {
	if err := a.Start(ctx); err != nil || job == "" {
		return err
	}
	_, err := run.In(a.Pool).Job(ctx, job)
	if failure.Is(err, failure.NotFound) {
		return a.Config.NoSuchJob(job)
	}
	return err
}

// StartReading is Start for a command that writes nothing, so that a role which may only read can run it.
func (a *App) StartReading(ctx context.Context) error {
	if err := a.Load(); err != nil {
		return err
	}
	return a.connectToSchema(ctx)
}

func (a *App) connectToSchema(ctx context.Context) error {
	if err := a.Connect(ctx); err != nil {
		return err
	}
	return postgres.Blame(postgres.URLSetting, postgres.CheckSchema(ctx, a.Pool))
}

func (a *App) attach(ctx context.Context) error {
	if err := a.connectToSchema(ctx); err != nil {
		return err
	}
	return run.In(a.Pool).RegisterJobs(ctx, run.Names(a.Config.Jobs))
}

// awaitDatabase attaches to the database, however long it is away or its name is unknown. If ctx ends first, it reports
// false and no error.
func (a *App) awaitDatabase(ctx context.Context) (bool, error) {
	delays := backoff.Reconnect()
	for {
		err := a.attach(ctx)
		if ctx.Err() != nil {
			return false, nil
		}
		if !failure.Is(err, failure.Outage, failure.Retry) && !postgres.UnknownHost(err) {
			return err == nil, err
		}
		a.Log.Warn("database_away", zap.String("class", "connection"), zap.Error(err))
		backoff.Wait(ctx, delays)
	}
}
