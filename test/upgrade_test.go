package test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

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
			// These are the bytes, with the Message-ID, that the release which queued the report would have sent.
			sent := fmt.Sprintf("%x", sha256.Sum256(w.only("queued@customer.example").raw))
			equal(w, "the queued report", sent, "bd4731cd6928c7ef739edb1ff457f885eb168e5ba7a21caf1f9d3a45952c1418")
			var subjects []string
			for _, l := range w.inbox()["ops@example.com"] {
				subjects = append(subjects, l.subject)
			}
			w.contains(strings.Join(subjects, "\n"), "payments 2027-01-01", "2027-01-02: 20 rows removed")
			equal(w, "differences", w.differences(), "ch_2 amount")
		})
	}
}

func TestAHeldRunIsCarriedOverWithItsPlan(t *testing.T) {
	t.Parallel()
	w := worldOn(t, sharedDB)
	w.restore("testdata/schema-1.sql")
	w.sql("UPDATE nightjar.runs SET state = 'held', hold = 'over the guard' WHERE job = 'items'")
	w.migrated()
	w.contains(w.run(3, "cleanup", "items", "--date", "2027-01-02").output(), "over the guard")
	w.run(0, "nightjar", "runs", "resume", "items:2027-01-02")
	w.expect("SELECT count(*) FROM nightjar.pages WHERE state = 'cancelled'", "0")
	w.checkReport(3, w.only(owner(3)))
}

// restore loads a dump and the config that goes with it.
func (w *world) restore(path string) {
	dump, err := os.ReadFile(path)
	w.must(err)
	w.must(w.pg.Exec(w.Context(), w.name, string(dump)))
	config, err := os.ReadFile("testdata/stored-night.toml")
	w.must(err)
	w.config(string(config))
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
