package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nightjar-run/nightjar/internal/devstack"
	"github.com/nightjar-run/nightjar/internal/fake"
)

func worldInEncoding(t *testing.T, encoding string) *world {
	t.Parallel()
	return worldOn(t, sharedDB, "ENCODING", encoding, "LOCALE 'C' TEMPLATE template0").migrated()
}

func TestOneUnreadableReportFailsAlone(t *testing.T) {
	w := worldInEncoding(t, "SQL_ASCII").withBroker().items(20, "", "")
	w.sql(`UPDATE items SET name = repeat('a', 199) || 'éz' WHERE name = '1-item-1';
		UPDATE items SET name = convert_from('\x636166e9', 'SQL_ASCII') WHERE name = '2-item-1'`)
	w.run(0, "cleanup", "items")
	w.sql(`DELETE FROM nightjar.reports WHERE delivery_id = (SELECT id FROM nightjar.deliveries WHERE account = '3');
		UPDATE nightjar.reports SET labels = '{NULL}'
			WHERE delivery_id = (SELECT id FROM nightjar.deliveries WHERE account = '4')`)
	w.run(0, "delivery-worker", "--until-idle")
	w.expect("SELECT account, class FROM nightjar.deliveries WHERE state <> 'sent' ORDER BY 1",
		"2 unrenderable; 3 unrenderable; 4 unrenderable")
	w.contains(w.only(owner(1)).text, "aaé\r\n")
	equal(w, "state", w.latest().State, "finished")
}

func TestTextThatTheDatabaseCannotEncodeStopsNothing(t *testing.T) {
	w := worldInEncoding(t, "LATIN1")
	w.items(3, operators, "verb = 'gelöscht €'\ntemplate.subject = 'It’s done – 🎉'")
	w.smtp.Script(func(s fake.Step) string {
		if s.Stage == fake.Rcpt && s.To == owner(2) {
			return "550 5.1.1 inconnu – vérifiez"
		}
		return map[fake.Stage]string{fake.Dot: "250 reçu – merci"}[s.Stage]
	})
	w.run(0, "cleanup", "items")
	equal(w, "subject", w.only(owner(1)).subject, "It’s done – 🎉")
	w.contains(w.only(owner(3)).text, "gelöscht €")
	w.expect("SELECT state, count(*) FROM nightjar.deliveries GROUP BY 1 ORDER BY 1", "failed 1; sent 3")
}

func TestAMissingPrivilegeEndsTheSenderWithItsCause(t *testing.T) {
	w := newWorld(t).items(3, "", "")
	w.sql("REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA nightjar FROM PUBLIC")
	w.asRole(`GRANT ALL ON items, accounts TO ROLE; GRANT USAGE ON SCHEMA nightjar TO ROLE;
		GRANT ALL ON ALL TABLES IN SCHEMA nightjar TO ROLE; GRANT ALL ON ALL SEQUENCES IN SCHEMA nightjar TO ROLE`)
	w.contains(w.run(2, "cleanup", "items").output(), "permission denied for function", "nightjar doctor")
	w.contains(w.run(2, "delivery-worker").output(), "permission denied for function")
	w.sql("GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA nightjar TO PUBLIC")
	w.run(0, "cleanup", "items")
	w.judgeExact(3)
}

func TestACorrectedRateAppliesAtOnce(t *testing.T) {
	w := newWorld(t).withBroker().items(20, "rate = '1/h'", "")
	w.run(0, "cleanup", "items")
	slow := w.worker()
	w.await("one report is sent", func() bool { return w.smtp.Count() == 1 })
	slow.stop()
	equal(w, "mails at the low rate", w.smtp.Count(), 1)
	w.configure("rate = '100/s'", "")
	w.worker()
	w.judgeExact(20)
}

func TestADeliveryDeletedBySQLCountsAsCancelled(t *testing.T) {
	w := newWorld(t).withBroker().items(3, "", "")
	w.run(0, "cleanup", "items")
	w.sql("DELETE FROM nightjar.deliveries WHERE account = '2'")
	w.run(0, "delivery-worker", "--until-idle")
	w.judgeExact(3, 2)
	equal(w, "cancelled", w.latest().Reports.Cancelled, 1)
	w.expect("SELECT count(*) FROM nightjar.reports", "2")
}

func TestSettlingAReportPrunesOnlyItsOwnRunAgain(t *testing.T) {
	w := newWorld(t).items(3, "", "")
	w.refuse("550 5.1.1 unknown", func(account int) bool { return account == 2 })
	w.run(0, "cleanup", "items", "--date", day(-1))
	w.run(0, "cleanup", "items")
	w.sql("UPDATE nightjar.runs SET pruned = 2")
	w.run(0, "nightjar", "deliveries", "cancel", "--job", "items")
	w.expect("SELECT pruned FROM nightjar.runs ORDER BY date", "0; 2")
}

func TestProbesAnswerBeforeTheDatabaseDoes(t *testing.T) {
	w := newWorld(t).items(1, "", "")
	w.through("NIGHTJAR_DATABASE_URL", w.pg.Port).SetDown(true)
	for _, command := range [][]string{{"delivery-worker"}, {"nightjar", "serve"}} {
		address := devstack.Address(devstack.FreePort())
		w.start(command[0], append(command[1:], "--listen", address)...).awaitLog("database_away")
		w.get(200, "http://"+address+"/healthz")
		w.get(503, "http://"+address+"/readyz")
	}
}

func TestARunThatStopsMovingRaisesTheDeadlineAlert(t *testing.T) {
	w := newWorld(t).items(20, "", "batch_size = 20\npause = '1h'\ndeadline = '6h'")
	w.start("cleanup", "items")
	w.awaitSQL("(SELECT count(*) FROM items) = 146")
	w.awaitAlerts("")
	w.sql(`UPDATE nightjar.runs SET opened_at = opened_at - interval '6 min';
		UPDATE nightjar.pages SET started_at = started_at - interval '6 min', ended_at = ended_at - interval '6 min'`)
	w.contains(w.awaitAlerts("deadline_at_risk"), "106 rows left and none done in 6m")
}

func TestTheAlertGivesTheRunnersError(t *testing.T) {
	w := newWorld(t).items(3, "", "")
	w.run(0, "cleanup", "items", "--date", day(-1))
	w.sql("ALTER TABLE items RENAME expires_at TO ends_at")
	w.run(2, "clock")
	alert := w.awaitAlerts("run_missing")
	w.contains(alert, `column \"expires_at\" does not exist`)
	w.lacks(alert, "clock is late")
}

func TestOneBounceHidesNoLaterMassFailure(t *testing.T) {
	w := newWorld(t)
	hooks := w.receive(nil)
	w.env["NIGHTJAR_ALERT_WEBHOOK_URL"] = hooks.URL + "/slack"
	w.items(20, fmt.Sprintf("[alerts]\nalertmanager_url = %q", hooks.URL), "")
	w.refuse("550 5.1.1 unknown", func(account int) bool { return account == 2 })
	w.run(0, "cleanup", "items", "--date", day(-1))
	w.run(0, "nightjar", "runs", "pause", "items")
	for range 2 {
		w.run(0, "clock")
	}
	equal(w, "notices of the bounce", len(hooks.with("FIRING deliveries_failed")), 1)

	w.sql("UPDATE items SET pinned = false")
	w.refuse("550 5.1.1 unknown", func(int) bool { return true })
	w.run(0, "nightjar", "runs", "resume", "items")
	for range 2 {
		w.run(0, "clock")
	}
	notices := hooks.with("FIRING deliveries_failed")
	equal(w, "notices in all", len(notices), 2)
	w.contains(notices[1].body, "21 reports failed")
	posts := hooks.with("/api/v2/alerts")
	w.contains(posts[0].body, `"startsAt":"`)
	w.contains(posts[len(posts)-1].body, `"nightjar_level":"1"`, "21 reports failed")
}

func TestRedeliveriesAreCounted(t *testing.T) {
	w := newWorld(t).withBroker().items(3, "", "")
	w.run(0, "cleanup", "items")
	w.queueAPI("POST", workQueue+"/get", `{"count": 2, "ackmode": "reject_requeue_true", "encoding": "auto"}`)
	probes := devstack.Address(devstack.FreePort())
	w.worker("--listen", probes)
	w.judgeExact(3)
	metrics := w.get(200, "http://"+probes+"/metrics")
	w.contains(metrics, "nightjar_worker_redeliveries_total ")
	equal(w, "none counted", strings.Contains(metrics, "nightjar_worker_redeliveries_total 0"), false)
}
