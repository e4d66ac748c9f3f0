package cleanup_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pelletier/go-toml/v2"
	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/cleanup"
	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres/pgtest"
	"github.com/nightjar-run/nightjar/internal/run"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// Account 1 has a recipient, 2 has none, 3 has one that is no address, and 4 has none and only a row that expires soon.
const schema = `
	CREATE TABLE owners (account int, email text);
	INSERT INTO owners VALUES (1, 'one@example.com'), (3, 'not an address');
	CREATE TABLE previews (id int PRIMARY KEY, account int, expires_at timestamptz);
	INSERT INTO previews VALUES (1, 1, '2027-01-01'), (2, 1, '2027-01-01'), (3, 2, '2027-01-01'), (4, 3, '2027-01-01'),
		(5, NULL, '2027-01-01'), (6, 4, '2027-01-03');
	INSERT INTO previews SELECT id, 1, '2030-01-01' FROM generate_series(101, 200) AS id;`

const (
	rule = `
		schedule = "0 2 * * *"
		table = "previews"
		where = "expires_at < @cutoff"
	`
	reports = `
		account = "account"
		recipients = "SELECT account, email FROM owners"
	`
	rowsLeft = "SELECT id FROM previews WHERE id < 100 ORDER BY id"
)

var now = time.Date(2027, 1, 2, 3, 0, 0, 0, time.UTC)

type fixture struct {
	pgtest.Database
	t *testing.T
	// job is the one that launch runs. It is the first of jobs at the start.
	job  *cleanup.Job
	jobs []*cleanup.Job
}

// setUp makes a job for each of the settings, which may override those of the rule. They are named previews, second and
// third.
func setUp(t *testing.T, settings ...string) fixture {
	f := fixture{Database: pgtest.New(t, schema), t: t}
	mails := delivery.DefaultConfig()
	mails.From = mail.Address{Email: "previews@example.com"}
	mails.Operators = []mail.Address{{Email: "ops@example.com"}}
	for i, own := range settings {
		name := []string{"previews", "second", "third"}[i]
		config := cleanup.DefaultConfig()
		f.Must(toml.Unmarshal([]byte(rule), config))
		f.Must(toml.Unmarshal([]byte(own), config))
		job, err := cleanup.NewJob(name, *config, mails)
		f.Must(err)
		f.Must(run.In(f.Pool).RegisterJobs(t.Context(), []string{name}))
		f.jobs = append(f.jobs, job)
	}
	f.Must(cleanup.Introduce(f.jobs))
	f.job = f.jobs[0]
	return f
}

// launch works the run that is latest at the given time, and calls afterPage, if set, between its pages.
func (f fixture) launch(at time.Time, afterPage func()) error {
	runner := f.runner()
	if afterPage != nil {
		runner.Progress = func(run.Run) { afterPage() }
	}
	return f.launchWith(runner, run.Request{}, at)
}

func (f fixture) runner() run.Runner {
	return run.Runner{Pool: f.Pool, Holder: "test", Log: zap.NewNop()}
}

func (f fixture) launchWith(runner run.Runner, request run.Request, at time.Time) error {
	bound, err := f.job.Bind(f.t.Context(), f.Pool)
	if err != nil {
		return err
	}
	_, err = bound.Launch(f.t.Context(), runner, request, at)
	return err
}

func TestTheDryRunAndTheRunAgreeOnAccounts(t *testing.T) {
	cases := map[string]struct{ settings, unreachable string }{
		"removed rows":  {"", "(no account) 2 3"},
		"expiring rows": {`warn_before = "3d"`, "(no account) 2 3 4"},
		"max_rows":      {"max_rows = 3", "2"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, reports+c.settings)
			preview, err := f.job.DryRun(t.Context(), f.Pool, cleanup.Trial{Occurrence: f.job.Latest(now)})
			f.Must(err)
			if got := strings.Join(preview.Unreachable.First, " "); got != c.unreachable {
				t.Errorf("the dry run finds no recipient for %q, want %q", got, c.unreachable)
			}
			f.Must(f.launch(now, nil))
			f.Expect(`SELECT string_agg(name, ' ') FROM nightjar.mailings,
				json_array_elements_text((shared::json)->'summary'->'unreachable'->'first') AS name`, c.unreachable)
			f.Expect("SELECT coalesce(counts->'removed', '0'), counts->'accounts' FROM nightjar.runs",
				fmt.Sprint(preview.Candidates, preview.Accounts))
		})
	}
}

func TestARowThatIsRenewedAfterThePlanSurvives(t *testing.T) {
	f := setUp(t, "")
	f.Must(f.launch(now, func() { f.Exec("UPDATE previews SET expires_at = '2030-01-01' WHERE id = 2") }))
	f.Expect(rowsLeft, "2; 6")
	f.Expect("SELECT counts->'removed', counts->'spared' FROM nightjar.runs", "4 1")
}

func TestAReferencedRowIsKeptAndTheOthersGo(t *testing.T) {
	f := setUp(t, reports)
	f.Exec("CREATE TABLE builds (preview int REFERENCES previews); INSERT INTO builds VALUES (1)")
	f.Must(f.launch(now, nil))
	f.Expect(rowsLeft, "1; 6")
	f.Expect("SELECT removed, kept FROM nightjar.reports WHERE kept > 0 AND removed < 2", "1 1")
}

func TestTheGuardHoldsARunAndThatBlocksTheNext(t *testing.T) {
	f := setUp(t, "")
	f.Exec("INSERT INTO previews SELECT id, 1, '2027-01-01' FROM generate_series(1001, 3000) AS id")
	for _, at := range []time.Time{now, now.AddDate(0, 0, 1)} {
		if err := f.launch(at, nil); !failure.Is(err, failure.Hold) {
			t.Fatalf("the launch at %s gives %v", at, err)
		}
	}
	f.Expect("SELECT key, state FROM nightjar.runs", "previews:2027-01-02 held")
	f.Expect("SELECT count(*) FROM previews", "2106")
}

func TestMissedDatesAreRecordedAsSkipped(t *testing.T) {
	f := setUp(t, "")
	f.Must(f.launch(now, nil))
	f.Must(f.launch(now.AddDate(0, 0, 2), nil))
	f.Expect("SELECT date, state FROM nightjar.runs ORDER BY date",
		"2027-01-02 delivering; 2027-01-03 skipped; 2027-01-04 delivering")
	f.Expect(rowsLeft, "")
}
