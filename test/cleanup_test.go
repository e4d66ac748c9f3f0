package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nightjar-run/nightjar/internal/fake"
	"github.com/nightjar-run/nightjar/internal/monitor"
)

const operators = `operators = ["ops@example.com"]`

func TestEveryAccountGetsExactlyItsOwnReport(t *testing.T) {
	w := newWorld(t).withBroker().items(2000, operators, "batch_size = 1000")
	first := w.worker()
	second := w.worker()
	w.run(0, "cleanup", "items")
	w.judgeExact(2000)
	equal(w, "reports", w.latest().Reports, monitor.Reports{Expected: 2001, Sent: 2001})
	w.contains(w.only("ops@example.com").text, "14000 rows removed", "Accounts: 2000")
	w.contains(w.only(owner(3)).text, "3-item-1\r\n  - 3-item-2\r\n  - 3-item-3")
	w.await("the management UI names the processes", func() bool {
		return strings.Count(w.queueAPI("GET", "consumers/%s", ""), `"consumer_tag":"delivery-worker@`) == 2 &&
			strings.Contains(w.queueAPI("GET", "vhosts/%s/connections", ""), fmt.Sprintf(":%d/", first.cmd.Process.Pid))
	})

	// The same date again removes and sends nothing, even with newly expired rows.
	w.sql("UPDATE items SET pinned = false")
	w.run(0, "cleanup", "items")
	w.run(0, "clock")
	first.stop()
	second.stop()
	w.expect("SELECT count(*) FROM items", "4000")
	equal(w, "mails", w.smtp.Count(), 2001)
	equal(w, "finished events", strings.Count(w.logs(), `"event":"finished"`), 1)
	w.contains(
		w.logs(), `"removed":14000,"expected":2001,"delivered":2001,"trigger_lag_seconds"`,
		`"event":"cleanup_finished"`, `"event":"report_sent"`,
	)
	w.expect("SELECT sum(length(input)), (SELECT count(*) FROM nightjar.recipients) FROM nightjar.pages", "0 0")
}

func TestTenRacingLaunchesGiveOneOwner(t *testing.T) {
	w := newWorld(t).items(20, "", `lease = "5m"`)
	gate := w.gate("BEFORE DELETE ON items FOR EACH STATEMENT")
	var launches []*process
	for range 10 {
		launches = append(launches, w.start("cleanup", "items"))
	}
	w.await("nine give way", func() bool { return strings.Count(w.logs(), "already_claimed") == 9 })
	gate.open()
	for _, launch := range launches {
		launch.exits(0)
	}
	equal(w, "owners", strings.Count(w.logs(), `"event":"started"`), 1)
	equal(w, "runs", len(w.runs()), 1)
	w.judgeExact(20)
}

func TestZeroRowsGiveAFinishedRunAndTheEmptySummary(t *testing.T) {
	w := newWorld(t).items(0, operators, "")
	w.contains(w.run(0, "cleanup", "items").stdout.String(), "finished")
	w.contains(w.only("ops@example.com").subject, "0 rows removed")
	equal(w, "mails", w.smtp.Count(), 1)
}

func TestAStopRightAfterTheClaimIsResumedByTheClock(t *testing.T) {
	w := newWorld(t).items(20, "", "")
	w.contains(w.run(4, "cleanup", "items", "--budget", "0s").output(), `"event":"started"`, "budget")
	equal(w, "state", w.latest().State, "open")
	w.run(4, "clock", "--budget", "0s")
	w.run(0, "clock")
	w.judgeExact(20)
}

func TestAnyPrimaryKey(t *testing.T) {
	for name, c := range map[string]struct{ table, columns, key string }{
		"uuid": {"things", "id uuid PRIMARY KEY", "gen_random_uuid()"},
		"text": {
			"things", "id text PRIMARY KEY",
			`CASE n WHEN 2 THEN 'NULL' WHEN 4 THEN '' ELSE n || ' "a\b", {é}' || chr(10) END`,
		},
		"char":  {"things", "id char(5) PRIMARY KEY", "n"},
		"bytea": {"things", "id bytea PRIMARY KEY", "sha256(n::text::bytea)"},
		"float": {"things", "id float8 PRIMARY KEY", "n / 7.0"},
		"array": {"things", "id int[] PRIMARY KEY", "ARRAY[n, 1]"},
		"composite": {
			`"My App"."Some.Things"`, `"Order" int, at timestamptz, PRIMARY KEY (at, "Order")`,
			"n % 3, now() + n / 3 * interval '1.000001 s'",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.sql(fmt.Sprintf(`CREATE SCHEMA "My App"; ALTER DATABASE %s SET extra_float_digits = -5;
				CREATE TABLE %s (%s, n int, expires date);
				INSERT INTO %[2]s SELECT %[4]s, n, current_date + CASE WHEN n %% 2 = 0 THEN -9 ELSE 9 END
					FROM generate_series(1, 30) n`,
				w.name, c.table, c.columns, c.key))
			w.config(
				fmt.Sprintf(
					"[cleanup.things]\nschedule = 'RECENTLY'\ntable = '%s'\n"+
						"where = 'expires < @cutoff -- a comment'\nbatch_size = 4",
					c.table,
				),
			)
			w.run(0, "cleanup", "things")
			w.expect("SELECT count(*), bool_and(n % 2 = 1) FROM "+c.table, "15 t")
			equal(w, "removed", w.latest().Removed, 15)
		})
	}
}

func TestTheGuardHoldsUntilAnOperatorDecides(t *testing.T) {
	for _, decision := range []string{"resume", "cancel"} {
		t.Run(decision, func(t *testing.T) {
			w := newWorld(t).items(20, operators, "max_percent = 25")
			key := "items:" + day(-1)
			w.contains(
				w.run(3, "cleanup", "items", "--date", day(-1)).output(), "126 of 166 rows",
				"nightjar runs resume "+key,
			)
			w.run(3, "cleanup", "items") // It blocks later dates.
			w.run(3, "clock")
			w.run(2, "nightjar", "runs", "retry", key)
			w.expect("SELECT count(*), (SELECT count(*) FROM nightjar.runs) FROM items", "166 1")
			w.contains(w.awaitAlerts("run_held run_missing"), "max_percent = 25")

			// Only the count that was shown is approved.
			w.sql("INSERT INTO items VALUES (9999, 1, 'late', false, '2020-01-01')")
			if decision == "resume" {
				w.contains(w.run(3, "nightjar", "runs", decision, key).output(), "the 126 that were approved")
				w.expect("DELETE FROM items WHERE id = 9999 RETURNING name", "late")
			}
			w.run(0, "nightjar", "runs", decision, key)
			w.awaitAlerts("run_missing")
			if decision == "cancel" {
				equal(w, "state", w.latest().State, "cancelled")
				w.expect("SELECT count(*) FROM items", "167")
				w.contains(w.only("ops@example.com").subject, "cancelled, 0 rows removed")
				return
			}
			w.judgeExact(20)
		})
	}
}

func TestLabelsKeepTheirOrderWhenPagesOvertakeEachOther(t *testing.T) {
	w := newWorld(t).items(1, "", "batch_size = 1\nworkers = 2")
	gate := w.gate("BEFORE DELETE ON items FOR EACH ROW WHEN (OLD.name = '1-item-1')")
	runner := w.start("cleanup", "items")
	w.awaitSQL("NOT EXISTS (SELECT FROM items WHERE name = '1-item-2')")
	gate.open()
	runner.exits(0)
	w.contains(w.only(owner(1)).text, "1-item-1\r\n  - 1-item-2")
}

func TestACancelReportsWhatWasRemoved(t *testing.T) {
	w := newWorld(t).items(20, "", "batch_size = 20\nworkers = 1\nlease = '5m'")
	gate := w.gate("BEFORE DELETE ON items FOR EACH ROW WHEN (OLD.name LIKE '%-2')")
	runner := w.start("cleanup", "items")
	gate.await()
	w.run(0, "nightjar", "runs", "cancel", "items:"+day(0))
	gate.open()
	runner.exits(0)
	r := w.latest()
	equal(w, "ending", fmt.Sprint(r.State, " ", r.Removed, " ", r.Reports.Sent), "cancelled 20 20")
	w.expect("SELECT count(*) FROM items", "146")
	w.contains(w.only(owner(5)).subject, "1 item removed")
}

func TestAChangedRuleHoldsTheRunAndPlansAnew(t *testing.T) {
	w := newWorld(t).items(20, "", "batch_size = 20\npause = '1h'")
	runner := w.start("cleanup", "items")
	w.awaitSQL("(SELECT count(*) FROM items) = 146")
	runner.signal(sigterm).exits(4)
	w.must(os.Rename(filepath.Join(w.dir, "nightjar.toml"), filepath.Join(w.dir, "old.toml")))
	w.config(
		mailTable + strings.Replace(itemsJob, "NOT pinned", "NOT pinned AND account_id <> 5", 1) + "max_percent = 25",
	)
	w.contains(w.run(3, "cleanup", "items").output(), "rule changed")
	w.contains(w.run(3, "nightjar", "runs", "resume", "items:"+day(0)).output(), "101 of 146 rows")
	w.contains(w.run(2, "cleanup", "items", "--config", "old.toml").output(), "newer version")
	w.expect("SELECT count(*) FROM items", "146")
	w.run(0, "nightjar", "runs", "resume", "items:"+day(0))
	w.expect("SELECT count(*) FROM items", "45")
	equal(w, "candidates", w.latest().Counts["candidates"], 121)
	w.contains(w.only(owner(5)).subject, "1 item removed")
	w.checkReport(12, w.only(owner(12)))
}

func TestTheRunnerDeliversByItselfUntilABrokerIsAdded(t *testing.T) {
	w := newWorld(t).items(200, "connections = 1", "")
	w.smtp.Script(func(s fake.Step) string {
		if w.smtp.Count() >= 50 && (s.Stage == fake.Mail || s.Stage == fake.Greeting) {
			return "421 4.3.2 going down"
		}
		return ""
	})
	w.contains(w.run(4, "cleanup", "items").output(), "sending is paused")
	equal(w, "state", w.latest().State, "delivering")
	w.smtp.Script(nil)
	w.withBroker().run(0, "delivery-worker", "--until-idle")
	w.judgeExact(200)
	w.expect("SELECT count(*) FROM nightjar.outbox", "0")
}

func TestLabelsAndNamesStayText(t *testing.T) {
	w := newWorld(t).items(1, "", "")
	w.sql(
		`UPDATE items SET name = CASE WHEN name LIKE '%1' THEN '<img src=x onerror=alert(1)> & Zoë' ELSE E'a\r\n` +
			`.\r\nMAIL FROM:<x@y>' END`,
	)
	w.config(mailTable +
		strings.Replace(itemsJob, "email FROM", `email, E'Eve\\r\\nBcc: spy@example.com <b>' AS name FROM`, 1) +
		`template.subject = "{{range .Labels}}{{.}}{{end}}{{.Name}}"`)
	w.run(0, "cleanup", "items")
	l := w.only(owner(1))
	w.contains(l.html, "&lt;img src=x onerror=alert(1)&gt; &amp; Zoë", "spy@example.com &lt;b&gt;")
	w.contains(l.text, "<img src=x onerror=alert(1)> & Zoë")
	w.contains(l.subject, "& Zoëa  .  MAIL FROM:<x@y>Eve")
	w.lacks(string(l.raw), "\nBcc:", "\nMAIL FROM")
	equal(w, "name", l.name, "Eve  Bcc: spy@example.com <b>")
}

func TestBadSettingsExitTwoBeforeAnythingIsDeleted(t *testing.T) {
	w := newWorld(t).items(3, "", "")
	w.sql("CREATE VIEW seen AS SELECT * FROM items")
	for _, c := range [][3]string{
		{`"items"`, `"itmes"`, "cleanup.items.table: there is no table itmes"},
		{`"items"`, `"seen"`, "is not a table"},
		{`"items"`, `"nightjar.runs"`, "not one of the application's tables"},
		{
			"expires_at <", "expired_at <",
			`cleanup.items.where: column \"expired_at\" does not exist. Perhaps you meant`,
		},
		{"NOT pinned", "NOT pinned) OR (true", "cleanup.items.where: the SQL closes a parenthesis"},
		{"NOT pinned", "name::int > 0", "cleanup.items.where: a value in some row is invalid"},
		{`"account_id"`, `"max(account_id)"`, "cleanup.items.account: aggregate functions"},
		{`"account_id"`, `"repeat('x', 256)"`, "cleanup.items.account: gives a value of 256 bytes"},
		{`"name"`, `"title"`, "cleanup.items.label: column"},
		{"id AS account", "id", "cleanup.items.recipients: must return columns named account and email"},
		{"FROM accounts", "FROM acounts", "cleanup.items.recipients: relation"},
		{"label =", "before = ['DELETE FROM nowhere']\nlabel =", "cleanup.items.before[1]: relation"},
		{"label =", "set = 'name = name'\nlabel =", "cleanup.items.set: leaves rows matching"},
	} {
		w.sql("TRUNCATE nightjar.runs CASCADE")
		w.config(mailTable + strings.Replace(itemsJob, c[0], c[1], 1))
		w.contains(w.run(2, "cleanup", "items").output(), c[2])
	}
	w.sql("TRUNCATE nightjar.runs CASCADE")
	w.configure("", "")
	w.withBroker()
	for _, c := range [][2]string{
		{"NIGHTJAR_DATABASE_URL", ""},
		{"NIGHTJAR_DATABASE_URL", "postgres://me:mail-password@host:port/db"},
		{"NIGHTJAR_DATABASE_URL", strings.Replace(w.pg.URL(w.name), w.pg.Password, "mail-password", 1)},
		{"NIGHTJAR_DATABASE_URL", w.pg.URL("absent")},
		{"NIGHTJAR_AMQP_URL", "amqp://me:mail-password%@host"},
		{"NIGHTJAR_AMQP_URL", sharedBroker.URL("absent")},
		{"NIGHTJAR_MAIL_URL", "smtp://me:mail-password#@host"},
		{"NIGHTJAR_MAIL_URL", "imap://me:mail-password@host"},
	} {
		good := w.env[c[0]]
		w.env[c[0]] = c[1]
		w.contains(w.run(2, "cleanup", "items").output(), c[0]+": ")
		w.env[c[0]] = good
	}
	w.contains(w.run(2, "cleanup", "itmes").output(), "[cleanup.items]")
	w.contains(w.run(2, "cleanup", "items", "--date", day(2)).output(), "not due")
	w.run(2, "cleanup", "items", "--date", "yesterday")
	w.expect("SELECT count(*) FROM items", "15")
}
