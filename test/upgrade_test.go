package test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// queuedReports has for each dump the digest of the bytes, with the Message-ID, that the release which queued its
// report would have sent.
var queuedReports = map[string]string{
	"schema-1.sql": "bd4731cd6928c7ef739edb1ff457f885eb168e5ba7a21caf1f9d3a45952c1418",
	"schema-8.sql": "a81ae56ee841d7af622fd5db82984f1e66f6fd4f3acb694f29bbbbf6f4ebc6ff",
}

// Each dump in testdata holds a night that a released schema left half done. None may ever be edited: every later
// migration must carry it forward.
func TestAStoredNightIsFinishedByTodaysCode(t *testing.T) {
	dumps, _ := filepath.Glob("testdata/schema-*.sql")
	if len(dumps) == 0 {
		t.Fatal("there is no dump")
	}
	for _, path := range dumps {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			w := worldOn(t, sharedDB).withBroker()
			w.restore(path)
			w.migrated().worker()
			w.run(0, "cleanup", "items", "--date", "2027-01-02")
			w.run(0, "reconcile", "payments", "--date", "2027-01-01")
			w.awaitFinished()

			// One job was half removed, one had its reports queued, and the reconciliation was half read.
			w.expect(
				"SELECT count(*), count(*) FILTER (WHERE name LIKE '%item-0' OR name LIKE '%--1') FROM items", "10 10",
			)
			for account := 1; account <= 5; account++ {
				w.checkReport(account, w.only(owner(account)))
			}
			w.contains(w.only("queued@customer.example").text, "1 item removed", "stored-label")
			sent := fmt.Sprintf("%x", sha256.Sum256(w.only("queued@customer.example").raw))
			equal(w, "the queued report", sent, queuedReports[filepath.Base(path)])
			var subjects []string
			for _, l := range w.inbox()["ops@example.com"] {
				subjects = append(subjects, l.subject)
			}
			w.contains(strings.Join(subjects, "\n"), "payments 2027-01-01", "2027-01-02: 20 rows removed")
			equal(w, "differences", w.differences(), "ch_2 amount")
		})
	}
}

func TestAHeldRunIsCarriedOverAndPlannedAnew(t *testing.T) {
	t.Parallel()
	w := worldOn(t, sharedDB)
	w.restore("testdata/schema-1.sql")
	w.sql("UPDATE nightjar.runs SET state = 'held', hold = 'over the guard' WHERE job = 'items'")
	w.migrated()
	w.contains(w.run(3, "cleanup", "items", "--date", "2027-01-02").output(), "over the guard")
	w.run(0, "nightjar", "runs", "resume", "items:2027-01-02")
	w.expect(
		"SELECT counts->'candidates', counts->'removed' FROM nightjar.runs WHERE key = 'items:2027-01-02'", "20 20",
	)
	w.checkReport(3, w.only(owner(3)))
}

func TestStoredReconciliationsKeepTheirIdsAndGoOnMatching(t *testing.T) {
	t.Parallel()
	w := worldOn(t, sharedDB)
	w.restore("testdata/schema-1.sql")
	w.sql(w.testdata("reconciled-1.sql"))
	w.sql("GRANT SELECT ON nightjar.records, nightjar.differences TO pg_monitor")
	w.config(w.testdata("reconciled.toml"))
	w.migrated()
	const (
		header      = "id,ref,amount,currency,at\n"
		fine        = "t1,fine,12.50,EUR,2025-12-01 12:00\n"
		records     = "SELECT id, reference, amount FROM nightjar.records WHERE side = 'provider' ORDER BY 1"
		stored      = "t1 fine 12.50; t2 short 10.00; t3 twice 5.00; t4 midnight 3.00; t5 undated 1.00"
		differences = `SELECT id, reference, type, amount, resolution FROM nightjar.differences
			WHERE type IS NOT NULL AND cleared_at IS NULL ORDER BY id`
		lasting = "102 cash missing_provider 4.00 paid in cash; 103 short amount 10.00 ; 104 twice duplicate 5.00 ; " +
			"106 undated missing_internal 1.00 "
	)
	w.expect(records, stored)
	w.expect(differences, lasting+"; 108 slow missing_provider 6.00 ")
	w.expect(`SELECT bool_and(has_table_privilege('pg_monitor', 'nightjar.' || name, 'SELECT'))
		FROM unnest(ARRAY['records', 'differences']) AS name`, "t")
	w.contains(w.run(0, "nightjar", "differences").stdout.String(), "10.00 EUR  11.00 EUR")
	w.contains(w.run(0, "nightjar", "runs", "show", "books:2025-12-01:shop").stdout.String(), "27.50")

	// The held night repeats a record of a frozen day, and has the partner of another.
	w.write("books-2025-12-03.csv", header+fine+"t6,slow,6,EUR,2025-12-03 12:00\n")
	w.run(0, "nightjar", "runs", "retry", "books:2025-12-03:shop")
	w.expect(differences, lasting)
	period := []string{"evidence", "books", "--from", "2025-12-01", "--to", "2025-12-03"}
	w.contains(w.run(3, "nightjar", period...).stdout.String(), "reconcile books --date 2025-12-02 --again")

	w.write("books-2025-12-01.csv", header+fine+"t2,short,10,EUR,2025-12-01 12:00\nt3,twice,5,EUR,2025-12-01 12:00\n")
	w.write("books-2025-12-02.csv", header+fine+"t4,midnight,3,EUR,2025-12-02 00:01\nt5,undated,1,EUR,\n")
	for _, date := range []string{"2025-12-01", "2025-12-02"} {
		w.run(0, "reconcile", "books", "--date", date, "--again")
		w.expect(records, stored+"; t6 slow 6.00")
		w.expect(differences, strings.Replace(lasting, "4.00", "-4.00", 1))
	}
	w.run(0, "nightjar", period...)
}

func (w *world) testdata(name string) string {
	text, err := os.ReadFile(filepath.Join("testdata", name))
	w.must(err)
	return string(text)
}

// restore loads a dump and the config that goes with it.
func (w *world) restore(path string) {
	w.must(w.pg.Exec(w.Context(), w.name, w.testdata(filepath.Base(path))))
	w.config(w.testdata("stored-night.toml"))
}

func TestMigrationsRunFromSeveralHostsAtOnce(t *testing.T) {
	t.Parallel()
	w := worldOn(t, sharedDB)
	var hosts []*process
	for range 5 {
		hosts = append(hosts, w.start("nightjar", "migrate"))
	}
	for _, host := range hosts {
		host.exits(0)
	}
	w.expect("SELECT count(*) = count(DISTINCT version_id) FROM nightjar.migrations", "t")
}
