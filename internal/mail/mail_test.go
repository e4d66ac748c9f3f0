package mail

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	parser "github.com/emersion/go-message/mail"

	"github.com/nightjar-run/nightjar/internal/fake"
)

func message(to, text string) *Message {
	return &Message{
		Key: "key", From: Address{Email: "from@example.com"}, To: Address{Email: to}, Subject: "for " + to, Text: text,
	}
}

func dial(t *testing.T, server *fake.SMTP) (connect func() Conn) {
	t.Helper()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return func() Conn {
		transport, _ := Open("smtp://"+server.Address(), "")
		conn, err := transport.Dial(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(conn.Close)
		return conn
	}
}

// After one refusal among pipelined envelopes, no body may reach another's recipient, or nobody.
func TestARefusedEnvelopeNeverGetsABody(t *testing.T) {
	for _, lax := range []bool{false, true} {
		for _, stage := range []fake.Stage{fake.Mail, fake.Rcpt, fake.Data} {
			for _, refusal := range []string{"451 4.3.0 later", "550 5.1.1 unknown"} {
				server, steps := &fake.SMTP{Lax: lax}, 0
				server.Script(func(s fake.Step) string {
					if s.Stage == stage {
						steps++
						if steps == 2 {
							return refusal
						}
					}
					return ""
				})
				connect := dial(t, server)
				conn := connect()
				sent := ""
				mails := []*Message{
					message("a@example.com", ""), message("b@example.com", ""), message("c@example.com", ""), nil,
				}
				for i, m := range mails[:3] {
					// The connection is used again whatever came of it, as no caller should.
					result := conn.Send(t.Context(), m, mails[i+1])
					if result.Class == Stale && i == 2 {
						result = connect().Send(t.Context(), m, nil)
					}
					if result.Class == Sent {
						sent += m.To.Email[:1]
					}
				}
				got := server.Received()
				if sent != "ac" || len(got) != 2 {
					t.Fatalf("%s at %s, lax %t: sent %q, received %d", refusal, stage, lax, sent, len(got))
				}
				for _, r := range got {
					if len(r.To) != 1 || !bytes.Contains(r.Body, []byte("Subject: for "+r.To[0])) {
						t.Fatalf("%s at %s, lax %t: %v got\n%s", refusal, stage, lax, r.To, r.Body)
					}
				}
			}
		}
	}
}

func TestAnyTextArrivesAsItWasWritten(t *testing.T) {
	server := new(fake.SMTP)
	conn := dial(t, server)()
	for i, text := range []string{
		"", ".\n..\n.QUIT\n", "Zoë\n.\n", strings.Repeat(".", 997) + "\n", strings.Repeat("long ", 999) + "end",
		"trailing \n=3D",
	} {
		m := message("a@example.com", text)
		m.Subject = []string{"=?utf-8?q?spoof?=", strings.Repeat("é", 200)}[i%2]
		m.To.Name = `Zoë "Z" <z@example.com>, Jr.`
		if result := conn.Send(t.Context(), m, nil); result.Class != Sent {
			t.Fatalf("%q: %+v", text, result)
		}
		reader, err := parser.CreateReader(bytes.NewReader(server.Received()[i].Body))
		if err != nil {
			t.Fatal(err)
		}
		subject, _ := reader.Header.Subject()
		to, _ := reader.Header.AddressList("To")
		part, _ := reader.NextPart()
		body, _ := io.ReadAll(part.Body)
		got := strings.ReplaceAll(string(body), "\r\n", "\n")
		if got != text || subject != m.Subject || len(to) != 1 || to[0].Name != m.To.Name {
			t.Errorf("%q arrived as %q, with the subject %q, to %v", text, got, subject, to)
		}
	}
}

func TestNothingLeavesUnlessItIsClearedAndCarried(t *testing.T) {
	server := new(fake.SMTP)
	conn := dial(t, server)()
	withdrawn := message("a@example.com", "")
	withdrawn.Cleared = func() bool { return false }
	first := conn.Send(t.Context(), message("zoë@example.com", ""), nil)
	second := conn.Send(t.Context(), withdrawn, nil)
	if first.Class != Rejected || second.Class != Withdrawn || server.Count() != 0 {
		t.Errorf("got %+v and %+v, and %d mails", first, second, server.Count())
	}
}

func TestWhoseFaultARefusalIs(t *testing.T) {
	for r, want := range map[reply]Class{
		{550, "5.1.1 unknown"}: Rejected, {550, "5.2.1 disabled"}: Rejected, {550, "5.1.8 bad sender"}: Refused,
		{550, "5.1.11"}:       Refused,
		{550, "no such user"}: Refused, {554, "5.7.1 relay denied"}: Refused, {554, "5.2.2 sender full"}: Refused,
		{454, "throttled"}:     Refused,
		{450, "5.1.1 unknown"}: Deferred, {451, "4.3.0"}: Deferred, {530, "5.7.0 log in"}: Unavailable,
	} {
		if got := r.refusal().Class; got != want {
			t.Errorf("%v: got %s, want %s", r, got, want)
		}
	}
}

func TestTLSIsRequiredBeyondLoopback(t *testing.T) {
	for url, want := range map[string]tlsMode{
		"smtp://mail.example.com": tlsRequired, "smtp://10.0.0.1:25": tlsRequired,
		"smtp://localhost.example.com":    tlsRequired,
		"smtp://mail.example.com?tls=off": tlsOff, "smtps://mail.example.com": tlsImplicit,
		"smtp://[::1]:25": tlsIfOffered,
	} {
		if transport, err := Open(url, ""); err != nil || transport.(*smtpServer).tls != want {
			t.Errorf("%s: got %+v, %v", url, transport, err)
		}
	}
	for _, url := range []string{
		"smtp://mail.example.com?tls=false", "http://hooks.example.com", "https://hooks.example.com",
		"resend://api.resend.com",
	} {
		if _, err := Open(url, "whsec_c2hvcnQ="); err == nil {
			t.Errorf("%s was accepted", url)
		}
	}
}

func TestTheStageChangesWhatTwoCodesMean(t *testing.T) {
	for stage, refusal := range map[fake.Stage]string{
		fake.Mail: "550 5.1.1 no such sender", fake.Rcpt: "530 5.7.0 log in to relay",
	} {
		server := new(fake.SMTP)
		server.Script(func(s fake.Step) string { return map[fake.Stage]string{stage: refusal}[s.Stage] })
		if result := dial(t, server)().Send(t.Context(), message("a@example.com", ""), nil); result.Class != Refused {
			t.Errorf("%s at %s: got %s", refusal, stage, result.Class)
		}
	}
}

func TestAServerThatOffersPlainAndTakesOnlyLogin(t *testing.T) {
	server := &fake.SMTP{TakesOnlyLogin: true}
	var logins atomic.Int64
	server.Script(func(s fake.Step) string {
		if s.Stage != fake.Login {
			return ""
		}
		logins.Add(1)
		if s.Password != "right" {
			return "535 5.7.8 wrong password for mailer"
		}
		return ""
	})
	dial(t, server)
	transport, _ := Open("smtp://mailer:right@"+server.Address(), "")
	for range 2 {
		if _, err := SendOne(t.Context(), transport, message("a@example.com", "")); err != nil {
			t.Fatal(err)
		}
	}
	if logins.Load() != 3 {
		t.Errorf("two mails took %d logins; only the first should have tried PLAIN", logins.Load())
	}
	transport, _ = Open("smtp://mailer:wrong@"+server.Address(), "")
	_, err := transport.Dial(t.Context())
	refusal, _ := errors.AsType[Refusal](err)
	if err.Error() != "SMTP login: 535 5.7.8" || !strings.HasSuffix(refusal.Words, "wrong password for mailer") {
		t.Errorf("a wrong password gives %v, with the words %q", err, refusal.Words)
	}
}
