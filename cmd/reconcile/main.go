// Command reconcile runs one reconcile job.
package main

import (
	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/cli"
)

type flags struct {
	app.Flags
	cli.Reconcile
}

func main() {
	app.CollectLessOften()
	app.Main(
		"reconcile", "Compare payments with the provider's records, for the latest night and any that were missed.",
		&flags{},
	)
}
