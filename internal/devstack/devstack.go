// Package devstack runs private PostgreSQL and RabbitMQ servers for the demo, the tests and the benchmarks.
//
// They listen on free loopback ports, keep their data in a temporary folder and have random passwords. Each is tied
// to this process by a pipe, so none outlives it, however it ends.
package devstack

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/nightjar-run/nightjar/internal/backoff"
)

//go:embed get-servers.sh
var getServers string

// Programs says where the servers are installed. Mailpit may be empty.
type Programs struct{ Initdb, RabbitMQ, Epmd, Mailpit string }

// Find locates the servers, first installing any that are missing if install is set.
func Find(ctx context.Context, install bool) (Programs, error) {
	flag := "--find"
	if install {
		flag = ""
	}
	script := exec.CommandContext(ctx, "sh", "-c", getServers, "get-servers.sh", flag) //nolint:gosec // Our own script.
	script.Stdin, script.Stderr = os.Stdin, os.Stderr
	out, err := script.Output()
	if err != nil {
		return Programs{}, fmt.Errorf("getting the servers: %w", err)
	}
	paths := strings.Split(string(out), "\n")
	initdb, err := filepath.EvalSymlinks(paths[0])
	return Programs{initdb, paths[1], paths[2], paths[3]}, err
}

var handedOut sync.Map

// FreePort returns a loopback port that is free and lies below those that the kernel gives to outgoing connections,
// so it is still free when its server restarts.
func FreePort() int {
	for {
		port := 10_000 + rand.IntN(22_000) //nolint:gosec // Not a secret.
		if _, taken := handedOut.LoadOrStore(port, true); taken {
			continue
		}
		if l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", Address(port)); err == nil {
			_ = l.Close()
			return port
		}
	}
}

// Address returns the loopback address of a port.
func Address(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// Process is a child in a process group of its own.
type Process struct {
	cmd    *exec.Cmd
	log    string
	tether io.Closer
	ended  chan struct{}
}

// Launch describes a process to start.
type Launch struct {
	Args, Env []string
	// Log is the file for its output. It runs in that file's folder.
	Log  string
	User *syscall.Credential
}

// tethered runs its arguments, and kills their process group when standard input closes.
const tethered = `exec 3<&0; (read -r _ <&3; kill -KILL 0) & exec "$@" </dev/null 3<&-`

// Start starts the process.
func (l Launch) Start() (*Process, error) {
	log, err := os.OpenFile(l.Log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &Process{log: l.Log, ended: make(chan struct{})}
	args := append([]string{"-c", tethered, "sh"}, l.Args...)
	p.cmd = exec.CommandContext(context.Background(), "sh", args...) //nolint:gosec // Our own servers.
	p.cmd.Env = append(os.Environ(), l.Env...)
	p.cmd.Dir = filepath.Dir(l.Log)
	p.cmd.Stdout = log
	p.cmd.Stderr = log
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: l.User}
	p.tether, err = p.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // Wait and Await report how it ended.
		close(p.ended)
	}()
	return p, nil
}

// Wait waits for the process to end, and returns its output as an error unless it ended well.
func (p *Process) Wait() error {
	<-p.ended
	if !p.cmd.ProcessState.Success() {
		return p.failure(errors.New(p.cmd.ProcessState.String()))
	}
	return nil
}

func (p *Process) failure(cause error) error {
	output, _ := os.ReadFile(p.log)
	return fmt.Errorf(
		"%s: %w; its output ends:\n%s", filepath.Base(p.cmd.Args[4]), cause, output[max(0, len(output)-2000):],
	)
}

// Await waits until ready succeeds, for as long as the process lives.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	for {
		err := ready(ctx)
		select {
		case <-p.ended:
			return p.failure(errors.New("it ended while starting"))
		default:
		}
		if err == nil {
			return nil
		} else if !backoff.Sleep(ctx, 100*time.Millisecond) {
			return p.failure(err)
		}
	}
}

// Stop signals the process and waits for it. After half a minute, or at once for SIGKILL, its whole group is killed.
func (p *Process) Stop(signal syscall.Signal) {
	if p == nil {
		return
	}
	if signal != syscall.SIGKILL {
		_ = p.cmd.Process.Signal(signal) // It may have ended already.
		select {
		case <-p.ended:
		case <-time.After(30 * time.Second):
		}
	}
	_ = p.tether.Close()
	<-p.ended
}

// Listening returns a check that something accepts connections on the port.
func Listening(port int) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", Address(port))
		if err != nil {
			return err
		}
		return conn.Close()
	}
}
