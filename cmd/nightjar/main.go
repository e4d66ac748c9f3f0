// Command nightjar is the operator's tool.
package main

import (
	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/demo"
	"github.com/nightjar-run/nightjar/internal/operator"
)

type flags struct {
	app.Flags
	Init        operator.Init        `cmd:"" help:"Draft a cleanup job for a table."`
	Migrate     operator.Migrate     `cmd:"" help:"Create or update the nightjar schema."`
	Doctor      operator.Doctor      `cmd:"" help:"Check the config, database, broker and mail login."`
	Status      operator.Status      `cmd:"" help:"Show each job's latest runs, and what needs you."`
	Alerts      operator.Alerts      `cmd:"" help:"Show the firing alerts, and exit 3 if there are any."`
	Runs        operator.Runs        `cmd:"" help:"Look at runs and settle them."`
	Deliveries  operator.Deliveries  `cmd:"" help:"Look at reports and settle them."`
	Differences operator.Differences `cmd:"" help:"Look at payment differences and resolve them."`
	Usage       operator.Usage       `cmd:"" help:"Show stored bytes per retention tier, and page latencies."`
	Serve       operator.Serve       `cmd:"" help:"Serve the dashboard, metrics and the page API."`
	Demo        demo.Command         `cmd:"" help:"Run a whole night on private servers."`
}

func main() {
	app.Main("nightjar", "Nightly jobs on your own PostgreSQL, with proof that each night finished.\n\n"+
		"The work itself is done by programs of their own: clock, cleanup, reconcile and delivery-worker.", &flags{})
}
