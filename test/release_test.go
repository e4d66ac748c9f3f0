package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nightjar-run/nightjar/internal/config"
	"github.com/nightjar-run/nightjar/internal/fake"
)

// firstRelease is the commit that released schema 1 and message 1.
const firstRelease = "71f0fc3"

// checkOutFirstRelease returns a folder with that commit's files.
func checkOutFirstRelease(t *testing.T) string {
	t.Helper()
	if exec.Command("git", "cat-file", "-e", firstRelease).Run() != nil {
		t.Skip("this checkout does not have the first release in its history")
	}
	dir := t.TempDir()
	archive := filepath.Join(dir, "release.tar")
	runTool(t, "..", "git", "archive", "--output", archive, firstRelease)
	runTool(t, dir, "tar", "-xf", archive)
	return dir
}

func runTool(t *testing.T, dir, tool string, args ...string) {
	t.Helper()
	command := exec.Command(tool, args...)
	command.Dir = dir
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
}

func TestTheFirstReleasesExamplesStillLoad(t *testing.T) {
	t.Parallel()
	examples, _ := filepath.Glob(filepath.Join(checkOutFirstRelease(t), "examples/*/nightjar.toml"))
	if len(examples) == 0 {
		t.Fatal("there is no example")
	}
	for _, path := range examples {
		if _, err := config.Load(path); err != nil {
			t.Error(err)
		}
	}
}

// releasedJobs has a cleanup for each state in which the first release leaves a run.
const releasedJobs = `
[cleanup.finished]
schedule = "RECENTLY"
table = "finished"
where = "expires_at < @cutoff"
account = "n"
recipients = "SELECT n AS account, 'finished' || n || '@customer.example' AS email FROM generate_series(1, 3) n"

[cleanup.delivering]
schedule = "RECENTLY"
table = "delivering"
where = "expires_at < @cutoff"
account = "n"
recipients = "SELECT n AS account, 'delivering' || n || '@customer.example' AS email FROM generate_series(1, 3) n"

[cleanup.held]
schedule = "RECENTLY"
table = "held"
where = "expires_at < @cutoff"
`

// booksJob is a reconciliation with a file for each account.
func booksJob(name, accounts string) string {
	return fmt.Sprintf(`
		[reconcile.%s]
		schedule = "RECENTLY"
		accounts = [%s]
		internal = '''SELECT reference, 'charge' AS kind, amount, 'usd' AS currency FROM payments
			WHERE account = @account AND paid_at >= @window_start AND paid_at < @window_end
				AND pass_gate_for(account)'''
		amounts = "minor"
		grace = "0s"
		lease = "2s"
		provider.type = "csv"
		provider.path = "{account}-{date}.csv"
		provider.columns = { id = "id", reference = "ref", amount = "amount", currency = "currency" }`, name, accounts)
}

const releasedTables = `
	CREATE TABLE finished AS SELECT n, now() - interval '9 days' AS expires_at FROM generate_series(1, 3) n;
	CREATE TABLE delivering AS TABLE finished;
	CREATE TABLE held AS SELECT n, now() - interval '9 days' AS expires_at FROM generate_series(1, 5000) n;
	ALTER TABLE finished ADD PRIMARY KEY (n);
	ALTER TABLE delivering ADD PRIMARY KEY (n);
	ALTER TABLE held ADD PRIMARY KEY (n);
	CREATE FUNCTION pass_gate_for(account text) RETURNS boolean LANGUAGE sql
		AS $$ SELECT CASE account WHEN 'open' THEN pass_gate() ELSE true END $$;
	CREATE TABLE payments AS
	SELECT account, account || n AS reference, 100 * n AS amount, '%s 12:00Z'::timestamptz AS paid_at
	FROM unnest('{finished, delivering, held, open}'::text[]) AS account, generate_series(1, 2) n`

func TestWhatTheFirstReleaseLeftIsFinishedByTodaysCode(t *testing.T) {
	t.Parallel()
	const accounts = 20
	release := checkOutFirstRelease(t)
	runTool(t, release, "go", "build", "-buildvcs=false", "-o", "bin/", "./cmd/...")
	w := worldOn(t, sharedDB).withBroker()
	jobs := releasedJobs + booksJob("books", "'finished', 'held', 'open'") + booksJob("till", "'delivering'")
	w.items(accounts, operators, "batch_size = 5\nworkers = 1\nlease = '2s'\nmax_percent = 100\n"+jobs)
	halfway := w.gate("BEFORE DELETE ON items FOR EACH ROW WHEN (OLD.name = '7-item-3')")
	w.sql(fmt.Sprintf(releasedTables, day(-1)))
	w.leaveANight(filepath.Join(release, "bin"), halfway)
	w.expect("SELECT string_agg(state::text, ' ' ORDER BY kind, state::text) FROM nightjar.runs",
		"delivering finished held open delivering finished held open")

	w.migrated().worker()
	w.run(0, "cleanup", "items")
	w.run(0, "nightjar", "runs", "resume", "held:"+day(0))
	w.writeBooks("held", "2.01")
	w.run(0, "nightjar", "runs", "retry", "books:"+day(-1)+":held")
	w.run(0, "reconcile", "books")
	w.awaitFinished()

	w.expect("SELECT count(*) FROM items", fmt.Sprint(2*accounts))
	w.expect("SELECT count(*) FROM held", "0")
	for account := 1; account <= accounts; account++ {
		w.checkReport(account, w.only(owner(account)))
	}
	w.expect("SELECT recipient FROM nightjar.deliveries WHERE state <> 'sent'", "finished2@customer.example")
	w.run(0, "nightjar", "deliveries", "retry", w.text("SELECT id FROM nightjar.deliveries WHERE state = 'failed'"))
	w.awaitSQL("(SELECT bool_and(state = 'sent') FROM nightjar.deliveries)")
	for n := 1; n <= 3; n++ {
		w.contains(w.only(fmt.Sprint("finished", n, "@customer.example")).text, "1 item removed")
		w.contains(w.only(fmt.Sprint("delivering", n, "@customer.example")).text, "1 item removed")
	}
	equal(w, "mails", fmt.Sprint(w.smtp.Count()), w.text("SELECT count(*) FROM nightjar.deliveries"))
	equal(w, "open", w.differences(), "delivering2 amount, held2 amount, open2 amount")
	equal(w, "resolved", w.differences("--status", "resolved"), "finished2 amount")
	w.expect("SELECT sum((counts->>'matched')::int) FROM nightjar.runs", "4")
}

// leaveANight has the programs in a folder leave a run of each kind in each state, a failed report, a resolved
// difference and messages in the broker.
func (w *world) leaveANight(bin string, halfway gate) {
	start := func(program string, args ...string) *process {
		return w.startCommand(exec.Command(filepath.Join(bin, program), args...), false)
	}
	for _, account := range []string{"finished", "delivering", "open"} {
		w.writeBooks(account, "2.01")
	}
	w.writeBooks("held", "two")
	w.smtp.Script(func(step fake.Step) string {
		if step.Stage == fake.Rcpt && strings.Contains(step.To, "finished2") {
			return "550 5.1.1 No such user"
		}
		return ""
	})
	start("nightjar", "migrate").exits(0)
	start("cleanup", "finished").exits(0)
	start("reconcile", "books", "--account", "finished").exits(0)
	worker := start("delivery-worker")
	w.awaitFinished()
	worker.stop()
	w.smtp.Script(func(fake.Step) string { return "" })
	difference := w.text("SELECT id FROM nightjar.open_differences")
	start("nightjar", "differences", "resolve", difference, "--by", "finance", "--why", "rounding").exits(0)

	// A runner exits with 0 only once the broker has confirmed its messages.
	start("cleanup", "delivering").exits(0)
	start("reconcile", "till").exits(0)
	start("cleanup", "held").exits(3)
	start("reconcile", "books", "--account", "held").exits(3)
	cleaning := start("cleanup", "items")
	reading := start("reconcile", "books", "--account", "open")
	w.awaitSQL("(SELECT count(*) = 2 " + atGate + ")")
	cleaning.kill()
	reading.kill()
	halfway.open()
}

// writeBooks writes a provider's file that has long since arrived. Its second payment has the given amount.
func (w *world) writeBooks(account, amount string) {
	name := account + "-" + day(-1) + ".csv"
	w.write(name, fmt.Sprintf("id,ref,amount,currency\nt1,%s1,1.00,usd\nt2,%[1]s2,%s,usd\n", account, amount))
	longAgo := time.Now().Add(-time.Hour)
	w.must(os.Chtimes(filepath.Join(w.dir, name), longAgo, longAgo))
}
