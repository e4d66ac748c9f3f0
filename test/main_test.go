// Package test drives the built programs against real PostgreSQL and RabbitMQ. Each test has a database, a virtual
// host and a mail server of its own, and judges by what the tables hold and what the mail server received.
package test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nightjar-run/nightjar/internal/devstack"
)

// What all tests share. Those that break a server start their own.
var (
	programs     devstack.Programs
	sharedDB     *devstack.Postgres
	sharedBroker *devstack.RabbitMQ
	binDir       string
)

var patience = flag.Duration("patience", 3*time.Minute, "how long to wait for a condition or a process")

func TestMain(m *testing.M) {
	if err := runAll(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runAll(m *testing.M) (err error) {
	ctx := context.Background()
	programs, err = devstack.Find(ctx, false)
	if err != nil {
		return err
	}
	binDir, err = os.MkdirTemp("", "nightjar-bin-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(binDir)
	var setup errgroup.Group
	setup.Go(build)
	setup.Go(func() (err error) { sharedDB, err = programs.StartPostgres(ctx, "max_connections=400"); return err })
	setup.Go(func() (err error) { sharedBroker, err = programs.StartRabbitMQ(ctx, 1, quickStats...); return err })
	if err := setup.Wait(); err != nil {
		return err
	}
	defer sharedDB.Close()
	defer sharedBroker.Close()
	if m.Run() != 0 {
		return fmt.Errorf("tests failed with %s and %s", programs.Initdb, programs.RabbitMQ)
	}
	return nil
}

// build gives the programs the race detector if the tests have it.
func build() error {
	args := []string{"build", "-o", binDir + "/"}
	info, _ := debug.ReadBuildInfo()
	if slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	command := exec.Command("go", append(args, "../cmd/...")...)
	command.Stderr = os.Stderr
	return command.Run()
}
