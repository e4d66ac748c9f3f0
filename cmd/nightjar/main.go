// Command nightjar is the operator's tool.
package main

import (
	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/cli"
	"github.com/nightjar-run/nightjar/internal/demo"
)

type flags struct {
	app.Flags
	Init        cli.Init        `cmd:"" help:"Draft a cleanup job for a table."`
	Migrate     cli.Migrate     `cmd:"" help:"Create or update the nightjar schema."`
	Doctor      cli.Doctor      `cmd:"" help:"Check the config, database, broker and mail login."`
	Status      cli.Status      `cmd:"" help:"Show each job's latest runs, and what needs you."`
	Alerts      cli.Alerts      `cmd:"" help:"Show the firing alerts, and exit 3 if there are any."`
	Runs        cli.Runs        `cmd:"" help:"Look at runs and settle them."`
	Deliveries  cli.Deliveries  `cmd:"" help:"Look at reports and settle them."`
	Differences cli.Differences `cmd:"" help:"Look at payment differences and resolve them."`
	Evidence    cli.Evidence    `cmd:"" help:"Show that a period's results are true, and exit 3 if it has a gap."`
	Usage       cli.Usage       `cmd:"" help:"Show stored bytes per retention tier, and page latencies."`
	Serve       cli.Serve       `cmd:"" help:"Serve the dashboard, metrics and the page API."`
	Demo        demo.Command    `cmd:"" help:"Run a whole night on private servers."`
}

func main() {
	app.Main("nightjar", "Nightly jobs on your own PostgreSQL, with proof that each night finished.\n\n"+
		"The work itself is done by programs of their own: clock, cleanup, reconcile and delivery-worker.", &flags{})
}
