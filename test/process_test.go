package test

import (
	"bytes"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"
)

// process is one of Nightjar's programs, running or ended.
type process struct {
	w              *world
	cmd            *exec.Cmd
	stdout, stderr buffer
	ended          chan struct{}
}

type buffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// start runs a program in the world's folder, with an environment as bare as cron's.
func (w *world) start(program string, args ...string) *process {
	w.Helper()
	return w.startCommand(exec.Command(filepath.Join(binDir, program), args...), false)
}

// startCommand is start for a command that may write to a terminal. All that it writes there counts as stdout.
func (w *world) startCommand(command *exec.Cmd, onTerminal bool) *process {
	w.Helper()
	p := &process{w: w, cmd: command, ended: make(chan struct{})}
	p.cmd.Dir = w.dir
	p.cmd.Stdout = &p.stdout
	p.cmd.Stderr = &p.stderr
	if onTerminal {
		screen, terminal, err := pty.Open()
		w.must(err)
		defer terminal.Close()
		w.Cleanup(func() { screen.Close() })
		p.cmd.Stdout = terminal
		p.cmd.Stderr = terminal
		go func() { _, _ = io.Copy(&p.stdout, screen) }()
	}
	for name, value := range w.env {
		p.cmd.Env = append(p.cmd.Env, name+"="+value)
	}
	w.must(p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.ended)
	}()
	w.processes = append(w.processes, p)
	return p
}

// run runs a program to its end and checks its exit code.
func (w *world) run(code int, program string, args ...string) *process {
	w.Helper()
	return w.start(program, args...).exits(code)
}

func (p *process) output() string { return p.stdout.String() + p.stderr.String() }

func (p *process) wait() int {
	p.w.Helper()
	select {
	case <-p.ended:
	case <-time.After(*patience):
		p.signal(syscall.SIGQUIT)
		<-p.ended
		p.w.Fatalf("%s did not end:\n%s", p.cmd.Args, p.output())
	}
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) exits(code int) *process {
	p.w.Helper()
	if p.wait() != code {
		p.w.Fatalf("%s exited with %d, want %d:\n%s", p.cmd.Args, p.wait(), code, p.output())
	}
	return p
}

func (p *process) signal(s syscall.Signal) *process {
	_ = p.cmd.Process.Signal(s) // It may have ended.
	return p
}

func (p *process) kill() { p.signal(syscall.SIGKILL).wait() }

// freeze stops the process and waits until all its threads stand still, which is some time after the signal.
func (p *process) freeze() {
	p.w.Helper()
	p.signal(syscall.SIGSTOP)
	p.w.await("the process is frozen", func() bool {
		pid, _ := syscall.Wait4(p.cmd.Process.Pid, nil, syscall.WUNTRACED|syscall.WNOHANG, nil)
		return pid > 0
	})
}

func (p *process) wake() *process { return p.signal(syscall.SIGCONT) }

// stop ends the process as a service manager would, which must go well.
func (p *process) stop() {
	p.w.Helper()
	p.signal(syscall.SIGTERM).exits(0)
}

func (p *process) awaitLog(event string) *process {
	p.w.Helper()
	p.w.await(event+" is logged", func() bool { return strings.Contains(p.stderr.String(), event) })
	return p
}

// worker starts a delivery-worker and waits until it is up.
func (w *world) worker(args ...string) *process {
	w.Helper()
	return w.start("delivery-worker", args...).awaitLog("worker_started")
}

// logs returns what every process has written to stderr.
func (w *world) logs() string {
	var all strings.Builder
	for _, p := range w.processes {
		all.WriteString(p.stderr.String())
	}
	return all.String()
}

// stopAll ends what is left, and holds every test to the rules for logs: no race, no panic and nothing private.
func (w *world) stopAll() {
	for _, p := range w.processes {
		p.kill()
	}
	logs := w.logs()
	if w.Failed() {
		w.Logf("logs:\n%s", logs[max(0, len(logs)-6000):])
	}
	w.lacks(
		logs, "DATA RACE", "panic:", "mail-password", w.pg.Password, sharedBroker.Password, "@customer.example",
		"-item-", "ch_", "sk_test",
	)
}

const sigterm = syscall.SIGTERM

func (p *process) done() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}
