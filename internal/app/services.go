package app

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/nightjar-run/nightjar/internal/background"
	"github.com/nightjar-run/nightjar/internal/broker"
	"github.com/nightjar-run/nightjar/internal/clock"
	"github.com/nightjar-run/nightjar/internal/dashboard"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/httpserver"
	"github.com/nightjar-run/nightjar/internal/pageapi"
	"github.com/nightjar-run/nightjar/internal/reconcile"
)

// prepare loads the config and makes the pool. It does not wait for the database, so that probes can answer first.
func (a *App) prepare(ctx context.Context, connections int) error {
	if err := a.Load(); err != nil {
		return err
	}
	return a.openPool(ctx, connections)
}

// RunClock is the clock command: one tick or, with watch, one each minute.
func (a *App) RunClock(ctx context.Context, watch bool, budget Budget) error {
	if err := a.prepare(ctx, residentConnections); err != nil {
		return err
	}
	if watch {
		if attached, err := a.awaitDatabase(ctx); !attached {
			return err
		}
	} else if err := a.attach(ctx); err != nil {
		return err
	}
	c := &clock.Clock{
		Pool: a.Pool, Log: a.Log, Jobs: a.Config.Jobs, Launcher: a.Launcher(Budget{}), Alerts: a.alertTask(),
		Prune: a.PruneTask(), Flags: []string{"--config", a.ConfigPath},
	}
	if budget.Budget != nil {
		c.Flags = append(c.Flags, "--budget", budget.Budget.String())
	}
	return c.Run(ctx, watch)
}

// RunWorker is the delivery-worker command.
func (a *App) RunWorker(ctx context.Context, untilIdle bool, listen string) error {
	if err := a.prepare(ctx, residentConnections); err != nil {
		return err
	}
	dispatcher := a.Dispatcher()
	if err := dispatcher.CheckForServing(ctx, untilIdle); err != nil {
		return err
	}
	if listen != "" {
		server, err := httpserver.Listen(listen, a.Log)
		if err != nil {
			return err
		}
		stop := server.Start(
			httpserver.Probes(a.Monitor(), dispatcher.Metrics.Outcomes, dispatcher.Metrics.Redeliveries),
		)
		defer stop()
	}
	if attached, err := a.awaitDatabase(ctx); !attached {
		return err
	}
	err := background.RunWith(ctx, a.Log, a.residentTasks(), func(ctx context.Context) error {
		return dispatcher.Serve(ctx, untilIdle)
	})
	return errors.Join(err, a.Finisher().FinishOnTheWayOut(ctx))
}

// RunServer is the serve command: the dashboard, the probes and the page API. The management URL is that of
// RabbitMQ's UI, if known.
func (a *App) RunServer(ctx context.Context, listen, managementURL string) error {
	if err := a.prepare(ctx, defaultConnections); err != nil {
		return err
	}
	server, err := httpserver.Listen(listen, a.Log)
	if err != nil {
		return err
	}
	external := reconcile.ExternalJobs(a.Config.Jobs)
	keys, err := readKeys(len(external) > 0)
	if err != nil {
		return err
	}
	keys, link := server.Entrance(keys, IsTerminal(os.Stdout))

	advancer := pageapi.NewAdvancer(ctx, a.Launcher(Budget{}))
	defer advancer.Wait()
	mux := httpserver.Probes(a.Monitor())
	api := &pageapi.API{Pool: a.Pool, Log: a.Log, Token: keys.Reader, External: external, Advancer: advancer}
	api.Route(mux)
	pages := &dashboard.Dashboard{
		Pool: a.Pool, Log: a.Log, Keys: keys, Monitor: a.freshMonitor, Desk: a.freshDesk, Retention: a.Config.Retention,
		QueueURL: broker.QueuePage(managementURL, a.Broker),
	}
	a.Dispatcher() // Requests share it, so it is made before the first.
	endWork := pages.Route(ctx, mux)
	defer endWork()
	stop := server.Start(mux)
	defer stop()

	if attached, err := a.awaitDatabase(ctx); !attached {
		return err
	}
	tasks := a.residentTasks()
	for _, job := range external {
		if _, err := job.Bind(ctx, a.Pool); err != nil {
			return err
		}
		tasks = append(tasks, advancer.CatchUpTask(job))
	}
	fmt.Println("Serving", link)
	return background.RunWith(ctx, a.Log, tasks, func(ctx context.Context) error {
		<-ctx.Done()
		return nil
	})
}

func readKeys(hasWorkers bool) (httpserver.Keys, error) {
	keys := httpserver.Keys{
		Reader: httpserver.Token(Env(httpserver.TokenSetting)),
		Admin:  httpserver.Token(Env(httpserver.AdminTokenSetting)),
	}
	switch {
	case keys.Reader == "" && hasWorkers:
		return keys, failure.InSetting(httpserver.TokenSetting, "not set; the workers of external jobs need it")
	case keys.Admin != "" && keys.Admin == keys.Reader:
		return keys, failure.InSetting(httpserver.AdminTokenSetting,
			"must differ from %s, which may change nothing in the dashboard", httpserver.TokenSetting)
	}
	return keys, nil
}
