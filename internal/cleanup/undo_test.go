package cleanup_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nightjar-run/nightjar/internal/cleanup"
	"github.com/nightjar-run/nightjar/internal/cleanup/undo"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres/pgtest"
	"github.com/nightjar-run/nightjar/internal/retention"
	"github.com/nightjar-run/nightjar/internal/run"
)

const (
	withUndo = "undo = '7d'\naccount = 'account'\n"
	// Accounts 1 and 2 each lose two documents. Versions cascade, comments are children, and a pin loses its reference.
	documents = `
		CREATE TABLE folders (id int PRIMARY KEY); INSERT INTO folders VALUES (1), (2);
		CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, account int, slug varchar(20) UNIQUE,
			loud text GENERATED ALWAYS AS (upper(slug)) STORED, folder int REFERENCES folders, expires_at timestamptz);
		CREATE TABLE versions (document int REFERENCES t ON DELETE CASCADE, body text);
		CREATE TABLE comments (id int PRIMARY KEY, document int REFERENCES t,
			reply_to int REFERENCES comments ON DELETE CASCADE);
		CREATE TABLE pins (id int PRIMARY KEY, document int REFERENCES t ON DELETE SET NULL);
		INSERT INTO t (account, slug, folder, expires_at)
		VALUES (1, 'a', 1, OLD), (1, 'b', 1, OLD), (2, 'c', 2, OLD), (2, 'd', 1, OLD), (1, 'e', 1, FRESH);
		INSERT INTO versions SELECT id, 'the same' FROM t, generate_series(1, 2);
		INSERT INTO comments VALUES (1, 1, NULL), (2, NULL, 1), (3, NULL, 2), (4, 5, NULL);
		INSERT INTO pins SELECT id, id FROM t;`
	documentsJob = withUndo + `children = ["comments"]` + "\n" + `cascades = ["versions", "comments", "pins"]` + "\n"
)

var tester = run.Signature{By: "tester", Why: "a test"}

// contents returns every row of the application's tables, under the name of the table that stores it.
func (f fixture) contents() string {
	tables, err := pgtest.Text(f.t.Context(), f.Pool, `SELECT string_agg(
		format('SELECT %L || ROW(t.*)::text FROM ONLY %1$s t', oid::regclass), ' UNION ALL ')
		FROM pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace`)
	f.Must(err)
	rows, err := pgtest.Text(f.t.Context(), f.Pool, tables+" ORDER BY 1")
	f.Must(err)
	return rows
}

func (f fixture) expectContents(want string) {
	f.t.Helper()
	if got := f.contents(); got != want {
		f.t.Fatalf("the tables have\n%s\nand had\n%s", got, want)
	}
}

// prepare plans to restore all the job's runs, for one account if it is given.
func (f fixture) prepare(account ...string) (*undo.Plan, error) {
	runs, err := run.In(f.Pool).Between(f.t.Context(), "previews", "2027-01-01", "2027-12-31")
	f.Must(err)
	request := undo.Request{Runs: runs}
	if len(account) > 0 {
		request.Account = &account[0]
	}
	return undo.Prepare(f.t.Context(), f.Pool, request)
}

func (f fixture) restore(account ...string) undo.Result {
	f.t.Helper()
	plan, err := f.prepare(account...)
	f.Must(err)
	result, err := plan.Restore(f.t.Context(), f.Pool, "test", tester)
	f.Must(err)
	return result
}

// expectNotes takes each note as its key and some words of its reason, as "3|taken".
func (f fixture) expectNotes(notes undo.Notes, want ...string) {
	f.t.Helper()
	fits := func(n undo.Note, wanted string) bool {
		key, words, _ := strings.Cut(wanted, "|")
		return n.Key == key && strings.Contains(n.Reason, words)
	}
	slices.SortFunc(notes.First, func(a, b undo.Note) int { return strings.Compare(a.Key, b.Key) })
	if !slices.EqualFunc(notes.First, want, fits) {
		f.t.Fatalf("the notes are %+v, want %q", notes, want)
	}
}

func TestARestorePutsBackChildrenCascadesAndReferences(t *testing.T) {
	f := onTable(t, documents, documentsJob)
	before := f.contents()
	f.Must(f.launch(now, nil))
	f.Expect(
		"SELECT (SELECT count(*) FROM versions), (SELECT count(*) FROM comments), count(document) FROM pins", "2 1 1",
	)
	plan, err := f.prepare()
	f.Must(err)
	result := f.restore()
	f.expectContents(before)
	if result.Rows() != 4+8+3+4 || fmt.Sprint(result) != fmt.Sprint(plan.Expected) {
		t.Errorf("the result is %+v, and the plan expected %+v", result, plan.Expected)
	}
	f.restore()
	f.expectContents(before)
	f.Expect("SELECT action, who, size, (SELECT count(*) FROM nightjar.copies) FROM nightjar.decisions",
		"restore tester 19 0")
}

func TestOneAccountIsRestoredByItself(t *testing.T) {
	f := onTable(t, documents, documentsJob)
	before := f.contents()
	f.Must(f.launch(now, nil))
	f.restore("2")
	f.Expect("SELECT string_agg(slug, '' ORDER BY id), (SELECT count(*) FROM versions) FROM t", "cde 6")
	f.restore()
	f.expectContents(before)
}

func TestARestoreNeverOverwritesAndCanBeRepeated(t *testing.T) {
	f := onTable(t, documents, documentsJob)
	f.Must(f.launch(now, nil))
	f.Exec(`UPDATE t SET slug = 'a' WHERE id = 5; DELETE FROM folders WHERE id = 2;
		UPDATE pins SET document = 5 WHERE id = 2`)
	result := f.restore()
	f.expectNotes(result.LeftOut, "1|has been taken since (t_slug_key)", "3|has gone (t_folder_fkey)")
	f.expectNotes(result.Differing, "2|left as it is")
	f.Expect(
		"SELECT string_agg(DISTINCT document::text, ' '), (SELECT count(*) FROM comments) FROM versions", "2 4 5 1",
	)
	f.Expect("SELECT document FROM pins ORDER BY id", "; 5; ; 4; 5")

	f.Exec("UPDATE t SET slug = 'e' WHERE id = 5; DELETE FROM t WHERE id = 4")
	f.expectNotes(f.restore().LeftOut, "3|has gone")
	f.Expect("SELECT id FROM t ORDER BY id", "1; 2; 5")
}

func TestAnUpdateIsTakenBackUnlessTheRowWasEdited(t *testing.T) {
	f := onTable(t, `CREATE TABLE t (id int PRIMARY KEY, account int, email json, note text, expires_at timestamptz);
		INSERT INTO t SELECT n, 1, to_json(n || '@example.com'), '', OLD FROM generate_series(1, 3) n`,
		withUndo+`set = "email = NULL, expires_at = NULL"`)
	f.Must(f.launch(now, nil))
	f.Exec("UPDATE t SET note = 'edited' WHERE id = 2; ALTER TABLE t ADD later int DEFAULT 7")
	f.expectNotes(f.restore().LeftOut, "2|edited")
	f.Expect("SELECT email, expires_at IS NULL FROM t ORDER BY id", `"1@example.com" f;  t; "3@example.com" f`)
}

func TestSeveralRunsAreRestoredNewestFirst(t *testing.T) {
	f := onTable(t, `CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t, account int, expires_at timestamptz);
		INSERT INTO t VALUES (1, NULL, 1, '2027-01-02 12:00Z'), (2, 1, 1, OLD)`, withUndo)
	before := f.contents()
	f.Must(f.launch(now, nil))
	f.Must(f.launch(now.AddDate(0, 0, 1), nil))
	f.Expect("SELECT count(*) FROM t", "0")
	f.restore()
	f.expectContents(before)
}

func TestChangesToTheTableAreMappedOrRefused(t *testing.T) {
	const plain = `CREATE TABLE t (id int, a text, account int, b varchar(5), expires_at timestamptz);
		INSERT INTO t VALUES (1, 'x,"y"', 2, 'short', OLD)`
	for migration, want := range map[string]string{
		"DROP a, ADD c int NOT NULL DEFAULT 9":              `t(1,2,short,"2027-01-01 00:00:00+00",9)`,
		"ALTER id TYPE bigint, ALTER b TYPE text":           `t(1,"x,""y""",2,short,`,
		"ALTER b TYPE varchar(2)":                           "value too long",
		"RENAME a TO c":                                     `"a" seems to have been renamed to "c"`,
		"DROP a, ADD a text":                                "has been replaced",
		"RENAME TO u":                                       "no such table",
		"ADD c int NOT NULL":                                "give it a default",
		"ALTER expires_at TYPE timestamp without time zone": "has changed from timestamp with time zone",
	} {
		t.Run(migration, func(t *testing.T) {
			f := onTable(t, plain, withUndo)
			f.Must(f.launch(now, nil))
			f.Exec("ALTER TABLE t " + migration)
			_, err := f.prepare()
			got := fmt.Sprint(err)
			if err == nil {
				got = fmt.Sprint(f.restore().LeftOut, f.contents())
			}
			if !strings.Contains(got, want) {
				t.Errorf("the restore gives %s, want %s", got, want)
			}
		})
	}
}

func TestRowsThatTriggersBlockOrChangeAreListed(t *testing.T) {
	f := onTable(t, documents, documentsJob)
	f.Must(f.launch(now, nil))
	f.Exec(`CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF tg_when = 'AFTER' THEN UPDATE t SET folder = 2 WHERE id = new.id AND id = 4; RETURN NULL; END IF;
			IF new.id = 1 THEN RAISE 'not today'; END IF;
			IF new.id = 3 THEN new.slug = 'other'; END IF;
			RETURN CASE WHEN new.id <> 2 THEN new END; END $$;
		CREATE TRIGGER early BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION meddle();
		CREATE TRIGGER late AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION meddle()`)
	plan, err := f.prepare()
	f.Must(err)
	if got := fmt.Sprint(plan.Expected.Tables[0].Triggers); got != "[early late]" {
		t.Errorf("the plan names the triggers %s", got)
	}
	result := f.restore()
	f.expectNotes(result.LeftOut, "1|blocked it: not today", "2|blocked")
	f.expectNotes(result.Differing, "3|a trigger has changed it", "4|a trigger has changed it")
}

func TestARowThatATriggerWouldDeleteHoldsTheRun(t *testing.T) {
	const trigger = `CREATE TABLE files (n int); INSERT INTO files VALUES (1);
		CREATE FUNCTION tidy() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM files; RETURN NULL; END';
		CREATE TRIGGER tidy AFTER DELETE ON t FOR EACH ROW EXECUTE FUNCTION tidy()`
	for name, c := range map[string][2]string{"plain": {keyless, withUndo}, "family": {documents, documentsJob}} {
		t.Run(name, func(t *testing.T) {
			f := onTable(t, c[0]+trigger, c[1])
			before := f.contents()
			if err := f.launch(now, nil); !failure.Is(err, failure.Hold) || !strings.Contains(err.Error(), "of files") {
				t.Fatalf("the launch gives %v", err)
			}
			f.expectContents(before)
			f.Expect("SELECT count(*) FROM nightjar.copies", "0")
		})
	}
}

func TestOtherWaysOfLosingARowHoldTheRunToo(t *testing.T) {
	for body, settings := range map[string]string{
		"TRUNCATE owners": "",
		"DELETE FROM t WHERE n = 0; INSERT INTO t VALUES (-1)": `set = "expires_at = NULL"`,
	} {
		t.Run(body, func(t *testing.T) {
			f := onTable(t, keyless+`ALTER TABLE t ADD PRIMARY KEY (n); INSERT INTO t VALUES (0);
				CREATE FUNCTION tidy() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN `+body+`; RETURN NULL; END';
				CREATE TRIGGER tidy AFTER DELETE OR UPDATE ON t WHEN (pg_trigger_depth() = 0) EXECUTE FUNCTION tidy()`,
				withUndo+settings)
			before := f.contents()
			if err := f.launch(now, nil); !failure.Is(err, failure.Hold) {
				t.Fatalf("the launch gives %v", err)
			}
			f.expectContents(before)
		})
	}
}

func TestARestoreLetsNoTriggerDeleteANewerRow(t *testing.T) {
	f := onTable(t, documents, documentsJob)
	f.Must(f.launch(now, nil))
	f.Exec(`CREATE FUNCTION only_one() RETURNS trigger LANGUAGE plpgsql AS
			'BEGIN DELETE FROM versions WHERE document = 5 AND new.id = 1; RETURN new; END';
		CREATE TRIGGER only_one BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION only_one()`)
	f.expectNotes(f.restore().LeftOut, "1|would have deleted rows of versions")
	f.Expect("SELECT count(*) FROM versions WHERE document = 5", "2")
}

func TestAReferenceWaitsForItsRowToReturn(t *testing.T) {
	f := onTable(t, `CREATE TABLE t (id int PRIMARY KEY, account int, expires_at timestamptz);
		CREATE TABLE c (id int PRIMARY KEY, owner int REFERENCES t ON DELETE CASCADE, secret text,
			seen int REFERENCES t ON DELETE SET NULL);
		INSERT INTO t VALUES (1, 1, OLD), (2, 2, OLD); INSERT INTO c VALUES (1, 2, 'of the second', 1)`,
		withUndo+"cascades = ['c']\nbatch_size = 1\nworkers = 1")
	before := f.contents()
	f.Must(f.launch(now, nil))
	f.Expect("SELECT accounts FROM nightjar.copies WHERE (old_rows || new_rows)::text LIKE '%second%'", "{2}")
	f.expectNotes(f.restore("1").Differing, "1|is not there")
	f.restore()
	f.expectContents(before)
}

func TestAnUpdateThatCannotBeFoundAgainIsRefused(t *testing.T) {
	for words, c := range map[string][2]string{
		"public.t has none": {keyless, `set = "expires_at = NULL"`},
		"`set` changes n":   {keyless + "ALTER TABLE t ADD PRIMARY KEY (n)", `set = "n = -n, expires_at = NULL"`},
		"what `set` does to c": {
			keyless + `ALTER TABLE t ADD PRIMARY KEY (n), ADD email text UNIQUE;
				CREATE TABLE c (email text REFERENCES t (email) ON UPDATE SET NULL)`,
			`set = "email = NULL, expires_at = NULL"`,
		},
		"pins has none": {
			documents + "ALTER TABLE pins DROP id", strings.TrimPrefix(documentsJob, withUndo),
		},
	} {
		t.Run(words, func(t *testing.T) { onTable(t, c[0], withUndo+c[1]).expectRefusal(words) })
	}
}

func TestCopiesGoWhenTheirTimeIsUpOrTheirAccountIsForgotten(t *testing.T) {
	const copied = "SELECT coalesce(sum(size), 0) FROM nightjar.copies"
	f := onTable(t, documents, documentsJob)
	f.Must(f.launch(now, nil))
	atOnce := retention.Config{}
	f.Must(atOnce.Prune(t.Context(), f.Pool))
	f.Expect(copied+" WHERE expires_at BETWEEN now() + '167 hours' AND now() + '168 hours'", "19")

	forgotten, err := undo.Forget(t.Context(), f.Pool, "previews", "1", tester)
	f.Must(err)
	f.Expect(fmt.Sprintf("SELECT %d, (%s)", forgotten, copied), "11 8")
	f.Expect("SELECT count(*) FROM nightjar.copies WHERE '1' = ANY(accounts)", "0")

	f.Exec("UPDATE nightjar.copies SET expires_at = now()")
	f.Must(atOnce.Prune(t.Context(), f.Pool))
	f.Expect(copied, "0")
	f.Expect("SELECT action, size FROM nightjar.decisions ORDER BY id", "forget_account 11; purge 8")
}

func TestTheJobsThatReachATableAreFound(t *testing.T) {
	f := setUp(t, "", "table = 't'\n"+documentsJob, "table = 'gone'")
	f.Exec(strings.NewReplacer("OLD", old, "FRESH", fresh).Replace(documents))
	var versions uint32
	f.Must(f.Pool.QueryRow(t.Context(), "SELECT 'versions'::regclass::oid").Scan(&versions))
	names, err := cleanup.JobsReaching(
		t.Context(), f.Pool, []run.Job{f.jobs[0], f.jobs[1], f.jobs[2]}, []uint32{versions},
	)
	if err != nil || fmt.Sprint(names) != "[second]" {
		t.Errorf("the jobs are %v, with the error %v", names, err)
	}
}
