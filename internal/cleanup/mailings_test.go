package cleanup_test

import (
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/cleanup"
	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/outbox"
	"github.com/nightjar-run/nightjar/internal/retention"
	"github.com/nightjar-run/nightjar/internal/run"
)

const (
	hourly = "schedule = '0 * * * *'\n"
	shared = "report = 'workspace'\nlabel = \"'row ' || id\"\n"
	// The runs are in the past, and this keeps their mails' deadline ahead.
	patient = "deadline = '36500d'\n"

	states = "SELECT key, state FROM nightjar.runs ORDER BY job, scheduled_at, revision"
	stored = `SELECT (SELECT count(*) FROM nightjar.page_results) + (SELECT count(*) FROM nightjar.recipients)
		+ (SELECT count(*) FROM nightjar.unmailed)`
)

func hour(h int) time.Time { return time.Date(2027, 1, 2, h, 30, 0, 0, time.UTC) }

// settle does what any process does between launches.
func (f fixture) settle() {
	f.t.Helper()
	f.Must(cleanup.Kind{}.CloseMailings(f.t.Context(), f.Pool))
	f.Must(run.Finisher{Pool: f.Pool, Log: zap.NewNop()}.Finish(f.t.Context()))
}

// expectMails checks an address's mails, oldest first. Each must have its parts, in their order.
func (f fixture) expectMails(to string, want ...[]string) {
	f.t.Helper()
	query := "SELECT mailing_id, id FROM nightjar.deliveries WHERE recipient = $1 ORDER BY id"
	rows, _ := f.Pool.Query(f.t.Context(), query, to)
	messages, err := pgx.CollectRows(rows, pgx.RowToStructByPos[outbox.Message])
	f.Must(err)
	ledger := delivery.Ledger{Pool: f.Pool, Config: delivery.DefaultConfig()}
	loaded, err := ledger.Load(f.t.Context(), messages)
	f.Must(err)
	if len(messages) != len(want) {
		f.t.Fatalf("%s has %d mails, want %d", to, len(messages), len(want))
	}
	for i, message := range messages {
		f.Must(loaded[message].Fault)
		whole := loaded[message].Mail.Subject + "\n" + loaded[message].Mail.Text
		rest := whole
		for _, part := range want[i] {
			var found bool
			_, rest, found = strings.Cut(rest, part)
			if !found {
				f.t.Fatalf("%q is missing or out of order in:\n%s", part, whole)
			}
		}
	}
}

// addTokens makes a second table, whose rows 1 to 3 belong to account 1 and have expired.
func (f fixture) addTokens() {
	f.Exec(`CREATE TABLE tokens (LIKE previews INCLUDING ALL);
		INSERT INTO tokens SELECT id, 1, '2027-01-01' FROM generate_series(1, 3) AS id`)
}

func TestADaysRunsShareOneReportAndOneSummary(t *testing.T) {
	f := setUp(t, hourly+patient+reports+"label = \"'row ' || id\"")
	f.Exec(`CREATE TABLE builds (preview int REFERENCES previews); INSERT INTO builds VALUES (2);
		INSERT INTO previews VALUES (7, 1, '2027-01-02 20:30Z'), (8, 1, '2027-01-03')`)
	for _, h := range []int{18, 21, 22} {
		f.Must(f.launch(hour(h), nil))
		f.settle()
	}
	f.expectMails("one@example.com")
	f.Expect(states, "previews:2027-01-02T18:00Z finished; previews:2027-01-02T20:00Z skipped; "+
		"previews:2027-01-02T21:00Z finished; previews:2027-01-02T22:00Z finished")

	f.Must(f.launch(hour(23), nil))
	f.expectMails("one@example.com",
		[]string{"2 items removed", "row 1", "row 7", "1 item could not be"})
	f.expectMails("ops@example.com", []string{"5 rows removed, 1 kept", "Accounts: 3", "Reports to send: 1"})
	f.Expect(stored, "0")
}

func TestADayWhoseLastRunIsMissedIsMailedAtItsDeadline(t *testing.T) {
	f := setUp(t, hourly+reports+"deadline = '1us'")
	f.Must(f.launch(hour(18), nil))
	f.settle()
	f.expectMails("one@example.com", []string{"2 items removed"})
	f.expectMails("ops@example.com", []string{"1 job in trouble", "previews: has not run", "5 rows removed"})
	f.Expect(states, "previews:2027-01-02T18:00Z delivering")
}

func TestJobsThatShareAReportSendOneMailWithASectionEach(t *testing.T) {
	f := setUp(t, patient+reports+shared, patient+reports+shared+"table = 'tokens'\nverb = 'revoked'",
		patient+"where = 'false AND expires_at < @cutoff'")
	f.addTokens()
	for _, f.job = range f.jobs {
		f.expectMails("ops@example.com")
		f.Must(f.launch(now, nil))
		f.settle()
	}
	f.expectMails("one@example.com", []string{
		"Workspace: 5 items cleaned up", "Previews: 2 items removed", "row 2", "Second: 3 items revoked", "row 3",
	})
	f.expectMails("ops@example.com", []string{
		"1 job in trouble, 8 rows", "previews: 5 rows removed", "no usable recipient", "second: 3 rows revoked",
		"third: nothing to do",
	})
	f.Expect("SELECT count(*) FROM nightjar.runs WHERE state = 'delivering' AND NOT awaits_mail", "3")
	f.Expect(stored, "0")
}

func TestAHeldJobsResultsFollowTheOthers(t *testing.T) {
	f := setUp(t, patient+reports+shared, patient+reports+shared+"table = 'tokens'")
	f.addTokens()
	f.Exec("INSERT INTO tokens SELECT id, 1, '2027-01-01' FROM generate_series(11, 37) AS id")
	f.Must(f.launch(now, nil))
	f.job = f.jobs[1]
	if err := f.launch(now, nil); !failure.Is(err, failure.Hold) {
		t.Fatal(err)
	}
	f.settle()
	f.expectMails("one@example.com")

	f.Exec(`UPDATE nightjar.unmailed SET terms = jsonb_set(terms::jsonb, '{wait,deadline}', '3600000000000')`)
	f.settle()
	first := []string{"Workspace: 2 items removed", "Previews: 2 items"}
	firstSummary := []string{"second: second:2027-01-02 is held", "nightjar runs resume"}
	f.expectMails("one@example.com", first)
	f.expectMails("ops@example.com", firstSummary)

	held, err := run.In(f.Pool).Find(t.Context(), "second:2027-01-02")
	f.Must(err)
	f.Must(run.Reopen(t.Context(), f.Pool, f.job.Spec(), held, nil, run.Signature{}))
	f.Must(f.launch(now, nil))
	f.expectMails("one@example.com", first, []string{"Workspace: 30 items removed", "Second: 30 items"})
	f.expectMails("ops@example.com", firstSummary, []string{"second 2027-01-02: 30 rows removed"})
}

func TestAgainTellsOnlyOfWhatIsNew(t *testing.T) {
	f := setUp(t, reports+"warn_before = '3d'")
	f.Exec("INSERT INTO previews VALUES (8, 1, '2027-01-03')")
	f.Must(f.launch(now, nil))
	f.Must(f.launch(now, nil))
	f.Must(f.launchWith(f.runner(), run.Request{Again: true}, now))
	first := []string{"3 items will be removed"}
	f.expectMails("one@example.com", first)

	f.Exec("INSERT INTO previews VALUES (9, 1, '2027-01-01')")
	f.Must(f.launchWith(f.runner(), run.Request{Again: true}, now))
	f.expectMails("one@example.com", first, []string{"1 item will be removed"})
	f.Expect("SELECT key, counts->'expiring' FROM nightjar.runs ORDER BY id",
		"previews:2027-01-02 7; previews:2027-01-02~2 0; previews:2027-01-02~3 1")
}

func TestARunWithNoReportsIsLeftOutOfTheDaysReport(t *testing.T) {
	f := setUp(t, hourly+patient+reports)
	f.Must(f.launchWith(f.runner(), run.Request{NoReports: true}, hour(22)))
	f.Exec("INSERT INTO previews VALUES (9, 1, '2027-01-01')")
	f.Must(f.launch(hour(23), nil))
	f.expectMails("one@example.com", []string{"1 item removed"})
	f.expectMails("ops@example.com", []string{"6 rows removed"})
}

func TestOldRunsAreFoldedAndTheirDaysTotalStays(t *testing.T) {
	f := setUp(t, hourly+patient)
	f.Exec("INSERT INTO previews VALUES (7, 1, '2027-01-02 20:30Z'), (8, 1, '2027-01-02 22:30Z')")
	for _, h := range []int{18, 20, 21, 22, 23, 24} {
		f.Must(f.launch(hour(h), nil))
	}
	f.Exec("UPDATE nightjar.deliveries SET state = 'sent', settled_at = now()")
	f.settle()
	f.Exec("UPDATE nightjar.runs SET finished_at = finished_at - interval '50 days'")
	for range 2 {
		f.Must(retention.DefaultConfig().Prune(t.Context(), f.Pool))
		f.Expect("SELECT key, counts->'removed', counts->'runs' FROM nightjar.runs ORDER BY scheduled_at",
			"previews:2027-01-02T18:00Z..22:00Z 6 4; previews:2027-01-02T23:00Z 1 ; previews:2027-01-03T00:00Z  ")
	}
}

func TestRowsAreNeverToldToTheSameAccountKeyOfAnotherRule(t *testing.T) {
	f := setUp(t, hourly+patient+reports+"batch_size = 1\nworkers = 1",
		hourly+patient+"account = 'id - 3'\nrecipients = \"SELECT 1 AS account, 'team@example.com' AS email\"")
	pauseAfterTheFirstRow := func() {
		f.Exec("UPDATE nightjar.jobs SET paused = NOT EXISTS (SELECT FROM previews WHERE id = 1)")
	}
	if err := f.launch(hour(22), pauseAfterTheFirstRow); !failure.Is(err, failure.Wait) {
		t.Fatal(err)
	}

	mails := delivery.DefaultConfig()
	mails.From.Email = "previews@example.com"
	changed := f.jobs[1].Config
	changed.Report = ""
	var err error
	f.job, err = cleanup.NewJob("previews", changed, mails)
	f.Must(err)
	f.Exec("UPDATE nightjar.jobs SET paused = false")
	stopped, err := run.In(f.Pool).Find(t.Context(), "previews:2027-01-02T22:00Z")
	f.Must(err)
	f.Must(run.Cancel(t.Context(), f.Pool, stopped, run.Signature{}))
	f.Must(f.launch(hour(23), nil))
	f.settle()
	f.expectMails("one@example.com", []string{"1 item removed"})
	f.expectMails("team@example.com", []string{"1 item removed"})
}
