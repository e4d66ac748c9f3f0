package devstack

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// Postgres is a private server with the superuser postgres. Its commits are durable.
type Postgres struct {
	Port          int
	Password, Dir string
	// Bin is the folder with its programs, and User who they run as if not this process's own.
	Bin  string
	User *syscall.Credential

	settings []string
	process  *Process
}

// StartPostgres makes a cluster and starts it with the given name=value settings.
func (p Programs) StartPostgres(ctx context.Context, settings ...string) (*Postgres, error) {
	pg := &Postgres{Port: FreePort(), Password: rand.Text(), Bin: filepath.Dir(p.Initdb), settings: settings}
	err := pg.makeDir()
	if err == nil {
		err = pg.Tool(
			"initdb", "--pgdata=data", "--username=postgres", "--pwfile=password", "--auth=scram-sha-256",
			"--encoding=UTF8", "--no-locale", "--no-sync",
		)
	}
	return pg, pg.startOrClose(ctx, err)
}

// StartReplica starts a streaming replica of pg.
func (pg *Postgres) StartReplica(ctx context.Context) (*Postgres, error) {
	replica := &Postgres{Port: FreePort(), Password: pg.Password, Bin: pg.Bin, settings: pg.settings}
	err := replica.makeDir()
	if err == nil {
		err = replica.Tool(
			"pg_basebackup", "--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync",
			"--dbname="+pg.URL("postgres"),
		)
	}
	return replica, replica.startOrClose(ctx, err)
}

// StopReplicating cuts a replica off from its primary, so that it falls behind.
func (pg *Postgres) StopReplicating(ctx context.Context) error {
	for _, statement := range []string{"ALTER SYSTEM SET primary_conninfo = ''", "SELECT pg_reload_conf()"} {
		if err := pg.Exec(ctx, "postgres", statement); err != nil {
			return err
		}
	}
	return pg.process.Await(ctx, func(ctx context.Context) error {
		return pg.Exec(ctx, "postgres", "DO $$ BEGIN ASSERT NOT EXISTS (SELECT FROM pg_stat_wal_receiver); END $$")
	})
}

// FailOver crashes pg and puts its promoted replica in its place, on the same port. Whatever the replica had not
// received is lost.
func (pg *Postgres) FailOver(ctx context.Context, replica *Postgres) error {
	pg.Close()
	if err := replica.Exec(ctx, "postgres", "SELECT pg_promote()"); err != nil {
		return err
	}
	replica.process.Stop(syscall.SIGINT)
	pg.Dir = replica.Dir
	return pg.Start(ctx)
}

func (pg *Postgres) startOrClose(ctx context.Context, err error) error {
	if err == nil {
		err = pg.Start(ctx)
	}
	if err != nil {
		pg.Close()
	}
	return err
}

// makeDir makes the server's folder. Under root it belongs to nobody, and is in /tmp, which nobody can reach.
func (pg *Postgres) makeDir() (err error) {
	parent := ""
	uid := -1
	gid := -1
	if os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		if err != nil {
			return err
		}
		uid, _ = strconv.Atoi(nobody.Uid)
		gid, _ = strconv.Atoi(nobody.Gid)
		parent = "/tmp"
		pg.User = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)} //nolint:gosec // They are ids.
	}
	pg.Dir, err = os.MkdirTemp(parent, "nightjar-postgres-")
	if err != nil {
		return err
	}
	password := filepath.Join(pg.Dir, "password")
	return errors.Join(
		os.WriteFile(password, []byte(pg.Password), 0o600), os.Chown(password, uid, gid), os.Chown(pg.Dir, uid, gid),
	)
}

// Tool runs one of PostgreSQL's programs to its end.
func (pg *Postgres) Tool(name string, args ...string) error {
	tool, err := pg.launch(name, args...)
	if err != nil {
		return err
	}
	return tool.Wait()
}

func (pg *Postgres) launch(name string, args ...string) (*Process, error) {
	return Launch{
		Args: append([]string{filepath.Join(pg.Bin, name)}, args...), Env: []string{"LC_ALL=C"},
		Log: filepath.Join(pg.Dir, name+".log"), User: pg.User,
	}.Start()
}

// Start starts the server and waits until it takes connections.
func (pg *Postgres) Start(ctx context.Context) (err error) {
	args := []string{
		"-D", "data", "-p", strconv.Itoa(pg.Port), "-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories=",
	}
	for _, setting := range pg.settings {
		args = append(args, "-c", setting)
	}
	pg.process, err = pg.launch("postgres", args...)
	if err != nil {
		return err
	}
	return pg.process.Await(ctx, func(ctx context.Context) error { return pg.Exec(ctx, "postgres", "SELECT") })
}

// Crash stops the server without a checkpoint, so that it must recover when it starts again.
func (pg *Postgres) Crash() { pg.process.Stop(syscall.SIGQUIT) }

// Close stops the server and removes its data.
func (pg *Postgres) Close() {
	pg.Crash()
	_ = os.RemoveAll(pg.Dir) // It is a temporary folder.
}

// URL returns the superuser's URL for a database.
func (pg *Postgres) URL(database string) string {
	return fmt.Sprintf("postgres://postgres:%s@%s/%s", pg.Password, Address(pg.Port), database)
}

// Exec runs a script on a connection of its own.
func (pg *Postgres) Exec(ctx context.Context, database, script string) error {
	conn, err := pgx.Connect(ctx, pg.URL(database))
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, script)
	return errors.Join(err, conn.Close(ctx))
}
