package test

import (
	"os"
	"path/filepath"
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
			dump, err := os.ReadFile(path)
			w.must(err)
			w.must(w.pg.Exec(t.Context(), w.name, string(dump)))
			config, err := os.ReadFile("testdata/stored-night.toml")
			w.must(err)
			w.config(string(config))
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
			equal(w, "differences", w.differences(), "ch_2 amount")
		})
	}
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
