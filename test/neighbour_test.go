package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// dueJobs makes the jobs known as if they had been seen an hour ago, so that the clock starts them.
func (w *world) dueJobs() {
	w.run(0, "nightjar", "status")
	w.sql("UPDATE nightjar.jobs SET first_seen_at = now() - interval '1 hour'")
}

func tableJob(table string) string {
	return fmt.Sprintf(
		"\n[cleanup.%s]\nschedule = 'RECENTLY'\ntable = %[1]q\nwhere = 'at < @cutoff'\nmax_percent = 100\n", table)
}

func (w *world) oldRows(table string) {
	w.sql(fmt.Sprintf(`CREATE TABLE %s (id int PRIMARY KEY, at date);
		INSERT INTO %[1]s SELECT n, '2020-01-01' FROM generate_series(1, 10) n`, table))
}

func TestManyJobsTakeTurnsAndShareOneSummary(t *testing.T) {
	w := newWorld(t)
	gate := w.gate("")
	config := "[clock]\njobs_at_once = 2\n" + mailTable + operators
	for i := range 8 {
		table := fmt.Sprint("t", i)
		w.oldRows(table)
		w.sql("CREATE TRIGGER gate BEFORE DELETE ON " + table + " EXECUTE FUNCTION wait_at_gate()")
		config += tableJob(table) + "lease = '5m'\n"
	}
	w.config(config)
	w.dueJobs()
	clocks := []*process{w.start("clock"), w.start("clock")}
	w.awaitSQL("(SELECT count(*) " + atGate + ") = 2")
	w.expect(`SELECT count(DISTINCT application_name) FROM pg_stat_activity
		WHERE datname = current_database() AND application_name LIKE 'nightjar cleanup%'`, "2")
	w.awaitAlerts("")
	equal(w, "waiting jobs", strings.Count(w.run(0, "nightjar", "status").output(), "waiting for its turn") >= 6, true)

	gate.open()
	clocks[0].exits(0)
	clocks[1].exits(0)
	w.expect("SELECT count(*) FROM nightjar.runs WHERE state = 'finished'", "8")
	w.contains(w.only("ops@example.com").subject, "80 rows removed")
}

func TestALongJobGivesWayAndThenGoesOn(t *testing.T) {
	w := newWorld(t)
	w.oldRows("long")
	w.oldRows("short")
	w.sql("INSERT INTO long SELECT n, '2020-01-01' FROM generate_series(11, 2000) n")
	w.config("[clock]\njobs_at_once = 1\n" + tableJob("short") + tableJob("long") + "batch_size = 1\npause = '100ms'")
	long := w.start("cleanup", "long")
	w.awaitSQL("(SELECT count(*) FROM long) < 2000")
	short := w.start("cleanup", "short").awaitLog("waiting")
	w.expect("SELECT count(*) FROM short", "10")

	w.sql("UPDATE nightjar.places SET since = since - interval '1 minute' WHERE state = 'working'")
	short.exits(0)
	w.awaitSQL("(SELECT count(*) FROM long) < " + w.text("SELECT count(*) FROM long"))
	long.signal(sigterm).exits(4)
	w.expect("SELECT count(*) FROM nightjar.places", "0")
}

func TestAChildTablesJobGoesFirst(t *testing.T) {
	w := newWorld(t)
	w.oldRows("a_parents")
	w.oldRows("b_children")
	w.sql("ALTER TABLE b_children ADD FOREIGN KEY (id) REFERENCES a_parents")
	w.config(tableJob("a_parents") + tableJob("b_children") + "batch_size = 1\npause = '50ms'")
	w.dueJobs()
	w.run(0, "clock")
	w.expect("SELECT count(*) FROM a_parents", "0")
}

func TestTwoConnectionsAreEnoughForAnyRunner(t *testing.T) {
	w := newWorld(t).payments(plainCSV + "accounts = ['a', 'b', 'c', 'd', 'e']")
	w.sql(fmt.Sprintf(`CREATE ROLE %s LOGIN PASSWORD 'two' CONNECTION LIMIT 2;
		GRANT pg_read_all_data, pg_write_all_data TO %[1]s`, w.name))
	w.env["NIGHTJAR_DATABASE_URL"] = strings.Replace(w.pg.URL(w.name), "postgres:"+w.pg.Password, w.name+":two", 1) +
		"?pool_max_conns=2"
	for _, account := range []string{"a", "b", "c", "d", "e"} {
		w.pay(account, "ch_1", "charge", 100, "usd", midnight(day(-2)))
		w.write("in/"+account+"/"+day(-2)+".csv", "id,ref,amount,currency,at\nt1,ch_1,1.00,usd,"+day(-2)+"\n")
	}
	w.run(0, "reconcile", "payments", "--date", day(-2))
	w.contains(w.only("ops@example.com").text, "5 records matched")
	log, err := os.ReadFile(filepath.Join(w.pg.Dir, "postgres.log"))
	w.must(err)
	w.lacks(string(log), fmt.Sprintf("too many connections for role %q", w.name))
}
