package test

import (
	"bytes"
	netmail "net/mail"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/nightjar-run/nightjar/internal/fake"
)

func (w *world) header(l letter, name string) string {
	parsed, err := netmail.ReadMessage(bytes.NewReader(l.raw))
	w.must(err)
	return parsed.Header.Get(name)
}

func TestAReportsHeadersAndWhatOperatorsSeeOfIt(t *testing.T) {
	w := documents(t, "", "('plan', 1, '2025-01-01'), ('notes', 2, '2025-01-01'), ('quiet', 3, '2025-01-01')")
	w.sql(`ALTER TABLE owners ADD unsubscribe_url text, ADD password text DEFAULT 'planted-secret';
		UPDATE owners SET unsubscribe_url = CASE account WHEN 1 THEN 'https://app.example.com/off?t=1&u=2'
			ELSE 'javascript:void(0)' END`)
	// The run ends by the real clock, and would at once be old enough to prune by the fake one.
	const keepAll = "[retention]\ndetail.keep = '36500d'\noutcomes.keep = '36500d'\nevidence.keep = '36500d'\n"
	w.config(keepAll + mailTable + "reply_to = 'Help <help@example.com>'\n" + documentsJob +
		"schedule = '0 2 * * *'\nsend_at = '08:00'")
	w.setTime("2099-05-01 02:01Z")
	w.contains(w.run(0, "cleanup", "documents", "--dry-run", "--account", "3").output(), "its recipient is muted")
	w.run(2, "cleanup", "documents", "--account", "2")
	w.run(0, "cleanup", "documents", "--dry-run", "--account", "2", "--eml", "bob.eml")
	eml, err := os.ReadFile(filepath.Join(w.dir, "bob.eml"))
	w.must(err)

	w.run(0, "cleanup", "documents")
	w.sql("UPDATE nightjar.deliveries SET due_at = clock_timestamp()")
	w.run(0, "cleanup", "documents")
	ann := w.only("ann@customer.example")
	equal(w, "Date", w.header(ann, "Date"), time.Date(2099, 5, 1, 8, 0, 0, 0, time.UTC).Format(time.RFC1123Z))
	equal(w, "Reply-To", w.header(ann, "Reply-To"), `"Help" <help@example.com>`)
	equal(w, "List-Unsubscribe", w.header(ann, "List-Unsubscribe"), "<https://app.example.com/off?t=1&u=2>")
	equal(w, "List-Unsubscribe-Post", w.header(ann, "List-Unsubscribe-Post"), "List-Unsubscribe=One-Click")
	w.contains(ann.html, `<a href="https://app.example.com/off?t=1&amp;u=2">Unsubscribe`)
	bob := w.only("bob@customer.example")
	w.lacks(string(bob.raw), "nsubscribe", "javascript")
	equal(w, "the dry run's mail", w.read(fake.Received{Body: eml}).html, bob.html)
	equal(w, "tables with a column that the mail does not use", w.holders("planted-secret"), "owners")

	id := w.text("SELECT id FROM nightjar.deliveries WHERE account = '2'")
	w.contains(w.run(0, "nightjar", "deliveries", "show", id).output(), "Subject: "+bob.subject, "  - notes")
	w.sql("DELETE FROM nightjar.reports")
	w.contains(w.run(0, "nightjar", "deliveries", "show", id).output(), "has been pruned")
}

func TestTheManualsGermanMailHasNoEnglish(t *testing.T) {
	manual, err := os.ReadFile("../docs/reports.md")
	if err != nil {
		t.Fatal(err)
	}
	w := documents(t, string(regexp.MustCompile(`(?s)template\.subject = '[^\n]*Dokument.*?\n"""\n`).Find(manual))+
		"warn_before = '3d'", "('Angebot', 1, '2025-01-01')")
	w.sql(`ALTER TABLE owners ADD salutation text DEFAULT 'Liebe Frau Müller',
		ADD unsubscribe_url text DEFAULT 'https://app.example.com/ab'`)
	w.nights(1, 1)
	l := w.only("ann@customer.example")
	equal(w, "subject", l.subject, "1 Dokument wird am 5. Mai gelöscht")
	equal(w, "HTML", l.html, "")
	equal(w, "text", l.text, "Liebe Frau Müller,\r\n\r\nwir löschen demnächst:\r\n"+
		"- Angebot, am Montag, 5. Mai: https://app.example.com/d/1\r\n\r\nAbmelden: https://app.example.com/ab\r\n")
}

func TestTheDryRunSaysWhenTheRateIsTooSlow(t *testing.T) {
	w := newWorld(t).items(70, "rate = '1/m'", "")
	w.contains(w.run(0, "cleanup", "items", "--dry-run").output(), "70 reports take 1h10m to send")
	w.configure("rate = '2/m'", "")
	w.lacks(w.run(0, "cleanup", "items", "--dry-run").output(), "to send")
}

func TestTheDoctorQuotesTheServer(t *testing.T) {
	w := newWorld(t).items(1, "", "")
	doctor := func(code int) string { return w.run(code, "nightjar", "doctor", "--send-test", owner(1)).output() }
	w.contains(doctor(0), "queued as fake-id")
	w.refuse("554 5.7.1 your domain is not verified", func(int) bool { return true })
	w.contains(doctor(3), "your domain is not verified")
}
