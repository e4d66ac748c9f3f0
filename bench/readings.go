package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// differ reconciles a day on which each of so many payments has another amount in the provider's file.
func (t *trial) differ(payments int) {
	t.sql(fmt.Sprintf(`CREATE TABLE payments AS
		SELECT 'acct_1' AS account, 'ch_' || lpad(n::text, 24, '0') AS reference, 100 + n %% 9000 AS amount,
			'usd' AS currency, '%s'::timestamptz + n * interval '1 day' / %d AS paid_at
		FROM generate_series(0, %[2]d - 1) n`, yesterday.Format(time.RFC3339), payments))
	name := fmt.Sprint("differing", payments)
	t.exportDay(yesterday, t.reportPath(name, yesterday.Format(time.DateOnly)))
	t.sql("UPDATE payments SET amount = amount + 7")
	t.configureFiles(name)
	t.run(0, "reconcile", "payments")
}

// readings adds differences to a database that has the reports of a night, and times what people look at.
func (t *trial) readings() {
	const work = "Reading, with 1M reports and 100,000 differences stored"
	config := filepath.Join(t.dir, "nightjar.toml")
	items := must(os.ReadFile(config))
	t.differ(100_000)
	t.config(string(items) + "\n" + string(must(os.ReadFile(config))))
	difference := t.number("SELECT max(id) FROM nightjar.open_differences")
	_, url := t.serve()
	for range *rounds {
		for command, code := range map[string]int{"status": 0, "alerts": 3, "differences": 0} {
			t.note(work, "nightjar "+command, "ms", 1000*t.run(code, "nightjar", command))
		}
		for _, path := range []string{
			"/metrics", "/", "/jobs/items", "/jobs/payments", "/jobs/payments/evidence", "/runs/items:" + string(today),
			"/reports?state=sent", "/reports?state=sent&page=9000", "/reports/777", "/differences",
			"/differences?page=900", fmt.Sprintf("/differences/%.0f", difference), "/search?q=7",
			"/search?q=owner7@example.com", fmt.Sprintf("/search?q=ch_%024d", 7),
		} {
			started := time.Now()
			call("GET", url+path, "")
			t.note(work, strings.Replace(path, string(today), "DATE", 1), "ms", 1000*time.Since(started).Seconds())
		}
	}
}

// export writes out differences that the planner has no statistics for.
func (r *rig) export() {
	for _, differences := range []int{200_000, 2_000_000} {
		work := fmt.Sprint("Export ", differences, " fresh differences")
		t := r.trial("template0", 0)
		t.run(0, "nightjar", "migrate")
		t.sql(`DO $$ DECLARE name regclass; BEGIN
			FOR name IN SELECT oid FROM pg_class WHERE relnamespace = 'nightjar'::regnamespace AND relkind = 'r' LOOP
				EXECUTE format('ALTER TABLE %s SET (autovacuum_enabled = false)', name);
			END LOOP; END $$`)
		t.differ(differences)
		started := time.Now()
		program := t.start("nightjar", "differences", "--csv")
		memory := program.watchMemory()
		program.end(0)
		r.note(work, "time", "s", time.Since(started).Seconds())
		r.note(work, "memory", "MB", memory())
		if lines := strings.Count(program.output.String(), "\n"); lines != differences+1 {
			check(fmt.Errorf("the export has %d lines", lines))
		}
		t.close()
	}
}
