package main

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/nightjar-run/nightjar/internal/fake"
)

const (
	some   = 20_000
	secret = "whsec_YS1zZWNyZXQtZm9yLXRoZS1iZW5jaG1hcmstb25seQ=="
)

// wide runs, once each, the inputs that nothing was tuned to. The first line of each half is its yardstick.
func (r *rig) wide() {
	var calls atomic.Int64
	endpoint := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, in *http.Request) {
		_, _ = io.Copy(io.Discard, in.Body)
		calls.Add(1)
	}))
	defer endpoint.Close()
	r.wideCleanups(endpoint.URL)
	r.wideSends(endpoint.URL, &calls)
}

func (r *rig) wideCleanups(endpoint string) {
	const work = "`cleanup` of 200,000 rows over 20,000 accounts"
	plain := usualShape(some)
	with := func(name string, change func(*shape)) shape {
		s := plain
		s.name = name
		change(&s)
		return s
	}
	for _, c := range []struct {
		name     string
		shape    shape
		settings string
		flags    []string
	}{
		{name: "bigint key", shape: plain},
		{name: "uuid key", shape: with("uuids", func(s *shape) { s.keyValue = "md5(n::text)::uuid" })},
		{name: "composite key", shape: with("pairs", func(s *shape) { s.key = "account_id, id" })},
		{name: "no index on the expiry", shape: with("unindexed", func(s *shape) { s.noIndex = true })},
		{name: "one account", shape: with("single", func(s *shape) { s.accounts = 1 })},
		{
			name: "`before` into an archive", shape: plain,
			settings: `before = ["INSERT INTO archive SELECT * FROM batch"]`,
		},
		{name: "dry run", shape: plain, flags: []string{"--dry-run"}},
		{name: "ten rows in all", shape: shape{name: "tiny", accounts: 1, rows: 10}},
		{
			name: "5,000 rows with teardown calls", shape: usualShape(500),
			settings: fmt.Sprintf("teardown = { url = %q, secret_env = 'SECRET' }", endpoint),
		},
	} {
		t := r.trial(r.items(c.shape), 0)
		t.env["SECRET"] = secret
		t.sql("CREATE TABLE archive (LIKE items)")
		t.configure(8, "", c.settings)
		r.note(work, c.name, "s", t.run(0, "cleanup", append([]string{"items"}, c.flags...)...))
		if c.flags == nil {
			t.expect("SELECT count(*) FROM items", c.shape.rows/2)
		}
		t.close()
	}
}

func (r *rig) wideSends(endpoint string, calls *atomic.Int64) {
	const work = "20,000 reports, loopback, 32 connections"
	for _, c := range []struct {
		name    string
		prepare func(*trial)
	}{
		{"plain", func(*trial) {}},
		{"no broker", func(t *trial) { delete(t.env, "NIGHTJAR_AMQP_URL") }},
		{"TLS", (*trial).secure},
		{"Resend's API", func(t *trial) {
			t.env["NIGHTJAR_MAIL_URL"] = strings.Replace(endpoint, "http://", "resend://key@", 1)
		}},
		{"webhook", func(t *trial) {
			t.env["NIGHTJAR_MAIL_URL"] = endpoint
			t.env["NIGHTJAR_WEBHOOK_SECRET"] = secret
		}},
		{"10% deferred once", func(t *trial) {
			var recipients atomic.Int64
			t.smtp.Script(func(s fake.Step) string {
				if s.Stage == fake.Rcpt && recipients.Add(1)%10 == 0 &&
					recipients.Load() < some {
					return "451 4.7.1 later"
				}
				return ""
			})
		}},
		{"under an old snapshot", func(t *trial) {
			go func() {
				_ = t.pg.Exec(
					ctx, t.name, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id(), pg_sleep(600)",
				)
			}()
		}},
	} {
		t := r.trial(r.queued(some), 0)
		t.configure(32, "retry_backoff = '100ms'\n[retention]\ndetail.keep = '0s'\noutcomes.keep = '0s'", "")
		c.prepare(t)
		calls.Store(0)
		worker := t.start("delivery-worker")
		r.note(work, c.name, "mails/s", rate(func() int { return t.smtp.Count() + int(calls.Load()) }, some))
		worker.stop()
		if c.name == "plain" {
			t.sql("CREATE TABLE items (id bigint PRIMARY KEY, account_id bigint, name text, expires_at timestamptz)")
			r.note("Pruning 20,000 deliveries", "a whole launch", "s", t.run(0, "cleanup", "items"))
			t.expect("SELECT count(*) FROM nightjar.deliveries", 0)
		}
		t.close()
	}
}

// secure puts implicit TLS before the trial's mail server.
func (t *trial) secure() {
	source := httptest.NewTLSServer(nil)
	source.Close()
	trust := filepath.Join(t.dir, "trust.pem")
	check(
		os.WriteFile(
			trust, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw}), 0o600,
		),
	)
	t.smtp.Close()
	t.smtp = &fake.SMTP{Discard: true, Wrap: func(l net.Listener) net.Listener {
		return tls.NewListener(l, &tls.Config{Certificates: source.TLS.Certificates})
	}}
	check(t.smtp.Start())
	t.env["NIGHTJAR_MAIL_URL"] = "smtps://" + t.smtp.Address()
	t.env["SSL_CERT_FILE"] = trust
}
