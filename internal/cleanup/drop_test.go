package cleanup_test

import (
	"context"
	"testing"

	"github.com/nightjar-run/nightjar/internal/run"
)

// November and December have expired as a whole. January has one expired day, and the default partition one old row.
const (
	months = `
		CREATE TABLE t (account int, pinned bool DEFAULT false, expires_at timestamptz) PARTITION BY RANGE (expires_at);
		CREATE TABLE november PARTITION OF t FOR VALUES FROM ('2026-11-01') TO ('2026-12-01');
		CREATE TABLE december PARTITION OF t FOR VALUES FROM ('2026-12-01') TO ('2027-01-01');
		CREATE TABLE january PARTITION OF t FOR VALUES FROM ('2027-01-01') TO ('2027-02-01');
		CREATE TABLE others PARTITION OF t DEFAULT;
		INSERT INTO t (account, expires_at) SELECT 1, day
		FROM generate_series('2026-10-31 12:00Z'::timestamptz, '2027-01-31 12:00Z', '1 day') day;`
	drops        = "drop_partitions = true\n"
	partitionsOf = `SELECT string_agg(inhrelid::regclass::text, ' ' ORDER BY inhrelid) FROM pg_inherits
		WHERE inhparent = 't'::regclass`
	allMonths = "november december january others"
)

func TestExpiredPartitionsAreDroppedAndTheRestIsDeletedFrom(t *testing.T) {
	f := onTable(t, months, drops+reports)
	f.Must(f.launch(now, nil))
	f.Expect(partitionsOf, "january others")
	f.Expect("SELECT count(*), to_regclass('november') FROM t", "30 ")
	f.expectCounts("candidates removed partitions_dropped remaining", "63 63 2 0")
	f.Expect("SELECT removed "+firstAccountsReports, "63")
}

func TestAPartitionStaysUnlessItsBoundsProveTheRule(t *testing.T) {
	for rule, left := range map[string]string{
		"expires_at < @cutoff AND NOT pinned":                                     "30",
		"expires_at < @cutoff - current_setting('app.retention', true)::interval": "93",
	} {
		t.Run(rule, func(t *testing.T) {
			f := onTable(t, months, drops+`where = "`+rule+`"`)
			f.Must(f.launch(now, nil))
			f.Expect(partitionsOf, allMonths)
			f.Expect("SELECT count(*) FROM t", left)
		})
	}
}

func TestMaxRowsBoundsDropsToo(t *testing.T) {
	f := onTable(t, months, drops+"max_rows = 40")
	f.Must(f.launch(now, nil))
	f.expectCounts("removed partitions_dropped remaining", "40 1 23")
}

func TestDropsAreRefusedWhereTheyWouldSkipSomething(t *testing.T) {
	for words, script := range map[string]string{
		"trigger": `CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
			CREATE TRIGGER audit AFTER DELETE ON november FOR EACH ROW EXECUTE FUNCTION audit()`,
		"foreign key": "ALTER TABLE t ADD UNIQUE (expires_at); " +
			"CREATE TABLE notes (at timestamptz REFERENCES t (expires_at))",
		"publication": "ALTER TABLE t ADD PRIMARY KEY (expires_at); CREATE PUBLICATION changes FOR TABLE t",
	} {
		t.Run(words, func(t *testing.T) {
			f := onTable(t, months+script, drops)
			f.expectRefusal(words)
			f.Expect("SELECT count(*) FROM t", "93")
		})
	}
}

// stopWhileDetached launches the job, and stops it as a crash would once a partition is detached.
func (f fixture) stopWhileDetached() {
	ctx, stop := context.WithCancel(f.t.Context())
	defer stop()
	runner := f.runner()
	runner.Progress = func(run.Run) {
		var detached bool
		f.Must(f.Pool.QueryRow(f.t.Context(),
			"SELECT NOT relispartition FROM pg_class WHERE relname = 'november'").Scan(&detached))
		if detached {
			stop()
		}
	}
	bound, err := f.job.Bind(ctx, f.Pool)
	f.Must(err)
	_, _ = bound.Launch(ctx, runner, run.Request{}, now) // What it has left behind is checked next.
	f.Expect(partitionsOf, "december january others")
	f.Expect("SELECT count(*) FROM november", "30")
}

func TestTheNextLaunchDropsAPartitionThatWasLeftDetached(t *testing.T) {
	f := onTable(t, months, drops+"workers = 1")
	f.stopWhileDetached()
	f.Must(f.launch(now, nil))
	f.Expect("SELECT to_regclass('november') IS NULL", "t")
	f.expectCounts("removed partitions_dropped", "63 2")
}

func TestACancelAttachesAPartitionThatWasLeftDetached(t *testing.T) {
	f := onTable(t, months, drops+"workers = 1")
	f.stopWhileDetached()
	f.cancel()
	f.Must(f.launch(now, nil))
	f.Expect(partitionsOf, allMonths)
	f.Expect("SELECT count(*) FROM t", "93")
}

func (f fixture) cancel() {
	open, err := run.In(f.Pool).Find(f.t.Context(), "previews:2027-01-02")
	f.Must(err)
	f.Must(run.Cancel(f.t.Context(), f.Pool, open, run.Signature{}))
}
