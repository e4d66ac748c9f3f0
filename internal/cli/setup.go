package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/cleanup"
	"github.com/nightjar-run/nightjar/internal/httpclient"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Init is `nightjar init`.
type Init struct {
	Table string `help:"The table to clean up, named as in SQL." required:""`
}

// Run prints the draft. It writes no file, so it can spoil none.
func (c *Init) Run(ctx context.Context, a *app.App) error {
	if err := a.Connect(ctx); err != nil {
		return err
	}
	draft, err := cleanup.Draft(ctx, a.Pool, c.Table)
	if err != nil {
		return err
	}
	fmt.Print(draft)
	if app.IsTerminal(os.Stdout) {
		fmt.Fprintf(os.Stderr, "\nTo keep this draft, run the command again with >> %s\n", a.ConfigPath)
	}
	return nil
}

// Migrate is `nightjar migrate`.
type Migrate struct{}

// Run needs no config. If there is one, its jobs are expected to run from now on.
func (*Migrate) Run(ctx context.Context, a *app.App) error {
	if _, err := os.Stat(a.ConfigPath); !errors.Is(err, fs.ErrNotExist) {
		if err := a.Load(); err != nil {
			return err
		}
	}
	if err := a.Connect(ctx); err != nil {
		return err
	}
	stop := showActivity(ctx, "Migrating")
	applied, err := postgres.Migrate(ctx, a.Pool)
	stop()
	if err != nil {
		return err
	}
	fmt.Printf(
		"The schema is at version %d; %s applied.\n", postgres.SchemaVersion(),
		report.Count(int64(applied), "migration"),
	)
	if a.Config == nil {
		return nil
	}
	return run.In(a.Pool).RegisterJobs(ctx, run.Names(a.Config.Jobs))
}

// Serve is `nightjar serve`.
type Serve struct {
	Listen     string `default:"127.0.0.1:8080" help:"Where to listen." placeholder:"HOST:PORT"`
	RabbitmqUI string `help:"RabbitMQ's management UI, to link to the queue." name:"rabbitmq-ui" placeholder:"URL"`
}

// Run runs the command.
func (c *Serve) Run(ctx context.Context, a *app.App) error {
	if err := httpclient.CheckURL("--rabbitmq-ui", c.RabbitmqUI); c.RabbitmqUI != "" && err != nil {
		return err
	}
	return a.RunServer(ctx, c.Listen, c.RabbitmqUI)
}
