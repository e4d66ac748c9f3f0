package test

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/nightjar-run/nightjar/internal/fake"
)

func TestARenamedJobsRunIsShownAlertedOnAndReported(t *testing.T) {
	w := newWorld(t)
	hooks := w.receive(nil)
	alerts := fmt.Sprintf("[alerts]\nheartbeat_url = %q\n", hooks.URL)
	w.items(20, alerts, "batch_size = 20\npause = '1h'\nverb = 'archived'")
	runner := w.start("cleanup", "items")
	w.awaitSQL("(SELECT count(*) FROM items) = 146")
	runner.signal(sigterm).exits(4)

	w.config(
		mailTable + alerts + strings.Replace(itemsJob, "cleanup.items", "cleanup.renamed", 1) + "max_percent = 100",
	)
	w.run(0, "cleanup", "renamed")
	w.run(0, "clock")
	key := "items:" + day(0)
	w.contains(w.awaitAlerts("run_held"), "no longer in the config", "nightjar runs cancel "+key)
	w.contains(w.run(0, "nightjar", "status").output(), "items (cleanup), no longer in the config")
	w.contains(w.run(3, "nightjar", "doctor").output(), key)
	equal(w, "heartbeats", len(hooks.with("")), 0)

	// The operator's shell cannot send, so the clock does.
	mailURL := w.env["NIGHTJAR_MAIL_URL"]
	delete(w.env, "NIGHTJAR_MAIL_URL")
	w.run(0, "nightjar", "runs", "cancel", key)
	w.env["NIGHTJAR_MAIL_URL"] = mailURL
	w.run(0, "clock")
	w.contains(w.inbox()[owner(5)][1].text, "1 item archived", "5-item-1")
	w.awaitAlerts("")
	equal(w, "heartbeats", len(hooks.with("")), 1)
}

func TestANewOwnerIsTold(t *testing.T) {
	w := newWorld(t).items(3, "", "")
	// The recipients go with the rows, so they cannot be read afterwards.
	w.configure("", "lease = '5m'\nbefore = ['DELETE FROM accounts WHERE id IN (SELECT account_id FROM batch)']")
	gate := w.gate("BEFORE INSERT ON nightjar.recipients FOR EACH STATEMENT")
	runner := w.start("cleanup", "items")
	gate.await()
	w.sql("INSERT INTO accounts VALUES (4, $1)", owner(4))
	w.sql("UPDATE items SET account_id = 4 WHERE name = '3-item-1'")
	gate.open()
	runner.exits(0)
	w.contains(w.only(owner(4)).text, "1 item removed", "3-item-1")
	w.lacks(w.only(owner(3)).text, "3-item-1")
}

func TestAnApprovedRunWritesToTodaysAddresses(t *testing.T) {
	w := newWorld(t).items(20, "", "max_percent = 25")
	w.run(3, "cleanup", "items")
	w.sql("UPDATE accounts SET email = 'new-' || email WHERE id = 1")
	w.run(0, "nightjar", "runs", "resume", "items:"+day(0))
	w.only("new-" + owner(1))
	equal(w, "mails", w.smtp.Count(), 20)
}

// refuse has the mail server answer RCPT with reply for the accounts that are picked.
func (w *world) refuse(reply string, picked func(account int) bool) {
	w.smtp.Script(func(s fake.Step) string {
		var account int
		if _, err := fmt.Sscanf(s.To, "owner%d@", &account); err == nil && s.Stage == fake.Rcpt && picked(account) {
			return reply
		}
		return ""
	})
}

func TestDaysOfAUsedUpQuotaFailNoReport(t *testing.T) {
	w := newWorld(t).withBroker().items(40, "max_attempts = 2\nlease = '4s'\nconnections = 1", "")
	w.refuse("550 5.4.5 daily quota exceeded", func(int) bool { return w.smtp.Count() >= 10 })
	w.run(0, "cleanup", "items")
	w.sql("UPDATE nightjar.deliveries SET ready_at = ready_at - interval '3 days'")
	w.worker()
	w.awaitSQL("(SELECT max(tries) FROM nightjar.deliveries) > 0 AND (SELECT count(*) FROM nightjar.attempts) > 12")
	w.expect("SELECT count(*) FROM nightjar.deliveries WHERE state = 'failed' OR attempts > 0", "0")

	// The quota is back, and one report is greylisted once.
	greylisted := make(chan string, 1)
	greylisted <- "451 4.7.1 greylisted"
	close(greylisted)
	w.smtp.Script(func(s fake.Step) string {
		if s.Stage == fake.Rcpt {
			return <-greylisted
		}
		return ""
	})
	w.judgeExact(40)
}

func TestDeadAddressesFailByThemselves(t *testing.T) {
	// Reports go out in the order of their accounts as text, so 1 is the first and 99 the last.
	for place, dead := range map[string]func(int) bool{
		"first":     func(account int) bool { return fmt.Sprint(account)[0] == '1' },
		"last":      func(account int) bool { return fmt.Sprint(account)[0] >= '8' },
		"scattered": func(account int) bool { return account%25 == 0 },
	} {
		for _, transport := range []string{"smtp", "resend"} {
			t.Run(place+" "+transport, func(t *testing.T) {
				w := newWorld(t).items(300, "", "")
				w.config(strings.Replace(mailTable, "100ms", "2s", 1) + itemsJob + "max_percent = 100")
				w.refuse("550 Unrouteable address", dead)
				if transport == "resend" {
					w.useResend(func(account int) bool { return !dead(account) })
				}
				w.lacks(w.run(0, "cleanup", "items").output(), "mail_paused")
				var failed int64
				for account := 1; account <= 300; account++ {
					if dead(account) {
						failed++
					}
				}
				r := w.latest()
				equal(
					w, "ending", fmt.Sprint(r.State, r.Reports.Sent, r.Reports.Failed),
					fmt.Sprint("finished", 300-failed, failed),
				)
				w.awaitAlerts("deliveries_failed")
			})
		}
	}
}

// useResend sends through a fake for Resend's API, which answers 422 unless it takes the account.
func (w *world) useResend(takes func(account int) bool) {
	provider := w.receive(func(out http.ResponseWriter, c call) {
		var account int
		_, to, _ := strings.Cut(c.body, `"to":["`)
		if _, err := fmt.Sscanf(to, "owner%d@", &account); err != nil || !takes(account) {
			http.Error(out, `{"name": "validation_error"}`, http.StatusUnprocessableEntity)
		}
	})
	w.env["NIGHTJAR_MAIL_URL"] = strings.Replace(provider.URL, "http://", "resend://mail-password@", 1)
}

func TestARelayThatRefusesEveryoneLikeADeadAddressFailsNoReport(t *testing.T) {
	for name, accepted := range map[string]int{"from the start": 0, "from mid-night": 20, "resend": 0} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).withBroker().items(50, "max_attempts = 1\nlease = '4s'\nconnections = 1", "")
			w.refuse("550 Administrative prohibition", func(int) bool { return w.smtp.Count() >= accepted })
			if name == "resend" {
				w.useResend(func(int) bool { return false })
			}
			w.run(0, "cleanup", "items")
			w.worker()
			w.contains(w.awaitAlerts("mail_blocked"), "refusals in a row")
			w.expect("SELECT count(*) FROM nightjar.deliveries WHERE state = 'failed' OR attempts > 0", "0")
		})
	}
}

func TestAHangUpAndARepeatedSignalStopAWorkerGently(t *testing.T) {
	w := newWorld(t).withBroker().items(10, "on_uncertain = 'hold'", "")
	await, release := w.stallAt(fake.Dot, owner(5))
	w.run(0, "cleanup", "items")
	worker := w.worker()
	await()
	w.awaitSQL("(SELECT count(*) FROM nightjar.deliveries WHERE state = 'sent') = 9")
	// The lease's renewals show that the worker is still alive after each signal.
	for _, signal := range []syscall.Signal{syscall.SIGHUP, sigterm} {
		worker.signal(signal)
		expiry := w.text("SELECT expires_at FROM nightjar.workers")
		w.await("the lease is renewed", func() bool {
			return worker.done() || w.text("SELECT expires_at FROM nightjar.workers") != expiry
		})
	}
	release()
	worker.exits(0)
	w.judgeExact(10)
}
