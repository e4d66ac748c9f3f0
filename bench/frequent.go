package main

import (
	"os"
	"path/filepath"
	"regexp"
	"time"
)

// aYearOfRuns copies the one run that exists to each minute of the year before it, as retention would have left them.
const aYearOfRuns = `
	INSERT INTO nightjar.runs (key, kind, job, date, account, window_start, window_end, schema_version, scheduled_at,
		opened_at, state, rule, rule_text, wording, counts, started_at, finalized_at, finished_at, foldable, pruned)
	SELECT job || to_char(at AT TIME ZONE 'UTC', ':YYYY-MM-DD"T"HH24:MI"Z"'), kind, job, (at AT TIME ZONE 'UTC')::date,
		'', at - interval '1 minute', at, 1, at, at, 'finished', rule, rule_text, wording, counts, at, at, at, true,
		(at < now() - interval '7 days')::int + (at < now() - interval '42 days')::int
	FROM nightjar.runs,
		generate_series(scheduled_at - interval '365 days', scheduled_at - interval '1 minute', '1 minute') AS at;
	INSERT INTO nightjar.pages (run_id, kind, stage, state, input, started_at, ended_at, counts)
	SELECT id, page, 0, 'done', '', opened_at, opened_at, counts
	FROM nightjar.runs, unnest('{plan, remove, finalize}'::text[]) AS page WHERE pruned < 2;
	ANALYZE`

// frequent measures a job that has run each minute for a year.
func (r *rig) frequent() {
	const work = "A year of one-minute runs"
	t := r.trial(r.items(usualShape(few)), 0)
	defer t.close()
	t.configure(8, "", "")
	config := filepath.Join(t.dir, "nightjar.toml")
	eachMinute := regexp.MustCompile(`schedule = .*`).ReplaceAll(
		must(os.ReadFile(config)), []byte("schedule = '* * * * *'"),
	)
	check(os.WriteFile(config, eachMinute, 0o600))
	t.run(0, "cleanup", "items", "--no-reports")
	t.sql(aYearOfRuns)
	t.run(0, "cleanup", "items") // It folds the old runs.
	t.sql("VACUUM FULL ANALYZE nightjar.runs")
	r.note(work, "stored", "MB", t.number(`SELECT sum(pg_total_relation_size(oid)) / 1e6 FROM pg_class
		WHERE relnamespace = 'nightjar'::regnamespace AND relkind = 'r'`))
	for range *rounds {
		t.run(0, "cleanup", "items")
		for _, command := range []string{"status", "alerts"} {
			r.note(work, "nightjar "+command, "ms", 1000*t.run(0, "nightjar", command))
		}
		before := t.databaseTime()
		t.run(0, "cleanup", "items", "--again")
		r.note(work, "database time of a run that finds nothing", "ms", t.databaseTime()-before)
	}
}

// databaseTime returns the milliseconds that the server has spent on statements. A connection reports its share as it
// ends.
func (t *trial) databaseTime() float64 {
	for t.number("SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'nightjar %'") > 0 {
		time.Sleep(10 * time.Millisecond)
	}
	t.sql("SELECT pg_stat_force_next_flush()")
	return t.number("SELECT active_time FROM pg_stat_database WHERE datname = current_database()")
}
