package test

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func (w *world) setTime(at string) { w.sql("UPDATE fake.clock SET at = $1::text::timestamptz", at) }

func TestAFrequentJobThroughADayAndAnOutage(t *testing.T) {
	w := worldInTime(t, "2025-05-01 22:50Z")
	heartbeat := w.receive(nil)
	w.sql(`ALTER TABLE things ADD account int DEFAULT 1;
		INSERT INTO things SELECT n, '2025-05-01 22:51Z'::timestamptz + n * interval '10 minutes'
		FROM generate_series(0, 20) n`)
	w.config(mailTable + operators + fmt.Sprintf("\n[alerts]\nheartbeat_url = %q\n", heartbeat.URL) +
		thingsJob("things", "*/15 * * * *", "UTC") +
		"account = 'account'\nrecipients = \"SELECT 1 AS account, 'one@customer.example' AS email\"")
	start := time.Date(2025, 5, 1, 22, 50, 0, 0, time.UTC)
	for minutes := 0; minutes <= 50; minutes += 5 {
		w.tickAt(start.Add(time.Duration(minutes) * time.Minute))
	}
	equal(w, "mails before the day's last run", w.smtp.Count(), 0)
	equal(w, "heartbeats", len(heartbeat.with("")), 3)
	status := w.run(0, "nightjar", "status").output()
	w.contains(status, "2025-05-01 so far: 3 runs, 4 removed", "things:2025-05-01T23:30Z  finished", "23:45")

	w.setTime("2025-05-01 23:52Z")
	w.contains(w.awaitAlerts("run_missing"), "due at 23:45")
	w.run(0, "clock")
	w.contains(w.only("one@customer.example").subject, "6 items removed")
	w.contains(w.only("ops@example.com").subject, "things 2025-05-01: 6 rows removed")

	w.tickAt(time.Date(2025, 5, 2, 1, 20, 0, 0, time.UTC))
	w.expect("SELECT key, state FROM nightjar.runs WHERE date = '2025-05-02' ORDER BY id",
		"things:2025-05-02T01:00Z skipped; things:2025-05-02T01:15Z finished")
	w.awaitAlerts("")
	w.contains(w.run(0, "cleanup", "things", "--date", "2025-05-01").output(), "T23:45Z had already ended")
}

func TestACancelledRunIsRunAgainUnderTheMendedRule(t *testing.T) {
	w := newWorld(t).items(30, "", "")
	w.config(mailTable + strings.Replace(itemsJob, "expires_at <", "expires_at - interval '1 year' <", 1))
	key := "items:" + day(0)
	w.run(3, "cleanup", "items")
	w.run(3, "cleanup", "items", "--again")
	w.run(0, "nightjar", "runs", "cancel", key)

	w.configure("", "")
	w.contains(w.run(0, "cleanup", "items").stdout.String(), key+" had already ended", "--again")
	w.contains(w.run(0, "cleanup", "items", "--again").stdout.String(), key+"~2", "finished")
	w.run(0, "clock")
	w.expect("SELECT count(*) FROM nightjar.runs", "2")
	w.judgeExact(30)
	w.contains(w.run(0, "nightjar", "runs", "show", key).output(), "cancelled", "interval '1 year'")
}

func TestReconcilingAgainReplacesADaysFindings(t *testing.T) {
	w := newWorld(t).payments(plainCSV)
	file := func(date, rows string) {
		w.write("in/acct_1/"+date+".csv", "id,ref,amount,currency,at\n"+strings.ReplaceAll(rows, "DAY", day(-3)))
	}
	for _, reference := range []string{"ch_fine", "ch_twice", "ch_wrong", "ch_late", "ch_moved", "ch_known"} {
		w.pay("acct_1", reference, "charge", 100, "usd", midnight(day(-3)))
	}
	const unchanged = "t1,ch_fine,1.00,usd,DAY\nt2,ch_twice,1.00,usd,DAY\n"
	file(day(-3), unchanged+"t3,ch_wrong,9.00,usd,DAY\n")
	file(day(-2), "t2,ch_twice,1.00,usd,DAY\nt4,ch_late,1.00,usd,DAY\nt5,ch_moved,1.00,usd,DAY\n")
	w.run(0, "reconcile", "payments", "--from", day(-3), "--to", day(-2))
	equal(w, "differences", w.differences(), "ch_known missing_provider, ch_wrong amount")
	known := w.text("SELECT id FROM nightjar.differences WHERE reference = 'ch_known'")
	w.run(0, "nightjar", "differences", "resolve", known, "--by", "finance", "--why", "paid in cash")

	// The file is corrected, and a payment that had found its partner on the next day turns out not to exist.
	file(day(-3), unchanged+"t3,ch_wrong,1.00,usd,DAY\nt6,ch_new,1.00,usd,DAY\n")
	w.sql("DELETE FROM payments WHERE reference = 'ch_moved'")
	w.contains(w.run(0, "reconcile", "payments", "--date", day(-3)).output(), "already ended", "--again")
	for _, revision := range []string{"~2", "~3"} {
		again := w.run(0, "reconcile", "payments", "--date", day(-3), "--again")
		w.contains(again.stdout.String(), ":acct_1"+revision, "3 matched")
		equal(w, "differences", w.differences(), "ch_moved missing_internal, ch_new missing_internal")
		equal(w, "resolved", w.differences("--status", "resolved"), "ch_known missing_provider")
	}
	w.contains(w.run(0, "reconcile", "payments", "--date", day(-2), "--again").stdout.String(), "~2", "1 matched")
	equal(w, "differences", w.differences(), "ch_moved missing_internal, ch_new missing_internal")
	digests := w.inbox()["ops@example.com"]
	equal(w, "digests", len(digests), 5)
	w.contains(digests[2].subject+digests[2].text, "update, 2 open differences", "4 records, gross 4.00")
}

// sharedJobs configures two jobs that each take half of the expired items, and share their report.
func sharedJobs(settings string) string {
	job := strings.Replace(itemsJob, "NOT pinned", "NOT pinned AND id % 2 = PARITY", 1) +
		"report = 'items'\nmax_percent = 100\n" + settings
	return strings.Replace(job, "PARITY", "0", 1) +
		strings.NewReplacer("PARITY", "1", "cleanup.items", "cleanup.odd_items").Replace(job)
}

// expectEachItemReportedOnce adds up the headlines of each account's mails.
func (w *world) expectEachItemReportedOnce(accounts, mailsEach int) {
	w.Helper()
	inbox := w.inbox()
	for account := 1; account <= accounts; account++ {
		told := 0
		for _, l := range inbox[owner(account)] {
			var items int
			_, err := fmt.Sscanf(l.subject, "Items: %d item", &items)
			w.must(err)
			told += items
		}
		if told != expiredIn(account) || len(inbox[owner(account)]) > mailsEach {
			w.Fatalf("%s heard of %d items in %d mails", owner(account), told, len(inbox[owner(account)]))
		}
	}
}

func TestAKillWhileASharedMailingIsClosedLosesAndRepeatsNothing(t *testing.T) {
	for _, closer := range []string{"cleanup", "delivery-worker"} {
		t.Run(closer, func(t *testing.T) {
			w := newWorld(t).withBroker().items(50, "", "")
			w.config(mailTable + shortLease + operators + sharedJobs(shortLease))
			w.contains(w.run(0, "cleanup", "items").output(), "waits for the other jobs")
			gate := w.gate("BEFORE DELETE ON nightjar.unmailed FOR EACH STATEMENT")
			var doomed *process
			if closer == "cleanup" {
				doomed = w.start("cleanup", "odd_items")
			} else {
				w.run(0, "nightjar", "runs", "pause", "odd_items")
				doomed = w.worker()
			}
			gate.await()
			doomed.kill()
			gate.abort()
			w.expect("SELECT count(*) FROM nightjar.deliveries", "0")

			w.worker()
			mailsEach := 1
			if closer != "cleanup" {
				w.awaitFinished()
				w.run(0, "nightjar", "runs", "resume", "odd_items")
				mailsEach = 2
			}
			w.run(0, "cleanup", "odd_items")
			w.awaitFinished()
			w.expectEachItemReportedOnce(50, mailsEach)
			equal(w, "summaries", len(w.inbox()["ops@example.com"]), mailsEach)
		})
	}
}

func TestALongRunAndMailThatIsNotDueRaiseNoAlarm(t *testing.T) {
	w := worldInTime(t, "2025-05-01 01:50Z")
	heartbeat := w.receive(nil)
	const shared = "account = '1'\nreport = 'both'\nrecipients = \"SELECT 1 AS account, 'a@example.com' AS email\"\n"
	w.config(mailTable + fmt.Sprintf("[alerts]\nheartbeat_url = %q\n", heartbeat.URL) +
		thingsJob("daily", "0 2 * * *", "UTC") + shared + thingsJob("often", "*/2 * * * *", "UTC") + shared)
	for _, minute := range []int{-10, 0, 2, 4} {
		w.tickAt(time.Date(2025, 5, 1, 2, minute, 0, 0, time.UTC))
	}
	w.expect("SELECT state FROM nightjar.runs WHERE job = 'daily'", "delivering")
	equal(w, "heartbeats", len(heartbeat.with("")), 3)

	w.sql("UPDATE nightjar.runs SET finalized_at = '2025-05-01 02:20Z' WHERE key = 'often:2025-05-01T02:04Z'")
	w.setTime("2025-05-01 02:21Z")
	w.awaitAlerts("")
	w.setTime("2025-05-01 02:26Z")
	w.awaitAlerts("run_missing")
}
