package main

import "fmt"

// warnings times a first run under warn_before, which announces the expired half of the table, at two sizes.
func (r *rig) warnings() {
	for _, accounts := range []int{some, usual} {
		work := fmt.Sprintf("Announce %d rows to %d accounts", 10*accounts, accounts)
		t := r.trial(r.items(usualShape(accounts)), 0)
		t.configure(8, "", "warn_before = '7d'")
		r.note(work, "dry run", "s", t.run(0, "cleanup", "items", "--dry-run"))
		r.note(work, "run", "s", t.run(0, "cleanup", "items"))
		t.expect("SELECT count(*) FROM items", 20*accounts)
		t.expect("SELECT (counts->>'expiring')::bigint FROM nightjar.runs", 10*accounts)
		t.close()
	}
}
