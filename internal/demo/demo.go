// Package demo runs one night of the example with the real programs, on servers that it starts and removes.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	example "github.com/nightjar-run/nightjar/examples/demo"
	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/broker"
	"github.com/nightjar-run/nightjar/internal/clock"
	"github.com/nightjar-run/nightjar/internal/devstack"
	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/fake"
	"github.com/nightjar-run/nightjar/internal/httpserver"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Command is `nightjar demo`.
type Command struct{}

// demo is the servers and processes of one showing.
type demo struct {
	dir      string
	postgres *devstack.Postgres
	rabbitmq *devstack.RabbitMQ
	smtp     *fake.SMTP
	children []*devstack.Process
	env      []string
}

// Run stays up until it is interrupted if a person is watching, and otherwise ends after the night.
func (*Command) Run(ctx context.Context) error {
	// The demo must never reach a real database, provider or pager through the caller's settings.
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "NIGHTJAR_") && name != "NIGHTJAR_SERVERS" || strings.HasPrefix(name, "PG") {
			_ = os.Unsetenv(name) // It is a valid name.
		}
	}
	programs, err := devstack.Find(ctx, true)
	if err != nil {
		return err
	}
	d := new(demo)
	d.dir, err = os.MkdirTemp("", "nightjar-demo-")
	if err != nil {
		return err
	}
	defer d.close()
	watched := app.IsTerminal(os.Stdout)
	err = d.show(ctx, programs, watched)
	if ctx.Err() != nil {
		return nil
	} else if err != nil || !watched {
		return err
	}
	fmt.Println("\nPress Ctrl-C to stop everything.")
	<-ctx.Done()
	fmt.Printf("\nStopping. The config and the logs stay in %s.\n", d.dir)
	return nil
}

func (d *demo) show(ctx context.Context, programs devstack.Programs, watched bool) error {
	fmt.Println("Starting a private PostgreSQL and RabbitMQ...")
	var starting errgroup.Group
	starting.Go(func() (err error) { d.postgres, err = programs.StartPostgres(ctx); return err })
	starting.Go(func() (err error) { d.rabbitmq, err = programs.StartRabbitMQ(ctx, 1); return err })
	if err := starting.Wait(); err != nil {
		return err
	}
	// Mailpit's inbox would be gone before anyone looked, unless the demo stays up.
	if !watched {
		programs.Mailpit = ""
	}
	inbox, err := d.startMail(ctx, programs.Mailpit)
	if err != nil {
		return err
	}
	token := httpserver.NewToken()
	d.env = []string{
		postgres.URLSetting + "=" + d.postgres.URL("postgres"), broker.URLSetting + "=" + d.rabbitmq.URL("/"),
		mail.URLSetting + "=smtp://" + d.smtp.Address(),
		httpserver.AdminTokenSetting + "=" + string(token),
	}
	dashboard := devstack.FreePort()
	if err := d.runJobs(ctx, dashboard); err != nil {
		return err
	}
	fmt.Printf("\nInbox      %s\n", inbox)
	fmt.Printf("Dashboard  %s\n", token.Link("http://"+devstack.Address(dashboard)))
	fmt.Printf("RabbitMQ   %s (user nightjar, password %s)\n", d.rabbitmq.Nodes[0].UI(), d.rabbitmq.Password)
	fmt.Printf("Files      %s has the config and the logs\n", d.dir)
	if !watched {
		fmt.Println("\nThe servers stop now, since this is no terminal. The inbox stays.")
		return nil
	}
	fmt.Println("\nThe dashboard has a held run, a failed report and three differences for you to settle.")
	fmt.Printf("To try the commands in another shell: cd %s && . ./env\n", d.dir)
	self, err := clock.Sibling("nightjar")
	exports := "export '" + strings.Join(d.env, "' '") + "' PATH='" + filepath.Dir(self) + "':\"$PATH\"\n"
	return errors.Join(err, os.WriteFile(filepath.Join(d.dir, "env"), []byte(exports), 0o600))
}

func (d *demo) runJobs(ctx context.Context, dashboard int) error {
	conn, err := pgx.Connect(ctx, d.postgres.URL("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if err := d.load(ctx, conn); err != nil {
		return err
	}
	if err := d.run(ctx, "nightjar", "migrate"); err != nil {
		return err
	}
	fmt.Println("\nStarting two delivery workers and the dashboard...")
	for range 2 {
		port := devstack.FreePort()
		if err := d.start(ctx, port, "delivery-worker", "--listen", devstack.Address(port)); err != nil {
			return err
		}
	}
	serve := []string{"serve", "--listen", devstack.Address(dashboard), "--rabbitmq-ui", d.rabbitmq.Nodes[0].UI()}
	if err := d.start(ctx, dashboard, "nightjar", serve...); err != nil {
		return err
	}
	if err := errors.Join(d.run(ctx, "cleanup", "previews"), d.run(ctx, "reconcile", "payments")); err != nil {
		return err
	}
	err = d.children[len(d.children)-1].Await(ctx, func(ctx context.Context) error {
		unfinished, err := run.In(conn).JobsUnfinished(ctx)
		if len(unfinished) > 0 {
			return fmt.Errorf("%s has not finished", unfinished[0])
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := d.hold(ctx); err != nil {
		return err
	}
	return errors.Join(d.run(ctx, "nightjar", "status"), d.run(ctx, "nightjar", "differences"), d.undo(ctx, conn))
}

// hold launches the job whose rule matches too much, and expects the guard to stop it.
func (d *demo) hold(ctx context.Context) error {
	err := d.run(ctx, "cleanup", "exports")
	if ended, ok := errors.AsType[*exec.ExitError](err); ok && exit.Code(ended.ExitCode()).Kind() == failure.Hold {
		return nil
	}
	return cmp.Or(err, errors.New("the guard has not held the exports"))
}

// undo gives one account its previews back, and lets the job go on.
func (d *demo) undo(ctx context.Context, conn *pgx.Conn) error {
	night, err := run.In(conn).Newest(ctx, "previews")
	if err != nil {
		return err
	}
	fmt.Println("\nAccount 7 still needs its previews, so they are put back and pinned.")
	if err := d.run(ctx, "nightjar", "runs", "restore", night.Key, "--account", "7"); err != nil {
		return err
	}
	if _, err := conn.Exec(ctx, "UPDATE previews SET pinned = true WHERE account_id = 7"); err != nil {
		return err
	}
	return d.run(ctx, "nightjar", "runs", "resume", "previews")
}

// load fills the database, and writes the provider's file and the config, with the jobs scheduled for just now.
func (d *demo) load(ctx context.Context, conn *pgx.Conn) error {
	now := time.Now().UTC()
	if _, err := conn.Exec(ctx, example.Schema); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(d.dir, "settlements-"+now.AddDate(0, 0, -1).Format(time.DateOnly)+".csv"))
	if err != nil {
		return err
	}
	_, err = conn.PgConn().CopyTo(ctx, file, "COPY settlements TO STDOUT (FORMAT csv, HEADER)")
	// Jobs that are due together share a summary, which would wait for the held one.
	daily := func(t time.Time) string { return fmt.Sprintf("%d %d * * *", t.Minute(), t.Hour()) }
	config := strings.NewReplacer(
		"0 1 * * *", daily(now.Add(-time.Minute)), "0 2 * * *", daily(now), "0 3 * * *", daily(now),
	).Replace(example.Config)
	return errors.Join(err, file.Close(), os.WriteFile(filepath.Join(d.dir, "nightjar.toml"), []byte(config), 0o600))
}

// run shows a command and its result.
func (d *demo) run(ctx context.Context, name string, args ...string) error {
	program, err := clock.Sibling(name)
	if err != nil {
		return err
	}
	fmt.Printf("\n$ %s %s\n", name, strings.Join(args, " "))
	command := exec.CommandContext(ctx, program, args...) //nolint:gosec // Our own program.
	command.Dir = d.dir
	command.Env = append(os.Environ(), d.env...)
	command.Stdout = os.Stdout
	command.Stderr = os.Stderr
	return command.Run()
}

// start starts a program in the background and waits until it listens on the port.
func (d *demo) start(ctx context.Context, port int, program string, args ...string) (err error) {
	if !filepath.IsAbs(program) {
		program, err = clock.Sibling(program)
		if err != nil {
			return err
		}
	}
	child, err := devstack.Launch{
		Args: append([]string{program}, args...), Env: d.env, Log: filepath.Join(d.dir, filepath.Base(program)+".log"),
	}.Start()
	if err != nil {
		return err
	}
	d.children = append(d.children, child)
	return child.Await(ctx, devstack.Listening(port))
}

func (d *demo) close() {
	for _, child := range slices.Backward(d.children) {
		child.Stop(syscall.SIGTERM)
	}
	if d.smtp != nil {
		d.smtp.Close()
	}
	if d.rabbitmq != nil {
		d.rabbitmq.Close()
	}
	if d.postgres != nil {
		d.postgres.Close()
	}
}
