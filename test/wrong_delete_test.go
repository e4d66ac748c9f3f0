package test

import (
	"fmt"
	"strings"
	"testing"
)

func TestARowWithNoZoneGoesEarlyUnderNeitherReading(t *testing.T) {
	// Los Angeles is seven or eight hours behind UTC. The rows expired one, five and nine hours before the cutoff if
	// their times are UTC, and only the last has expired if they are local.
	for rule, left := range map[string]string{
		"at < @cutoff":                                          "1; 5",
		"at AT TIME ZONE 'UTC' < @cutoff":                       "",
		"at < @cutoff AT TIME ZONE 'UTC'":                       "",
		"at AT TIME ZONE 'America/Los_Angeles' < @cutoff":       "1; 5",
		"id IN (SELECT o.id FROM other o WHERE o.at < @cutoff)": "1; 5",
		"has_expired(id, @cutoff)":                              "1; 5",
		// Switching the zone for the whole statement would take rows here that UTC keeps.
		"at < @cutoff AND to_char(@cutoff, 'TZ') <> 'UTC'": "1; 5; 9",
		// A rule that reads no such column runs in UTC alone.
		"instant < @cutoff AND to_char(@cutoff, 'TZ') = 'UTC'": "",
	} {
		t.Run(rule, func(t *testing.T) {
			w := newWorld(t)
			w.sql(fmt.Sprintf(`ALTER DATABASE %s SET TimeZone = 'America/Los_Angeles';
				CREATE TABLE tokens AS SELECT id, at, at AT TIME ZONE 'UTC' AS instant
				FROM unnest('{1, 5, 9}'::int[]) id,
					LATERAL (SELECT '%s'::timestamp - id * interval '1 hour' AS at) expiry;
				ALTER TABLE tokens ADD PRIMARY KEY (id); CREATE TABLE other AS TABLE tokens;
				CREATE FUNCTION has_expired(int, timestamptz) RETURNS boolean LANGUAGE sql
					AS 'SELECT at < $2 FROM other WHERE id = $1'`, w.name, recently.Format("2006-01-02 15:04")))
			w.config(fmt.Sprintf("[cleanup.tokens]\nschedule = 'RECENTLY'\ntable = 'tokens'\nwhere = %q", rule))
			preview := decode[struct{ Candidates int64 }](
				w, w.run(0, "cleanup", "tokens", "--dry-run", "--json").stdout.String(),
			)
			w.run(0, "cleanup", "tokens")
			w.expect("SELECT id FROM tokens ORDER BY 1", left)
			equal(w, "rows that the dry run foretold", preview.Candidates, w.latest().Removed)
		})
	}
}

func TestTheGuardSeesPastMaxRowsAndABacklogIsApprovedOnce(t *testing.T) {
	w := newWorld(t)
	w.sql(`CREATE TABLE things (id serial PRIMARY KEY, expires_at timestamptz DEFAULT '2020-01-01');
		INSERT INTO things SELECT FROM generate_series(1, 1000)`)
	w.config(thingsJob("things", "RECENTLY", "UTC") + "max_rows = 200")
	night := func(code, offset int, flags ...string) string {
		return w.run(code, "cleanup", append(flags, "things", "--date", day(offset))...).output()
	}
	w.contains(night(0, -4, "--dry-run"), "1000 of 1000 rows", "needs an operator's approval")
	w.contains(night(3, -4), "1000 of 1000 rows")
	w.run(0, "nightjar", "runs", "resume", "things:"+day(-4))
	w.lacks(night(0, -3, "--dry-run"), "needs an operator's approval")
	night(0, -3)
	w.expect("SELECT count(*) FROM things", "600")

	w.sql("INSERT INTO things SELECT FROM generate_series(1, 201)")
	w.contains(night(3, -2), "801 of 801 rows")
	w.run(0, "nightjar", "runs", "resume", "things:"+day(-2))

	w.config(thingsJob("things", "RECENTLY", "UTC") + "max_rows = 700")
	night(3, -1)
	w.run(0, "nightjar", "runs", "resume", "things:"+day(-1))

	// The backlog is gone, and its approval with it.
	w.sql("INSERT INTO things SELECT FROM generate_series(1, 100)")
	night(3, 0)
}

func TestACascadeAddedBetweenPagesTakesNothing(t *testing.T) {
	for name, migration := range map[string]string{
		"into another table": "ALTER TABLE invoices ADD FOREIGN KEY (item_id) REFERENCES items ON DELETE CASCADE",
		"from a listed one":  "ALTER TABLE invoices ADD FOREIGN KEY (item_id) REFERENCES notes ON DELETE CASCADE",
		"into its own table": "ALTER TABLE items ADD FOREIGN KEY (parent_id) REFERENCES items ON DELETE CASCADE",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).items(20, "", "batch_size = 20\nworkers = 1\ncascades = ['notes']\nlease = '5m'")
			w.sql(`CREATE TABLE notes (id bigint PRIMARY KEY REFERENCES items ON DELETE CASCADE);
				INSERT INTO notes SELECT id FROM items; CREATE TABLE invoices AS SELECT max(id) AS item_id FROM items;
				ALTER TABLE items ADD parent_id bigint; UPDATE items SET parent_id = (TABLE invoices) WHERE pinned`)
			gate := w.gate("BEFORE UPDATE ON nightjar.pages FOR EACH ROW WHEN (NEW.state = 'leased' AND NEW.id = 4)")
			runner := w.start("cleanup", "items")
			gate.await()
			w.sql(migration)
			gate.open()
			exit, left := 2, "146"
			if name == "into its own table" { // Such a key needs no consent, since it is never allowed to take a row.
				exit, left = 0, "41"
			}
			w.contains(runner.exits(exit).output(), "foreign key")
			w.expect(
				"SELECT count(*), count(*) FILTER (WHERE pinned), (SELECT count(*) FROM invoices) FROM items",
				left+" 20 1",
			)
		})
	}
}

func TestDoctorRehearsesARemovalAndNamesTheLeastGrant(t *testing.T) {
	w := newWorld(t).items(3, "", "")
	w.sql(`CREATE TABLE audit (id serial, name text);
		CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS
			'BEGIN INSERT INTO audit (name) VALUES (OLD.name); RETURN OLD; END';
		CREATE TRIGGER audit AFTER DELETE ON items FOR EACH ROW EXECUTE FUNCTION audit();
		REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA nightjar FROM PUBLIC`)
	w.asRole("GRANT SELECT ON items, accounts TO ROLE")
	var fixes []string
	for range 3 {
		for line := range strings.Lines(w.run(3, "nightjar", "doctor", "--rehearse").stdout.String()) {
			if fix := strings.TrimSpace(line); strings.HasPrefix(fix, "GRANT") {
				w.sql(fix)
				fixes = append(fixes, fix)
			}
		}
		w.contains(w.run(0, "nightjar", "doctor").output(), "the trigger audit on items", "doctor --rehearse")
	}
	w.contains(strings.Join(fixes, "\n"), "GRANT UPDATE (id), DELETE ON items", "GRANT INSERT ON TABLE audit",
		"GRANT USAGE ON SEQUENCE audit_id_seq", "GRANT EXECUTE ON FUNCTION nightjar.")
	w.contains(w.run(0, "nightjar", "doctor", "--rehearse").output(), "rolled back")
	w.expect("SELECT count(*), (SELECT count(*) FROM audit) FROM items", "15 0")
	w.run(0, "cleanup", "items")
	w.judgeExact(3)

	w.configure("", "set = '(pinned, name) = (true, coalesce(name, account_id::text))'")
	w.contains(w.run(3, "nightjar", "doctor").output(), "GRANT UPDATE (name, pinned) ON items")
}

func TestNoErrorQuotesARow(t *testing.T) {
	w := newWorld(t).items(3, "", "")
	w.sql(`UPDATE items SET name = name || ' and more';
		CREATE FUNCTION shout(text) RETURNS boolean LANGUAGE plpgsql AS
			$$ BEGIN RAISE unique_violation USING MESSAGE = $1, HINT = $1; END $$;
		CREATE FUNCTION run(text) RETURNS boolean LANGUAGE plpgsql AS
			$$ BEGIN EXECUTE format('TABLE %I', $1); RETURN true; END $$`)
	for _, condition := range []string{
		"'a'::tsvector @@ name::tsquery", "name::regclass IS NULL", "current_setting(name) = ''", "run(name)",
		"shout(name)",
	} {
		w.sql("TRUNCATE nightjar.runs CASCADE")
		w.config(mailTable + strings.Replace(itemsJob, "NOT pinned", condition, 1))
		runner := w.start("cleanup", "items")
		runner.wait()
		w.contains(runner.output(), "in the server's log")
		w.lacks(runner.output()+w.run(0, "nightjar", "status", "--json").output(), "-item-", "and more")
	}
}
