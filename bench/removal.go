package main

import (
	"cmp"
	"fmt"
	"regexp"
	"time"
)

const expiredPartitions = 10

// removalCase is a table of items, a job on it, and the hand-written SQL that does the same.
type removalCase struct {
	name, work     string
	script, peer   string
	rule, settings string
	left           int
}

// itemsByAge makes a table whose rows lie in the order of their expiry. The older half has expired.
func itemsByAge(rows int, id string) string {
	return fmt.Sprintf(`CREATE TABLE items AS SELECT %s AS id, n * 7919 %% 100000 AS account_id,
			'feature-branch-preview-' || n AS name, repeat('x', 80) AS body,
			date_trunc('day', now()) + interval '1 day' * CASE WHEN n < %[2]d / 2 THEN n * 20 / %[2]d - 40
				ELSE n * 20 / %[2]d END + n * interval '1 ms' AS expires_at
		FROM generate_series(0::bigint, %[2]d - 1) n;
		SET maintenance_work_mem = '1GB'; CREATE INDEX ON items (expires_at);`, id, rows)
}

const (
	million = 1_000_000
	keyed   = "ALTER TABLE items ADD PRIMARY KEY (id);"
	// partitioned gives each day of the items a partition, in order.
	partitioned = `ALTER TABLE items RENAME TO flat; CREATE TABLE items (LIKE flat) PARTITION BY RANGE (expires_at);
		DO $$ DECLARE day timestamptz; n int = 0; BEGIN
			FOR day IN SELECT DISTINCT date_trunc('day', expires_at) FROM flat ORDER BY 1 LOOP
				EXECUTE format('CREATE TABLE items_%s PARTITION OF items FOR VALUES FROM (%L) TO (%L)',
					n, day, day + interval '1 day');
				n = n + 1;
			END LOOP; END $$;
		INSERT INTO items TABLE flat; DROP TABLE flat; CREATE INDEX ON items (expires_at);`
	scattered = `CREATE TABLE items AS SELECT n AS id,
			now() + interval '9 days' * CASE WHEN n % 20000 = 0 THEN -1 ELSE 1 END + n * interval '1 ms' AS expires_at
		FROM generate_series(1, 20000000) n;
		SET maintenance_work_mem = '1GB'; CREATE INDEX ON items (expires_at);`
)

var removalCases = []removalCase{
	{name: "bigint", work: "1M of 2M rows, a bigint key", script: itemsByAge(2*million, "n") + keyed},
	{name: "uuid", work: "1M of 2M rows, a uuid key", script: itemsByAge(2*million, "md5(n::text)::uuid") + keyed},
	{
		name: "composite", work: "1M of 2M rows, a composite key",
		script: itemsByAge(2*million, "n") + "ALTER TABLE items ADD PRIMARY KEY (account_id, id)",
	},
	{name: "keyless", work: "1M of 2M rows, no key", script: itemsByAge(2*million, "n")},
	{
		name: "accounts", work: "With results for 100,000 accounts", script: itemsByAge(2*million, "n") + keyed,
		settings: "account = 'account_id'\nlabel = 'name'", peer: loggingLoop,
	},
	{
		name: "partitions", work: "Ten whole partitions", script: itemsByAge(2*million, "n") + partitioned,
		settings: "drop_partitions = true", peer: countAndDrop,
	},
	{
		name: "subquery", work: "A rule with a subquery", rule: unprotected, peer: subqueryLoop, left: million + 1000,
		script: itemsByAge(2*million, "n") + keyed +
			"CREATE TABLE holds (item_id bigint PRIMARY KEY); " +
			"INSERT INTO holds SELECT generate_series(0, 1999999, 1000)",
	},
	{
		name: "children", work: "100,000 rows with ten children each", settings: "children = ['parts']",
		peer: childrenLoop, left: 100_000,
		script: itemsByAge(200_000, "n") + keyed + `
			CREATE TABLE parts AS SELECT id AS item_id, n FROM items, generate_series(1, 10) n ORDER BY id;
			CREATE INDEX ON parts (item_id); ALTER TABLE parts ADD FOREIGN KEY (item_id) REFERENCES items`,
	},
	{
		name: "undo", work: "With undo", script: itemsByAge(2*million, "n") + keyed, settings: "undo = '7d'",
		peer: archiveLoop,
	},
	{name: "scattered", work: "1,000 rows scattered in 20M", script: scattered, left: 20*million - 1000},
}

// removal times whole launches against hand-written SQL, with the tables in memory and straight after a checkpoint.
func (r *rig) removal() {
	for _, c := range removalCases {
		if !regexp.MustCompile(*cases).MatchString(c.name) {
			continue
		}
		template := r.template("removal_"+c.name, "template0", func(t *trial) {
			t.sql(c.script)
			t.run(0, "nightjar", "migrate")
		})
		interleave([]string{nightjar, cmp.Or(c.peer, plainLoop)}, func(contender string) {
			t := r.trial(template, 0)
			defer t.close()
			t.timeRemoval(c, contender)
			if c.peer == archiveLoop {
				t.timeRestore(contender)
			}
		})
	}
}

func (t *trial) prepareRemoval(c removalCase) {
	t.config(fmt.Sprintf("[cleanup.items]\nSCHEDULE\ntable = 'items'\nwhere = %q\nmax_percent = 60\n%s",
		"expires_at < @cutoff"+c.rule, c.settings))
	t.sql(`CREATE EXTENSION pg_prewarm;
		SELECT pg_prewarm(oid) FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')`)
	t.sql("CHECKPOINT")
}

func (t *trial) timeRemoval(c removalCase, contender string) {
	t.prepareRemoval(c)
	const walMegabytes = "SELECT (pg_current_wal_insert_lsn() - '0/0') / 1e6"
	before := t.number(walMegabytes)
	if contender == nightjar {
		t.note(c.work, contender, "s", t.run(0, "cleanup", "items"))
	} else {
		t.note(c.work, contender, "s", t.run(0, "peer", contender))
	}
	t.note(c.work, contender, "MB of WAL", t.number(walMegabytes)-before)
	t.expect("SELECT count(*) FROM items", cmp.Or(c.left, million))
}

func (t *trial) timeRestore(contender string) {
	const work = "Restoring those rows"
	t.sql("VACUUM items")
	t.sql("CHECKPOINT")
	if contender == nightjar {
		t.note(work, contender, "s", t.run(0, "nightjar", "runs", "restore", "items:"+began.Format(time.DateOnly)))
	} else {
		t.note(work, insertBack, "s", t.run(0, "peer", insertBack))
	}
	t.expect("SELECT count(*) FROM items", 2*million)
}

// neighbour times the application's own updates to the table, at rest and while it is cleaned.
func (r *rig) neighbour() {
	c := removalCases[0]
	template := r.template("neighbour", "template0", func(t *trial) {
		t.sql(c.script)
		t.run(0, "nightjar", "migrate")
	})
	settings := map[string]string{"the default workers": "", "workers = 1": "workers = 1"}
	interleave([]string{"at rest", "the default workers", "workers = 1"}, func(contender string) {
		t := r.trial(template, 0)
		defer t.close()
		c.settings = settings[contender]
		t.prepareRemoval(c)
		took := t.writeLatencies(2*million, func() {
			if contender == "at rest" {
				time.Sleep(time.Second)
			} else {
				t.run(0, "cleanup", "items")
			}
		})
		r.note("The application's own writes, 99th percentile", contender, "ms", took[len(took)*99/100])
		r.note("The application's own writes, slowest", contender, "ms", took[len(took)-1])
	})
}
