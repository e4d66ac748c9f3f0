package test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nightjar-run/nightjar/internal/fake"
)

func TestEachFiringAndResolutionIsNotifiedOnceForTheFleet(t *testing.T) {
	w := newWorld(t).withBroker()
	var slackCalls atomic.Int64
	hooks := w.receive(func(out http.ResponseWriter, c call) {
		if c.path == "/slack" && slackCalls.Add(1) == 1 {
			out.WriteHeader(http.StatusBadGateway)
		}
	})
	w.env["NIGHTJAR_ALERT_WEBHOOK_URL"] = hooks.URL + "/slack"
	w.items(
		20,
		operators+
			fmt.Sprintf(
				"\n[alerts]\noldest_ready = '2s'\nalertmanager_url = %q\nheartbeat_url = '%[1]s/alive'", hooks.URL,
			),
		"",
	)
	w.run(0, "cleanup", "items")

	// The broker and every worker are down, and the survivors report it.
	broker := w.through("NIGHTJAR_AMQP_URL", w.broker.Nodes[0].Port)
	broker.SetDown(true)
	w.contains(w.awaitAlerts("oldest_ready"), "0 workers")
	w.serve()
	w.serve()
	mails := func(subject string) (n int) {
		for _, r := range w.smtp.Received() {
			n += strings.Count(w.read(r).subject, subject)
		}
		return n
	}
	w.await("every channel has heard", func() bool {
		return len(hooks.with("FIRING oldest_ready")) == 2 && mails("FIRING oldest_ready") == 1
	})
	w.run(0, "clock")
	equal(w, "heartbeats before the night is over", len(hooks.with("/alive")), 0)

	broker.SetDown(false)
	w.worker()
	w.judgeExact(20)
	w.awaitSQL("(SELECT string_agg(channel, ',') FROM nightjar.notices) = 'heartbeat'")
	w.run(0, "clock")
	equal(w, "Slack's firings with one refused, resolutions, mails, heartbeats",
		fmt.Sprint(len(hooks.with("FIRING")), len(hooks.with("RESOLVED")),
			mails("FIRING"), mails("RESOLVED"), len(hooks.with("/alive"))), "2 1 1 1 1")
	posts := hooks.with("/api/v2/alerts")
	ends := func(c call) time.Time { return decode[[]struct{ EndsAt time.Time }](w, c.body)[0].EndsAt }
	w.contains(posts[0].body, `"alertname":"oldest_ready"`)
	equal(
		w, "firing, then resolved", ends(posts[0]).After(time.Now()) && ends(posts[len(posts)-1]).Before(time.Now()),
		true,
	)
}

// dueIn is a setting that puts the latest run's deadline so far ahead.
func dueIn(d time.Duration) string {
	return fmt.Sprintf("deadline = '%s'\n", (time.Since(recently) + d).Round(time.Second))
}

func TestTheDeadlineAlertBlamesASlowMailServer(t *testing.T) {
	w := newWorld(t).withBroker().items(600, "connections = 1", dueIn(100*time.Second))
	w.smtp.Script(func(s fake.Step) string {
		if s.Stage == fake.Dot {
			time.Sleep(400 * time.Millisecond) // The server is slow.
		}
		return ""
	})
	w.worker()
	w.run(0, "cleanup", "items")
	w.contains(w.awaitAlerts("deadline_at_risk"), "delivery is late", "reports left at", "a minute: done")
	w.smtp.Script(nil)
	w.judgeExact(600)
	w.awaitAlerts("")
}

func TestTheDeadlineAlertBlamesASlowDelete(t *testing.T) {
	w := newWorld(t).items(
		100, "", dueIn(100*time.Second)+"batch_size = 5\nbefore = ['SELECT pg_sleep(seconds) FROM slowness']",
	)
	w.sql("CREATE TABLE slowness AS SELECT 1.5 AS seconds")
	runner := w.start("cleanup", "items")
	w.contains(w.awaitAlerts("deadline_at_risk"), "cleanup is late", "rows left at")
	w.contains(w.run(0, "nightjar", "status").stdout.String(), fmt.Sprint(":", runner.cmd.Process.Pid))
	w.sql("DELETE FROM slowness")
	runner.exits(0)
	w.awaitAlerts("")
}

func TestANightWithAFewRetriesRaisesNothing(t *testing.T) {
	w := newWorld(t).withBroker().items(100, operators, "")
	w.config(
		strings.Replace(mailTable, "100ms", "10m", 1) + operators + "\n[alerts]\noldest_ready = '1m'" + itemsJob +
			"max_percent = 100",
	)
	w.smtp.Script(func(s fake.Step) string {
		if s.Stage == fake.Rcpt &&
			strings.HasPrefix(s.To, "owner") && strings.Contains("10 50 90", s.To[5:7]) {
			return "451 4.7.1 greylisted"
		}
		return ""
	})
	w.worker()
	w.run(0, "cleanup", "items")
	w.awaitSQL("NOT EXISTS (SELECT FROM nightjar.deliveries WHERE state = 'pending' AND due_at < now())")
	names, text := w.alerts()
	equal(w, text, names, "")
	equal(w, "reports that wait for a retry", w.latest().Reports.Pending, 4)
}

func TestPruningKeepsWhatIsUnsettledAndCausesNoSecondSend(t *testing.T) {
	w := newWorld(t).items(20, "", "")
	w.smtp.Script(func(s fake.Step) string {
		if s.Stage == fake.Rcpt && s.To == owner(3) {
			return "550 5.1.1 unknown"
		}
		return ""
	})
	w.run(0, "cleanup", "items")
	stored := "SELECT (SELECT count(*) FROM nightjar.reports), (SELECT count(*) FROM nightjar.deliveries), " +
		"(SELECT count(*) FROM nightjar.pages)"
	age := func(days int) {
		w.sql("UPDATE nightjar.runs SET finished_at = now() - $1 * interval '1 day'", days)
		w.run(0, "cleanup", "items")
	}
	age(6)
	w.expect(stored, "20 20 4")
	w.contains(w.run(0, "nightjar", "usage").stdout.String(), "detail", "1.0 GB", "remove")
	age(8)
	w.expect(stored, "1 20 4")
	w.run(
		2, "nightjar", "deliveries", "retry", "--resend",
		w.text("SELECT id FROM nightjar.deliveries WHERE account = '1'"),
	)
	w.smtp.Script(nil)
	w.run(0, "nightjar", "deliveries", "retry", "--job", "items")
	w.run(0, "clock")
	w.judgeExact(20)
	age(43)
	w.expect(stored, "0 0 0")
	equal(w, "sent, as the counts still say", w.latest().Reports.Sent, 20)
	equal(w, "mails", w.smtp.Count(), 20)
}

func TestEvidenceIsPrunedLastAndOpenDifferencesNever(t *testing.T) {
	w := newWorld(t).payments(plainCSV)
	w.write("in/acct_1/"+day(-1)+".csv", "id,ref,amount,currency,at\n1,ch_1,1,usd,\n2,ch_2,1,usd,\n")
	w.run(0, "reconcile", "payments")
	w.run(0, "nightjar", "differences", "resolve", "1", "--by", "finance", "--why", "known")
	for _, c := range [][2]string{{"399 days", "2 2"}, {"401 days", "0 1"}} {
		w.sql(
			fmt.Sprintf(
				"UPDATE nightjar.runs SET finished_at = now() - interval '%s'; "+
					"UPDATE nightjar.differences SET resolved_at = now() - interval '%[1]s' WHERE id = 1",
				c[0],
			),
		)
		w.run(0, "reconcile", "payments")
		w.expect("SELECT (SELECT count(*) FROM nightjar.records), count(*) FROM nightjar.differences", c[1])
	}
	equal(w, "differences", w.differences(), "ch_2 missing_internal")
}
