package test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/nightjar-run/nightjar/internal/fake"
)

var (
	soakSeed    = flag.Uint64("seed", 1, "the seed of the random faults")
	soakFaults  = flag.Int("faults", 30, "how many random faults to cause")
	soakReports = flag.Int("reports", 3000, "how many reports the night has")
)

// chaos causes one fault at a time, while the mail server lets only so many mails through between two.
type chaos struct {
	*world
	random  *rand.Rand
	runner  *process
	workers []*process
	frozen  []*process

	mu        sync.Mutex
	allowance int
	opened    sync.Cond
	smtpFault func(fake.Step) string
}

func (c *chaos) script(s fake.Step) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.smtpFault != nil {
		if reply := c.smtpFault(s); reply != "" {
			c.smtpFault = nil
			return reply
		}
	}
	for s.Stage == fake.Dot && c.smtp.Count() >= c.allowance {
		c.opened.Wait()
	}
	return ""
}

func (c *chaos) allow(mails int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.allowance = mails
	c.opened.Broadcast()
}

func (c *chaos) breakSMTP() {
	stage := []fake.Stage{fake.Greeting, fake.Mail, fake.Rcpt, fake.Data, fake.Dot}[c.random.IntN(5)]
	reply := []string{"451 4.3.0 later", "554 5.7.1 no", "421 4.4.2 closing", fake.Drop}[c.random.IntN(4)]
	c.mu.Lock()
	defer c.mu.Unlock()
	c.smtpFault = func(s fake.Step) string { return map[fake.Stage]string{stage: reply}[s.Stage] }
}

// replace does something to a random worker and starts another in its place.
func (c *chaos) replace(fault func(*process)) func() {
	return func() {
		at := c.random.IntN(len(c.workers))
		fault(c.workers[at])
		c.workers[at] = c.start("delivery-worker")
	}
}

// freeze stops a worker, and wakes the one before it, whose lease has usually run out by then.
func (c *chaos) freeze(p *process) {
	for _, earlier := range c.frozen {
		earlier.wake().signal(sigterm)
	}
	p.freeze()
	c.frozen = []*process{p}
}

// failOverBehind promotes a replica that has missed the outcomes of a few mails.
func (c *chaos) failOverBehind() {
	c.failOver(func() {
		sent := c.smtp.Count()
		if sent+10 < *soakReports {
			c.allow(sent + 10)
			c.await("mail flows", func() bool { return c.smtp.Count() > sent })
		}
	})
}

func TestRandomFaults(t *testing.T) {
	w := worldWithOwnPostgres(t).withOwnBroker(1).items(*soakReports, "", "")
	w.config(
		mailTable + "lease = '2s'\nmax_attempts = 100\nconnections = 4" + sharedJobs(shortLease+"batch_size = 1000"),
	)
	node := w.broker.Nodes[0]
	database := w.through("NIGHTJAR_DATABASE_URL", w.pg.Port)
	broker := w.through("NIGHTJAR_AMQP_URL", node.Port)
	c := &chaos{world: w, random: rand.New(rand.NewPCG(*soakSeed, 0))}
	c.opened.L = &c.mu
	w.smtp.Script(c.script)
	defer c.allow(1 << 30)

	// A twentieth of the faults hit the runner, each after it has removed some more rows.
	counted := map[string]int{}
	rows := func() (n int) {
		w.must(w.db.QueryRow(t.Context(), "SELECT count(*) FROM items").Scan(&n))
		return n
	}
	c.runner = w.start("cleanup", "items")
	for range *soakFaults / 20 {
		before := rows()
		w.await("the runner gets on", func() bool { return c.runner.done() || rows() < before })
		if c.runner.done() {
			break
		} else if c.random.IntN(3) == 0 {
			counted["runner killed"]++
			c.runner.kill()
			c.runner = w.start("cleanup", "items")
		} else {
			counted["database connections cut"]++
			database.SetDown(false)
		}
	}
	c.runner.wait()
	w.run(0, "cleanup", "items")

	// The second job closes the mailing that both share, and is killed when it has written all of it.
	gate := w.gate("BEFORE DELETE ON nightjar.unmailed FOR EACH STATEMENT")
	closer := w.start("cleanup", "odd_items")
	gate.await()
	closer.kill()
	gate.abort()
	counted["runner killed"]++
	w.run(0, "cleanup", "odd_items")

	api := func(path string) func() {
		// It may be gone already.
		return func() { _, _ = node.API(t.Context(), http.MethodDelete, fmt.Sprintf(path, w.vhost), "") }
	}
	faults := []struct {
		name   string
		weight int
		cause  func()
	}{
		{"SMTP refusal or drop", 495, c.breakSMTP},
		{"worker killed", 130, c.replace((*process).kill)},
		{"worker stopped", 100, c.replace(func(p *process) { p.signal(sigterm) })},
		{"worker frozen", 40, c.replace(c.freeze)},
		{"database connections cut", 90, func() { database.SetDown(false) }},
		{"broker connections cut", 90, func() { broker.SetDown(false) }},
		{"queue purged", 15, api(workQueue + "/contents")},
		{"queue deleted", 10, api(workQueue)},
		{"queue unbound", 10, api("bindings/%s/e/nightjar/q/nightjar.deliveries/deliveries")},
		{"PostgreSQL crashed", 8, func() { w.pg.Crash(); w.must(w.pg.Start(t.Context())); w.db.Reset() }},
		{"PostgreSQL failed over", 5, c.failOverBehind},
		{"broker killed", 4, func() { node.Kill(); w.must(node.Start(t.Context())) }},
		{"broker wiped", 3, func() { node.Kill(); w.must(node.Wipe()); w.must(node.Start(t.Context())) }},
	}
	c.workers = []*process{w.worker(), w.worker(), w.worker()}
	left := *soakFaults - counted["runner killed"] - counted["database connections cut"]
	began := time.Now()
	for i := range left {
		// The fault strikes once mail flows again, and while more is under way.
		sent := w.smtp.Count()
		c.allow(max(sent+1, (i+1)**soakReports/(left+1)))
		w.await("mail flows", func() bool { return w.smtp.Count() > sent })
		pick := c.random.IntN(1000)
		for _, f := range faults {
			pick -= f.weight
			if pick < 0 {
				counted[f.name]++
				f.cause()
				break
			}
		}
	}
	c.allow(1 << 30)
	c.replace(c.freeze)()
	extra := w.judge(*soakReports)
	t.Logf("seed %d: %d reports in %s; %d extra copies against %+v; faults: %v",
		*soakSeed, *soakReports, time.Since(began).Round(time.Second), extra, w.latest().Reports, counted)
}
