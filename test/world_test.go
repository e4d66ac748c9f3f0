package test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nightjar-run/nightjar/internal/devstack"
	"github.com/nightjar-run/nightjar/internal/fake"
	"github.com/nightjar-run/nightjar/internal/monitor"
	"github.com/nightjar-run/nightjar/internal/postgres/pgtest"
)

// world is one installation.
type world struct {
	*testing.T
	name, dir string
	// vhost is escaped for a path.
	vhost     string
	env       map[string]string
	db        *pgxpool.Pool
	pg        *devstack.Postgres
	broker    *devstack.RabbitMQ
	smtp      *fake.SMTP
	processes []*process
	// forgotten is the most mails whose sending the database has lost in failovers, and so cannot count as resent.
	forgotten int64
}

var worlds atomic.Int64

// newWorld makes a migrated installation on the shared PostgreSQL, with no broker, and runs the test in parallel.
func newWorld(t *testing.T) *world {
	t.Parallel()
	return worldOn(t, sharedDB).migrated()
}

// worldOn makes an installation with no schema. The options are those of CREATE DATABASE.
func worldOn(t *testing.T, pg *devstack.Postgres, options ...string) *world {
	w := &world{T: t, name: fmt.Sprint("world", worlds.Add(1)), dir: t.TempDir(), pg: pg}
	w.must(pg.Exec(t.Context(), "postgres", "CREATE DATABASE "+w.name+" "+strings.Join(options, " ")))
	var err error
	w.db, err = pgxpool.New(t.Context(), pg.URL(w.name)+"?pool_max_conns=8&client_encoding=UTF8")
	w.must(err)
	t.Cleanup(w.db.Close)
	t.Cleanup(w.stopAll)
	w.env = map[string]string{
		"NIGHTJAR_DATABASE_URL": pg.URL(w.name), "PATH": "/usr/bin:/bin", "GORACE": "atexit_sleep_ms=0",
	}
	w.useSMTP(&fake.SMTP{})
	return w
}

func (w *world) migrated() *world {
	w.run(0, "nightjar", "migrate")
	return w
}

func (w *world) useSMTP(server *fake.SMTP) {
	w.must(server.Start())
	w.Cleanup(server.Close)
	w.smtp = server
	w.env["NIGHTJAR_MAIL_URL"] = "smtp://mailer:mail-password@" + server.Address()
}

// withBroker gives the world a blank virtual host on the shared broker.
func (w *world) withBroker() *world {
	w.must(sharedBroker.AddVhost(w.Context(), w.name))
	w.broker = sharedBroker
	w.vhost = w.name
	w.env["NIGHTJAR_AMQP_URL"] = sharedBroker.URL(w.name)
	return w
}

// queueAPI calls the management API on a path in which %s stands for the world's virtual host.
func (w *world) queueAPI(method, path, body string) string {
	reply, err := w.broker.Nodes[0].API(w.Context(), method, fmt.Sprintf(path, w.vhost), body)
	w.must(err)
	return string(reply)
}

// through puts a proxy between the programs and the server that a URL names.
func (w *world) through(setting string, port int) *fake.Proxy {
	proxy, err := fake.NewProxy(devstack.Address(port))
	w.must(err)
	w.Cleanup(proxy.Close)
	w.env[setting] = strings.Replace(w.env[setting], devstack.Address(port), proxy.Address(), 1)
	return proxy
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) write(name, text string) {
	path := filepath.Join(w.dir, name)
	w.must(os.MkdirAll(filepath.Dir(path), 0o755))
	w.must(os.WriteFile(path, []byte(text), 0o644))
}

// recently is a schedule that last occurred a few minutes before the tests began, so its deadline is ahead and its
// date stays the same while they run.
var recently = time.Now().UTC().Add(-7 * time.Minute).Truncate(time.Minute)

func cronAt(t time.Time) string { return fmt.Sprintf("%d %d * * *", t.Minute(), t.Hour()) }

// day is the date so many days after that of the latest run.
func day(offset int) string { return recently.AddDate(0, 0, offset).Format(time.DateOnly) }

// config writes the config, in which the schedule "RECENTLY" stands for that one.
func (w *world) config(text string) {
	w.write("nightjar.toml", strings.ReplaceAll(text, "RECENTLY", cronAt(recently)))
}

func (w *world) sql(script string, args ...any) {
	w.Helper()
	_, err := w.db.Exec(w.Context(), script, args...)
	w.must(err)
}

// begin opens a transaction that ends with the test at the latest, since the pool cannot close before it does.
func (w *world) begin() pgx.Tx {
	tx, err := w.db.Begin(w.Context())
	w.must(err)
	w.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return tx
}

// text returns a query's rows as "a b; c d".
func (w *world) text(query string) string {
	w.Helper()
	text, err := pgtest.Text(w.Context(), w.db, query)
	w.must(err)
	return text
}

func (w *world) expect(query, want string) {
	w.Helper()
	if w.text(query) != want {
		w.Fatalf("%s\ngives %q, want %q", query, w.text(query), want)
	}
}

func equal[T comparable](w *world, what string, got, want T) {
	w.Helper()
	if got != want {
		w.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func (w *world) contains(text string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

func (w *world) lacks(text string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if at := strings.Index(text, part); at >= 0 {
			w.Fatalf("%q must not be in:\n%s", part, text[max(0, at-300):min(len(text), at+300)])
		}
	}
}

// await polls until the condition holds.
func (w *world) await(what string, condition func() bool) {
	w.Helper()
	poll := time.NewTicker(50 * time.Millisecond)
	limit := time.After(*patience)
	defer poll.Stop()
	for !condition() {
		select {
		case <-poll.C:
		case <-limit:
			w.Fatalf("gave up waiting until %s", what)
		}
	}
}

// awaitSQL waits until a condition in SQL holds.
func (w *world) awaitSQL(condition string) {
	w.Helper()
	w.await(condition, func() (holds bool) {
		return w.db.QueryRow(w.Context(), "SELECT "+condition).Scan(&holds) == nil && holds
	})
}

func (w *world) awaitFinished() {
	w.Helper()
	w.awaitSQL("(SELECT bool_and(finished_at IS NOT NULL) FROM nightjar.runs)")
}

// gate makes an event on a table wait while the gate is shut, so that a test can act at that very moment.
type gate struct{ w *world }

// gate shuts a gate on an event such as "BEFORE DELETE ON items FOR EACH ROW".
func (w *world) gate(event string) gate {
	w.sql(`CREATE TABLE gate AS SELECT true AS shut;
		CREATE FUNCTION pass_gate() RETURNS boolean LANGUAGE plpgsql AS $$
		BEGIN WHILE (SELECT shut FROM public.gate) LOOP PERFORM pg_sleep(0.02); END LOOP; RETURN true; END $$;
		CREATE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN PERFORM public.pass_gate(); RETURN coalesce(NEW, OLD); END $$`)
	if event != "" {
		w.sql("CREATE TRIGGER gate " + event + " EXECUTE FUNCTION wait_at_gate()")
	}
	return gate{w}
}

const atGate = "FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"

func (g gate) await() { g.w.awaitSQL("EXISTS (SELECT " + atGate + ")") }
func (g gate) open()  { g.w.sql("UPDATE gate SET shut = false") }

// abort ends the statements that wait at the gate, as if they had never reached the server, and opens it.
func (g gate) abort() {
	g.w.sql(
		"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity " +
			"WHERE datname = current_database() AND application_name LIKE 'nightjar %' AND state = 'active'",
	)
	g.open()
}

func decode[T any](w *world, text string) (value T) {
	w.Helper()
	w.must(json.Unmarshal([]byte(text), &value))
	return value
}

// runStatus is what the tests read of a run in `status --json`.
type runStatus struct {
	Key, Job, Date, State, Account, Hold string
	Removed, Kept, Matched               int64
	KeptByReason                         map[string]int64 `json:"kept_by_reason"`
	Counts                               map[string]int64
	Reports                              monitor.Reports
}

func (w *world) runs() []runStatus {
	w.Helper()
	return decode[struct{ Runs []runStatus }](w, w.run(0, "nightjar", "status", "--json").stdout.String()).Runs
}

func (w *world) latest() runStatus {
	w.Helper()
	return w.runs()[0]
}

// alerts returns the names of the firing alerts, and their text.
func (w *world) alerts() (names, text string) {
	w.Helper()
	p := w.start("nightjar", "alerts", "--json")
	code := p.wait()
	var list []string
	for _, alert := range decode[[]struct{ Name string }](w, p.stdout.String()) {
		list = append(list, alert.Name)
	}
	wanted := 0
	if len(list) > 0 {
		wanted = 3
	}
	equal(w, "exit code of alerts", code, wanted)
	slices.Sort(list)
	return strings.Join(list, " "), p.stdout.String()
}

// awaitAlerts waits until exactly the named alerts fire, and returns their text.
func (w *world) awaitAlerts(want string) (text string) {
	w.Helper()
	var names string
	defer func() {
		if names != want {
			w.Logf("the alerts are %s", text)
		}
	}()
	w.await("the alerts are "+want, func() bool { names, text = w.alerts(); return names == want })
	return text
}
