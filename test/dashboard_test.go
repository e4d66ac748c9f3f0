package test

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/nightjar-run/nightjar/internal/devstack"
	"github.com/nightjar-run/nightjar/internal/fake"
)

var screenshots = flag.String("screenshots", "", "a folder to save pictures of the dashboard and of a report in")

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
		return map[bool]string{true: "550 5.1.1 <" + s.To + ">"}[s.Stage == fake.Rcpt && s.To == owner(3)]
	})
	w.write("in/acct_1/"+day(-1)+".csv", "id,ref,amount,currency,at\n1,ch_<script>alert(1)</script>,12.50,usd,\n")
	w.run(0, "cleanup", "items")
	w.run(0, "reconcile", "payments")
	return w
}

func TestTheDashboardInABrowser(t *testing.T) {
	w := troubledNight(t)
	site := w.serve("--rabbitmq-ui", "http://127.0.0.1:15672/")
	options := append(
		chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.Flag("disable-component-update", true),
		chromedp.WSURLReadTimeout(*patience),
	)
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := chromedp.NewExecAllocator(context.Background(), options...)
	defer cancel()
	ctx, cancel = chromedp.NewContext(ctx)
	defer cancel()

	w.must(chromedp.Do(ctx, chromedp.Navigate(site+"/?token="+apiToken)))
	w.write("report.html", w.only(owner(12)).html)
	for name, c := range map[string]struct {
		url  string
		want []string
	}{
		"tonight": {
			site,
			[]string{
				"2 alerts need you", "nightjar differences --job payments", "200 of 201 sent, 1 failed",
				"Failures by class", "rejected",
			},
		},
		"job": {site + "/jobs/items", []string{"items:" + day(0), "finished"}},
		"run": {
			site + "/runs/items:" + day(0), []string{"Timeline", "due ", "Reports left", owner(3), "finalize"},
		},
		"differences": {site + "/differences", []string{"ch_<script>alert(1)</script>", "12.50 USD"}},
		"search":      {site + "/search?account=12", []string{owner(12), "sent"}},
		"report":      {"file://" + w.dir + "/report.html", []string{"13 items removed", "and 3 more"}},
	} {
		for look, width := range map[string]int64{"light": 1100, "dark": 375} {
			w.must(chromedp.Do(ctx, chromedp.EmulateViewport(width, 700)))
			_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look}},
			})
			w.must(err)
			w.must(chromedp.Do(ctx, chromedp.Navigate(c.url)))
			text, err := chromedp.Run(ctx, chromedp.Evaluate[string]("document.body.innerText"))
			w.must(err)
			w.contains(text, c.want...)
			fits, err := chromedp.Run(ctx, chromedp.Evaluate[bool](
				"document.documentElement.scrollWidth <= innerWidth && !document.scripts.length && "+
					"!performance.getEntriesByType('resource').length"))
			w.must(err)
			equal(w, name+" fits the screen and loads nothing", fits, true)
			if *screenshots != "" {
				picture, err := chromedp.Run(ctx, chromedp.FullScreenshot(100))
				w.must(err)
				w.must(os.WriteFile(filepath.Join(*screenshots, name+"-"+look+".png"), picture, 0o644))
			}
		}
	}
	w.contains(
		w.get(200, site, "Authorization", "Bearer "+apiToken),
		`href="http://127.0.0.1:15672/#/queues/%2F/nightjar.deliveries"`, `http-equiv="refresh"`,
	)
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
		`nightjar_reports{nightjar_job="items",state="sent"} 200`,
		`nightjar_open_differences{nightjar_job="payments"} 1`)
	w.lacks(metrics, "example", "acct_", "ch_", "-item-", day(0), apiToken)

	w.sql("INSERT INTO nightjar.migrations (version_id, is_applied) VALUES (9999, true)")
	w.get(503, site+"/readyz")
	w.get(200, site+"/healthz")
	for _, command := range [][]string{{"nightjar", "migrate"}, {"cleanup", "items"}, {"delivery-worker"}, {"clock"}} {
		w.contains(w.run(2, command[0], command[1:]...).output(), "newer than this build", "upgrade Nightjar")
	}
	w.lacks(w.logs(), apiToken)
}
