package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nightjar-run/nightjar/internal/devstack"
)

const (
	usual = 100_000
	// few reports are enough where the network, or a slow contender, sets the pace.
	few = 3200

	loopbackWork = "100,000 reports, loopback, 32 connections"
	distantWork  = "Reports at a 20 ms round trip, 32 connections"
)

// shape is a table of items, half of which have expired, spread evenly over the table and the accounts.
type shape struct {
	name           string
	accounts, rows int
	// key and keyValue default to a bigint.
	key, keyValue string
	noIndex       bool
}

func usualShape(accounts int) shape {
	return shape{name: fmt.Sprint("items_", accounts), accounts: accounts, rows: 20 * accounts}
}

func (r *rig) items(s shape) string {
	return r.template(s.name, "template0", func(t *trial) {
		t.sql(fmt.Sprintf(`
			CREATE TABLE accounts (id bigint PRIMARY KEY, email text NOT NULL);
			INSERT INTO accounts SELECT n, 'owner' || n || '@example.com' FROM generate_series(0, %[1]d - 1) n;
			CREATE TABLE items AS SELECT %[3]s AS id, n / 2 * 7919 %% %[1]d AS account_id,
				'feature-branch-preview-' || n AS name,
				now() + (n %% 2 * 60 - 40) * interval '1 day' + n * interval '1 ms' AS expires_at
					FROM generate_series(0::bigint, %[2]d - 1) n;
			SET maintenance_work_mem = '1GB'; ALTER TABLE items ADD PRIMARY KEY (%[4]s)`, s.accounts, s.rows,
			cmp.Or(s.keyValue, "n"), cmp.Or(s.key, "id")))
		if !s.noIndex {
			t.sql("CREATE INDEX ON items (expires_at)")
		}
		t.run(0, "nightjar", "migrate")
		t.run(0, "peer", "migrate")
	})
}

// configure writes the job. Half the table goes, so the guard is set just above that and still does its counting.
func (t *trial) configure(connections int, mailSettings, jobSettings string) {
	t.env["CONNECTIONS"] = fmt.Sprint(connections)
	t.config(fmt.Sprintf(`[mail]
		from = %q
		connections = %d
		%s
		[cleanup.items]
		SCHEDULE
		table = "items"
		where = "expires_at < @cutoff"
		account = "account_id"
		label = "name"
		recipients = "SELECT id AS account, email FROM accounts"
		max_percent = 60
		%s`, sender, connections, mailSettings, jobSettings))
}

// queued is a database in which each contender has the same reports waiting in PostgreSQL. Nightjar's are still in its
// outbox, so its time includes publishing them.
func (r *rig) queued(reports int) string {
	return r.template(fmt.Sprint("queued_", reports), r.items(usualShape(reports)), func(t *trial) {
		t.configure(1, "", "")
		t.env["NIGHTJAR_AMQP_URL"] = "amqp://" + devstack.Address(devstack.FreePort())
		t.run(4, "cleanup", "items")
		t.run(0, "peer", "fill")
		t.sql("DROP TABLE items")
	})
}

func (r *rig) sendRate(contender string, reports, workers, connections int, roundTrip time.Duration) float64 {
	t := r.trial(r.queued(reports), roundTrip)
	defer t.close()
	t.configure(connections, "", "")
	for range workers {
		if contender == nightjar {
			t.start("delivery-worker")
		} else {
			t.start("peer", contender)
		}
	}
	defer t.checkCount(reports)
	return rate(t.smtp.Count, reports)
}

var senders = []string{nightjar, riverNetSMTP, riverGoMail, riverOurs, watermillNetSMTP}

func (r *rig) send() {
	interleave(senders, func(contender string) {
		reports := usual
		if contender == watermillNetSMTP {
			reports = few
		}
		r.note(loopbackWork, contender, "mails/s", r.sendRate(contender, reports, 1, 32, 0))
	})
}

func (r *rig) distant() {
	interleave(senders, func(contender string) {
		r.note(distantWork, contender, "mails/s", r.sendRate(contender, few, 1, 32, 20*time.Millisecond))
	})
}

func (r *rig) fleet() {
	workers := map[string]int{"1 worker": 1, "4 workers": 4}
	interleave([]string{"1 worker", "4 workers"}, func(contender string) {
		r.note(
			"8 connections a worker, 20 ms", contender, "mails/s",
			r.sendRate(nightjar, few, workers[contender], 8, 20*time.Millisecond),
		)
	})
}

// night has the senders running from the start, as they would be. The rows are removed and the reports queued when
// the transaction that holds the reports has committed.
func (r *rig) night() {
	const loop = "DELETE loop + River"
	interleave([]string{nightjar, loop}, func(contender string) {
		t := r.trial(r.items(usualShape(usual)), 0)
		defer t.close()
		t.configure(32, "", "")
		commands := map[string][2][]string{
			nightjar: {{"delivery-worker"}, {"cleanup", "items"}},
			loop:     {{"peer", riverNetSMTP}, {"peer", "cleanup"}},
		}[contender]
		t.start(commands[0][0], commands[0][1:]...)
		started := time.Now()
		queued := t.run(0, commands[1][0], commands[1][1:]...)
		whole := awaitCount(t.smtp.Count, usual).Sub(started).Seconds()
		t.checkCount(usual)
		t.expect("SELECT count(*) FROM items", 10*usual)
		if contender == nightjar {
			queued = t.number(
				fmt.Sprintf(
					"SELECT date_part('epoch', finalized_at) - %d / 1e6 FROM nightjar.runs", started.UnixMicro(),
				),
			)
		}
		r.note("Remove 1M of 2M rows, 100,000 reports queued", contender, "s", queued)
		r.note("The whole night, until the last mail", contender, "s", whole)
	})
}
