package test

import (
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"
)

var hiddenField = regexp.MustCompile(`type="hidden" name="(\w+)" value="(\w+)"`)

// formOf opens a confirmation, and fills in its form.
func (w *world) formOf(site, action string) url.Values {
	var page string
	w.await("the form is shown", func() bool {
		page = w.page(200, site, action)
		return strings.Contains(page, `id="confirm"`)
	})
	form := url.Values{"by": {"Ann"}, "why": {"checked"}}
	for _, field := range hiddenField.FindAllStringSubmatch(page, -1) {
		form.Set(field[1], field[2])
	}
	return form
}

// act confirms an action as it is shown.
func (w *world) act(site, action string) {
	w.post(200, adminToken, site+action, w.formOf(site, action))
}

// awaitPage waits until a page has some text, and returns the page.
func (w *world) awaitPage(site, path, text string) (page string) {
	w.await(path+" shows "+text, func() bool {
		page = w.page(200, site, path)
		return strings.Contains(page, text)
	})
	return page
}

func (w *world) serveAdmin() string {
	w.env["NIGHTJAR_ADMIN_TOKEN"] = adminToken
	return w.serve()
}

func TestAnApprovalIsOnlyForThePlanThatWasShown(t *testing.T) {
	w, key := heldNight(t)
	site := w.serve()
	approve := "/actions/approve?run=" + key
	shown := w.formOf(site, approve)
	w.sql("UPDATE items SET pinned = false WHERE account_id = 1")
	w.post(200, adminToken, site+approve, shown)
	w.awaitSQL("(SELECT hold LIKE '%more than the 65 that were approved%' FROM nightjar.runs)")
	w.contains(w.post(409, adminToken, site+approve, shown), "has changed since it was shown")
	w.post(409, adminToken, site+approve, url.Values{"by": {"Ann"}, "rows": {"1000"}})

	shown = w.formOf(site, approve)
	w.config(mailTable + strings.Replace(itemsJob, "NOT pinned", "account_id > 2", 1) + "cascades = ['notes']")
	w.post(409, adminToken, site+approve, shown)
	w.expect("SELECT count(*) FROM items", "85")
	w.contains(w.page(200, site, approve), "The config has changed", "account_id &gt; 2")
	w.post(200, adminToken, site+approve, w.formOf(site, approve))
	w.awaitFinished()
	w.expect("SELECT count(*) FROM items", "17")
}

func TestAnApprovalNamesTheBacklogAndWaitsForAPausedJob(t *testing.T) {
	w := newWorld(t).items(10, "", "max_percent = 25\nmax_rows = 10")
	w.run(3, "cleanup", "items")
	w.run(0, "nightjar", "runs", "pause", "items")
	site := w.serveAdmin()
	approve := "/actions/approve?run=items:" + day(0)
	w.contains(w.awaitPage(site, approve, "10 rows in public.items"), "also approves 55 further rows")
	w.act(site, approve)
	w.lacks(w.awaitPage(site, "/", `class="state waiting"`), `class="state stopped"`)
	w.expect("SELECT count(*) FROM items", "85")
}

func TestOnlyTheAmountsThatWereShownAreResolved(t *testing.T) {
	w := troubledNight(t)
	site := w.serveAdmin()
	resolve := "/actions/resolve?id=" + w.text("SELECT id FROM nightjar.differences WHERE type = 'amount'")
	shown := w.formOf(site, resolve)
	w.sql("UPDATE payments SET amount = 900000 WHERE reference = 'ch_2'")
	w.run(0, "reconcile", "payments", "--date", day(-1), "--again")
	w.contains(w.post(409, adminToken, site+resolve, shown), "has changed since it was shown")
	w.expect("SELECT count(*) FROM nightjar.open_differences", "2")
	w.act(site, resolve)
	w.expect("SELECT count(*) FROM nightjar.open_differences", "1")
}

func TestOnlyTheReportsThatWereShownAreCancelled(t *testing.T) {
	w := newWorld(t).items(3, "", recently.Add(3*time.Hour).Format("send_at = '15:04'"))
	w.run(4, "cleanup", "items")
	site := w.serveAdmin()
	const cancel = "/actions/cancel-reports?state=pending"
	const states = "SELECT string_agg(state, ' ' ORDER BY id) FROM nightjar.deliveries WHERE account <> ''"
	shown := w.formOf(site, cancel)
	w.sql("INSERT INTO items (account_id, name, pinned, expires_at) VALUES (1, 'late', false, '2000-01-01')")
	w.run(4, "cleanup", "items", "--again")
	w.contains(w.post(409, adminToken, site+cancel, shown), "more than were shown")

	// With one sent, the list is as long as it was, but the new report was never on the screen.
	first := w.text("SELECT min(id) FROM nightjar.deliveries WHERE account <> ''")
	w.contains(w.page(200, site, "/actions/retry-reports?id="+first), "The mail goes at once")
	w.act(site, "/actions/retry-reports?id="+first)
	w.lacks(w.awaitPage(site, "/", `class="state done"`), `class="state stopped"`)
	w.expect(states, "sent pending pending pending")
	w.post(200, adminToken, site+cancel, shown)
	w.expect(states, "sent cancelled cancelled pending")
	w.contains(w.page(400, site, "/actions/cancel-reports?id="+first), "has already been sent")
}

func TestAReportThatHasChangedSinceItWasShownIsLeftAlone(t *testing.T) {
	w := newWorld(t).items(3, "", recently.Add(3*time.Hour).Format("send_at = '15:04'"))
	w.run(4, "cleanup", "items")
	site := w.serveAdmin()
	change := func(verb, account string) { w.run(0, "nightjar", "deliveries", verb, "--account", account) }
	revive := func(account string) {
		w.run(0, "nightjar", "deliveries", "retry", "--account", account, "--state", "cancelled")
	}
	const states = "SELECT string_agg(state, ' ' ORDER BY account) FROM nightjar.deliveries WHERE account <> ''"
	const retryCancelled = "/actions/retry-reports?state=cancelled"
	const cancelPending = "/actions/cancel-reports?state=pending"
	sendSecond := "/actions/retry-reports?id=" + w.text("SELECT id FROM nightjar.deliveries WHERE account = '2'")
	change("cancel", "1")
	cancelled := w.formOf(site, retryCancelled)
	pending := w.formOf(site, cancelPending)
	second := w.formOf(site, sendSecond)

	// Two reports change places, so each list is as long as it was and has no newer report.
	revive("1")
	change("cancel", "2")
	w.contains(w.post(409, adminToken, site+retryCancelled, cancelled), "has changed since it was shown")
	w.contains(w.post(409, adminToken, site+sendSecond, second), "has changed since it was shown")
	w.expect(states, "pending cancelled pending")
	w.post(200, adminToken, site+cancelPending, pending)
	w.awaitPage(site, "/", "1 report cancelled")
	w.expect(states, "pending cancelled cancelled")

	w.expect("SELECT string_agg(action, ' ' ORDER BY id) FROM nightjar.decisions",
		"cancel_reports retry_reports cancel_reports cancel_reports")
	w.contains(w.run(0, "nightjar", "evidence", "items", "--from", day(0), "--to", day(0)).output(),
		"cancel_reports", "Ann", "checked")
}

func TestOnlyThePauseThatWasShownIsLifted(t *testing.T) {
	w := newWorld(t).items(10, "", "undo = '7d'")
	w.run(0, "cleanup", "items")
	w.run(0, "nightjar", "runs", "pause", "items", "--by", "Bo", "--why", "moving servers")
	site := w.serveAdmin()
	const resume = "/actions/resume?job=items"
	w.contains(w.page(200, site, resume), "by Bo: moving servers")
	shown := w.formOf(site, resume)
	w.run(0, "nightjar", "runs", "restore", "items:"+day(0), "--account", "4", "--by", "Cy")
	w.contains(w.post(409, adminToken, site+resume, shown), "Cy has paused items since")
	w.expect("SELECT paused::text FROM nightjar.jobs", "true")
	w.expect("SELECT count(*) FROM nightjar.decisions WHERE action = 'resume'", "0")

	w.contains(w.page(200, site, resume), "by Cy: for a restore of items")
	w.act(site, resume)
	w.awaitSQL("(SELECT NOT paused FROM nightjar.jobs)")
}

func TestAJobCanBeStoppedWhileTheConfigFileIsBroken(t *testing.T) {
	w, key := heldNight(t)
	site := w.serve()
	w.config(mailTable + itemsJob + "max_percent = 200")
	w.contains(w.page(409, site, "/actions/approve?run="+key), ">cleanup.items.max_percent")
	w.act(site, "/actions/pause?job=items")
	w.act(site, "/actions/cancel?run="+key)
	w.awaitSQL("(SELECT state = 'cancelled' FROM nightjar.runs) AND (SELECT paused FROM nightjar.jobs)")
	w.expect("SELECT count(*) FROM items", "85")
}

func TestARestoreWaitsForTheOneBeforeItAndThenPausesItsJob(t *testing.T) {
	w := newWorld(t).items(10, "", "undo = '7d'")
	w.run(0, "cleanup", "items")
	site := w.serveAdmin()
	restore := "/actions/restore?run=items:" + day(0)
	gate := w.gate("BEFORE INSERT ON items FOR EACH ROW")
	w.act(site, restore+"&account=4")
	gate.await()
	w.act(site, restore+"&account=5")
	w.awaitPage(site, "/", "waiting for another restore")
	w.act(site, restore+"&account=5")
	w.run(0, "nightjar", "runs", "resume", "items")
	gate.open()
	w.awaitSQL("(SELECT count(*) = 15 FROM items WHERE account_id IN (4, 5))")
	w.expect("SELECT paused::text FROM nightjar.jobs", "true")
	w.awaitPage(site, "/", "nothing was left to restore")
}

func TestAnActionIsConfirmedOnceAndIsNeverSaidToRepeatItself(t *testing.T) {
	w := troubledNight(t)
	database := w.through("NIGHTJAR_DATABASE_URL", w.pg.Port)
	site := w.serveAdmin()
	b := w.browser()
	b.open(site + "/?token=" + adminToken)
	b.open(site + "/actions/pause?job=items")
	const submitTwice = `[1, 2].map(() => document.getElementById('confirm').dispatchEvent(
		new Event('submit', {bubbles: true, cancelable: true}))).join()`
	equal(w, "which of two submissions go through", evaluate[string](b, submitTwice), "true,false")

	database.SetDown(true)
	page := w.post(503, adminToken, site+"/actions/pause?job=items", url.Values{"by": {"Ann"}})
	w.contains(page, "may not have been carried out", `data-refresh="0"`)
}
