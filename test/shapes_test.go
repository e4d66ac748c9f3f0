package test

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

const webhookSecret = "whsec_bmlnaHRqYXItdGVzdC1zZWNyZXQtb2YtMzItYnl0ZXMh"

// receiver is an HTTP endpoint that remembers its calls.
type receiver struct {
	*httptest.Server
	mu    sync.Mutex
	calls []call
}

type call struct {
	path, body string
	header     http.Header
}

// receive serves until the test ends. A call that has a signature must have a valid one.
func (w *world) receive(answer func(http.ResponseWriter, call)) *receiver {
	r := new(receiver)
	verifier, err := standardwebhooks.NewWebhook(webhookSecret)
	w.must(err)
	r.Server = httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		body, err := io.ReadAll(in.Body)
		if err != nil {
			return
		}
		if in.Header.Get("Webhook-Signature") != "" && verifier.Verify(body, in.Header) != nil {
			w.Error("a call has a bad signature")
		}
		c := call{in.URL.RequestURI(), string(body), in.Header}
		r.mu.Lock()
		r.calls = append(r.calls, c)
		r.mu.Unlock()
		if answer != nil {
			answer(out, c)
		}
	}))
	w.Cleanup(r.Close)
	return r
}

// with returns the calls whose path and body hold the text.
func (r *receiver) with(text string) []call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.calls), func(c call) bool { return !strings.Contains(c.path+c.body, text) })
}

func TestEveryExample(t *testing.T) {
	type expectation struct {
		query, rows string
		mails       map[string]string
		teardowns   int
	}
	expected := map[string]expectation{
		"previews": {"SELECT id FROM previews", "1; 2; 3; 4", map[string]string{
			"one@example.com": "  - fix-checkout\r\n    https://app.example.com/previews/1\r\n",
			"two@example.com": "1 preview will be removed on ",
		}, 0},
		"sessions": {
			"SELECT token FROM sessions", "live-token", map[string]string{"ops@example.com": "1 row removed"}, 0,
		},
		"partitions":  {"SELECT path, to_regclass('requests_2020_01') IS NULL FROM requests", "/recent t", nil, 0},
		"keep-newest": {"SELECT id FROM hook_calls", "3; 4; 5; 6; 7", nil, 0},
		"tombstones": {
			"SELECT (SELECT string_agg(hash, '') FROM entries), t.hash, f.entries FROM tombstones t, feeds f", "bc a 2",
			nil, 0,
		},
		"children": {
			"SELECT (SELECT array_agg(id ORDER BY id) FROM builds), " +
				"(SELECT array_agg(build_id ORDER BY path) FROM artifacts), path FROM files_to_delete",
			"{2,3} {2,3} 1/app.zip",
			map[string]string{"one@example.com": "nightly 41\r\n\r\n1 item could not be removed"}, 0,
		},
		"soft-delete": {
			"SELECT id, deleted_at IS NULL, (SELECT count(*) FROM comments) FROM drafts ORDER BY id", "1 f 1; 3 t 1",
			map[string]string{"one@example.com": "1 item moved to the trash.\r\n\r\n  - Launch plan"}, 0,
		},
		"archive": {
			"SELECT (SELECT array_agg(id ORDER BY id) FROM events), array_agg(id ORDER BY id) FROM events_archive",
			"{2,4} {1,3}", nil, 0,
		},
	}
	configs, _ := filepath.Glob("../examples/*/nightjar.toml")
	for _, path := range slices.DeleteFunc(configs, func(path string) bool { return strings.Contains(path, "demo") }) {
		name := filepath.Base(filepath.Dir(path))
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			want := expected[name]
			schema, err := os.ReadFile(filepath.Join(filepath.Dir(path), "schema.sql"))
			w.must(err)
			config, err := os.ReadFile(path)
			w.must(err)
			service := w.receive(nil)
			w.env["TEARDOWN_SECRET"] = webhookSecret
			w.sql(string(schema))
			w.config(strings.Replace(string(config), "https://previews.example.com", service.URL, 1))
			for _, job := range regexp.MustCompile(`\[cleanup\.(\w+)\]`).FindAllStringSubmatch(string(config), -1) {
				w.run(0, "cleanup", job[1], "--dry-run")
				w.run(0, "cleanup", job[1])
			}
			w.expect(want.query, want.rows)
			equal(w, "mails", w.smtp.Count(), len(want.mails))
			for address, text := range want.mails {
				w.contains(w.only(address).text, text)
			}
			equal(w, "teardowns", len(service.with("/teardown")), want.teardowns)
		})
	}
}

func TestTeardown(t *testing.T) {
	for _, set := range []string{"", "set = 'pinned = true'\n"} {
		t.Run(fmt.Sprint("update=", set != ""), func(t *testing.T) {
			w := newWorld(t)
			var service *receiver
			service = w.receive(func(out http.ResponseWriter, c call) {
				held := w.text(
					"SELECT count(*) FROM pg_stat_activity " +
						"WHERE datname = current_database() AND state LIKE 'idle in%'",
				)
				if held != "0" {
					w.Errorf("%s transactions are open during a call", held)
				}
				switch label := itemName.FindString(c.body); {
				case label == "1-item-1": // Its owner renews a later row meanwhile.
					w.sql("UPDATE items SET expires_at = now() + interval '1 day' WHERE name = '3-item-4'")
				case label == "2-item-1" && len(service.with(label)) == 1, label == "2-item-2":
					out.WriteHeader(http.StatusBadGateway)
				case label == "3-item-1":
					out.WriteHeader(http.StatusNotFound)
				case label == "3-item-2":
					out.Header().Set("Location", "/elsewhere")
					out.WriteHeader(http.StatusTemporaryRedirect)
				}
			})
			w.env["SECRET"] = webhookSecret
			w.items(
				3, "",
				set+
					fmt.Sprintf(
						"teardown = { url = %q, secret_env = 'SECRET', concurrency = 1, attempts = 2 }", service.URL,
					),
			)
			w.run(0, "cleanup", "items")
			r := w.latest()
			equal(w, "outcome", fmt.Sprint(r.Removed, r.KeptByReason, r.Counts["spared"]), "5 map[teardown:3] 1")
			w.expect(
				"SELECT name FROM items WHERE expires_at < now() AND NOT pinned ORDER BY 1",
				"2-item-2; 3-item-1; 3-item-2",
			)
			equal(
				w, "calls for the renewed row or by redirect",
				len(service.with("3-item-4"))+len(service.with("/elsewhere")), 0,
			)
			tries := service.with("2-item-1")
			equal(w, "key of the retry", tries[1].header.Get("Idempotency-Key"), tries[0].header.Get("Webhook-Id"))
			w.contains(tries[0].body, `"key":{"id":"8"}`, `"account":"2"`)
			w.contains(w.only(owner(3)).text, "2 items could not be")
		})
	}
}

func TestASlowPageIsSplit(t *testing.T) {
	w := newWorld(t).items(3, "", `lease = "3s"
		before = ["SELECT pg_sleep(60) FROM batch WHERE name = '2-item-2'"]`)
	w.run(0, "cleanup", "items")
	r := w.latest()
	equal(w, "outcome", fmt.Sprint(r.Removed, r.KeptByReason), "8 map[timeout:1]")
}

func TestMaxRowsLeavesABacklog(t *testing.T) {
	w := newWorld(t).items(20, operators, "max_rows = 30")
	w.run(0, "cleanup", "items", "--no-reports")
	w.expect("SELECT count(*) FROM items", "136")
	w.contains(w.only("ops@example.com").text, "30 rows removed", "Backlog beyond max_rows: 96")
	equal(w, "mails", w.smtp.Count(), 1)
}

func TestPagesWaitForALaggingReplica(t *testing.T) {
	w := worldWithOwnPostgres(t, "wal_receiver_status_interval=1s").items(3, "", "max_replica_lag = '100ms'")
	replica, err := w.pg.StartReplica(t.Context())
	w.must(err)
	t.Cleanup(replica.Close)
	w.must(replica.Exec(t.Context(), "postgres", "SELECT pg_wal_replay_pause()"))
	w.awaitSQL(
		"pg_logical_emit_message(true, '', '') IS NOT NULL AND EXISTS (SELECT FROM pg_stat_replication " +
			"WHERE replay_lag > '200ms')",
	)
	runner := w.start("cleanup", "items")
	w.awaitSQL(
		"EXISTS (SELECT FROM nightjar.pages " +
			"WHERE kind = 'remove' AND state = 'leased' AND started_at < now() - interval '1 second')",
	)
	w.expect("SELECT count(*) FROM items", "15")
	w.must(replica.Exec(t.Context(), "postgres", "SELECT pg_wal_replay_resume()"))
	runner.exits(0)
	w.judgeExact(3)
}

func TestMessyRecipients(t *testing.T) {
	w := newWorld(t).items(6, operators, "")
	w.sql(`CREATE TABLE contacts (account bigint, email text);
		INSERT INTO contacts VALUES (1, NULL), (2, ''), (2, E'\t two@Customer.EXAMPLE \n'),
			(2, 'TWO@customer.example'), (2, 'Two <two@customer.example>'),
			(3, 'Müller, Zoë <zoe@bücher.example>'), (3, 'other@customer.example'),
				(4, E'a@customer.example\r\nBcc: spy@customer.example'),
			(5, 'a@customer.example, b@customer.example'), (NULL, 'nobody@customer.example');
		ALTER TABLE items ADD FOREIGN KEY (account_id) REFERENCES accounts;
		UPDATE items SET account_id = NULL WHERE name = '6-item-1'`)
	// The recipients go with the rows.
	w.config(mailTable + operators +
		strings.Replace(itemsJob, "id AS account, email FROM accounts", "* FROM contacts;", 1) +
		"max_percent = 100\nbefore = ['DELETE FROM contacts WHERE account IN (SELECT account_id FROM batch)']")
	w.run(0, "cleanup", "items")
	equal(
		w, "recipients", fmt.Sprint(slices.Sorted(maps.Keys(w.inbox()))),
		"[ops@example.com other@customer.example two@customer.example zoe@xn--bcher-kva.example]",
	)
	equal(w, "name", w.only("zoe@xn--bcher-kva.example").name, "Müller, Zoë")
	equal(w, "name", w.only("two@customer.example").name, "Two")
	w.contains(strings.ReplaceAll(w.only("ops@example.com").text, "\r\n  - ", " "),
		"5 accounts with no usable recipient: (no account) 1 4 5 6",
		"1 account with a recipient that is not an address: 2")
}

func TestEmptyReportsOwnTemplatesAndRedirection(t *testing.T) {
	w := newWorld(t).items(2, `redirect_to = "staging@example.com"`, `empty = "send"
		template = { subject = "{{.Account}} lost {{.Removed}}", text = "Gone: {{range .Labels}}{{.}} {{end}}" }`)
	w.sql("UPDATE items SET pinned = true WHERE account_id = 2")
	w.run(0, "cleanup", "items")
	var got []string
	for _, l := range w.inbox()["staging@example.com"] {
		got = append(got, l.subject+"|"+l.text+"|"+l.html)
	}
	slices.Sort(got)
	equal(
		w, "mails", strings.Join(got, "\n"),
		"[for owner1@customer.example] 1 lost 2|Gone: 1-item-1 1-item-2 |\n"+
			"[for owner2@customer.example] 2 lost 0|Gone: |",
	)
}

func TestATemplateThatFailsOnOneReportStopsNoOther(t *testing.T) {
	w := newWorld(t).withBroker().items(
		3, "", `template = { text = '{{if eq .Account "2"}}{{index .Labels 99}}{{end}}Done' }`,
	)
	w.run(0, "cleanup", "items")
	w.worker()
	w.awaitSQL("NOT EXISTS (SELECT FROM nightjar.deliveries WHERE state = 'pending')")
	w.expect(
		"SELECT account, state, class FROM nightjar.deliveries ORDER BY 1",
		"1 sent sent; 2 failed unrenderable; 3 sent sent",
	)
	equal(w, "mails", w.smtp.Count(), 2)
	w.awaitQueue("nightjar.deliveries", 0)
}

func TestEachRecipientGetsTheirOwnMorning(t *testing.T) {
	w := newWorld(t).withBroker().items(3, "", "")
	// It is that time of day in UTC now, in an hour at UTC-1, and in 23 hours at UTC+1.
	w.config(mailTable + "[alerts]\noldest_ready = '1m'" +
		strings.Replace(
			itemsJob, "email FROM", "email, (ARRAY['nonsense', 'Etc/GMT+1', 'Etc/GMT-1'])[id] AS timezone FROM", 1,
		) +
		fmt.Sprintf("deadline = '2m'\nsend_at = %q", recently.Format("15:04")))
	w.run(0, "cleanup", "items")
	w.run(0, "delivery-worker", "--until-idle")
	w.only(owner(1))
	equal(w, "mails", w.smtp.Count(), 1)
	w.expect(
		"SELECT account, due_at - '"+recently.Format(time.RFC3339)+
			"' FROM nightjar.deliveries WHERE state = 'pending' ORDER BY 1",
		"2 01:00:00; 3 23:00:00",
	)
	w.awaitAlerts("")
}
