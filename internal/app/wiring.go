package app

import (
	"cmp"
	"context"
	"time"

	"github.com/nightjar-run/nightjar/internal/background"
	"github.com/nightjar-run/nightjar/internal/config"
	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/delivery/worker"
	"github.com/nightjar-run/nightjar/internal/monitor"
	"github.com/nightjar-run/nightjar/internal/operator"
	"github.com/nightjar-run/nightjar/internal/places"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Budget is the flag that bounds a runner's time.
type Budget struct {
	Budget *time.Duration `help:"Take no new page after this long, hand back and exit 4." placeholder:"10m"`
}

// Monitor returns the reader of the configured jobs' state.
func (a *App) Monitor() *monitor.Monitor {
	return &monitor.Monitor{Pool: a.Pool, Jobs: a.Config.Jobs, Kinds: config.Kinds, Config: a.Config.Alerts}
}

// Dispatcher returns this process's way of getting reports out. Reports that were written earlier can still be sent
// after [mail] is gone, under its default settings.
func (a *App) Dispatcher() *worker.Dispatcher {
	if a.dispatcher == nil {
		settings := cmp.Or(a.Config.Mail, delivery.DefaultConfig())
		a.dispatcher = &worker.Dispatcher{
			Ledger:    &delivery.Ledger{Pool: a.Pool, Config: settings, Holder: a.Holder},
			Broker:    a.Broker,
			Transport: a.Transport,
			Log:       a.Log,
			Metrics:   worker.NewMetrics(),
			Mails:     a.Config.Mail != nil,
		}
	}
	return a.dispatcher
}

// Ledger returns the deliveries.
func (a *App) Ledger() *delivery.Ledger { return a.Dispatcher().Ledger }

// Finisher returns what ends the runs whose reports are settled.
func (a *App) Finisher() run.Finisher {
	return run.Finisher{Pool: a.Pool, Kinds: config.Kinds, Log: a.Log}
}

// Launcher returns what works runs in this process.
func (a *App) Launcher(budget Budget) run.Launcher {
	runner := run.Runner{Pool: a.Pool, Holder: a.Holder, Log: a.Log}
	if budget.Budget != nil {
		runner.Until = time.Now().Add(*budget.Budget)
	}
	line := places.Line{Pool: a.Pool, Config: a.Config.Clock}
	return run.Launcher{Runner: runner, Dispatcher: a.Dispatcher(), Finisher: a.Finisher(), Line: line}
}

// Desk returns what carries out operators' decisions.
func (a *App) Desk() operator.Desk {
	return operator.Desk{Config: a.Config, Pool: a.Pool, Launcher: a.Launcher(Budget{}), Ledger: a.Ledger()}
}

// freshDesk reads the config file again, as a command would. A long-lived process must not approve a run under a rule
// that has been mended since it started.
func (a *App) freshDesk() (operator.Desk, error) {
	fresh, err := config.Load(a.ConfigPath)
	desk := a.Desk()
	if err == nil {
		desk.Config = fresh
	}
	return desk, err
}

// freshMonitor reads the config file again, so that the dashboard's pages show the jobs that its actions go by.
func (a *App) freshMonitor() (*monitor.Monitor, error) {
	m := a.Monitor()
	fresh, err := config.Load(a.ConfigPath)
	if err == nil {
		m.Jobs = fresh.Jobs
		m.Config = fresh.Alerts
	}
	return m, err
}

// residentTasks are those that every long-lived process does beside its main work.
func (a *App) residentTasks() []background.Task {
	finish := background.Task{Name: "finish", Every: 250 * time.Millisecond, Do: a.Finisher().Finish}
	mailings := background.Task{Name: "mailings", Every: 2 * time.Second, Do: a.Launcher(Budget{}).CloseMailings}
	return []background.Task{finish, a.exclusive(mailings), a.alertTask(), a.PruneTask()}
}

// PruneTask removes what has outlived its retention.
func (a *App) PruneTask() background.Task {
	prune := func(ctx context.Context) error { return a.Config.Retention.Prune(ctx, a.Pool) }
	return a.exclusive(background.Task{Name: "prune", Every: time.Minute, Do: prune})
}

func (a *App) alertTask() background.Task {
	channels := a.Config.Alerts.Channels(Env(SlackSetting), a.Config.Mail, a.Transport)
	notify := func(ctx context.Context) error { return a.Monitor().Notify(ctx, channels) }
	return a.exclusive(background.Task{Name: "alerts", Every: a.Config.Alerts.Interval(), Do: notify})
}

func (a *App) exclusive(task background.Task) background.Task {
	return task.Exclusive(a.Pool, a.Holder, a.Ledger().Config.Lease.Duration)
}
