package main

import (
	"bytes"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nightjar-run/nightjar/internal/devstack"
	"github.com/nightjar-run/nightjar/internal/fake"
)

const nightjar = "Nightjar"

// rig is the servers, and what has been measured on them.
type rig struct {
	pg        *devstack.Postgres
	broker    *devstack.RabbitMQ
	dir       string
	templates map[string]bool
	trials    int
	results   []*result
}

func newRig() *rig {
	programs := must(devstack.Find(ctx, true))
	r := &rig{dir: must(os.MkdirTemp("", "nightjar-bench-")), templates: map[string]bool{}}
	r.pg = must(programs.StartPostgres(ctx, "shared_buffers=2GB", "max_wal_size=16GB", "max_connections=200"))
	r.broker = must(programs.StartRabbitMQ(ctx, 1))
	return r
}

func (r *rig) close() {
	r.broker.Close()
	r.pg.Close()
	_ = os.RemoveAll(r.dir)
}

// trial is one turn: a database, a virtual host, a mail server and a folder of its own.
type trial struct {
	*rig
	name, dir string
	db        *pgxpool.Pool
	smtp      *fake.SMTP
	env       map[string]string
	children  []*child
}

func (r *rig) trial(template string, roundTrip time.Duration) *trial {
	r.trials++
	t := &trial{rig: r, name: fmt.Sprint("trial", r.trials), smtp: &fake.SMTP{Discard: true, RoundTrip: roundTrip}}
	t.dir = must(os.MkdirTemp(r.dir, ""))
	check(r.pg.Exec(ctx, "postgres", "CREATE DATABASE "+t.name+" STRATEGY file_copy TEMPLATE "+template))
	check(r.broker.AddVhost(ctx, t.name))
	check(t.smtp.Start())
	t.db = must(pgxpool.New(ctx, r.pg.URL(t.name)))
	t.env = map[string]string{
		"NIGHTJAR_DATABASE_URL": r.pg.URL(t.name), "NIGHTJAR_AMQP_URL": r.broker.URL(t.name),
		"NIGHTJAR_MAIL_URL": "smtp://" + t.smtp.Address(),
	}
	return t
}

func (t *trial) release() {
	for _, c := range t.children {
		_ = c.Process.Kill()
		_ = c.Wait()
	}
	t.db.Close()
	t.smtp.Close()
	must(t.broker.Nodes[0].API(ctx, http.MethodDelete, "vhosts/"+t.name, ""))
}

func (t *trial) close() {
	t.release()
	check(t.pg.Exec(ctx, "postgres", "DROP DATABASE "+t.name+" WITH (FORCE)"))
}

// template builds a database once, for trials to copy.
func (r *rig) template(name, from string, build func(*trial)) string {
	if !r.templates[name] {
		t := r.trial(from, 0)
		build(t)
		t.sql("VACUUM (FREEZE, ANALYZE)")
		t.release()
		check(r.pg.Exec(ctx, "postgres", "ALTER DATABASE "+t.name+" RENAME TO "+name))
		r.templates[name] = true
	}
	return name
}

func (t *trial) sql(script string) { must(t.db.Exec(ctx, script)) }

func (t *trial) number(query string) (n float64) {
	check(t.db.QueryRow(ctx, query).Scan(&n))
	return n
}

func (t *trial) expect(query string, want int) {
	if got := t.number(query); got != float64(want) {
		log.Panicf("%s gives %v, want %d", query, got, want)
	}
}

// began is when both kinds of job are scheduled, so that they keep one date through a run and are not overdue.
var began = time.Now().UTC()

func (t *trial) config(text string) {
	text = strings.ReplaceAll(
		text, "SCHEDULE", fmt.Sprintf("schedule = '%d %d * * *'\ndeadline = '6h'", began.Minute(), began.Hour()),
	)
	check(os.WriteFile(filepath.Join(t.dir, "nightjar.toml"), []byte(text), 0o600))
}

// child is a program under test.
type child struct {
	*exec.Cmd
	output bytes.Buffer
}

// start starts one of Nightjar's programs or, for "peer", this one.
func (t *trial) start(program string, args ...string) *child {
	c := &child{Cmd: exec.Command(filepath.Join(must(filepath.Abs(*binDir)), program), args...)}
	if program == "peer" {
		c.Cmd = exec.Command(must(os.Executable()), append([]string{"peer"}, args...)...)
	}
	c.Dir = t.dir
	c.Stdout = &c.output
	c.Stderr = &c.output
	for name, value := range t.env {
		c.Env = append(c.Env, name+"="+value)
	}
	check(c.Start())
	t.children = append(t.children, c)
	return c
}

// run returns the seconds that a program takes to end with the given code.
func (t *trial) run(code int, program string, args ...string) float64 {
	started := time.Now()
	t.start(program, args...).end(code)
	return time.Since(started).Seconds()
}

func (c *child) end(code int) {
	_ = c.Wait()
	if c.ProcessState.ExitCode() != code {
		log.Panicf("%s: %s\n%s", c.Args, c.ProcessState, &c.output)
	}
}

func (c *child) stop() {
	check(c.Process.Signal(syscall.SIGTERM))
	c.end(0)
}

var highWater = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// watchMemory returns a way to get the most megabytes that the program has held. It needs Linux, where a child's own
// resource usage would include that of this process.
func (c *child) watchMemory() (peak func() float64) {
	kilobytes := 0
	done := make(chan struct{})
	result := make(chan int)
	go func() {
		for {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.Process.Pid))
			if match := highWater.FindSubmatch(status); match != nil {
				kilobytes = must(strconv.Atoi(string(match[1])))
			}
			select {
			case <-done:
				result <- kilobytes
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
	}()
	return func() float64 { close(done); return float64(<-result) / 1000 }
}

// awaitCount waits until count reaches n, and returns when it did.
func awaitCount(count func() int, n int) time.Time {
	for last, moved := 0, time.Now(); count() < n; time.Sleep(2 * time.Millisecond) {
		if count() > last {
			last = count()
			moved = time.Now()
		} else if time.Since(moved) > 5*time.Minute {
			log.Panicf("stuck at %d of %d", last, n)
		}
	}
	return time.Now()
}

// rate returns the mails a second from the first to the nth, so that no contender's start-up counts.
func rate(count func() int, n int) float64 {
	first := awaitCount(count, 1)
	return float64(n) / awaitCount(count, n).Sub(first).Seconds()
}

// checkCount stops the senders and makes sure that exactly n mails arrived.
func (t *trial) checkCount(n int) {
	for _, c := range t.children {
		_ = c.Process.Kill()
	}
	if got := t.smtp.Count(); got != n {
		log.Panicf("%d mails arrived, want %d", got, n)
	}
}
