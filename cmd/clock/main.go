// Command clock starts the runs that are due.
package main

import (
	"context"

	"github.com/nightjar-run/nightjar/internal/app"
)

type flags struct {
	app.Flags
	app.Budget
	Watch bool `help:"Tick each minute until stopped, where there is no cron."`
}

func (f *flags) Run(ctx context.Context, a *app.App) error { return a.RunClock(ctx, f.Watch, f.Budget) }

func main() {
	app.Main(
		"clock",
		"One tick: start a runner for each job with work that nobody owns, and wait. Run it from cron each minute.",
		&flags{},
	)
}
