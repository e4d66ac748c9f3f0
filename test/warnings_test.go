package test

import (
	"strings"
	"testing"
	"time"

	"github.com/nightjar-run/nightjar/internal/fake"
)

const documentsJob = `
[cleanup.documents]
table = "documents"
where = "expires_at < @cutoff"
account = "account"
label = "name"
link = "'https://app.example.com/d/' || id"
title = "Shared documents"
noun = ["document", "documents"]
recipients = "SELECT * FROM owners"
`

const documentsLeft = "SELECT name FROM documents ORDER BY name"

// documents makes a world on 1 May 2025 whose reports settle by the test's clock too. Ann and Bob own accounts 1 and 2,
// the owner of 3 is muted, and 4 has none.
func documents(t *testing.T, settings, rows string) *world {
	w := worldInTime(t, "2025-05-01 01:00Z")
	w.sql(`CREATE FUNCTION fake.settle() RETURNS trigger LANGUAGE plpgsql
			AS 'BEGIN NEW.settled_at = fake.now(); RETURN NEW; END';
		CREATE TRIGGER settle BEFORE UPDATE ON nightjar.deliveries FOR EACH ROW WHEN (NEW.settled_at IS NOT NULL)
			EXECUTE FUNCTION fake.settle();
		CREATE TABLE owners (account int, email text, muted boolean);
		INSERT INTO owners VALUES (1, 'ann@customer.example', false), (2, 'bob@customer.example', NULL),
			(3, 'muted@customer.example', true);
		CREATE TABLE documents (name text, account int, expires_at timestamptz, id serial PRIMARY KEY);
		INSERT INTO documents VALUES ` + rows)
	if !strings.Contains(settings, "schedule") {
		settings = "schedule = '0 2 * * *'\n" + settings
	}
	w.config(mailTable + documentsJob + settings)
	return w
}

// nights runs the job shortly after two on each of some days in May.
func (w *world) nights(first, last int, flags ...string) (output string) {
	w.Helper()
	for day := first; day <= last; day++ {
		// Each night starts a little later than the one before, so a warning's age alone would let rows go a day early.
		w.setTime(time.Date(2025, 5, day, 2, day, 0, 0, time.UTC).Format(time.RFC3339))
		output = w.run(0, "cleanup", append([]string{"documents"}, flags...)...).output()
	}
	return output
}

func (w *world) subjects(to string) string {
	var subjects []string
	for _, l := range w.inbox()[to+"@customer.example"] {
		subjects = append(subjects, strings.TrimPrefix(l.subject, "Shared documents: "))
	}
	return strings.Join(subjects, "; ")
}

func TestARowIsAnnouncedOnceAndGoesOnItsDate(t *testing.T) {
	w := documents(t, "warn_before = '3d'", `('soon', 1, '2025-05-02'), ('old', 1, '2025-01-01'),
		('later', 2, '2025-05-07 12:00Z'), ('muted', 3, '2025-01-01'), ('unowned', 4, '2025-01-01')`)
	w.setTime("2025-05-01 02:01Z")
	preview := w.run(0, "cleanup", "documents", "--dry-run").output()
	w.contains(preview, "0 of 5", "3 more match", "4 rows would be announced, to go from 2025-05-05", "1 account: 4")

	w.contains(w.nights(1, 1), "0 removed, 3 waiting for a warning")
	warning := w.only("ann@customer.example")
	w.contains(warning.text, "  - old\r\n    https://app.example.com/d/2\r\n  - soon\r\n")
	w.contains(warning.html, `<a href="https://app.example.com/d/2">old</a>`)
	w.contains(preview, strings.ReplaceAll(warning.text, "\r", ""))
	equal(w, "accounts without a recipient", w.latest().Counts["accounts_without_recipient"], 1)

	w.nights(2, 4)
	w.nights(4, 4, "--again")
	w.expect(documentsLeft, "later; muted; old; soon; unowned")
	w.awaitAlerts("")
	w.run(0, "nightjar", "evidence", "documents", "--from", "2025-05-01", "--to", "2025-05-04")
	w.nights(5, 7)
	w.expect(documentsLeft, "later")
	w.nights(8, 9)
	equal(w, "Ann's mail", w.subjects("ann"), "2 documents will be removed on 5 May; 2 documents removed")
	equal(w, "Bob's mail", w.subjects("bob"), "1 document will be removed on 8 May; 1 document removed")
	equal(w, "the muted owner's mail", w.subjects("muted"), "")
	w.expect("SELECT count(*) FROM nightjar.warnings", "0")
}

func TestAWeeklyJobWarnsAWeekAhead(t *testing.T) {
	w := documents(t, "warn_before = '3d'\nschedule = '0 2 * * 4'", "('report', 1, '2025-05-07')")
	w.nights(1, 1)
	w.setTime("2025-05-08 02:00Z")
	w.contains(w.run(0, "cleanup", "documents", "--dry-run").output(), "1 of 1 in public.documents would be removed")
	w.nights(8, 8)
	equal(w, "Ann's mail", w.subjects("ann"), "1 document will be removed on 8 May; 1 document removed")
}

func TestARenewalOrANewOwnerStartsAfresh(t *testing.T) {
	w := documents(t, "warn_before = '3d'", "('renewed', 1, '2025-01-01'), ('sold', 1, '2025-01-01')")
	w.nights(1, 4)
	w.sql("UPDATE documents SET expires_at = '2025-05-04 12:00Z' WHERE name = 'renewed'")
	w.sql("UPDATE documents SET account = 2 WHERE name = 'sold'")
	w.nights(5, 8)
	w.expect(documentsLeft, "renewed; sold")
	w.nights(9, 9)
	equal(w, "Ann's mail", w.subjects("ann"),
		"2 documents will be removed on 5 May; 1 document will be removed on 9 May; 1 document removed")
	equal(w, "Bob's mail", w.subjects("bob"), "1 document will be removed on 9 May; 1 document removed")
}

func TestAMailOutageDelaysRemovalEvenOncePruned(t *testing.T) {
	w := documents(t, "warn_before = '3d'\n[retention]\ndetail.keep = '0s'\noutcomes.keep = '0s'",
		"('delayed', 1, '2025-01-01'), ('bounced', 2, '2025-01-01')")
	w.smtp.Script(func(s fake.Step) string {
		if s.Stage != fake.Rcpt {
			return ""
		}
		return map[string]string{
			"ann@customer.example": "451 4.3.0 later", "bob@customer.example": "550 5.1.1 no",
		}[s.To]
	})
	w.setTime("2025-05-01 02:01Z")
	w.run(4, "cleanup", "documents", "--budget", "3s")
	w.smtp.Script(nil)
	w.sql("UPDATE nightjar.deliveries SET due_at = ready_at WHERE state = 'pending'")
	w.nights(3, 3)
	w.sql("UPDATE nightjar.runs SET finished_at = '2025-05-03'")
	w.nights(4, 5)
	w.expect("SELECT count(*) FROM nightjar.deliveries WHERE account = '1'", "0")
	w.expect(documentsLeft, "delayed")
	w.nights(6, 6)
	w.expect(documentsLeft, "")
	w.expect("SELECT date FROM nightjar.runs WHERE counts->>'removed' = '1' ORDER BY 1", "2025-05-05; 2025-05-06")
}

func TestOnlyNoWarningsWaivesTheWarning(t *testing.T) {
	w := documents(t, "warn_before = '3d'", "('warned', 1, '2025-01-01')")
	w.nights(1, 1)
	w.sql("INSERT INTO documents VALUES ('unwarned', 2, '2025-01-01'), ('soon', 2, '2025-05-08')")
	w.contains(w.nights(5, 5, "--no-reports"), "1 removed, 1 waiting", "only the rows that were already warned of")
	w.expect(documentsLeft, "soon; unwarned")
	w.nights(5, 5, "--again", "--no-warnings")
	w.expect(documentsLeft, "soon")
	w.contains(w.only("bob@customer.example").text, "1 document will be removed on 9 May", "1 document removed.")
	w.contains(w.run(0, "nightjar", "runs", "show", "documents:2025-05-05~2").output(), "waive_warnings by")
}

func TestTheGuardHoldsAMassWarningAndACancelWarnsNobody(t *testing.T) {
	w := documents(t, "warn_before = '3d'", "('first', 1, '2025-01-01')")
	w.sql("INSERT INTO documents SELECT 'old', 2, '2025-01-01' FROM generate_series(1, 30)")
	w.setTime("2025-05-01 02:01Z")
	w.contains(w.run(3, "cleanup", "documents").output(), "31 of 31 rows")
	w.run(0, "nightjar", "runs", "cancel", "documents:2025-05-01")
	equal(w, "mails", w.smtp.Count(), 0)

	w.run(3, "cleanup", "documents", "--again")
	w.run(0, "nightjar", "runs", "resume", "documents:2025-05-01~2")
	w.contains(w.only("bob@customer.example").text, "30 documents will be removed on 5 May", "and 20 more")
	w.nights(2, 4)
}

func TestWarningsThatAreNeverMailedDoNotCount(t *testing.T) {
	w := documents(t, "warn_before = '3d'", "('old', 1, '2025-01-01')")
	gate := w.gate("BEFORE UPDATE OF finalized_at ON nightjar.runs FOR EACH ROW")
	w.setTime("2025-05-01 02:01Z")
	runner := w.start("cleanup", "documents")
	gate.await()
	runner.kill()
	gate.abort()
	w.expect("SELECT count(*) FROM nightjar.warnings", "1")
	w.sql("DELETE FROM nightjar.leases")
	w.run(0, "nightjar", "runs", "cancel", "documents:2025-05-01")
	w.nights(5, 5)
	equal(w, "Ann's mail", w.subjects("ann"), "1 document will be removed on 9 May")
}

func TestARowThatComesBackOrOutlivesItsDateIsAnnouncedAfresh(t *testing.T) {
	w := documents(t, "", "('undeleted', 1, '2025-01-01'), ('leased', 2, '2025-01-01')")
	w.sql(`ALTER TABLE documents ADD trashed boolean DEFAULT false;
		CREATE TABLE leases AS SELECT id AS document, expires_at AS ends FROM documents`)
	w.config(mailTable + strings.Replace(documentsJob, "expires_at < @cutoff",
		"NOT trashed AND id IN (SELECT document FROM leases WHERE ends < @cutoff)", 1) +
		"schedule = '0 2 * * *'\nwarn_before = '3d'\nset = 'trashed = true'\nverb = 'trashed'")
	w.nights(1, 1)
	w.sql("UPDATE leases SET ends = '2025-05-05 12:00Z' WHERE document = 2")
	w.nights(5, 5)
	w.sql("UPDATE documents SET trashed = false")
	w.nights(6, 6)
	equal(w, "Ann's mail", w.subjects("ann"),
		"1 document will be trashed on 5 May; 1 document trashed; 1 document will be trashed on 10 May")
	equal(
		w, "Bob's mail", w.subjects("bob"), "1 document will be trashed on 5 May; 1 document will be trashed on 9 May",
	)
}

func TestAShorterWarnBeforeKeepsTheDatesThatWereGiven(t *testing.T) {
	w := documents(t, "warn_before = '7d'", "('plan', 1, '2025-05-07 12:00Z')")
	w.nights(1, 1)
	w.config(mailTable + documentsJob + "schedule = '0 2 * * *'\nwarn_before = '3d'")
	w.nights(2, 8)
	equal(w, "Ann's mail", w.subjects("ann"), "1 document will be removed on 9 May")
}

func TestAFrequentJobThatAlwaysMissesItsLastRunStillWarns(t *testing.T) {
	w := documents(t, "warn_before = '1d'\nschedule = '0 * * * *'", "('plan', 1, '2025-01-01')")
	w.nights(1, 3)
	w.contains(w.subjects("ann"), "1 document will be removed on 4 May")
	w.expect(documentsLeft, "plan")
	w.nights(4, 5)
	w.expect(documentsLeft, "")
}
