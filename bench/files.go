package main

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// exportDay writes a day's payments as Stripe's report would have them. One record in a thousand differs.
func (t *trial) exportDay(day time.Time, path string) {
	if _, err := os.Stat(path); err == nil {
		return
	}
	conn := must(t.db.Acquire(ctx))
	defer conn.Release()
	file := must(os.Create(path))
	must(conn.Conn().PgConn().CopyTo(ctx, file, `COPY (
		SELECT 'txn_' || substr(md5(reference), 1, 24) AS balance_transaction_id,
			date_trunc('second', paid_at AT TIME ZONE 'UTC') AS created_utc, currency,
			round((amount + (reference LIKE '%000')::int) / 100.0, 2) AS gross, 0.30 AS fee,
			'charge' AS reporting_category, reference AS source_id
		FROM payments WHERE `+paidOn(day)+` ORDER BY 1) TO STDOUT (FORMAT csv, HEADER)`))
	check(file.Close())
	check(os.Chtimes(path, day, day)) // It has long since arrived.
}

func paidOn(day time.Time) string {
	return fmt.Sprintf("paid_at >= '%s' AND paid_at < '%s'",
		day.Format(time.RFC3339), day.AddDate(0, 0, 1).Format(time.RFC3339))
}

// ledgerOn is the job's query for a day.
func ledgerOn(day time.Time) string {
	return `SELECT reference, 'charge' AS kind, amount, currency, paid_at AS occurred_at FROM payments
		WHERE account = 'acct_1' AND ` + paidOn(day)
}

func (r *rig) reportPath(name, date string) string { return filepath.Join(r.dir, name+"-"+date+".csv") }

func (t *trial) configureFiles(name string) {
	t.configurePayments(
		1, fmt.Sprintf("{ type = 'csv', preset = 'stripe', path = %q }", t.reportPath(name, "{date}")),
	)
}

func (r *rig) csv() {
	const records, floor = 1_000_000, "COPY + FULL JOIN"
	const work = "Reconcile 1M CSV records with 1M rows"
	date := yesterday.Format(time.DateOnly)
	path := r.reportPath("day", date)
	interleave([]string{nightjar, floor}, func(contender string) {
		t := r.trial(r.payments(1, records), 0)
		defer t.close()
		t.exportDay(yesterday, path)
		t.sql("SELECT count(*) FROM payments")
		started := time.Now()
		if contender == floor {
			t.copyAndJoin(path)
			r.note(work, contender, "s", time.Since(started).Seconds())
			t.expect("SELECT count(*) FROM differences", records/1000)
			return
		}
		t.configureFiles("day")
		program := t.start("reconcile", "payments")
		memory := program.watchMemory()
		program.end(0)
		r.note(work, contender, "s", time.Since(started).Seconds())
		r.note(work, contender, "MB", memory())
		t.expect("SELECT count(*) FROM nightjar.open_differences", records/1000)
		r.note("Evidence for that day", contender, "s",
			t.run(0, "nightjar", "evidence", "payments", "--from", date, "--to", date))
	})
}

// copyAndJoin keeps both sides in logged tables. The ledger's never leaves the server, and both are stored at once.
func (t *trial) copyAndJoin(path string) {
	var ledger sync.WaitGroup
	ledger.Go(func() { t.sql("CREATE TABLE ledger AS " + ledgerOn(yesterday)) })
	conn := must(t.db.Acquire(ctx))
	defer conn.Release()
	file := must(os.Open(path))
	defer file.Close()
	t.sql(
		"CREATE TABLE report (id text, at timestamp, currency text, gross numeric, fee numeric, kind text, " +
			"reference text)",
	)
	must(conn.Conn().PgConn().CopyFrom(ctx, file, "COPY report FROM STDIN (FORMAT csv, HEADER)"))
	ledger.Wait()
	t.sql(`SET work_mem = '160MB'; CREATE TABLE differences AS SELECT reference, gross, amount
		FROM report r FULL JOIN ledger p USING (reference)
		WHERE (r.gross * 100, r.currency) IS DISTINCT FROM (p.amount, p.currency)`)
}

// lookback times a night that has no payments of its own, after a week that has been reconciled and has not changed.
func (r *rig) lookback() {
	const days, each, floor = 7, 500_000, "The seven queries"
	const work = "Look back over 7 unchanged days of 500,000 rows"
	first := yesterday.AddDate(0, 0, -days)
	week := r.template("week", r.payments(1, days*each), func(t *trial) {
		t.sql(fmt.Sprintf(`CREATE TABLE spread AS SELECT account, reference, amount, currency,
				'%[1]s'::timestamptz + (paid_at - '%[2]s') * %[3]d AS paid_at FROM payments;
			DROP TABLE payments; ALTER TABLE spread RENAME TO payments; CREATE INDEX ON payments (paid_at)`,
			first.Format(time.RFC3339), yesterday.Format(time.RFC3339), days))
		for day := first; !day.After(yesterday); day = day.AddDate(0, 0, 1) {
			t.exportDay(day, r.reportPath("week", day.Format(time.DateOnly)))
		}
		t.configureFiles("week")
		t.run(0, "reconcile", "payments",
			"--from", first.Format(time.DateOnly), "--to", yesterday.AddDate(0, 0, -1).Format(time.DateOnly))
	})
	interleave([]string{nightjar, floor}, func(contender string) {
		t := r.trial(week, 0)
		defer t.close()
		t.sql("SELECT count(*) FROM payments")
		if contender == nightjar {
			t.configureFiles("week")
			const wal = "SELECT pg_current_wal_lsn() - '0/0'"
			before := t.number(wal)
			r.note(work, contender, "s", t.run(0, "reconcile", "payments"))
			r.note(work, contender, "MB of WAL", (t.number(wal)-before)/1e6)
			return
		}
		started := time.Now()
		for day := first; day.Before(yesterday); day = day.AddDate(0, 0, 1) {
			t.sql(ledgerOn(day))
		}
		r.note(work, contender, "s", time.Since(started).Seconds())
	})
}
