package test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	_ "github.com/emersion/go-message/charset"
	"github.com/emersion/go-message/mail"

	"github.com/nightjar-run/nightjar/internal/fake"
)

// itemsJob is the job that most tests run. Further settings go at its end.
const itemsJob = `
[cleanup.items]
schedule = "RECENTLY"
table = "items"
where = "expires_at < @cutoff AND NOT pinned"
account = "account_id"
label = "name"
recipients = "SELECT id AS account, email FROM accounts"
`

// mailTable has short waits. Further settings go at its end.
const mailTable = `
[mail]
from = "Items <items@example.com>"
retry_backoff = "100ms"
`

// expiredIn is how many expired items an account has.
func expiredIn(account int) int { return 1 + account%13 }

// items gives so many accounts some expired items each, and a live and a pinned one, and configures the job.
func (w *world) items(accounts int, mailSettings, jobSettings string) *world {
	w.sql(fmt.Sprintf(`
		CREATE TABLE accounts (id bigint PRIMARY KEY, email text);
		CREATE TABLE items (id bigserial PRIMARY KEY, account_id bigint, name text, pinned boolean,
			expires_at timestamptz);
		INSERT INTO accounts SELECT a, 'owner' || a || '@customer.example' FROM generate_series(1, %[1]d) a;
		INSERT INTO items (account_id, name, pinned, expires_at)
		SELECT a, a || '-item-' || n, n = 0, now() + CASE WHEN n = -1 THEN interval '30 days'
			ELSE interval '-400 days' END
		FROM generate_series(1, %[1]d) a, generate_series(-1, 1 + a %% 13) n ORDER BY n, a`, accounts))
	w.configure(mailSettings, jobSettings)
	return w
}

func (w *world) configure(mailSettings, jobSettings string) {
	if !strings.Contains(jobSettings, "max_percent") {
		jobSettings += "\nmax_percent = 100"
	}
	w.config(mailTable + mailSettings + itemsJob + jobSettings)
}

// letter is a received mail, as read by a parser that is not Nightjar's.
type letter struct {
	envelope, to, name, subject, id, text, html string
	raw                                         []byte
}

func (w *world) read(r fake.Received) letter {
	w.Helper()
	reader, err := mail.CreateReader(bytes.NewReader(r.Body))
	w.must(err)
	to, err := reader.Header.AddressList("To")
	w.must(err)
	l := letter{
		envelope: strings.Join(r.To, ","), to: to[0].Address, name: to[0].Name, id: reader.Header.Get("Message-Id"),
		raw: r.Body,
	}
	l.subject, err = reader.Header.Subject()
	w.must(err)
	for _, body := range []*string{&l.text, &l.html} {
		part, err := reader.NextPart()
		if errors.Is(err, io.EOF) {
			break
		}
		w.must(err)
		text, err := io.ReadAll(part.Body)
		w.must(err)
		*body = string(text)
	}
	return l
}

// inbox returns the mails by their envelope's recipient. Alerts are left out.
func (w *world) inbox() map[string][]letter {
	w.Helper()
	inbox := map[string][]letter{}
	for _, r := range w.smtp.Received() {
		if l := w.read(r); !strings.Contains(l.subject, "FIRING") && !strings.Contains(l.subject, "RESOLVED") {
			inbox[l.envelope] = append(inbox[l.envelope], l)
		}
	}
	return inbox
}

// only returns the one mail that an address got.
func (w *world) only(address string) letter {
	w.Helper()
	letters := w.inbox()[address]
	equal(w, "mails to "+address, len(letters), 1)
	return letters[0]
}

func owner(account int) string { return fmt.Sprintf("owner%d@customer.example", account) }

var andMore = regexp.MustCompile(`and (\d+) more`)

var itemName = regexp.MustCompile(`(\d+)-item-(-?\d+)`)

// checkReport holds one mail against what its account lost.
func (w *world) checkReport(account int, l letter) {
	w.Helper()
	lost := expiredIn(account)
	equal(w, "To", l.to, owner(account))
	w.contains(l.subject, fmt.Sprintf(" %d item", lost))
	for _, body := range []string{l.text, l.html} {
		seen := map[string]bool{}
		for _, name := range itemName.FindAllStringSubmatch(body, -1) {
			if n, _ := strconv.Atoi(name[2]); name[1] != strconv.Itoa(account) || n < 1 || seen[name[0]] {
				w.Fatalf("%s was told of %s", l.to, name[0])
			}
			seen[name[0]] = true
		}
		if strings.Contains(body, "Odd items:") { // Each of two jobs has a section, with its own limit on labels.
			more := 0
			if found := andMore.FindStringSubmatch(body); found != nil {
				more, _ = strconv.Atoi(found[1])
			}
			equal(w, "items in the sections for "+l.to, len(seen)+more, lost)
			continue
		}
		equal(w, "labels for "+l.to, len(seen), min(lost, 10))
		if lost > 10 {
			w.contains(body, fmt.Sprintf("and %d more", lost-10))
		}
	}
}

// judge waits for the night to end and checks it whole: the right rows went, every account but those excepted has
// its own report and nobody else's, and extra copies are the same bytes and no more than the ledger admits to. It
// returns the number of extra copies.
func (w *world) judge(accounts int, except ...int) (extra int) {
	w.Helper()
	w.awaitFinished()
	w.expect(
		"SELECT count(*), count(*) FILTER (WHERE expires_at < now() AND NOT pinned) FROM items",
		fmt.Sprint(2*accounts, " 0"),
	)
	inbox := w.inbox()
	removed := 0
	delete(inbox, "ops@example.com")
	for _, account := range except {
		equal(w, "mails to "+owner(account), len(inbox[owner(account)]), 0)
	}
	equal(w, "recipients", len(inbox), accounts-len(except))
	for account := 1; account <= accounts; account++ {
		removed += expiredIn(account)
		for i, l := range inbox[owner(account)] {
			if i == 0 {
				w.checkReport(account, l)
				continue
			}
			extra++
			if !bytes.Equal(l.raw, inbox[owner(account)][0].raw) {
				w.Fatalf("the copies for %s differ", l.to)
			}
		}
	}
	runs := w.runs()
	r := runs[0]
	for _, other := range runs {
		if other.Job == "odd_items" {
			r.Removed += other.Removed
		}
	}
	equal(w, "removed", r.Removed, int64(removed))
	if int64(extra) > r.Reports.Resent+w.forgotten {
		w.Fatalf("%d extra copies, and only %d uncertain outcomes", extra, r.Reports.Resent)
	}
	equal(w, "state", r.State, "finished")
	return extra
}

// judgeExact also allows no extra copy and no uncertain outcome.
func (w *world) judgeExact(accounts int, except ...int) {
	w.Helper()
	equal(w, "extra copies", w.judge(accounts, except...), 0)
	equal(w, "resent", w.latest().Reports.Resent, 0)
}
