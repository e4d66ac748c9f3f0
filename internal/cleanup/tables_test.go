package cleanup_test

import (
	"strings"
	"testing"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/run"
)

// These are times before and after the cutoff of every test.
const (
	old   = "'2027-01-01'::timestamptz"
	fresh = "'2030-01-01'::timestamptz"
)

const firstAccountsReports = "FROM nightjar.reports JOIN nightjar.deliveries ON id = delivery_id WHERE account = '1'"

// onTable makes a job on the table t, which the script creates. The words OLD and FRESH in it stand for times.
func onTable(t *testing.T, script, settings string) fixture {
	if !strings.Contains(settings, "max_percent") {
		settings += "\nmax_percent = 100"
	}
	f := setUp(t, "table = 't'\n"+settings)
	f.Exec(strings.NewReplacer("OLD", old, "FRESH", fresh).Replace(script))
	return f
}

// expectCounts compares the first run's counters, where one that is missing is 0.
func (f fixture) expectCounts(counters, want string) {
	f.t.Helper()
	f.Expect(`SELECT string_agg(coalesce(counts->>name, '0'), ' ' ORDER BY n)
		FROM (SELECT counts FROM nightjar.runs ORDER BY id LIMIT 1) first,
			string_to_table('`+counters+`', ' ') WITH ORDINALITY listed (name, n)`, want)
}

func (f fixture) expectRefusal(words string) {
	f.t.Helper()
	if err := f.launch(now, nil); err == nil || !strings.Contains(err.Error(), words) {
		f.t.Fatalf("the launch gives %v, want an error with %q", err, words)
	}
}

// once returns a function that runs the script the first time that it is called, which is after the plan.
func (f fixture) once(script string) func() {
	done := false
	return func() {
		if !done {
			done = true
			for statement := range strings.SplitSeq(script, ";") {
				f.Exec(strings.NewReplacer("OLD", old, "FRESH", fresh).Replace(statement))
			}
		}
	}
}

func TestAnyTableIsCleaned(t *testing.T) {
	const columns = "n int NOT NULL, account int, expires_at timestamptz"
	tables := map[string]string{
		"no key":         "CREATE TABLE t (" + columns + ");",
		"a unique index": "CREATE TABLE t (" + columns + ", UNIQUE (n));",
		"partitions": "CREATE TABLE t (" + columns + `) PARTITION BY LIST ((n % 2));
			CREATE TABLE even PARTITION OF t FOR VALUES IN (0); CREATE TABLE odd PARTITION OF t DEFAULT;`,
		"inheritance children": "CREATE TABLE t (" + columns + `); CREATE TABLE heir (extra int) INHERITS (t);
			CREATE RULE route AS ON INSERT TO t WHERE new.n % 2 = 1 DO INSTEAD INSERT INTO heir VALUES (new.*);`,
	}
	for name, table := range tables {
		t.Run(name, func(t *testing.T) {
			// Each expired row has the same position as a fresh one in the other partition.
			f := onTable(t, table+`INSERT INTO t SELECT n, 1, CASE WHEN n % 4 IN (1, 0) THEN OLD ELSE FRESH END
				FROM generate_series(1, 1000) n`, reports)
			f.Must(f.launch(now, nil))
			f.Expect("SELECT count(*), count(*) FILTER (WHERE n % 4 IN (2, 3)) FROM t", "500 500")
			f.Expect("SELECT removed "+firstAccountsReports, "500")
			f.expectCounts("candidates removed remaining", "500 500 0")
		})
	}
}

func TestSettingsThatNeedAKeyAreRefusedWithoutOne(t *testing.T) {
	f := onTable(t, "CREATE TABLE t (n int UNIQUE, account int, expires_at timestamptz)", reports+`warn_before = "3d"`)
	f.expectRefusal("warn_before: needs a key")
}

const keyless = `CREATE TABLE t (n int, account int, expires_at timestamptz);
	INSERT INTO t SELECT n, 1, OLD FROM generate_series(1, 100) n;`

func TestAPositionThatAnotherRowHasTakenIsLeftAlone(t *testing.T) {
	f := onTable(t, keyless, reports)
	f.Must(f.launch(now, f.once(`UPDATE t SET expires_at = FRESH; VACUUM t;
		INSERT INTO t SELECT n, 2, FRESH FROM generate_series(101, 200) n`)))
	f.Expect("SELECT count(*) FROM t", "200")
	f.expectCounts("removed spared remaining", "0 100 0")
}

func TestRowsThatHaveMovedGetOneMorePass(t *testing.T) {
	f := onTable(t, keyless, reports)
	f.Must(f.launch(now, f.once("UPDATE t SET n = -n WHERE n <= 40")))
	f.Expect("SELECT count(*) FROM t", "0")
	f.expectCounts("candidates removed spared remaining", "100 100 0 0")
}

func TestARowThatKeepsMovingGoesIfItHasAKey(t *testing.T) {
	f := onTable(t, keyless+"ALTER TABLE t ADD PRIMARY KEY (n)", "workers = 1")
	f.Must(f.launch(now, func() { f.Exec("UPDATE t SET account = account + 1") }))
	f.expectCounts("removed remaining", "100 0")
}

func TestARunRemovesNoMoreThanItsGuardSaw(t *testing.T) {
	f := onTable(t, keyless, reports)
	f.Must(f.launch(now, f.once(`UPDATE t SET n = -n WHERE n <= 40;
		INSERT INTO t SELECT n, 1, OLD FROM generate_series(101, 1000) n`)))
	f.Expect("SELECT count(*) FROM t", "900")
	f.expectCounts("removed remaining", "100 900")
}

func TestWhatMaxRowsLeavesIsRemaining(t *testing.T) {
	f := onTable(t, keyless, "max_rows = 30")
	f.Must(f.launch(now, nil))
	f.expectCounts("removed remaining", "30 70")
}

func TestAnApprovalCoversOnlyTheRowsThatWereSeen(t *testing.T) {
	f := onTable(t, keyless, "max_percent = 50")
	resume := func() error {
		held, err := run.In(f.Pool).Find(t.Context(), "previews:2027-01-02")
		f.Must(err)
		f.Must(run.Reopen(t.Context(), f.Pool, f.job.Spec(), held, nil, run.Signature{}))
		return f.launch(now, nil)
	}
	if err := f.launch(now, nil); !failure.Is(err, failure.Hold) {
		t.Fatalf("the launch gives %v", err)
	}
	f.Exec("INSERT INTO t VALUES (101, 1, " + old + ")")
	if err := resume(); !failure.Is(err, failure.Hold) || !strings.Contains(err.Error(), "the 100 that were approved") {
		t.Fatalf("the first resume gives %v", err)
	}
	f.Expect("SELECT count(*) FROM t", "101")
	f.Must(resume())
	f.Expect("SELECT count(*) FROM t", "0")
	f.expectCounts("candidates removed remaining", "101 101 0")
}

func TestTheGuardSaysWhatAShortLivedTableNeeds(t *testing.T) {
	const rows = `CREATE TABLE t (expires_at timestamptz); INSERT INTO t SELECT FRESH FROM generate_series(1, 300);
		INSERT INTO t SELECT '2027-01-02'::timestamptz - interval 'AGE' FROM generate_series(1, 700)`
	for age, advises := range map[string]bool{"1 hour": true, "1 year": false} {
		t.Run(age, func(t *testing.T) {
			f := onTable(t, strings.Replace(rows, "AGE", age, 1), "max_percent = 50")
			err := f.launch(now, nil)
			if !failure.Is(err, failure.Hold) || strings.Contains(err.Error(), "set max_percent = 85") != advises {
				t.Errorf("the launch gives %v", err)
			}
		})
	}
}
