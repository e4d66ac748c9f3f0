package test

import (
	"fmt"
	"testing"
	"time"
)

// worldInTime makes a world whose database has a now() that the test sets.
func worldInTime(t *testing.T, start string) *world {
	t.Parallel()
	w := worldOn(t, sharedDB)
	w.sql(`CREATE SCHEMA fake; CREATE TABLE fake.clock AS SELECT '` + start + `'::timestamptz AS at;
		CREATE FUNCTION fake.now() RETURNS timestamptz STABLE LANGUAGE sql AS 'SELECT at FROM fake.clock';
		ALTER DATABASE ` + w.name + ` SET search_path = public, fake, pg_catalog; ALTER DATABASE ` + w.name +
		` SET synchronous_commit = off;
		CREATE TABLE things (id int PRIMARY KEY, expires_at timestamptz)`)
	return w.migrated()
}

func (w *world) tickAt(at time.Time) {
	w.Helper()
	w.sql("UPDATE fake.clock SET at = $1", at)
	w.run(0, "clock")
}

func thingsJob(name, schedule, zone string) string {
	return fmt.Sprintf(
		"[cleanup.%s]\nschedule = %q\ntimezone = %q\ntable = 'things'\nwhere = 'expires_at < @cutoff'\n", name,
		schedule, zone,
	)
}

func TestAYearOfTicksGivesOneRunPerLocalDate(t *testing.T) {
	w := worldInTime(t, "2025-01-01 12:00Z")
	// 02:15 is skipped in spring in both zones, by half an hour on Lord Howe, and repeated in Berlin's autumn.
	w.config(
		thingsJob("berlin", "15 2 * * *", "Europe/Berlin") + thingsJob("howe", "15 2 * * *", "Australia/Lord_Howe"),
	)
	changes := map[string]bool{"03-29": true, "04-05": true, "10-04": true, "10-25": true}
	for at := time.Date(2025, 1, 1, 12, 0, 0, 0, time.UTC); at.Year() == 2025; at = at.AddDate(0, 0, 1) {
		w.tickAt(at)
		for minutes := 120; changes[at.Format("01-02")] && minutes < 15*60; minutes += 40 {
			w.tickAt(at.Add(time.Duration(minutes) * time.Minute))
		}
	}
	w.expect(`SELECT job, count(*), count(DISTINCT date), min(date), max(date), bool_and(state = 'finished'
		AND opened_at >= scheduled_at)
		FROM nightjar.runs GROUP BY 1 ORDER BY 1`,
		"berlin 364 364 2025-01-02 2025-12-31 t; howe 364 364 2025-01-02 2025-12-31 t")
	w.expect(`SELECT scheduled_at AT TIME ZONE 'UTC' FROM nightjar.runs WHERE key IN ('berlin:2025-03-30', `+
		`'berlin:2025-10-26', 'howe:2025-10-05') ORDER BY key`,
		"2025-03-30 01:00:00; 2025-10-26 00:15:00; 2025-10-04 15:30:00")
}

func TestFourteenDaysDownGiveOneCleanupAndThirteenSkippedDates(t *testing.T) {
	w := worldInTime(t, "2025-05-01 12:00Z")
	w.config(thingsJob("things", "0 2 * * *", "UTC"))
	w.tickAt(time.Date(2025, 5, 1, 12, 0, 0, 0, time.UTC))
	equal(w, "runs of a new job", len(w.runs()), 0)
	w.awaitAlerts("")

	w.sql("UPDATE fake.clock SET at = '2025-05-02 02:06Z'")
	w.contains(w.awaitAlerts("run_missing"), "due at 02:00", "cleanup things")
	w.tickAt(time.Date(2025, 5, 2, 2, 6, 0, 0, time.UTC))
	w.awaitAlerts("")

	w.tickAt(time.Date(2025, 5, 16, 9, 0, 0, 0, time.UTC))
	w.expect(
		"SELECT state, count(*), min(date), max(date) FROM nightjar.runs GROUP BY 1 ORDER BY 1",
		"finished 2 2025-05-02 2025-05-16; skipped 13 2025-05-03 2025-05-15",
	)
	w.contains(w.run(2, "cleanup", "things", "--date", "2025-05-10").output(), "older than the newest run")
}

func TestAPauseHoldsBetweenPagesAndAcrossNights(t *testing.T) {
	w := worldInTime(t, "2025-05-01 12:00Z")
	w.sql("INSERT INTO things SELECT n, '2020-01-01' FROM generate_series(1, 10) n")
	w.config(thingsJob("things", "0 2 * * *", "UTC") + "batch_size = 2\nworkers = 1\nlease = '5m'")
	gate := w.gate("BEFORE DELETE ON things FOR EACH STATEMENT")
	runner := w.start("cleanup", "things")
	gate.await()
	w.run(0, "nightjar", "runs", "pause", "things")
	gate.open()
	runner.exits(4)
	w.tickAt(time.Date(2025, 5, 3, 12, 0, 0, 0, time.UTC))
	w.run(0, "cleanup", "things")
	w.awaitAlerts("")
	w.expect("SELECT count(*), (SELECT count(*) FROM nightjar.runs) FROM things", "8 1")

	w.run(0, "nightjar", "runs", "resume", "things")
	watch := w.start("clock", "--watch")
	w.awaitSQL("(SELECT string_agg(state, ' ' ORDER BY date) FROM nightjar.runs) = 'finished skipped finished'")
	watch.stop()
	w.expect("SELECT count(*) FROM things", "0")
}
