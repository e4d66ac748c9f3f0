package test

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/nightjar-run/nightjar/internal/devstack"
)

const adminToken = "the-admin-token"

// behindNginx puts a real nginx in front of a site, with the settings that the manual gives, and returns its address.
func (w *world) behindNginx(site string) string {
	manual, err := os.ReadFile("../docs/dashboard.md")
	w.must(err)
	location := regexp.MustCompile(`(?s)location / \{.*?\n\}`).FindString(string(manual))
	port := devstack.FreePort()
	var temporary string
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		temporary += kind + "_temp_path temporary; "
	}
	w.write("nginx/nginx.conf", fmt.Sprintf(
		"daemon off; master_process off; pid pid; events {} http { access_log off; %s server { listen %s; %s } }",
		temporary, devstack.Address(port), strings.Replace(location, "http://127.0.0.1:8080", site, 1)))
	program, err := exec.LookPath("nginx")
	if err != nil {
		program = "/usr/sbin/nginx"
	}
	home := filepath.Join(w.dir, "nginx")
	process, err := devstack.Launch{
		Args: []string{program, "-p", home, "-c", "nginx.conf", "-e", "stderr"}, Log: filepath.Join(home, "log"),
	}.Start()
	w.must(err)
	w.Cleanup(func() { process.Stop(syscall.SIGTERM) })
	w.must(process.Await(w.Context(), devstack.Listening(port)))
	return "http://" + devstack.Address(port)
}

// post sends a form with a token as the password.
func (w *world) post(status int, token, target string, form url.Values, headers ...string) string {
	w.Helper()
	target = strings.Replace(target, "://", "://someone:"+token+"@", 1)
	return w.request(status, "POST", target, form.Encode(),
		append(headers, "Content-Type", "application/x-www-form-urlencoded")...)
}

// heldNight leaves the items held by the guard.
func heldNight(t *testing.T) (w *world, key string) {
	w = newWorld(t).items(10, "", "max_percent = 25\nundo = '7d'\ncascades = ['notes']")
	w.sql("CREATE TABLE notes (item bigint REFERENCES items ON DELETE CASCADE); INSERT INTO notes SELECT id FROM items")
	w.run(3, "cleanup", "items")
	w.env["NIGHTJAR_ADMIN_TOKEN"] = adminToken
	return w, "items:" + day(0)
}

func TestARunIsApprovedAndRestoredInABrowserBehindNginx(t *testing.T) {
	w, _ := heldNight(t)
	site := w.behindNginx(w.serve())
	b := w.browser()
	b.open(site + "/?token=" + adminToken)
	b.sees("no further run until the held one is settled")
	b.press("Review the run")
	shown := []string{"public.items", "expires_at < @cutoff", "1-item-1", "10 (11 rows)", "65 rows in notes"}
	b.sees(shown...)
	b.inspect("held")
	b.press("Approve the run")
	b.sees(append(shown, "65 rows in public.items will be removed", "restored for 7d")...)
	b.inspect("approve")
	gate := w.gate("BEFORE DELETE ON items FOR EACH ROW")
	b.confirm("Approve and run")
	b.sees("working", "Ann Lee")
	gate.open()
	b.sees("65 removed", "10 of 10 sent")
	w.judgeExact(10)

	b.fill("account", "4")
	b.press("Restore this account")
	b.sees("10 rows will be put back", "pauses items")
	b.confirm("Restore")
	b.sees("10 of 10 rows put back")
	b.inspect("restored")
	w.expect("SELECT count(*) FROM items WHERE account_id = 4", "7")
	b.press("Restore the whole run")
	b.confirm("Restore")
	b.sees("120 of 120 rows put back")
	w.expect("SELECT count(*) FROM notes", "85")

	b.open(site + "/jobs/items")
	b.press("Resume the job")
	b.confirm("Resume the job")
	b.press("Pause the job")
	b.confirm("Pause the job")
	b.sees("Paused.")
	w.expect("SELECT string_agg(action, ' ' ORDER BY id), min(who), max(who) FROM nightjar.decisions",
		"approve pause restore_account pause restore resume pause Ann Lee Ann Lee")
}

func TestReportsAndDifferencesAreSettledInABrowser(t *testing.T) {
	w := troubledNight(t)
	w.env["NIGHTJAR_ADMIN_TOKEN"] = adminToken
	site := w.serve()
	b := w.browser()
	b.open(site + "/?token=" + adminToken)
	b.press("See the reports")
	b.press("Cancel all 1")
	b.confirm("Give up on sending")
	b.sees("0 undelivered reports", "1 report cancelled")
	b.press("Cancelled")
	b.press(owner(3))
	w.smtp.Script(nil)
	b.press("Retry")
	b.confirm("Retry")
	b.sees("queued as fake-id", "by Ann Lee: checked")
	w.judgeExact(200, 5)

	b.open(site)
	b.press("See the differences")
	evaluate[int](b, "[...document.querySelectorAll('[name=id]')].map(box => box.click()).length")
	b.press("Resolve the ticked ones")
	b.sees("Resolve 2 differences?", "12.50 USD")
	b.confirm("Resolve")
	b.sees("0 open differences")
	b.press("Resolved (2)")
	b.sees("resolved by Ann Lee")
	w.awaitAlerts("")
}

func TestAnActionNeedsTheAdminTokenANameAndItsOwnOrigin(t *testing.T) {
	w, key := heldNight(t)
	site := w.behindNginx(w.serve())
	cancel := site + "/actions/cancel?run=" + key
	signed := url.Values{"by": {"Ann"}}
	w.get(401, site)
	w.post(401, "wrong", cancel, signed)
	w.post(403, apiToken, cancel, signed)
	w.post(403, apiToken, cancel, url.Values{"by": {"Ann"}, "admin_token": {apiToken}})
	w.post(403, adminToken, cancel, signed, "Sec-Fetch-Site", "cross-site")
	w.post(403, adminToken, cancel, signed, "Origin", "http://127.0.0.1:1")
	w.contains(w.post(409, adminToken, cancel, url.Values{"by": {" "}}), "name is needed")
	w.get(200, cancel, "Authorization", "Bearer "+adminToken)
	equal(w, "the run's state", w.latest().State, "held")

	w.post(200, apiToken, cancel, url.Values{"by": {"Ann"}, "admin_token": {adminToken}}, "Origin", site)
	w.awaitFinished()
	equal(w, "the run's state", w.latest().State, "cancelled")
	w.lacks(w.logs(), adminToken)

	w.env["NIGHTJAR_ADMIN_TOKEN"] = apiToken
	w.contains(w.run(2, "nightjar", "serve", "--listen", "127.0.0.1:0").output(), "must differ")
}
