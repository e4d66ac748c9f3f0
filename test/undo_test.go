package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nightjar-run/nightjar/internal/fake"
)

const (
	itemsWithNotes = `CREATE TABLE notes (item_id bigint REFERENCES items ON DELETE CASCADE, body text);
		CREATE INDEX ON notes (item_id); INSERT INTO notes SELECT id, name FROM items`
	undoneItems = "undo = '7d'\ncascades = ['notes']\n"
	digestOfAll = `SELECT md5(string_agg(text, '' ORDER BY text))
		FROM (SELECT items::text AS text FROM items UNION ALL SELECT notes::text FROM notes) everything`
)

func TestACleanupIsTakenBackFromTheCommandLine(t *testing.T) {
	w := newWorld(t).items(20, "", undoneItems+`max_percent = 100
		[cleanup.notes]
		schedule = "0 0 1 1 *"
		table = "notes"
		where = "body = ''"
		no_cutoff = true`)
	w.sql(itemsWithNotes)
	before := w.text(digestOfAll)
	key := "items:" + day(0)
	freedID := w.text("SELECT min(id) FROM items WHERE expires_at < now() AND NOT pinned")
	w.run(0, "cleanup", "items")
	w.contains(w.run(0, "nightjar", "usage").stdout.String(), "Undo copies", "252")

	w.contains(w.run(0, "nightjar", "runs", "restore", key, "--dry-run").output(), "public.notes", "would be paused")
	w.expect("SELECT count(*), (SELECT bool_or(paused) FROM nightjar.jobs) FROM items", "40 f")
	w.contains(
		w.run(2, "nightjar", "runs", "restore", key, "--account", "nobody").output(), "no copies of that account",
	)
	w.run(2, "nightjar", "runs", "restore", "--job", "items")

	w.sql("INSERT INTO items VALUES (" + freedID + ", 1, 'squatter', true, now())")
	w.contains(w.run(3, "nightjar", "runs", "restore", key, "--by", "Support", "--why", "wrong retention").output(),
		"items is paused", "notes is paused", "has been taken since (items_pkey)")
	w.expect("SELECT name FROM nightjar.jobs WHERE paused ORDER BY 1", "items; notes")
	w.sql("DELETE FROM items WHERE name = 'squatter'")
	w.run(0, "nightjar", "runs", "restore", "--job", "items", "--from", day(-1), "--to", day(0))
	w.contains(w.run(0, "nightjar", "runs", "restore", key).output(), "Nothing is left")
	w.run(0, "clock")
	w.expect(digestOfAll, before)

	w.contains(w.run(0, "nightjar", "runs", "show", key).output(), "restore by Support: wrong retention")
	w.contains(w.run(3, "nightjar", "evidence", "items", "--from", day(0), "--to", day(0)).output(),
		"126 rows still overdue", "Support", "expires_at < @cutoff", "public.notes")
}

func TestAKilledRestoreGoesOnWhereItWas(t *testing.T) {
	for moment, event := range map[string]string{
		"between a parent and its children": "BEFORE INSERT ON notes FOR EACH ROW WHEN (NEW.body = '12-item-5')",
		"before a page commits":             "AFTER UPDATE ON nightjar.decisions FOR EACH ROW WHEN (NEW.size > 300)",
	} {
		t.Run(moment, func(t *testing.T) {
			w := newWorld(t).items(100, "", undoneItems+"batch_size = 50")
			w.sql(itemsWithNotes)
			before := w.text(digestOfAll)
			w.run(0, "cleanup", "items")
			gate := w.gate(event)
			restore := []string{"runs", "restore", "items:" + day(0)}
			killed := w.start("nightjar", restore...)
			gate.await()
			w.contains(w.run(4, "nightjar", restore...).output(), "another restore is under way")
			killed.kill()
			gate.abort()
			w.expect("SELECT count(*) > 200, count(*) = (SELECT count(*) FROM notes) FROM items", "t t")
			w.run(0, "nightjar", restore...)
			w.expect(digestOfAll, before)
			w.expect(`SELECT sum(size) = (SELECT 2 * (counts->'removed')::int FROM nightjar.runs)
				FROM nightjar.decisions`, "t")
		})
	}
}

// The role may not read the table in between, so only the server's counters can show what the cascade has taken.
func TestACascadeTakesNoLiveRowOfATableWithHeirs(t *testing.T) {
	w := newWorld(t)
	w.sql(fmt.Sprintf(`CREATE TABLE users (id int PRIMARY KEY, note int, expires_at date);
		CREATE TABLE notes (id int PRIMARY KEY REFERENCES users ON DELETE CASCADE);
		CREATE TABLE old_users () INHERITS (users);
		INSERT INTO users VALUES (1, NULL, '2020-01-01'), (2, 1, NULL); INSERT INTO notes VALUES (1);
		INSERT INTO old_users VALUES (3, NULL, '2020-01-01');
		ALTER TABLE users ADD FOREIGN KEY (note) REFERENCES notes ON DELETE CASCADE;
		CREATE ROLE %s; GRANT USAGE ON SCHEMA nightjar TO %[1]s;
		GRANT ALL ON ALL TABLES IN SCHEMA nightjar TO %[1]s; GRANT ALL ON users TO %[1]s`, w.name))
	w.env["NIGHTJAR_DATABASE_URL"] += "?role=" + w.name
	w.config(
		"[cleanup.users]\nschedule = 'RECENTLY'\ntable = 'users'\nwhere = 'expires_at < @cutoff'\ncascades = ['notes']",
	)
	w.run(0, "cleanup", "users")
	w.expect("SELECT id FROM users ORDER BY id", "1; 2")
}

func TestDefaultPrivilegesDoNotOpenTheCopies(t *testing.T) {
	t.Parallel()
	w := worldOn(t, sharedDB)
	w.sql(fmt.Sprintf("CREATE ROLE %s; ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO %[1]s", w.name))
	w.migrated()
	w.expect(fmt.Sprintf(`SELECT has_table_privilege('%s', 'nightjar.runs', 'SELECT'),
		has_table_privilege('%[1]s', 'nightjar.copies', 'SELECT')`, w.name), "t f")
}

// holders names the tables that have the text anywhere in a row.
func (w *world) holders(text string) string {
	var found []string
	tables := w.text("SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND oid >= 16384 ORDER BY 1")
	for table := range strings.SplitSeq(tables, "; ") {
		query := fmt.Sprintf("SELECT count(*) FROM %s t WHERE ROW(t.*)::text ~ '%s|%[2]x'", table, text)
		if w.text(query) != "0" {
			found = append(found, table)
		}
	}
	return strings.Join(found, " ")
}

func TestAnErasedValueIsNowhereOnceEveryPeriodHasPassed(t *testing.T) {
	const planted = "plantedvalue"
	w := newWorld(t)
	w.sql(`CREATE TABLE users (email text PRIMARY KEY, name text, expires_at timestamptz);
		INSERT INTO users SELECT n || 'plantedvalue@example.com', 'plantedvalue', '2020-01-01'
		FROM generate_series(1, 3) n`)
	w.config(mailTable + operators + `
		[cleanup.users]
		schedule = "RECENTLY"
		table = "users"
		where = "expires_at < @cutoff"
		undo = "7d"
		account = "email"
		label = "name"
		recipients = "SELECT email AS account, email, name FROM users"`)
	w.smtp.Script(func(s fake.Step) string {
		if s.Stage == fake.Rcpt && strings.HasPrefix(s.To, "3") {
			return "550 5.1.1 " + s.To + " is unknown"
		}
		return ""
	})
	w.run(0, "cleanup", "users")
	w.run(0, "nightjar", "runs", "forget", "--job", "users", "--account", "1"+planted+"@example.com")
	equal(w, "at first", w.holders(planted),
		"nightjar.attempts nightjar.copies nightjar.deliveries nightjar.mailings nightjar.reports")

	// The job has left the config, and all that still runs is the clock.
	w.config(mailTable)
	w.sql(
		"UPDATE nightjar.runs SET finished_at = now() - interval '43 days'; " +
			"UPDATE nightjar.copies SET expires_at = now()",
	)
	w.run(0, "clock")
	equal(w, "in the end", w.holders(planted), "")
	w.expect("SELECT sum(sent), sum(failed) FROM nightjar.mailing_counts", "3 1")
}
