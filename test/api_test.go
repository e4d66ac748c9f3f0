package test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nightjar-run/nightjar/internal/devstack"
	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
)

const (
	apiToken = "api-token"
	external = "provider = { type = 'external' }\n"
)

type object = map[string]any

// serve starts `nightjar serve` and returns its URL.
func (w *world) serve(flags ...string) string {
	w.env["NIGHTJAR_API_TOKEN"] = apiToken
	address := devstack.Address(devstack.FreePort())
	p := w.start("nightjar", append([]string{"serve", "--listen", address}, flags...)...)
	w.await("it serves", func() bool { return strings.Contains(p.stdout.String(), "Serving") || p.done() })
	return "http://" + address
}

// request makes a call with the given header names and values, and checks its status.
func (w *world) request(status int, method, url, body string, headers ...string) string {
	w.Helper()
	request, err := http.NewRequestWithContext(w.Context(), method, url, strings.NewReader(body))
	w.must(err)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
		if pair[0] == "Host" {
			request.Host = pair[1]
		}
	}
	response, err := http.DefaultClient.Do(request)
	w.must(err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	w.must(err)
	if response.StatusCode != status {
		w.Fatalf("%s %s: status %d, want %d: %s", method, url, response.StatusCode, status, reply)
	}
	if status >= 400 && strings.Contains(url, "/reconciliation-") {
		equal(w, "media type", response.Header.Get("Content-Type"), "application/problem+json")
	}
	return string(reply)
}

func (w *world) get(status int, url string, headers ...string) string {
	w.Helper()
	return w.request(status, http.MethodGet, url, "", headers...)
}

// client is a worker of the page API.
type client struct {
	*world
	url string
}

func (c client) call(status int, method, path string, body object, headers ...string) string {
	c.Helper()
	encoded, err := json.Marshal(body)
	c.must(err)
	return c.request(
		status, method, c.url+"/reconciliation-"+path, string(encoded),
		append(headers, "Authorization", "Bearer "+apiToken)...,
	)
}

func (c client) putRun(status int, key, account string, start time.Time, hours time.Duration) {
	c.Helper()
	c.call(
		status, "PUT", "runs/"+key,
		object{
			"account_id": account, "window_start": start, "window_end": start.Add(hours * time.Hour),
			"schema_version": 1,
		},
	)
}

type lease struct {
	RunKey     string `json:"run_key"`
	PageID     string `json:"page_id"`
	LeaseToken string `json:"lease_token"`
	Cursor     string
}

// claim waits until a page can be claimed.
func (c client) claim(seconds int) lease {
	c.Helper()
	c.awaitSQL(
		"EXISTS (SELECT FROM nightjar.pages WHERE kind = 'external' AND state IN ('pending', " +
			"'leased') AND due_at < now())",
	)
	return decode[lease](
		c.world, c.call(200, "POST", "pages/claim", object{"worker_id": "tester", "lease_seconds": seconds}),
	)
}

func (c client) result(status int, l lease, body object) string {
	c.Helper()
	body["run_key"] = l.RunKey
	body["lease_token"] = l.LeaseToken
	if body["status"] == nil {
		body["status"] = "succeeded"
	}
	return c.call(status, "PUT", "pages/"+l.PageID+"/result", body, "Idempotency-Key", l.LeaseToken)
}

func TestThePageAPI(t *testing.T) {
	w := newWorld(t).payments(external)
	w.contains(w.run(2, "nightjar", "serve", "--listen", "127.0.0.1:0").output(), "NIGHTJAR_API_TOKEN")
	c := client{w, w.serve()}
	start := midnight(day(-2))
	w.request(401, "POST", c.url+"/reconciliation-pages/claim", "{}", "Authorization", "Bearer wrong")
	w.request(
		413, "POST", c.url+"/reconciliation-pages/claim", strings.Repeat(" ", 4<<20+1), "Authorization",
		"Bearer "+apiToken,
	)
	c.call(204, "POST", "pages/claim", object{"worker_id": "tester", "lease_seconds": 5})
	c.call(422, "POST", "pages/claim", object{"worker_id": "tester", "lease_seconds": 3601})
	c.putRun(201, "night:1", "acct_1", start, 24)
	c.putRun(200, "night:1", "acct_1", start.In(time.FixedZone("", 3600)), 24)
	c.putRun(409, "night:1", "acct_1", start, 23)
	c.putRun(409, "night:2", "acct_1", start, 24)
	c.putRun(409, "night:2", "acct_1", start.Add(-time.Hour), 2)
	c.putRun(422, "night:2", "acct_9", start, 24)
	c.putRun(422, "night:2", "acct_1", time.Now(), 24)

	counts := func() object { return object{"matched": 7, "missing_internal": 2, "missing_provider": 0} }
	expired := c.claim(1)
	released := c.claim(60)
	c.result(409, expired, counts())
	c.call(
		409, "POST", "pages/"+expired.PageID+"/extend", object{"lease_token": expired.LeaseToken, "lease_seconds": 60},
	)
	c.call(204, "POST", "pages/"+released.PageID+"/release", object{"lease_token": released.LeaseToken})
	failed := c.claim(60)
	for range 2 {
		c.result(200, failed, object{"status": "failed", "error": "no answer for ch_1"})
	}
	first := c.claim(5)
	c.call(204, "POST", "pages/"+first.PageID+"/extend", object{"lease_token": first.LeaseToken, "lease_seconds": 600})
	w.expect("SELECT due_at - now() > '5 min', attempts FROM nightjar.pages WHERE state = 'leased'", "t 3")
	c.call(204, "POST", "pages/claim", object{"worker_id": "tester", "lease_seconds": 5})
	w.contains(c.result(400, first, object{"nextCursor": "a"}), "nextCursor")
	c.result(422, first, object{})
	c.result(422, first, object{"records": slices.Repeat([]object{{}}, provider.MaxRecords+1)})
	c.result(422, first, object{"matched": 1, "next_cursor": strings.Repeat("x", 4097)})
	w.contains(
		c.result(422, first, object{"records": []object{{"reference": "ch_1", "amount": 1.5, "currency": "usd"}}}),
		"records[0]", "nothing is rounded",
	)
	c.result(404, lease{"night:1", "0", first.LeaseToken, ""}, counts())
	for range 2 {
		c.result(200, first, object{"matched": 3, "next_cursor": "second"})
	}
	c.result(409, first, object{"matched": 4, "next_cursor": "second"})
	second := c.claim(60)
	equal(w, "cursor", second.Cursor, "second")
	c.result(422, second, object{"records": []object{}})
	contract := `{"run_key": "night:1", "page_id": %q, "lease_token": %q, "status": "succeeded",
		"matched": 7, "missing_internal": 2, "missing_provider": 0}`
	for _, try := range []struct {
		status int
		page   string
	}{{409, first.PageID}, {200, second.PageID}} {
		w.request(try.status, "PUT", c.url+"/reconciliation-pages/"+second.PageID+"/result",
			fmt.Sprintf(contract, try.page, second.LeaseToken), "Authorization", "Bearer "+apiToken)
	}
	w.await("the digest arrives", func() bool { return len(w.inbox()) == 1 })
	equal(w, "matched", w.latest().Matched, 10)
	equal(w, "differences", w.differences(), "2 counted by the worker on page "+second.PageID+" missing_internal")
	w.contains(
		w.run(0, "nightjar", "runs", "show", "night:1").stdout.String(), "tester", "expired", "no answer for ch_1",
	)
	w.contains(w.logs(), "manifest_conflict", "lease_expired")
}

func TestAPageThatKeepsExpiringFailsAndHoldsItsRun(t *testing.T) {
	w := newWorld(t).payments(external)
	c := client{w, w.serve()}
	c.putRun(201, "night", "acct_1", midnight(day(-2)), 24)
	for range 5 {
		c.claim(1)
	}
	w.awaitSQL("EXISTS (SELECT FROM nightjar.pages WHERE state = 'leased' AND due_at < now())")
	c.call(204, "POST", "pages/claim", object{"worker_id": "tester", "lease_seconds": 5})
	w.awaitSQL("(SELECT state = 'held' FROM nightjar.runs)")
	w.run(0, "nightjar", "runs", "retry", "night")
	c.result(200, c.claim(60), object{"records": []object{}})
	w.awaitFinished()
}

func TestTheNodeExampleWorker(t *testing.T) {
	w := newWorld(t).payments(external)
	c := client{w, w.serve()}
	w.pay("acct_1", "ch_1", "charge", 100, "usd", midnight(day(-2)))
	provider := w.receive(func(out http.ResponseWriter, c call) {
		if strings.HasSuffix(c.path, "cursor=") {
			fmt.Fprint(
				out,
				`{"records": [{"id": "1", "reference": "ch_1", "amount": 100, "currency": "usd"}], `+
					`"next_cursor": "more"}`,
			)
		} else {
			fmt.Fprint(
				out,
				`{"records": [{"id": "2", "reference": "ch_2", "amount": "250", "fee": 5, "currency": "usd"}], `+
					`"next_cursor": null}`,
			)
		}
	})
	c.putRun(201, "night", "acct_1", midnight(day(-2)), 24)
	w.awaitSQL("EXISTS (SELECT FROM nightjar.pages WHERE kind = 'external')")
	node := exec.CommandContext(t.Context(), "node", "../examples/external-worker/worker.mjs")
	node.Env = []string{"NIGHTJAR_URL=" + c.url, "NIGHTJAR_API_TOKEN=" + apiToken, "PROVIDER_URL=" + provider.URL}
	if out, err := node.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	w.awaitFinished()
	equal(w, "differences", w.differences(), "ch_2 missing_internal")
	w.contains(w.only("ops@example.com").text, "1 record matched", "2 records, gross 3.50, fees 0.05")
}

func TestPagesThatOverlapCountEachRecordOnceAndLaterNightsLookBack(t *testing.T) {
	w := newWorld(t).payments(external)
	c := client{w, w.serve()}
	start := midnight(day(-3))
	record := func(id string, amount int) object {
		return object{
			"id": id, "kind": "refund", "reference": id, "currency": "usd", "amount": amount, "occurred_at": start,
		}
	}
	night := func(offset int, pages ...[]object) {
		c.putRun(201, fmt.Sprint("night", offset), "acct_1", start.AddDate(0, 0, offset), 24)
		for i, records := range pages {
			cursor := ""
			if i+1 < len(pages) {
				cursor = fmt.Sprint(i)
			}
			c.result(200, c.claim(60), object{"records": records, "next_cursor": cursor})
		}
		w.awaitFinished()
	}
	w.pay("acct_1", "a", "refund", 100, "usd", start)
	w.pay("acct_1", "b", "refund", 200, "usd", start)
	night(0, []object{record("a", 100), record("b", 900)}, []object{record("b", 900), record("c", 300)})
	equal(w, "differences", w.differences(), "b amount, c missing_internal")

	w.pay("acct_1", "c", "refund", 300, "usd", start)
	night(1, []object{record("a", 100), record("b", 200)})
	equal(w, "differences", w.differences(), "")
	w.expect("SELECT sum((counts->>'matched')::int) FROM nightjar.runs", "3")
	proof := w.run(0, "nightjar", "evidence", "payments", "--from", day(-3), "--to", day(-2), "--csv").stdout.String()
	w.contains(proof, ",provider,USD,refund,-6.00,", ",internal,USD,refund,-6.00,")
}
