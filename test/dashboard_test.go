package test

import (
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/nightjar-run/nightjar/internal/devstack"
	"github.com/nightjar-run/nightjar/internal/fake"
)

// longReference would push everything else off the screen if it did not wrap.
var longReference = "ch_<script>alert(1)</script>" + strings.Repeat("0123456789", 20)

// troubledNight leaves a cleanup with a failed report, and a reconciliation with a difference.
func troubledNight(t *testing.T) *world {
	w := newWorld(t).payments(plainCSV)
	payments, err := os.ReadFile(filepath.Join(w.dir, "nightjar.toml"))
	w.must(err)
	w.items(200, "", "")
	w.config(
		strings.Replace(string(payments), operators, operators+"\nrate = '60/s'", 1) + itemsJob + "max_percent = 100",
	)
	w.smtp.Script(func(s fake.Step) string {
		if s.Stage == fake.Rcpt && s.To == owner(3) {
			return "550 5.1.1 <" + s.To + ">"
		}
		return ""
	})
	w.write(
		"in/acct_1/"+day(-1)+".csv",
		"id,ref,amount,currency,at\n1,"+longReference+",12.50,usd,\n2,ch_2,7.00,eur,\n3,ch_3,1.00,eur,\n",
	)
	w.pay("acct_1", "ch_2", "charge", 800, "eur", recently.AddDate(0, 0, -1))
	w.pay("acct_1", "ch_3", "charge", 100, "eur", recently.AddDate(0, 0, -1))
	w.sql("UPDATE accounts SET email = NULL WHERE id = 5")
	w.run(0, "cleanup", "items")
	w.run(0, "reconcile", "payments")
	return w
}

func TestTheDashboardInABrowser(t *testing.T) {
	w := troubledNight(t)
	w.env["NIGHTJAR_ADMIN_TOKEN"] = adminToken
	site := w.serve("--rabbitmq-ui", "http://127.0.0.1:15672/")
	b := w.browser()
	b.open(site + "/?token=" + apiToken)
	w.write("mail.html", w.only(owner(12)).html)
	failed := w.text("SELECT id FROM nightjar.deliveries WHERE state = 'failed'")
	difference := w.text("SELECT id FROM nightjar.differences WHERE type = 'amount'")
	for name, want := range map[string][]string{
		"tonight":     {"/", "2 alerts need you", "199 of 200 sent, 1 failed", "1 account not told", "rejected"},
		"job":         {"/jobs/items", "items:" + day(0), "1 report not delivered", "Removed each day"},
		"run":         {"/runs/items:" + day(0), "Timeline", "Accounts that were not told", "no usable address"},
		"reports":     {"/reports?state=sent&job=items&page=4", "199 sent reports", "151 to 199 of 199"},
		"report":      {"/reports/" + failed, owner(3), "550 5.1.1", "no next try", "Items: 4 items removed"},
		"differences": {"/differences", "2 open differences", longReference, "1.00 EUR and 12.50 USD"},
		"difference":  {"/differences/" + difference, "amounts differ", day(-1) + ".csv", "your table", "8.00 EUR"},
		"account":     {"/search?q=5", "Not told", "items:" + day(0)},
		"address":     {"/search?q=+" + strings.ToUpper(owner(12)), "1 report", owner(12), "sent"},
		"reference":   {"/search?q=ch_3", "Payment records", "Provider", "Ledger", "1.00 EUR"},
		"evidence":    {"/jobs/payments/evidence?from=" + day(-1) + "&to=" + day(-1), "The period from", "acct_1"},
		"confirm":     {"/actions/resolve?id=" + difference, "Resolve 1 difference?", "The admin token"},
		"unknown":     {"/jobs/nothing", "Not found", "There is no job", "Differences"},
	} {
		b.open(site + want[0])
		b.sees(want[1:]...)
		b.inspect(name)
	}
	b.open("file://" + w.dir + "/mail.html")
	b.sees("13 items removed", "and 3 more")
	b.inspect("mail")

	w.contains(w.page(200, site, "/"), `href="http://127.0.0.1:15672/#/queues/%2F/nightjar.deliveries"`)
	w.contains(w.page(200, site, "/reports/"+failed), "<iframe sandbox ")
	equal(w, "the CSV of a filter", w.page(200, site, "/differences.csv?type=amount"),
		w.run(0, "nightjar", "differences", "--type", "amount", "--csv").stdout.String())
	for path, status := range map[string]int{
		"/jobs/nothing": 404, "/reports?job=nothing": 404, "/differences/0": 404, "/nothing": 404,
		"/jobs/items/": 404, "/differences/": 404, "/differences?account=ACCT_1": 404,
		"/no/such/page": 404, "/actions/": 404, "/differences.csv?account=ACCT_1": 404,
		"/differences?account=acct_1": 200,
		"/differences?from=yesterday": 400, "/reports?state=lost": 400, "/search?q=%00%ff&reports=x": 200,
	} {
		w.contains(w.page(status, site, path), "<nav")
	}
}

// page reads a page with the reader's token.
func (w *world) page(status int, site, path string) string {
	w.Helper()
	return w.get(status, site+path, "Authorization", "Bearer "+apiToken)
}

func TestThePageIsUpdatedInPlace(t *testing.T) {
	w := troubledNight(t)
	w.env["NIGHTJAR_ADMIN_TOKEN"] = adminToken
	database := w.through("NIGHTJAR_DATABASE_URL", w.pg.Port)
	site := w.serve()
	b := w.browser()
	b.open(site + "/?token=" + adminToken)
	b.open(site + "/differences")
	b.must(chromedp.Do(b.ctx, chromedp.EmulateViewport(390, 300)))
	const reading = `[document.activeElement.value, document.querySelector(':checked[name=id]').value,
		getSelection().toString(), scrollY > 0].join()`
	before := evaluate[string](b, `const last = [...document.querySelectorAll('[name=id]')].pop();
		last.click(); last.focus(); getSelection().selectAllChildren(last.closest('tr').querySelector('a'));`+reading)
	first := evaluate[string](b, "document.querySelector('[name=id]').value")
	w.run(0, "nightjar", "differences", "resolve", first, "--by", "Bob", "--why", "known")
	b.sees("1 open difference\n")
	equal(w, "focus, tick, selection and scrolling", evaluate[string](b, reading), before)

	database.SetDown(true)
	b.sees("This page is out of date", "1 open difference\n")
}

func TestTheDashboardSaysOnlyWhatIsTrue(t *testing.T) {
	w := newWorld(t).payments(plainCSV + "grace = '72h'\naccounts = ['acct_1', 'acct_2']")
	payments, err := os.ReadFile(filepath.Join(w.dir, "nightjar.toml"))
	w.must(err)
	w.items(10, "", "")
	sendAt := recently.Add(3 * time.Hour)
	w.config(string(payments) + itemsJob +
		"max_percent = 100\nmax_rows = 20\nset = 'pinned = true'\nverb = 'archived'\n" +
		sendAt.Format("send_at = '15:04'"))
	w.write("in/acct_1/"+day(-1)+".csv", "id,ref,amount,currency,at\n1,ch_1,12.50,usd,\n2,ch_2,7.50,usd,\n")
	w.run(4, "cleanup", "items")
	w.run(4, "reconcile", "payments")
	w.run(0, "nightjar", "runs", "cancel", "payments:"+day(-1)+":acct_2")
	w.run(0, "nightjar", "runs", "pause", "items")
	site := w.serve()

	front := w.page(200, site, "/")
	facts := []string{
		"2 payments worth 20.00 USD still waiting", "acct_2 was cancelled", "45 rows remaining", "items is paused",
		"the next report goes at", sendAt.Format("15:04 UTC"),
	}
	w.contains(front, append(facts, "in 1 of 2 accounts", "Archived", sendAt.Add(time.Hour).Format("15:04</b>"))...)
	w.lacks(front, "Nothing needs you", "no report is waiting", "Removed", "next run "+recently.Format("15:04"))
	w.contains(w.run(0, "nightjar", "status").output(), append(facts, "20 archived")...)
	w.contains(w.page(200, site, "/differences"), "2 payments worth 20.00 USD still waiting")

	report := "/reports/" + w.text("SELECT min(id) FROM nightjar.deliveries WHERE account <> ''")
	w.contains(w.page(200, site, report), "The next try is due then", sendAt.Format("15:04:05"))
	w.sql("DELETE FROM nightjar.deliveries")
	w.contains(w.page(404, site, report), "pruned 42 days after")

	hang := w.begin()
	_, err = hang.Exec(t.Context(), "LOCK TABLE nightjar.runs, nightjar.unmatched")
	w.must(err)
	w.contains(w.page(503, site, "/"), "The database does not answer", "<nav")
	w.contains(w.page(503, site, "/differences.csv"), "The database cannot be read")
}

func TestAFurtherRunHidesNothingOfItsDate(t *testing.T) {
	w := troubledNight(t)
	w.sql("INSERT INTO items (account_id, name, pinned, expires_at) VALUES (1, 'late', false, '2000-01-01')")
	w.run(0, "cleanup", "items", "--again")
	untold := "items:" + day(0) + " has 1 account not told"
	w.contains(w.page(200, w.serve(), "/"), untold, "201 of 202 sent, 1 failed")
	w.contains(w.run(0, "nightjar", "status").output(), untold)
}

func TestPagesFollowTheConfigAndShowMailThatIsOwed(t *testing.T) {
	w := newWorld(t).items(10, "", "")
	site := w.serve()
	// The day's last run is at least ten hours away, since the zone is chosen so that it is about noon there.
	zone := fmt.Sprintf("timezone = 'Etc/GMT%+d'\n", time.Now().UTC().Hour()-12)
	added := strings.NewReplacer("cleanup.items", "cleanup.added", "RECENTLY", "* * * * *").Replace(itemsJob)
	w.config(mailTable + added + zone + "max_percent = 100")
	w.page(200, site, "/jobs/added")
	w.lacks(w.page(200, site, "/"), "cannot start")
	w.run(0, "cleanup", "added")
	front := w.page(200, site, "/")
	w.contains(front, `href="/jobs/added"`, "will be written after", "the next are written at 23:59")
	w.lacks(front, `href="/jobs/items"`, "no report is waiting")

	w.write("nightjar.toml", "[broken")
	w.contains(w.page(200, site, "/"), "The config file cannot be loaded", `href="/jobs/items"`)
}

func TestWithNoTokenOnlyATerminalGetsADashboard(t *testing.T) {
	w := newWorld(t).items(1, "", "")
	for _, onTerminal := range []bool{false, true} {
		address := devstack.Address(devstack.FreePort())
		site := "http://" + address
		command := exec.Command(filepath.Join(binDir, "nightjar"), "serve", "--listen", address)
		server := w.startCommand(command, onTerminal)
		w.await("it serves", func() bool { return strings.Contains(server.stdout.String(), "Serving") })
		w.get(200, site+"/metrics")
		if !onTerminal {
			w.contains(w.get(403, site+"/search?token="), "Set NIGHTJAR_API_TOKEN")
			continue
		}
		w.get(401, site)
		link := regexp.MustCompile(`http\S+`).FindString(server.stdout.String())
		jar, _ := cookiejar.New(nil)
		response, err := (&http.Client{Jar: jar}).Get(link)
		w.must(err)
		response.Body.Close()
		equal(w, "where the link leads", fmt.Sprint(response.StatusCode, " ", response.Request.URL), "200 "+site+"/")
		response, err = (&http.Client{Jar: jar}).PostForm(site+"/actions/pause?job=items", url.Values{"by": {"Ann"}})
		w.must(err)
		response.Body.Close()
		w.expect("SELECT paused FROM nightjar.jobs", "t")
	}
}

func TestTheDashboardNeedsItsTokenAndMetricsSayNothingPrivate(t *testing.T) {
	w := troubledNight(t)
	site := w.serve()
	w.get(401, site+"/search?account=3") // A proxy on this host sends just this.
	w.get(401, site+"/?token=wrong", "Host", "rebound.example")
	w.get(200, site, "Host", "rebound.example", "Authorization", "Bearer "+apiToken)
	w.get(404, site+"/runs/nothing%00", "Authorization", "Bearer "+apiToken)
	w.request(405, "POST", site, "")
	w.get(200, site+"/healthz")
	w.get(200, site+"/readyz")
	metrics := w.get(200, site+"/metrics")
	w.contains(metrics, `nightjar_alert{name="deliveries_failed",nightjar_job="items"} 1`,
		`nightjar_alert{name="run_held",nightjar_job="items"} 0`,
		`nightjar_reports{nightjar_job="items",state="sent"} 199`,
		`nightjar_alert{name="backlog",nightjar_job="items"} 0`,
		`nightjar_open_differences{nightjar_job="payments"} 2`)
	w.lacks(metrics, "example", "acct_", "ch_", "-item-", day(0), apiToken)

	w.sql("INSERT INTO nightjar.migrations (version_id, is_applied) VALUES (9999, true)")
	w.get(503, site+"/readyz")
	w.get(200, site+"/healthz")
	for _, command := range [][]string{{"nightjar", "migrate"}, {"cleanup", "items"}, {"delivery-worker"}, {"clock"}} {
		w.contains(w.run(2, command[0], command[1:]...).output(), "newer than this build", "upgrade Nightjar")
	}
	w.lacks(w.logs(), apiToken)
}
