package cleanup_test

import (
	"strings"
	"testing"

	"github.com/nightjar-run/nightjar/internal/cleanup"
)

// User 1 has expired. User 2 has not, and owns a document that user 3, who has expired too, has edited.
const users = `
	CREATE TABLE t (id int PRIMARY KEY, expires_at timestamptz);
	CREATE TABLE documents (id int PRIMARY KEY, owner_id int NOT NULL REFERENCES t, edited_by int REFERENCES t);
	CREATE TABLE versions (document_id int NOT NULL REFERENCES documents);
	INSERT INTO t VALUES (1, OLD), (2, FRESH), (3, OLD);
	INSERT INTO documents VALUES (10, 1, 1), (11, 1, NULL), (20, 2, 3), (30, 3, NULL);
	INSERT INTO versions VALUES (10), (10), (11), (20), (30);`

func TestOnlyListedKeysAreFollowed(t *testing.T) {
	f := onTable(t, users, `children = ["documents(owner_id)", "versions"]`)
	f.Must(f.launch(now, nil))
	f.Expect("SELECT id FROM t UNION ALL SELECT id FROM documents UNION ALL SELECT * FROM versions ORDER BY 1",
		"2; 3; 20; 20; 30; 30")
	f.expectCounts("removed kept_referenced table:public.documents table:public.versions remaining", "1 1 2 3 1")
}

func TestTheChildrenToWriteAreSuggested(t *testing.T) {
	f := onTable(t, users, "")
	preview, err := f.job.DryRun(t.Context(), f.Pool, cleanup.Trial{Occurrence: f.job.Latest(now)})
	f.Must(err)
	if want := `["documents(owner_id)", "versions"]`; !strings.HasSuffix(preview.Children, want) {
		t.Errorf("the dry run suggests %s, want %s", preview.Children, want)
	}
	f.Must(f.launch(now, nil))
	f.Expect(`SELECT cause LIKE '%write children = ["documents(owner_id)", "versions"]' FROM nightjar.runs`, "t")
	f.expectCounts("removed kept_referenced", "0 2")
}

func TestChildrenThatCannotBeFollowedAreRefused(t *testing.T) {
	const cycle = "ALTER TABLE versions ADD id int UNIQUE; ALTER TABLE documents ADD head int REFERENCES versions (id);"
	for children, words := range map[string]string{
		`["documents"]`: "from: documents(edited_by), documents(owner_id)",
		`["versions"]`:  "names no foreign key",
		`["t"]`:         "is the job's own table",
		`["documents(owner_id)", "versions", "documents(head)"]`: "closes a cycle",
	} {
		t.Run(words, func(t *testing.T) {
			f := onTable(t, users+cycle, "children = "+children)
			f.expectRefusal(words)
			f.Expect("SELECT count(*) FROM versions", "5")
		})
	}
}

func TestARowGoesWithAChildThatItRefersToOrThatUpdatesIt(t *testing.T) {
	for name, script := range map[string]string{
		"an avatar": "ALTER TABLE t ADD PRIMARY KEY (id), ADD avatar int REFERENCES blobs; UPDATE t SET avatar = 10",
		"a counter, and no key": `CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS
				'BEGIN UPDATE t SET blobs = blobs - 1 WHERE id = old.owner; RETURN old; END';
			CREATE TRIGGER touch BEFORE DELETE ON blobs FOR EACH ROW EXECUTE FUNCTION touch()`,
	} {
		t.Run(name, func(t *testing.T) {
			f := onTable(t, `CREATE TABLE t (id int UNIQUE, blobs int, expires_at timestamptz);
				CREATE TABLE blobs (id int PRIMARY KEY, owner int REFERENCES t (id));
				INSERT INTO t VALUES (1, 1, OLD); INSERT INTO blobs VALUES (10, 1);`+script, `children = ["blobs"]`)
			f.Must(f.launch(now, nil))
			f.expectCounts("removed table:public.blobs remaining", "1 1 0")
		})
	}
}

func TestAnEntryListsNoOtherPartitionsKey(t *testing.T) {
	for name, c := range map[string][2]string{
		"one partition":  {"NO ACTION", `children = ["c1"]`},
		"another action": {"SET NULL", `children = ["c"]` + "\n" + `cascades = ["c"]`},
	} {
		t.Run(name, func(t *testing.T) {
			f := onTable(t, `CREATE TABLE t (id int PRIMARY KEY, expires_at timestamptz);
				CREATE TABLE c (n int, owner int) PARTITION BY LIST (n);
				CREATE TABLE c1 PARTITION OF c (owner REFERENCES t) FOR VALUES IN (1);
				CREATE TABLE c2 PARTITION OF c (owner REFERENCES t ON DELETE `+c[0]+`) FOR VALUES IN (2);
				INSERT INTO t VALUES (1, OLD), (2, OLD); INSERT INTO c VALUES (1, 1), (2, 2)`, c[1])
			f.Must(f.launch(now, nil))
			f.Expect("SELECT n FROM c", "2")
		})
	}
}

func TestARenewedParentKeepsItsChildren(t *testing.T) {
	f := onTable(t, users, `children = ["documents(owner_id)", "versions"]`)
	f.Must(f.launch(now, f.once("UPDATE t SET expires_at = FRESH WHERE id = 1")))
	f.Expect("SELECT count(*) FROM versions", "5")
}

func TestARowIsKeptOnlyForOneThatDoesNotMatch(t *testing.T) {
	for _, action := range []string{"CASCADE", "NO ACTION", "RESTRICT"} {
		t.Run(action, func(t *testing.T) {
			// There are 20 chains of 50 rows, and one ring of three. The second chain has a fresh row in its middle.
			f := onTable(t, `
				CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t ON DELETE `+action+`, account int DEFAULT 1,
					expires_at timestamptz DEFAULT OLD);
				CREATE INDEX ON t (parent);
				INSERT INTO t SELECT n, CASE WHEN n % 50 > 0 THEN n - 1 END FROM generate_series(0, 999) n;
				INSERT INTO t VALUES (2001, 2002), (2002, 2003), (2003, 2001);
				UPDATE t SET expires_at = FRESH WHERE id = 70`, reports+"batch_size = 64")
			f.Must(f.launch(now, nil))
			f.Expect("SELECT count(*), min(id), max(id) FROM t", "21 50 70")
			f.expectCounts("removed kept_referenced remaining", "982 20 20")
			f.Expect("SELECT removed, kept "+firstAccountsReports, "982 20")
		})
	}
}

func TestACascadeThroughAnotherTableTakesNoRowThatDoesNotMatch(t *testing.T) {
	f := onTable(t, `CREATE TABLE t (id int PRIMARY KEY, note int, expires_at timestamptz);
		CREATE TABLE notes (id int PRIMARY KEY REFERENCES t ON DELETE CASCADE);
		INSERT INTO t VALUES (1, NULL, OLD), (2, 1, FRESH), (3, NULL, OLD), (4, 3, OLD);
		INSERT INTO notes VALUES (1), (3);
		ALTER TABLE t ADD FOREIGN KEY (note) REFERENCES notes ON DELETE CASCADE`, `cascades = ["notes"]`)
	f.Must(f.launch(now, nil))
	f.Expect("SELECT id FROM t ORDER BY id", "1; 2")
	f.expectCounts("removed kept_referenced table:public.notes", "2 1 1")
}

func TestACascadeDoesNotTakeARowThatWasRenewedAfterThePlan(t *testing.T) {
	f := onTable(t, `
		CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t ON DELETE CASCADE, expires_at timestamptz);
		INSERT INTO t SELECT n, nullif(n - 1, 0), OLD FROM generate_series(1, 10) n`, "")
	f.Must(f.launch(now, f.once("UPDATE t SET expires_at = FRESH WHERE id = 4")))
	f.Expect("SELECT id FROM t ORDER BY id", "1; 2; 3; 4")
	f.expectCounts("removed kept_referenced", "6 3")
}
