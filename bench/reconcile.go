package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nightjar-run/nightjar/internal/devstack"
	"github.com/nightjar-run/nightjar/internal/fake"
)

var yesterday = began.Truncate(24*time.Hour).AddDate(0, 0, -1)

// payments is a database with so many payments for each of so many accounts, spread over yesterday.
func (r *rig) payments(accounts, each int) string {
	return r.template(fmt.Sprintf("payments_%d_%d", accounts, each), "template0", func(t *trial) {
		t.sql(fmt.Sprintf(`CREATE TABLE payments AS
			SELECT 'acct_' || a AS account, 'ch_' || lpad(n::text, 24, '0') AS reference, 100 + n %% 9000 AS amount,
				'usd' AS currency,
				'%s'::timestamptz + n * interval '1 day' / %d AS paid_at
			FROM generate_series(1, %d) a, generate_series(0, %[2]d - 1) n;
			CREATE INDEX ON payments (account)`, yesterday.Format(time.RFC3339), each, accounts))
		t.run(0, "nightjar", "migrate")
	})
}

func (t *trial) configurePayments(accounts int, provider string) {
	t.config(fmt.Sprintf(`[reconcile.payments]
		SCHEDULE
		accounts_query = "SELECT 'acct_' || generate_series(1, %d)"
		internal = '''SELECT reference, 'charge' AS kind, amount, currency, paid_at AS occurred_at FROM payments
			WHERE account = @account AND paid_at >= @window_start AND paid_at < @window_end'''
		amounts = "minor"
		grace = "0s"
		provider = %s`, accounts, provider))
}

const matchedInAll = "SELECT sum((counts->>'matched')::bigint) FROM nightjar.runs"

func (r *rig) stripe() {
	const records, allowed = 20_000, 25
	provider := &fake.Stripe{Latency: 200 * time.Millisecond}
	all := make([]fake.Transaction, records)
	for n := range all {
		amount := int64(100 + n%9000)
		all[n] = fake.Transaction{
			ID: fmt.Sprint("txn_", n), Created: yesterday.Unix() + int64(n)*86400/records, Amount: amount,
			Currency: "usd", Category: "charge",
			Source: &fake.Source{ID: fmt.Sprintf("ch_%024d", n), Amount: amount, Currency: "usd"},
		}
	}
	provider.Load("acct_1", all)
	server := httptest.NewServer(provider)
	defer server.Close()
	interleave([]string{nightjar}, func(string) {
		t := r.trial(r.payments(1, records), 0)
		defer t.close()
		t.env["KEY"] = fake.StripeKey
		t.configurePayments(
			1, fmt.Sprintf("{ type = 'stripe', key_env = 'KEY', url = %q, rate = '%d/s' }", server.URL, allowed),
		)
		provider.Requests.Store(0)
		took := t.run(0, "reconcile", "payments")
		t.expect(matchedInAll, records)
		const work = "Stripe at 200 ms, 25 requests/s allowed, 20,000 records"
		r.note(work, nightjar, "% of the allowed rate", 100*float64(provider.Requests.Load())/took/allowed)
		r.note(work, nightjar, "requests", float64(provider.Requests.Load()))
	})
}

// serve starts `nightjar serve` and returns it with its URL.
func (t *trial) serve() (*child, string) {
	port := devstack.FreePort()
	t.env["NIGHTJAR_API_TOKEN"] = "token"
	server := t.start("nightjar", "serve", "--listen", devstack.Address(port))
	awaitCount(func() int {
		if devstack.Listening(port)(ctx) != nil {
			return 0
		}
		return 1
	}, 1)
	return server, "http://" + devstack.Address(port)
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}

func call(method, url, body string) []byte {
	request := must(http.NewRequestWithContext(ctx, method, url, bytes.NewBufferString(body)))
	request.Header.Set("Authorization", "Bearer token")
	response, err := client.Do(request)
	check(err)
	defer response.Body.Close()
	reply := must(io.ReadAll(response.Body))
	if response.StatusCode >= 300 {
		log.Panicf("%s: %s", url, reply)
	}
	return reply
}

// page is a claim of the page API.
type page struct {
	ID      string `json:"page_id"`
	Token   string `json:"lease_token"`
	Cursor  string `json:"cursor"`
	Attempt int    `json:"attempt"`
}

const pagedAccounts, pagesEach, perPage = 600, 200, 10

// result fails a page's first two tries, and gives its records on the third.
func (p page) result() string {
	if p.Attempt <= 2 {
		return fmt.Sprintf(`{"lease_token": %q, "status": "failed", "error": "the provider answered 503"}`, p.Token)
	}
	at, _ := strconv.Atoi(p.Cursor) // The first page has no cursor.
	next := ""
	if at+1 < pagesEach {
		next = fmt.Sprint(at + 1)
	}
	var records []string
	for n := at * perPage; n < (at+1)*perPage; n++ {
		record := fmt.Sprintf(`{"id":"txn_%d","reference":"ch_%024[1]d","amount":%d,"currency":"usd"}`, n, 100+n%9000)
		records = append(records, record)
	}
	return fmt.Sprintf(`{"lease_token": %q, "status": "succeeded", "next_cursor": %q, "records": [%s]}`,
		p.Token, next, strings.Join(records, ","))
}

// workPages is an external worker. It goes on until every run has finished.
func (t *trial) workPages(url, name string) {
	claim := fmt.Sprintf(`{"worker_id": %q, "lease_seconds": 60}`, name)
	for {
		var p page
		if json.Unmarshal(call("POST", url+"/reconciliation-pages/claim", claim), &p) == nil {
			call("PUT", url+"/reconciliation-pages/"+p.ID+"/result", p.result())
		} else if t.number("SELECT count(finished_at) FROM nightjar.runs") == pagedAccounts {
			return
		} else {
			time.Sleep(50 * time.Millisecond)
		}
	}
}

// pages has eight external workers send every page through the API.
func (r *rig) pages() {
	const work = "600 accounts of 200 pages, each failing twice first, by the page API"
	t := r.trial(r.payments(pagedAccounts, pagesEach*perPage), 0)
	defer t.close()
	t.configurePayments(pagedAccounts, "{ type = 'external' }")
	server, url := t.serve()
	memory := server.watchMemory()
	started := time.Now()
	t.run(0, "reconcile", "payments")
	var workers sync.WaitGroup
	for w := range 8 {
		workers.Go(func() { t.workPages(url, fmt.Sprint("w", w)) })
	}
	workers.Wait()
	r.note(work, "time", "s", time.Since(started).Seconds())
	t.expect(matchedInAll, pagedAccounts*pagesEach*perPage)
	t.expect(`SELECT count(*) FROM nightjar.pages
		WHERE state = 'done' AND holder LIKE 'w_' AND jsonb_array_length(history) = 2`, pagedAccounts*pagesEach)
	r.note(work, "memory of serve", "MB", memory())
	server.stop()
	logged := 0
	for _, c := range t.children {
		logged += c.output.Len()
	}
	r.note(work, "logged", "MB", float64(logged)/1e6)
	r.note(
		work, "stored", "MB",
		t.number(
			"SELECT sum(pg_total_relation_size(oid)) / 1e6 FROM pg_class "+
				"WHERE relnamespace = 'nightjar'::regnamespace AND relkind = 'r'",
		),
	)
}
