// Command cleanup runs one cleanup job.
package main

import (
	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/cli"
)

type flags struct {
	app.Flags
	cli.Cleanup
}

func main() {
	app.CollectLessOften()
	app.Main("cleanup", "Open or find a job's latest run, remove its expired rows and publish its reports.", &flags{})
}
