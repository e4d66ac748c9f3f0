package app

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/broker"
	"github.com/nightjar-run/nightjar/internal/config"
	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/monitor"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/webhook"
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
	Pool      *pgxpool.Pool
}

// Env reads a setting from the environment, without the blanks that a pasted value brings.
func Env(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// Load reads the config and the URLs. It reaches no server.
func (a *App) Load() (err error) {
	if a.Config, err = config.Load(a.ConfigPath); err != nil {
		return err
	}
	if urls := Env(broker.URLSetting); urls != "" {
		if a.Broker, err = broker.New(urls, a.Holder); err != nil {
			return err
		}
	}
	if url := Env(mail.URLSetting); url != "" {
		if a.Transport, err = mail.Open(url, Env(mail.SecretSetting)); err != nil {
			return err
		}
	}
	if url := Env(SlackSetting); url != "" {
		return webhook.CheckURL(SlackSetting, url)
	}
	return nil
}

// openPool makes the pool, which connects only when it is first used.
func (a *App) openPool(ctx context.Context) (err error) {
	if a.Pool == nil {
		a.Pool, err = postgres.Open(ctx, Env(postgres.URLSetting), a.Holder)
	}
	return err
}

// Connect reaches the database. It needs neither the config nor Nightjar's schema.
func (a *App) Connect(ctx context.Context) (err error) {
	if err := a.openPool(ctx); err != nil {
		return err
	}
	if err = a.Pool.Ping(ctx); err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		err = refusal // The rest is about tries that came before, such as with TLS.
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound || !postgres.Transient(err) {
		return exit.Setting(postgres.URLSetting, "%w", err)
	}
	return exit.Unfinished.Errorf("%s: %w", postgres.URLSetting, err)
}

// Start loads the config, connects, checks the schema and makes the jobs known.
func (a *App) Start(ctx context.Context) error {
	if err := a.Load(); err != nil {
		return err
	}
	return a.attach(ctx)
}

// StartFor is Start for a command that may be narrowed to a job. A name that the database has never seen is refused,
// since an empty answer would read as good news.
func (a *App) StartFor(ctx context.Context, job string) error {
	if err := a.Start(ctx); err != nil || job == "" {
		return err
	}
	_, err := run.New(a.Pool).JobStatus(ctx, job)
	if errors.Is(err, pgx.ErrNoRows) {
		return a.Config.NoSuchJob(job)
	}
	return err
}

func (a *App) attach(ctx context.Context) error {
	if err := a.Connect(ctx); err != nil {
		return err
	}
	if err := postgres.CheckSchema(ctx, a.Pool); err != nil {
		return postgres.Blame(postgres.URLSetting, err)
	}
	return run.New(a.Pool).RegisterJobs(ctx, a.Config.Names())
}

// await attaches to the database, however long it is away or its name is unknown. If ctx ends first, it reports
// false and no error.
func (a *App) await(ctx context.Context) (bool, error) {
	for delays := backoff.Reconnect(); ; {
		err := a.attach(ctx)
		if ctx.Err() != nil {
			return false, nil
		}
		if !postgres.Transient(err) {
			return err == nil, err
		}
		a.Log.Warn("database_away", zap.String("class", "connection"), zap.Error(err))
		backoff.Wait(ctx, delays)
	}
}

// Monitor returns the reader of the configured jobs' state.
func (a *App) Monitor() *monitor.Monitor {
	return &monitor.Monitor{Pool: a.Pool, Jobs: a.Config.Jobs, Config: a.Config.Alerts}
}

// Ledger returns the deliveries. Reports that were frozen earlier can still be handled after [mail] is gone.
func (a *App) Ledger() delivery.Ledger {
	settings := a.Config.Mail
	if settings == nil {
		settings = delivery.DefaultConfig()
	}
	return delivery.Ledger{Pool: a.Pool, Config: settings, Holder: a.Holder}
}

// NeedTransport returns an error unless there is a way to send mail.
func (a *App) NeedTransport() (err error) {
	if a.Transport == nil {
		_, err = mail.Open("", "")
	}
	return err
}

// Now returns the database's time, which is the only clock that Nightjar goes by.
func (a *App) Now(ctx context.Context) (time.Time, error) { return postgres.New(a.Pool).Now(ctx) }
