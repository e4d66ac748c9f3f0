package test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

func TestCascadesMustBeListed(t *testing.T) {
	w := newWorld(t).items(3, "", "")
	w.sql(`CREATE TABLE notes (id int PRIMARY KEY, item_id bigint REFERENCES items ON DELETE CASCADE);
		CREATE TABLE links (note_id int REFERENCES notes ON DELETE SET NULL) PARTITION BY HASH (note_id);
		CREATE TABLE links_all PARTITION OF links FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		INSERT INTO notes SELECT id, id FROM items; INSERT INTO links SELECT id FROM notes`)
	w.contains(w.run(2, "cleanup", "items").output(), `cascades = [\"notes\", \"links\"]`)
	w.configure("", `cascades = ["notes"]`)
	w.contains(w.run(2, "cleanup", "items").output(), "also changes links")

	w.configure("", `cascades = ["notes", "links"]`)
	w.expect("SELECT count(*) FROM notes", "15")
	w.run(0, "cleanup", "items")
	w.judgeExact(3)
	w.expect("SELECT count(*), count(note_id) FROM links", "15 6")
}

// One statement would miss a protection that commits in another table after its snapshot, and before it locks the row.
func TestARuleThatReadsOtherRowsIsCheckedOnlyOnceTheRowsAreLocked(t *testing.T) {
	w := newWorld(t)
	w.sql("CREATE TABLE items (id int, expires_at date); CREATE TABLE holds (item_id int)")
	w.sql("INSERT INTO items VALUES (1, '2020-01-01'), (2, '2020-01-01')")
	gate := w.gate("BEFORE DELETE ON items")
	w.config(`[cleanup.items]
		schedule = "RECENTLY"
		table = "items"
		lease = "5m"
		where = "false OR expires_at < @cutoff AND NOT EXISTS (SELECT FROM holds WHERE item_id = items.id)"`)
	runner := w.start("cleanup", "items")
	gate.await()
	w.expect("SELECT count(*) FROM (SELECT FROM items FOR KEY SHARE SKIP LOCKED) unlocked", "0")
	gate.open()
	runner.exits(0)
	w.expect("SELECT count(*) FROM items", "0")
}

func TestRowsThatCannotGoAreKeptByReason(t *testing.T) {
	w := newWorld(t).items(20, operators, "")
	w.sql(`CREATE TABLE invoices (item_id bigint REFERENCES items DEFERRABLE INITIALLY DEFERRED);
		INSERT INTO invoices SELECT id FROM items WHERE account_id = 1 AND name LIKE '%m-_' AND NOT pinned;
		CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF OLD.name = '2-item-1' THEN RAISE 'not %', OLD.name USING ERRCODE = 'insufficient_privilege'; END IF;
			RETURN CASE WHEN OLD.name <> '3-item-1' THEN OLD END; END $$;
		CREATE TRIGGER veto BEFORE DELETE ON items FOR EACH ROW EXECUTE FUNCTION veto()`)
	application := w.begin()
	_, err := application.Exec(t.Context(), "SELECT FROM items WHERE name = '4-item-1' FOR UPDATE")
	w.must(err)
	w.run(0, "cleanup", "items")
	w.must(application.Rollback(t.Context()))

	r := w.latest()
	equal(w, "kept", fmt.Sprint(r.Removed, r.KeptByReason), "121 map[locked:1 referenced:2 refused:2]")
	w.expect(
		"SELECT string_agg(name, ' ' ORDER BY name) FROM items WHERE expires_at < now() AND NOT pinned",
		"1-item-1 1-item-2 2-item-1 3-item-1 4-item-1",
	)
	w.contains(w.only(owner(2)).text, "2 items removed", "1 item could not be removed")
	w.contains(w.only("ops@example.com").text, "Kept, referenced: 2")
	w.contains(w.awaitAlerts("rows_kept"), "1 locked, 2 referenced, 2 refused")

	w.sql(
		`DROP TABLE invoices; DROP TRIGGER veto ON items; ` +
			`UPDATE nightjar.runs SET date = date - 1, key = 'earlier'; UPDATE nightjar.mailings SET date = date - 1`,
	)
	w.run(0, "cleanup", "items")
	w.awaitAlerts("")
}

func TestTheCutoffIsTypedAndInUTC(t *testing.T) {
	w := newWorld(t)
	w.sql(
		"ALTER DATABASE " + w.name +
			" SET TimeZone = 'Pacific/Kiritimati'; CREATE TABLE logs (id int PRIMARY KEY, at timestamp)",
	)
	edge := recently.AddDate(0, 0, -90)
	w.sql("INSERT INTO logs VALUES (1, $1), (2, $2)", edge.Add(-time.Microsecond), edge)
	w.config("[cleanup.logs]\nschedule = 'RECENTLY'\ntable = 'logs'\nwhere = \"at < @cutoff - interval '90 days'\"")
	w.run(0, "cleanup", "logs")
	w.expect("SELECT id FROM logs", "2")
}

// asRole makes the programs connect as a new role that has only what the script grants to ROLE.
func (w *world) asRole(grants string) {
	role := w.name + "_role"
	w.sql("CREATE ROLE " + role + " LOGIN PASSWORD 'role-password';" + strings.ReplaceAll(grants, "ROLE", role))
	w.env["NIGHTJAR_DATABASE_URL"] = strings.Replace(
		w.pg.URL(w.name), "postgres:"+w.pg.Password, role+":role-password", 1,
	)
}

func TestDoctorsFixesMakeALockedDownJobRun(t *testing.T) {
	t.Parallel()
	w := worldOn(t, sharedDB).items(3, "", "max_replica_lag = '10s'\ncascades = ['notes']")
	w.sql(`CREATE TABLE notes (item_id bigint REFERENCES items ON DELETE CASCADE);
		ALTER TABLE items ENABLE ROW LEVEL SECURITY;
		CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN OLD; END';
		CREATE TRIGGER audit AFTER DELETE ON items FOR EACH ROW EXECUTE FUNCTION pass(); REVOKE TEMP ON DATABASE ` +
		w.name + ` FROM PUBLIC`)
	w.asRole("GRANT SELECT ON items, accounts TO ROLE")
	w.contains(w.run(2, "nightjar", "migrate").output(), "nightjar doctor")
	findings := w.run(3, "nightjar", "doctor").stdout.String()
	w.contains(
		findings, "GRANT UPDATE (id), DELETE ON items", "BYPASSRLS", "the trigger audit",
		"CREATE INDEX CONCURRENTLY ON notes (item_id);",
	)
	var bypass string
	for line := range strings.Lines(findings) {
		if fix := strings.TrimSpace(line); strings.HasPrefix(fix, "ALTER") {
			bypass = fix
		} else if strings.HasPrefix(fix, "GRANT") || strings.HasPrefix(fix, "CREATE") {
			w.sql(fix)
		}
	}
	// Rows that are hidden are an error, and not an empty success.
	w.contains(w.migrated().run(2, "cleanup", "items").output(), "row-level security")
	w.sql(bypass)
	w.contains(w.run(0, "nightjar", "doctor", "--send-test", "ops@example.com").stdout.String(), "next runs at "+day(1))
	equal(w, "subject", w.only("ops@example.com").subject, "Nightjar test")
	w.run(0, "cleanup", "items")
	w.judgeExact(3)
}

func TestDoctorGivesTheGrantsThatRecipientsNeeds(t *testing.T) {
	t.Parallel()
	w := worldOn(t, sharedDB).items(3, "", "")
	w.sql("CREATE SCHEMA people; ALTER TABLE accounts SET SCHEMA people")
	w.config(mailTable + strings.Replace(itemsJob, "FROM accounts", "FROM people.accounts", 1))
	w.asRole("GRANT SELECT, UPDATE, DELETE ON items TO ROLE")
	for _, grant := range []string{
		"GRANT USAGE ON SCHEMA people TO .*", "GRANT SELECT ON TABLE people.accounts TO .*",
	} {
		findings := w.run(3, "nightjar", "doctor").stdout.String()
		fix := regexp.MustCompile(grant).FindString(findings)
		if fix == "" {
			t.Fatalf("%s is missing from:\n%s", grant, findings)
		}
		w.sql(fix)
	}
	w.contains(w.run(3, "nightjar", "doctor").stdout.String(), "its SQL works")
}

func TestInitAndDryRunNeedNoSchemaAndNoWrite(t *testing.T) {
	t.Parallel()
	w := worldOn(t, sharedDB).items(20, "", "")
	w.sql(`ALTER TABLE items ADD FOREIGN KEY (account_id) REFERENCES accounts;
		UPDATE accounts SET email = ' ' WHERE id = 7;
		CREATE TABLE notes (item_id bigint REFERENCES items ON DELETE CASCADE);
		INSERT INTO notes SELECT id FROM items, generate_series(1, 2)`)
	w.asRole("GRANT SELECT ON items, accounts, notes TO ROLE; ALTER USER ROLE SET default_transaction_read_only = on")
	draft := w.run(0, "nightjar", "init", "--table", "items").stdout.String()
	w.contains(draft, `where = "expires_at < @cutoff"`, `account = "account_id"`, `label = "name"`, "(id bigint)",
		`recipients = "SELECT id AS account, email FROM accounts"`, `# cascades = ["notes"]`)
	w.config(draft)
	w.contains(
		w.run(2, "cleanup", "items", "--dry-run").output(), "292 rows in notes would be deleted too",
		"cleanup.items.cascades",
	)
	w.config(strings.Replace(draft, "# cascades", "cascades", 1))
	w.contains(w.run(0, "cleanup", "items", "--dry-run").stdout.String(), "146 of 166 in public.items would be removed",
		"over max_percent = 25", "the largest are 12 (14 rows)", "1 account: 7", "Subject: Items: 14 items removed",
		"12-item-1", "and 4 more")
	w.expect("SELECT count(*), to_regnamespace('nightjar') IS NULL FROM items", "166 t")
	w.contains(w.run(2, "cleanup", "items").output(), "nightjar migrate")
}

func TestAFrozenRunnerStopsBlockingAndCannotCommit(t *testing.T) {
	w := newWorld(t).items(20, "", "lease = '6s'\nworkers = 1")
	gate := w.gate("BEFORE DELETE ON items FOR EACH STATEMENT")
	frozen := w.start("cleanup", "items")
	gate.await()
	frozen.freeze()
	gate.open()
	w.sql("UPDATE items SET name = name") // This waits for the server to end the frozen transaction.
	w.contains(w.run(0, "cleanup", "items").output(), "lease_expired")
	frozen.wake().exits(0)
	w.judgeExact(20)
}

func TestAHugeAccountGoesInShortTransactionsAndBlocksNobody(t *testing.T) {
	w := newWorld(t).items(1, "", "")
	w.sql(`INSERT INTO items (account_id, name, pinned, expires_at) SELECT 1, 'bulk', false, '2020-01-01'
		FROM generate_series(1, 999998);
		CREATE TABLE transactions (xid xid8, deleted bigint);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO transactions
			SELECT pg_current_xact_id(), count(*) FROM gone; RETURN NULL; END';
		CREATE TRIGGER note AFTER DELETE ON items REFERENCING OLD TABLE AS gone
			FOR EACH STATEMENT EXECUTE FUNCTION note()`)
	runner := w.start("cleanup", "items")
	// The application writes to the very rows that are next to go, and gives up on any lock that lasts.
	for writes := 0; writes == 0 || !runner.done(); writes++ {
		w.sql(`BEGIN; SET LOCAL lock_timeout = '5s';
			UPDATE items SET pinned = false WHERE id = (SELECT min(id) FROM items WHERE id > 10);
			SELECT pg_sleep(0.05); COMMIT`)
	}
	runner.exits(0)
	r := w.latest()
	equal(w, "rows", r.Removed+r.Kept, 1_000_000)
	w.expect("SELECT max(deleted) <= 25000, count(*) = count(DISTINCT xid) FROM transactions", "t t")
	w.contains(w.only(owner(1)).text, fmt.Sprintf("and %d more", r.Removed-10))
}

// PostgreSQL puts a schema named after the role first on its search path.
func TestARoleNamedNightjarStillMeansTheApplicationsTables(t *testing.T) {
	w := newWorld(t)
	w.sql(`CREATE ROLE nightjar SUPERUSER LOGIN PASSWORD 'role-password';
		CREATE TABLE jobs (id int PRIMARY KEY, ended date); CREATE TABLE pages (id int);
		INSERT INTO jobs VALUES (1, '2020-01-01'); INSERT INTO pages VALUES (1), (2)`)
	w.Cleanup(func() { w.must(w.pg.Exec(context.Background(), "postgres", "DROP ROLE nightjar")) })
	w.env["NIGHTJAR_DATABASE_URL"] = strings.Replace(
		w.pg.URL(w.name), "postgres:"+w.pg.Password, "nightjar:role-password", 1,
	)
	w.config(
		"[cleanup.jobs]\nschedule = 'RECENTLY'\ntable = 'jobs'\nwhere = 'ended < @cutoff'\n" +
			"before = ['DELETE FROM pages USING batch WHERE pages.id = batch.id']",
	)
	w.run(0, "cleanup", "jobs")
	w.expect("SELECT (SELECT count(*) FROM jobs), id, (SELECT count(*) FROM nightjar.pages) FROM pages", "0 2 4")
}

func TestResumingGoesByTheSettingsOfToday(t *testing.T) {
	w := newWorld(t).items(20, "", "max_percent = 25")
	w.run(3, "cleanup", "items")
	w.config(
		mailTable + strings.Replace(itemsJob, "email FROM", "'new-' || email AS email FROM", 1) +
			"max_rows = 20\nmax_percent = 100",
	)
	w.run(0, "nightjar", "runs", "resume", "items:"+day(0))
	w.expect("SELECT count(*) FROM items", "146")
	w.only("new-" + owner(1))
	equal(w, "mails", w.smtp.Count(), 20)
}

func TestAccountsOfTwoMeaningsAreNeverMixed(t *testing.T) {
	w := newWorld(t).items(20, "", "batch_size = 20\npause = '1h'")
	runner := w.start("cleanup", "items")
	w.awaitSQL("(SELECT count(*) FROM items) = 146")
	runner.signal(sigterm).exits(4)
	w.config(mailTable + strings.Replace(itemsJob, `"account_id"`, `"21 - account_id"`, 1))
	w.contains(w.run(2, "nightjar", "runs", "resume", "items:"+day(0)).output(), "cleanup.items.account: has changed")
	w.run(0, "nightjar", "runs", "cancel", "items:"+day(0))
	w.contains(w.only(owner(3)).text, "  - 3-item-1\r\n")
}

func TestALockedTableIsNoRowsFault(t *testing.T) {
	w := newWorld(t).items(20, "", "lease = '6s'")
	lock := func() pgx.Tx {
		migration := w.begin()
		_, err := migration.Exec(t.Context(), "LOCK items IN SHARE MODE")
		w.must(err)
		return migration
	}
	beforeLaunch := lock()
	w.contains(w.run(4, "cleanup", "items").output(), "items is locked")
	w.must(beforeLaunch.Rollback(t.Context()))

	planning := w.gate("BEFORE INSERT ON nightjar.recipients FOR EACH STATEMENT")
	runner := w.start("cleanup", "items")
	planning.await()
	midRun := lock()
	planning.open()
	w.contains(runner.exits(4).output(), "items is locked")
	w.must(midRun.Rollback(t.Context()))
	w.run(0, "cleanup", "items")
	w.judgeExact(20)
}

func TestStagingReportsStayRedirected(t *testing.T) {
	w := newWorld(t).withBroker().items(1, `redirect_to = "staging@example.com"`, "")
	w.run(0, "cleanup", "items")
	w.config(itemsJob)
	w.run(0, "delivery-worker", "--until-idle")
	w.only("staging@example.com")
}

func TestMistypedNamesAndLoginsAreNoGoodNews(t *testing.T) {
	w := newWorld(t).withBroker().items(1, "", "")
	for _, command := range [][]string{
		{"differences"}, {"runs", "list"}, {"deliveries", "list"}, {"deliveries", "retry"}, {"deliveries", "cancel"},
	} {
		w.contains(w.run(2, "nightjar", append(command, "--job", "itmes")...).output(), "[cleanup.items]")
	}
	w.sql(`CREATE SCHEMA crm; CREATE TABLE crm."Exports" (id int PRIMARY KEY)`)
	w.contains(w.run(2, "nightjar", "init", "--table", "exports").output(), `'crm."Exports"'`)
	w.contains(w.run(0, "nightjar", "init", "--table", `crm."Exports"`).output(), `table = 'crm."Exports"'`)

	w.env["NIGHTJAR_AMQP_URL"] = strings.Replace(w.env["NIGHTJAR_AMQP_URL"], w.broker.Password, "wrong", 1)
	w.contains(w.run(2, "delivery-worker", "--until-idle").output(), "NIGHTJAR_AMQP_URL")
	w.env["NIGHTJAR_DATABASE_URL"] = strings.Replace(w.env["NIGHTJAR_DATABASE_URL"], w.pg.Password, "wrong", 1)
	refusal := w.run(2, "nightjar", "status").output()
	w.contains(refusal, "NIGHTJAR_DATABASE_URL", "password authentication failed")
	w.lacks(refusal, "TLS")
}
