package test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"github.com/nightjar-run/nightjar/internal/fake"
	"github.com/nightjar-run/nightjar/internal/monitor"
)

func TestEverySMTPFaultAtEveryStage(t *testing.T) {
	for name, server := range map[string]*fake.SMTP{
		"pipelining": {}, "lax": {Lax: true}, "one at a time": {NoPipelining: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).withBroker()
			w.useSMTP(server)
			w.env["NIGHTJAR_MAIL_URL"] += "?timeout=700ms"
			w.items(400, "connections = 4", "")
			var mu sync.Mutex
			faults := map[fake.Stage][]string{}
			steps := map[fake.Stage]int{}
			for _, stage := range []fake.Stage{fake.Greeting, fake.Login, fake.Mail, fake.Rcpt, fake.Data, fake.Dot} {
				faults[stage] = []string{
					fake.Silence, "451 4.3.0 later", "554 5.7.1 no", "421 4.4.2 closing", fake.Drop,
				}
			}
			w.smtp.Script(func(s fake.Step) (reply string) {
				mu.Lock()
				defer mu.Unlock()
				every := 23
				if s.Stage == fake.Greeting || s.Stage == fake.Login {
					every = 2
				}
				steps[s.Stage]++
				if steps[s.Stage]%every == 0 && len(faults[s.Stage]) > 0 {
					reply = faults[s.Stage][0]
					faults[s.Stage] = faults[s.Stage][1:]
					if reply[0] == '4' || reply[0] == '5' {
						reply += " <" + s.To + ">" // Replies quote addresses, and logs must not.
					}
				}
				return reply
			})
			w.worker()
			w.run(0, "cleanup", "items")
			equal(w, "extra copies, from the two lost replies to a body", w.judge(400), 2)
			mu.Lock()
			defer mu.Unlock()
			for _, stage := range []fake.Stage{fake.Mail, fake.Rcpt, fake.Data, fake.Dot} {
				equal(w, "faults left at "+string(stage), len(faults[stage]), 0)
			}
		})
	}
}

func TestAWrongPasswordFailsNoReport(t *testing.T) {
	w := newWorld(t).withBroker().items(50, "max_attempts = 1\nlease = '4s'", "")
	w.smtp.Script(func(s fake.Step) string {
		return map[fake.Stage]string{fake.Login: "535 5.7.8 not " + s.Password}[s.Stage]
	})
	w.run(0, "cleanup", "items")
	w.worker()
	w.contains(w.awaitAlerts("mail_blocked"), "535 5.7.8")
	// A paused worker has given its messages back.
	w.await("nothing is unacknowledged", func() bool {
		return strings.Contains(w.queueAPI("GET", workQueue, ""), `"messages_unacknowledged":0`)
	})
	w.smtp.Script(nil)
	w.judgeExact(50)
	w.awaitAlerts("")
}

func TestAProviderThatRefusesEveryoneFailsNoReport(t *testing.T) {
	w := newWorld(t).items(50, "max_attempts = 1\nlease = '4s'", "")
	w.smtp.Script(func(s fake.Step) string {
		return map[fake.Stage]string{fake.Rcpt: "550 5.4.5 daily quota exceeded"}[s.Stage]
	})
	w.withBroker().run(0, "cleanup", "items")
	w.worker()
	w.contains(w.awaitAlerts("mail_blocked"), "refusals in a row")
	w.expect("SELECT count(*) FROM nightjar.deliveries WHERE state <> 'pending' OR attempts > 0", "0")
	w.smtp.Script(nil)
	w.judgeExact(50)
}

func TestLimitsOnConnectionsAndOnMessagesPerConnection(t *testing.T) {
	w := newWorld(t).items(300, "max_attempts = 1", "")
	w.smtp.Script(func(s fake.Step) string {
		switch {
		case s.Stage == fake.Greeting && s.Open > 3:
			return "421 4.7.0 too many connections"
		case s.Stage == fake.Mail && s.Accepted >= 20:
			return "451 4.7.0 too many messages"
		}
		return ""
	})
	w.run(0, "cleanup", "items")
	w.judgeExact(300)
	w.expect("SELECT count(*) FROM nightjar.attempts", "0")
}

func TestBadRecipientsStopNoOtherAndAnOperatorSettlesThem(t *testing.T) {
	w := newWorld(t).withBroker().items(120, "max_attempts = 1\nrate = '60/s'", "")
	// The unclear refusal spends its attempt only because others have got through before it.
	w.smtp.Script(func(s fake.Step) string {
		if s.Stage != fake.Rcpt {
			return ""
		}
		return map[string]string{
			owner(99): "554 5.7.1 <" + s.To + "> access denied", owner(10): "550 5.1.1 no such user",
			owner(100): "452 4.2.2 full",
		}[s.To]
	})
	w.worker()
	w.run(0, "cleanup", "items")
	w.judgeExact(120, 99, 10, 100)
	w.contains(
		w.awaitAlerts("deliveries_failed"), "1 report failed (rejected)", "1 report failed (refused)",
		"1 report failed (deferred)",
	)
	failed := decode[[]struct {
		ID      int64
		Account string
	}](
		w,
		w.run(
			0, "nightjar", "deliveries", "list", "--state", "failed", "--job", "items", "--date", day(0), "--account",
			"99", "--json",
		).stdout.String(),
	)
	equal(w, "listed", len(failed), 1)
	id := strconv.FormatInt(failed[0].ID, 10)
	w.contains(
		w.run(0, "nightjar", "deliveries", "show", id).stdout.String(), "refused",
		"554 5.7.1 <owner99@customer.example> access denied", "1 attempt spent",
	)

	w.smtp.Script(nil)
	w.run(2, "nightjar", "deliveries", "retry")
	w.run(0, "nightjar", "deliveries", "cancel", "--account", "10")
	w.contains(w.run(0, "nightjar", "deliveries", "retry", "--job", "items").stdout.String(), "2 reports queued")
	w.judgeExact(120, 10)
	w.awaitAlerts("")
	equal(w, "reports", w.latest().Reports, monitor.Reports{Expected: 120, Sent: 119, Cancelled: 1})
	w.contains(w.run(0, "nightjar", "deliveries", "show", id).stdout.String(), "retried", "queued as fake-id")

	w.contains(w.run(2, "nightjar", "deliveries", "retry", id).output(), "--resend")
	w.run(0, "nightjar", "deliveries", "retry", id, "--resend")
	w.awaitFinished()
	if copies := w.inbox()[owner(99)]; len(copies) != 2 || copies[0].id == copies[1].id {
		t.Errorf("a resend must be one more mail with a new id; got %d", len(copies))
	}
	equal(
		w, "sendings in its story",
		strings.Count(w.run(0, "nightjar", "deliveries", "show", id).stdout.String(), "fake-id"), 2,
	)
}

func TestTheUncertainOutcomesTwoPolicies(t *testing.T) {
	for policy, copies := range map[string]int{"resend": 4, "hold": 1} {
		t.Run(policy, func(t *testing.T) {
			w := newWorld(t).items(10, fmt.Sprintf("on_uncertain = %q", policy), "")
			w.smtp.Script(func(s fake.Step) string {
				if s.Stage == fake.Dot && s.To == owner(4) {
					return fake.Drop
				}
				return ""
			})
			w.run(0, "cleanup", "items")
			equal(w, "extra copies", w.judge(10), copies-1)
			equal(
				w, "reports", w.latest().Reports,
				monitor.Reports{Expected: 10, Sent: 9, Uncertain: 1, Resent: int64(copies - 1)},
			)
			w.contains(w.awaitAlerts("deliveries_failed"), "1 report uncertain")
		})
	}
}

func TestIdempotentTransportsShowNoDuplicate(t *testing.T) {
	for _, transport := range []string{"resend", "webhook"} {
		t.Run(transport, func(t *testing.T) {
			w := newWorld(t).withBroker().items(200, shortLease, "")
			var calls atomic.Int64
			var accepted sync.Map
			crash := make(chan struct{})
			provider := w.receive(func(out http.ResponseWriter, c call) {
				switch n := calls.Add(1); n {
				case 10:
					out.Header().Set("Retry-After", "1")
					out.WriteHeader(http.StatusTooManyRequests)
				case 20:
					out.Header().Set("Location", "/elsewhere")
					out.WriteHeader(http.StatusTemporaryRedirect)
				case 30:
					http.Error(out, c.body, http.StatusInternalServerError)
				default:
					first, again := accepted.LoadOrStore(c.header.Get("Idempotency-Key"), c.body)
					if again && first != c.body {
						t.Error("a key came back with another body")
					}
					switch n {
					case 40:
						panic(http.ErrAbortHandler)
					case 100:
						<-crash
					}
					fmt.Fprint(out, `{"id": "provider-id"}`)
				}
			})
			w.env["NIGHTJAR_MAIL_URL"] = provider.URL + "/hook"
			w.env["NIGHTJAR_WEBHOOK_SECRET"] = webhookSecret
			if transport == "resend" {
				w.env["NIGHTJAR_MAIL_URL"] = strings.Replace(provider.URL, "http://", "resend://mail-password@", 1)
			}
			w.run(0, "cleanup", "items")
			doomed := w.worker()
			w.await("a call hangs", func() bool { return calls.Load() >= 100 })
			doomed.kill()
			close(crash)
			w.worker()
			w.awaitFinished()

			seen := map[string]int{}
			accepted.Range(func(_, body any) bool {
				seen[itemName.FindStringSubmatch(body.(string))[1]]++
				return true
			})
			for account := 1; account <= 200; account++ {
				equal(w, "mails that the provider let through for "+owner(account), seen[strconv.Itoa(account)], 1)
			}
			first := provider.with(owner(7))[0]
			w.contains(first.path+first.body+fmt.Sprint(first.header), map[string][]string{
				"resend": {
					"/emails", `"to":["owner7@customer.example"]`, "Bearer mail-password",
					`"from":"\"Items\" \u003citems@example.com\u003e"`,
				},
				"webhook": {"/hook", `"type":"nightjar.report"`, `"account":"7"`, `"removed":8`, "Webhook-Signature"},
			}[transport]...)
			equal(w, "redirects followed", len(provider.with("/elsewhere")), 0)
			w.expect("SELECT count(*) FROM nightjar.deliveries WHERE receipt = 'provider-id'", "200")
			w.expect(
				"SELECT d.settled_at - a.at >= '1s' FROM nightjar.attempts a "+
					"JOIN nightjar.deliveries d ON d.id = a.delivery_id WHERE reply LIKE 'HTTP 429%'",
				"t",
			)
		})
	}
}

// smtpSession is a session of emersion/go-smtp's server, which shares no code with the fake.
type smtpSession struct {
	mechanism string
	secure    func() bool
	loggedIn  bool
	mails     *atomic.Int64
}

func (p *smtpSession) AuthMechanisms() []string { return []string{p.mechanism} }

func (p *smtpSession) Auth(string) (sasl.Server, error) { return &exchange{smtpSession: p}, nil }

// exchange takes PLAIN in one step and LOGIN in two.
type exchange struct {
	*smtpSession
	said []string
}

func (e *exchange) Next(response []byte) ([]byte, bool, error) {
	if len(response) > 0 {
		e.said = append(e.said, strings.Split(strings.TrimPrefix(string(response), "\x00"), "\x00")...)
	}
	if len(e.said) < 2 {
		return []byte([]string{"Username:", "Password:"}[len(e.said)]), false, nil
	}
	e.loggedIn = e.secure() && e.said[0] == "me@example.com" && e.said[1] == "mail-password/#"
	if !e.loggedIn {
		return nil, true, smtp.ErrAuthFailed
	}
	return nil, true, nil
}

func (p *smtpSession) Mail(string, *smtp.MailOptions) error {
	if !p.loggedIn {
		return smtp.ErrAuthRequired
	}
	return nil
}

func (p *smtpSession) Data(r io.Reader) error {
	p.mails.Add(1)
	_, err := io.Copy(io.Discard, r)
	return err
}
func (*smtpSession) Rcpt(string, *smtp.RcptOptions) error { return nil }
func (*smtpSession) Reset()                               {}
func (*smtpSession) Logout() error                        { return nil }

func TestRealProvidersWaysOfTLSAndLogin(t *testing.T) {
	for url, mechanism := range map[string]string{"smtp://%s?tls=required": "LOGIN", "smtps://%s": "PLAIN"} {
		t.Run(mechanism, func(t *testing.T) {
			w := newWorld(t).items(50, "", "")
			certificate, trust := w.certificate()
			var mails atomic.Int64
			server := smtp.NewServer(smtp.BackendFunc(func(c *smtp.Conn) (smtp.Session, error) {
				return &smtpSession{mechanism: mechanism, mails: &mails, secure: func() bool {
					_, ok := c.TLSConnectionState()
					return ok
				}}, nil
			}))
			server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{certificate}}
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			w.must(err)
			if strings.HasPrefix(url, "smtps") {
				listener = tls.NewListener(listener, server.TLSConfig)
			}
			go func() { _ = server.Serve(listener) }()
			t.Cleanup(func() { server.Close() })

			w.env["NIGHTJAR_MAIL_URL"] = fmt.Sprintf(
				url, "me%40example.com:mail-password%2F%23@"+listener.Addr().String(),
			)
			w.contains(w.run(3, "nightjar", "doctor").output(), "certificate")
			w.env["SSL_CERT_FILE"] = trust
			w.run(0, "cleanup", "items")
			equal(w, "mails", mails.Load(), 50)

			w.env["NIGHTJAR_MAIL_URL"] = "smtp://" + w.smtp.Address() + "?tls=required"
			w.contains(w.run(3, "nightjar", "doctor").output(), "does not offer it")
		})
	}
}

func TestAFolderOfEmlFiles(t *testing.T) {
	w := newWorld(t).items(1, "", "")
	w.env["NIGHTJAR_MAIL_URL"] = "file://" + w.dir + "/inbox"
	w.run(0, "cleanup", "items")
	files, _ := filepath.Glob(w.dir + "/inbox/*")
	equal(w, "files", len(files), 1)
	body, err := os.ReadFile(files[0])
	w.must(err)
	w.checkReport(1, w.read(fake.Received{Body: body}))
}
