// Command delivery-worker sends reports.
package main

import (
	"context"

	"github.com/nightjar-run/nightjar/internal/app"
)

type flags struct {
	app.Flags
	UntilIdle bool   `help:"Exit when no report is due."`
	Listen    string `help:"Serve /metrics, /healthz and /readyz here." placeholder:"HOST:PORT"`
}

func (f *flags) Run(ctx context.Context, a *app.App) error {
	return a.RunWorker(ctx, f.UntilIdle, f.Listen)
}

func main() {
	app.CollectLessOften()
	app.Main(
		"delivery-worker", "Send reports, record each outcome, then acknowledge it. Start as many as you like.",
		&flags{},
	)
}
