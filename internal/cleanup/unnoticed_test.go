package cleanup_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres/pgtest"
)

// application begins a transaction of the application's. None of its statements waits as long as a test's obstacle
// lasts.
func (f fixture) application(script string) pgx.Tx {
	conn, err := f.Connect()
	f.Must(err)
	f.t.Cleanup(func() { _ = conn.Close(f.t.Context()) })
	tx, err := conn.Begin(f.t.Context())
	f.Must(err)
	_, err = tx.Exec(f.t.Context(), "SET LOCAL lock_timeout = '20s';"+script)
	f.Must(err)
	return tx
}

func (f fixture) launchAside() <-chan error {
	ended := make(chan error, 1)
	go func() { ended <- f.launch(now, nil) }()
	return ended
}

// awaitWait returns once some session of this database is waiting in the given way.
func (f fixture) awaitWait(event string) {
	query := "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = '" + event + "'"
	for waiting := "0"; waiting == "0"; runtime.Gosched() {
		var err error
		waiting, err = pgtest.Text(f.t.Context(), f.Pool, query)
		f.Must(err)
	}
}

// slowRule makes a rule that takes a minute for as long as the table slowness has a row.
const (
	slowness = `CREATE TABLE slowness AS SELECT;
		CREATE FUNCTION slowly() RETURNS bool LANGUAGE plpgsql AS
			'BEGIN PERFORM pg_sleep(60) FROM slowness; RETURN true; END';`
	slowRule = `where = "expires_at < @cutoff AND slowly()"`
)

func TestAPlanGivesWayToAMigration(t *testing.T) {
	f := onTable(t, keyless+slowness, slowRule)
	ended := f.launchAside()
	f.awaitWait("PgSleep")
	f.Must(f.application("DELETE FROM slowness; ALTER TABLE t ADD note text").Commit(t.Context()))
	f.Must(<-ended)
	f.Expect("SELECT count(*) FROM t", "0")
}

func TestACancelStopsAPlan(t *testing.T) {
	f := onTable(t, keyless+slowness, slowRule)
	ended := f.launchAside()
	f.awaitWait("PgSleep")
	f.cancel()
	f.Must(<-ended)
	f.Expect("SELECT cancelling, (SELECT count(*) FROM t) FROM nightjar.runs", "t 100")
}

func TestTheApplicationWinsADeadlock(t *testing.T) {
	f := onTable(t, `CREATE TABLE t (id int PRIMARY KEY, hits int, expires_at timestamptz);
		CREATE TABLE notes (id int REFERENCES t, hits int);
		INSERT INTO t VALUES (1, 0, OLD), (2, 0, OLD); INSERT INTO notes VALUES (1, 0), (2, 0)`, `children = ["notes"]`)
	app := f.application("UPDATE notes SET hits = 1 WHERE id = 1")
	ended := f.launchAside()
	f.awaitWait("transactionid")
	_, err := app.Exec(t.Context(), "UPDATE t SET expires_at = "+fresh+" WHERE id = 1")
	f.Must(err)
	f.Must(app.Commit(t.Context()))
	f.Must(<-ended)
	f.Expect("SELECT id, notes.hits FROM t JOIN notes USING (id)", "1 1")
	f.expectCounts("removed", "1")
}

func TestAFaultOfTheWholeTableIsNotSplitDownToRows(t *testing.T) {
	f := onTable(t, `CREATE TABLE t (secret text, expires_at timestamptz);
		INSERT INTO t SELECT 'hunter' || n, OLD FROM generate_series(1, 5000) n;
		CREATE TABLE audit (secret text, actor text NOT NULL);
		CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS
			'BEGIN INSERT INTO audit VALUES (old.secret); RETURN old; END';
		CREATE TRIGGER audit BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION audit()`, "")
	f.Must(f.launch(now, nil))
	f.expectCounts("kept_refused remaining", "5000 5000")
	f.Expect("SELECT count(*) < 10 FROM nightjar.pages", "t")
	f.Expect(`SELECT cause LIKE '%actor%', cause LIKE '%hunter%' FROM nightjar.runs`, "t f")
}

func TestOneBadRowKeepsNoOther(t *testing.T) {
	f := onTable(t, keyless+`CREATE FUNCTION protect() RETURNS trigger LANGUAGE plpgsql AS
			'BEGIN IF old.n = 7 THEN RAISE EXCEPTION ''no''; END IF; RETURN old; END';
		CREATE TRIGGER protect BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION protect()`, "")
	f.Must(f.launch(now, nil))
	f.Expect("SELECT n FROM t", "7")
}

func TestALockedChildTableStopsTheRunWithItsName(t *testing.T) {
	f := onTable(t, `CREATE TABLE t (id int PRIMARY KEY, expires_at timestamptz);
		CREATE TABLE notes (id int REFERENCES t ON DELETE CASCADE);
		INSERT INTO t SELECT n, OLD FROM generate_series(1, 500) n`, `cascades = ["notes"]`)
	app := f.application("LOCK notes")
	if err := f.launch(now, nil); !failure.Is(err, failure.Wait) || !strings.Contains(err.Error(), "notes is locked") {
		t.Fatalf("the launch gives %v", err)
	}
	f.Expect("SELECT count(*) < 5 FROM nightjar.pages", "t")
	f.Must(app.Commit(t.Context()))
	f.Must(f.launch(now, nil))
	f.expectCounts("removed", "500")
}

func TestPagesShrinkWhenTheServerRunsOutOfSomething(t *testing.T) {
	f := onTable(t, keyless+`CREATE FUNCTION small() RETURNS trigger LANGUAGE plpgsql AS
			'BEGIN IF (SELECT count(*) FROM gone) > 10 THEN RAISE out_of_memory; END IF; RETURN NULL; END';
		CREATE TRIGGER small AFTER DELETE ON t REFERENCING old TABLE AS gone EXECUTE FUNCTION small()`, "")
	f.Must(f.launch(now, nil))
	f.expectCounts("removed", "100")
}
