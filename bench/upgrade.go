package main

import "os"

// aMillionReports adds sent reports to a mailing of the first release's stored night.
const aMillionReports = `
	INSERT INTO nightjar.deliveries (id, mailing_id, ready_at, due_at, tried_at, settled_at, tries, state, account,
		recipient)
	SELECT n, mailing_id, ready_at, due_at, now(), now(), 1, 'sent', n, 'owner' || n || '@example.com'
	FROM nightjar.deliveries, generate_series(101, 1000100) n WHERE id = 1;
	INSERT INTO nightjar.reports (delivery_id, removed, kept, expiring, name, labels)
	SELECT n, 10, 0, 0, '', array_fill('feature-branch-preview-' || n, '{10}') FROM generate_series(101, 1000100) n`

// upgrade migrates from the first release's schema.
func (r *rig) upgrade() {
	t := r.trial("template0", 0)
	defer t.close()
	check(r.pg.Exec(ctx, t.name, string(must(os.ReadFile("../test/testdata/schema-1.sql")))))
	t.sql(aMillionReports)
	t.sql("VACUUM ANALYZE")
	r.note("Migrate 1M stored reports from schema 1", nightjar, "s", t.run(0, "nightjar", "migrate"))
	t.expect("SELECT count(*) FROM nightjar.reports", million+2)
}
