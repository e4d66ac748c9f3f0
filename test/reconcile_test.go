package test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nightjar-run/nightjar/internal/fake"
	"github.com/nightjar-run/nightjar/internal/reconcile"
)

// payments makes the application's table and configures a job over it. The settings must name a provider.
func (w *world) payments(settings string) *world {
	w.sql(
		"CREATE TABLE IF NOT EXISTS payments (account text, reference text, kind text, amount numeric, " +
			"currency text, paid_at timestamptz)",
	)
	for name, usual := range map[string]string{
		"accounts": `["acct_1"]`, "grace": `"0s"`, "amounts": `"minor"`, "schedule": `"RECENTLY"`,
	} {
		if !strings.Contains(settings, name) {
			settings += "\n" + name + " = " + usual
		}
	}
	w.config(mailTable + operators + `
		[reconcile.payments]
		internal = '''SELECT reference, kind, amount, currency, paid_at AS occurred_at FROM payments
			WHERE account = @account AND paid_at >= @window_start AND paid_at < @window_end'''
		` + settings)
	return w
}

func (w *world) pay(account, reference, kind string, amount float64, currency string, at time.Time) {
	w.sql("INSERT INTO payments VALUES ($1, $2, $3, $4, $5, $6)", account, reference, kind, amount, currency, at)
}

// differences returns them as "reference type", sorted.
func (w *world) differences(flags ...string) string {
	w.Helper()
	var list []string
	for _, d := range decode[[]reconcile.Difference](
		w, w.run(0, "nightjar", append([]string{"differences", "--json"}, flags...)...).stdout.String(),
	) {
		list = append(list, d.Reference+" "+string(d.Type))
	}
	slices.Sort(list)
	return strings.Join(list, ", ")
}

func midnight(date string) time.Time {
	t, _ := time.Parse(time.DateOnly, date)
	return t
}

// stripe starts the fake and returns the provider setting for it.
func (w *world) stripe(provider *fake.Stripe, settings string) string {
	server := httptest.NewServer(provider)
	w.Cleanup(server.Close)
	w.env["STRIPE_KEY"] = fake.StripeKey
	return fmt.Sprintf(
		"provider = { type = 'stripe', key_env = 'STRIPE_KEY', url = %q, rate = '200/s'%s }\n", server.URL, settings,
	)
}

func charge(reference string, amount int64, currency string, at time.Time) fake.Transaction {
	return fake.Transaction{
		ID: fmt.Sprint("txn_", rand.Uint64()), Created: at.Unix(), Amount: amount, Fee: 30, Currency: currency,
		Category: "charge",
		Source:   &fake.Source{ID: reference, Amount: amount, Currency: currency},
	}
}

func TestStripeDifferencesAreFoundExactlyThroughFaults(t *testing.T) {
	w := newWorld(t)
	date := day(-2)
	start := midnight(date)
	end := midnight(day(-1))
	stripe := new(fake.Stripe)
	stall := make(chan struct{})
	t.Cleanup(func() { close(stall) })
	var requests, stalled atomic.Int64
	stripe.Fault = func(r *http.Request) int {
		switch n := requests.Add(1); {
		case n == 12 || n == 30:
			stalled.Add(1)
			select {
			case <-stall:
			case <-r.Context().Done():
			}
			return http.StatusServiceUnavailable
		case n%7 == 0:
			return http.StatusTooManyRequests
		case n%11 == 0:
			return http.StatusInternalServerError
		}
		return 0
	}
	w.payments(w.stripe(stripe, "") + "lease = '3s'")
	w.sql(
		"INSERT INTO payments SELECT 'acct_1', 'ch_' || n, 'charge', 100 + n, 'USD', $1 FROM generate_series(1, "+
			"3000) n",
		start,
	)
	var all []fake.Transaction
	for n := int64(1); n <= 3000; n++ {
		at := start.Add(time.Duration(n*28) * time.Second)
		if n <= 250 {
			at = start.Add(12 * time.Hour) // All in one second, which is also where the window is first split.
		}
		all = append(all, charge(fmt.Sprint("ch_", n), 100+n, "usd", at))
	}
	noon := start.Add(time.Hour)
	abroad := charge("ch_abroad", 1100, "usd", noon)
	refund := charge("re_1", -500, "usd", noon)
	abroad.Source.Amount = 1000
	abroad.Source.Currency = "eur"
	refund.Category = "refund"
	again := refund
	again.ID += "b"
	stripe.Load("acct_1", append(all, abroad, refund, again, charge("ch_krona", 50000, "isk", noon),
		charge("ch_first", 1, "usd", start), charge("ch_last", 1, "usd", end.Add(-time.Second)),
		charge("ch_before", 1, "usd", start.Add(-time.Second)), charge("ch_after", 1, "usd", end),
		charge("ch_7", 107, "usd", noon),
		fake.Transaction{ID: "txn_payout", Created: noon.Unix(), Amount: -9000, Currency: "usd", Category: "payout"},
		fake.Transaction{ID: "txn_new", Created: noon.Unix(), Amount: 5, Currency: "usd", Category: "brand_new"}))
	w.pay("acct_1", "ch_abroad", "charge", 1000, "eur", noon)
	w.pay("acct_1", "ch_krona", "charge", 500, "ISK", noon)
	w.pay("acct_1", "re_1", "refund", 500, "usd", noon)
	w.pay("acct_1", "re_1", "Refund", -500, "usd", noon)
	w.pay("acct_1", "ch_ours", "charge", 1, "usd", noon)
	w.sql(
		"UPDATE payments SET amount = amount + 1 WHERE reference = 'ch_100'; " +
			"UPDATE payments SET currency = 'CAD' WHERE reference = 'ch_2000'",
	)

	killed := w.start("reconcile", "payments", "--date", date)
	w.await("a request stalls", func() bool { return stalled.Load() == 1 })
	killed.kill()
	frozen := w.start("reconcile", "payments", "--date", date)
	w.await("another stalls", func() bool { return stalled.Load() == 2 })
	frozen.freeze()
	w.run(0, "reconcile", "payments", "--date", date)
	frozen.wake().exits(0)

	equal(
		w, "differences", w.differences(),
		"ch_100 amount, ch_2000 currency, ch_7 duplicate, ch_first missing_internal, ch_last missing_internal, "+
			"ch_ours missing_provider",
	)
	equal(w, "matched", w.latest().Matched, 3002)
	w.contains(w.only("ops@example.com").text, "6 open differences",
		"ISK charge: 1 record, gross 500, fees 0.3, net 499.7",
		"USD brand_new: 1 record", "USD payout: 1 record, gross -90.00", "USD refund: 2 records, gross -10.00",
		"USD charge: 3004 records, gross 48027.09, fees 901.20")
	w.contains(
		w.run(0, "nightjar", "runs", "show", "payments:"+date+":acct_1").stdout.String(), "expired",
		fmt.Sprint(":", killed.cmd.Process.Pid),
	)
}

func TestOneFailingAccountHoldsUpNoOtherAndItsPageIsReplayed(t *testing.T) {
	w := newWorld(t)
	date := day(-2)
	var mended atomic.Bool
	stripe := &fake.Stripe{Fault: func(r *http.Request) int {
		if r.Header.Get("Stripe-Account") == "acct_2" && !mended.Load() {
			return http.StatusForbidden
		}
		return 0
	}}
	w.payments(
		w.stripe(stripe, ", reference = 'metadata.order'") +
			`accounts_query = "SELECT 'acct_' || n FROM generate_series(1, 3) n"`,
	)
	for _, account := range []string{"acct_1", "acct_2", "acct_3"} {
		order := charge("ch_1", 100, "usd", midnight(date))
		order.Source.Metadata = map[string]string{"order": "order-" + account}
		refund := charge("re_1", -40, "usd", midnight(date))
		refund.Category = "refund"
		refund.Source.Charge = order.Source
		stripe.Load(account, []fake.Transaction{order, refund})
		w.pay(account, "order-"+account, "refund", 40, "usd", midnight(date))
		w.pay(account, "order-"+account, "charge", 100, "usd", midnight(date))
	}
	key := "payments:" + date + ":acct_2"
	w.contains(w.run(3, "reconcile", "payments", "--date", date).output(), key+" is held", "HTTP 403")
	digest := w.only("ops@example.com")
	w.contains(digest.subject+digest.text, "1 unfinished", "3 accounts, 4 records matched", "  - acct_2")

	mended.Store(true)
	before := stripe.Requests.Load()
	w.run(0, "nightjar", "runs", "retry", key, "--page", w.text("SELECT id FROM nightjar.pages WHERE state = 'failed'"))
	equal(w, "requests for the replay", stripe.Requests.Load()-before, 1)
	w.expect("SELECT count(*) FROM nightjar.runs WHERE state = 'finished' AND counts->>'matched' = '2'", "3")
	digests := w.inbox()["ops@example.com"]
	equal(w, "digests", len(digests), 2)
	w.contains(digests[1].subject+digests[1].text, "update, no differences", "1 account, 2 records matched")
}

const plainCSV = `provider = { type = "csv", path = "in/{account}/{date}*.csv", columns = { id = "id", ` +
	`reference = "ref", amount = "amount", currency = "currency", date = "at" } }` + "\n"

func TestARecordWaitsForItsPartnerAcrossNights(t *testing.T) {
	w := newWorld(t).payments(plainCSV + "grace = '96h'")
	file := func(date, name, rows string) {
		w.write("in/acct_1/"+date+name+".csv", "id,ref,amount,currency,at\n"+strings.ReplaceAll(rows, "DAY", date))
	}
	w.pay("acct_1", "ch_edge", "charge", 100, "usd", midnight(day(-2)).Add(-time.Second))
	w.pay("acct_1", "ch_both", "charge", 200, "usd", midnight(day(-3)))
	file(day(-3), "-a", "t1,ch_both,2.00,usd,DAY\n")
	file(day(-3), "-b", "t1,ch_both,2.00,usd,DAY\nt2,=cmd(),5,usd,DAY\n")
	w.run(0, "reconcile", "payments", "--date", day(-3))
	equal(w, "differences", w.differences(), "")
	equal(w, "waiting", w.differences("--status", "waiting"), "=cmd() missing_internal, ch_edge missing_provider")
	w.contains(w.only("ops@example.com").subject, "no differences")

	// A file that has not arrived is never a clean run.
	w.contains(w.run(4, "reconcile", "payments", "--date", day(-2)).output(), "waiting for the file in/acct_1/"+day(-2))
	w.contains(w.awaitAlerts("deadline_at_risk run_missing"), "reconcile is late", "waiting for the file")
	file(day(-2), "", "t3,ch_edge,1.0.0,usd,DAY\n")
	w.contains(
		w.run(3, "reconcile", "payments", "--date", day(-2)).output(),
		day(-2)+`.csv, line 2, column \"amount\": not an amount`,
	)
	file(day(-2), "", "t1,ch_both,2.00,usd,"+day(-3)+"\nt3,ch_edge,1.00,usd,DAY\n")
	w.run(0, "nightjar", "runs", "retry", "payments:"+day(-2)+":acct_1")
	equal(w, "waiting", w.differences("--status", "waiting"), "=cmd() missing_internal")

	w.sql(
		"UPDATE nightjar.differences SET listed_at = listed_at - interval '96h', " +
			"grace_ends = grace_ends - interval '96h'",
	)
	file(day(-1), "", "")
	w.run(0, "clock")
	w.contains(w.awaitAlerts("differences_open"), "1 open difference")
	w.contains(
		w.run(0, "nightjar", "differences", "--csv").stdout.String(),
		",missing_internal,payments,acct_1,"+day(-3)+",charge,'=cmd(),5.00,USD,,,",
	)
	id := w.text("SELECT id FROM nightjar.open_differences")
	w.run(2, "nightjar", "differences", "resolve", id, "999", "--by", "finance", "--why", "test charge")
	w.run(0, "nightjar", "differences", "resolve", id, "--by", "finance", "--why", "test charge")
	w.contains(w.run(0, "nightjar", "differences", "--status", "resolved").stdout.String(), "finance: test charge")
	w.awaitAlerts("")
}

func TestMissedWindowsRunOldestFirstAndLeaveNoGap(t *testing.T) {
	w := worldInTime(t, "2025-10-23 12:00Z")
	stripe := new(fake.Stripe)
	w.payments(w.stripe(stripe, "") + "schedule = '0 3 * * 1-5'\ntimezone = 'Europe/Berlin'")
	// The two sides of one payment fall on either side of midnight.
	w.pay("acct_1", "ch_edge", "charge", 100, "eur", time.Date(2025, 10, 24, 21, 59, 59, 0, time.UTC))
	stripe.Load(
		"acct_1", []fake.Transaction{charge("ch_edge", 100, "eur", time.Date(2025, 10, 24, 22, 0, 1, 0, time.UTC))},
	)
	w.tickAt(time.Date(2025, 10, 23, 12, 0, 0, 0, time.UTC))
	equal(w, "runs of a new job", len(w.runs()), 0)
	w.tickAt(time.Date(2025, 10, 27, 9, 0, 0, 0, time.UTC))
	w.expect(
		"SELECT date, extract(epoch FROM window_end - window_start)::int / 3600 FROM nightjar.runs "+
			"ORDER BY finalized_at",
		"2025-10-23 24; 2025-10-24 24; 2025-10-25 24; 2025-10-26 25",
	)
	equal(w, "digests", len(w.inbox()["ops@example.com"]), 4)
	for _, digest := range w.inbox()["ops@example.com"] {
		w.contains(digest.subject, "no differences")
	}
	w.contains(w.run(2, "reconcile", "payments", "--date", "2025-10-27").output(), "has not closed")
	w.run(2, "reconcile", "payments", "--from", "2020-01-01", "--to", "2025-01-01")
	w.run(4, "reconcile", "payments", "--from", "2025-03-29", "--to", "2025-03-30", "--budget", "0s")
	w.run(0, "reconcile", "payments", "--from", "2025-03-29", "--to", "2025-03-30", "--account", "acct_1")
	w.expect(
		"SELECT state, window_end - window_start FROM nightjar.runs WHERE date = '2025-03-30'", "finished 23:00:00",
	)
}

func TestAFreshStripeWindowIsLeftToSettle(t *testing.T) {
	w := worldInTime(t, "2025-10-23 00:01Z")
	stripe := new(fake.Stripe)
	w.payments(w.stripe(stripe, "") + "schedule = '0 0 * * *'")
	w.run(4, "reconcile", "payments", "--budget", "2s")
	equal(w, "requests", stripe.Requests.Load(), 0)
	w.expect(
		"SELECT due_at - clock_timestamp() BETWEEN '1 min' AND '4 min' FROM nightjar.pages WHERE kind = 'stripe'", "t",
	)
}

func TestUndatedRowsCountOnceByIdAndEachNightWithout(t *testing.T) {
	w := newWorld(t).payments(strings.Replace(plainCSV, `date = "at"`, `kind = "kind"`, 1))
	for _, date := range []string{day(-3), day(-2)} {
		w.write(
			"in/acct_1/"+date+".csv",
			"id,ref,kind,amount,currency\nt1,ch_1,charge,1,usd\nt2,,other,5,usd\nt2,,payout,-5,usd\n,,fee,-2,usd\n"+
				",,fee,-2,usd\n",
		)
	}
	w.run(0, "reconcile", "payments", "--from", day(-3), "--to", day(-2))
	w.expect(
		"SELECT kind, sum(records) FROM nightjar.totals GROUP BY 1 ORDER BY 1", "charge 1; fee 4; other 1; payout 1",
	)
}

func TestAReconciliationThatNobodyWorksAlertsBeforeItsDeadline(t *testing.T) {
	w := newWorld(t).payments(plainCSV)
	w.run(4, "reconcile", "payments", "--budget", "0s")
	w.sql("UPDATE nightjar.runs SET opened_at = scheduled_at")
	w.contains(w.awaitAlerts("deadline_at_risk"), "reconcile is late", "no runner holds it")
}

func TestAJobWithNoAccountsIsAnErrorAndAnOldTrialIsNoOutage(t *testing.T) {
	w := newWorld(t)
	provider := w.stripe(new(fake.Stripe), "")
	w.payments(provider).run(0, "reconcile", "payments", "--date", day(-300))
	w.run(0, "reconcile", "payments")
	equal(w, "runs", len(w.runs()), 2)
	w.payments(provider + `accounts_query = "SELECT 1 WHERE false"`)
	w.contains(w.run(2, "reconcile", "payments").output(), "names no account")
	w.awaitAlerts("run_missing")
}

func TestAWrongMappingIsCaughtAndTheDigestWaitsForItsRepair(t *testing.T) {
	mapped := func(kinds string) string {
		return strings.Replace(plainCSV, `date = "at" }`, `kind = "Type" }`+kinds, 1)
	}
	w := newWorld(t).payments(mapped(""))
	w.pay("acct_1", "ch_1", "charge", 100, "usd", midnight(day(-1)))
	w.contains(w.run(0, "nightjar", "doctor").output(), "warn  payments", "waiting for the file", "it next runs at")
	w.write("in/acct_1/"+day(-1)+".csv", "id,ref,Type,amount,currency\nt1,ch_1,Payment,1.00,usd\n")
	w.contains(w.run(3, "nightjar", "doctor").output(), `the kind "Payment" is not known`, "provider.kinds")
	w.contains(w.run(3, "reconcile", "payments").output(), "provider.kinds")
	w.contains(w.run(3, "nightjar", "runs", "resume", "payments").output(), "runs resume payments:"+day(-1)+":acct_1")

	w.payments(mapped(`, kinds = { Payment = "charge" }`))
	w.run(0, "nightjar", "runs", "resume", "payments:"+day(-1)+":acct_1")
	digest := w.only("ops@example.com")
	w.contains(digest.subject+digest.text, "no differences", "1 record matched")
	w.sql("UPDATE payments SET kind = 'payment'")
	w.contains(w.run(3, "nightjar", "doctor").output(), "reconcile.payments.internal: row 1")
}

// A step that compared each difference with every other would take over an hour here.
func TestANightOnWhichEverythingDiffersFinishes(t *testing.T) {
	const records = 50_000
	w := newWorld(t).payments(plainCSV)
	date := day(-2)
	w.sql(
		"INSERT INTO payments SELECT 'acct_1', 'ch_' || n, 'charge', 100, 'usd', $1 FROM generate_series(1, "+
			"$2::integer) n",
		midnight(date), records,
	)
	file := []byte("id,ref,amount,currency,at\n")
	for n := range records {
		file = fmt.Appendf(file, "t%d,ch_%d,2.00,usd,%s\n", n, 2*n+2, date)
	}
	w.write("in/acct_1/"+date+".csv", string(file))
	w.run(0, "reconcile", "payments", "--date", date)
	w.expect(
		"SELECT type, count(*) FROM nightjar.open_differences GROUP BY 1 ORDER BY 1",
		"amount 25000; missing_internal 25000; missing_provider 25000",
	)
	equal(
		w, "lines exported", strings.Count(w.run(0, "nightjar", "differences", "--csv").stdout.String(), "\n"), 75_001,
	)
}

func TestAZonelessTimeAndAChangedQueryAreBroughtToNotice(t *testing.T) {
	w := newWorld(t)
	w.sql(`CREATE TABLE payments (account text, reference text, kind text, amount numeric, currency text,
		paid_at timestamp)`)
	const provider = `
		timezone = "America/New_York"
		provider.type = "csv"
		provider.path = "*.csv"
		provider.columns = { reference = "ref", amount = "amount", currency = "currency", date = "date" }`
	w.payments(provider)
	w.contains(w.run(0, "nightjar", "doctor").output(), "no zone", "AT TIME ZONE 'America/New_York'")
	w.lacks(w.run(0, "reconcile", "payments", "--date", day(-4)).output(), "has changed")

	before, err := os.ReadFile(filepath.Join(w.dir, "nightjar.toml"))
	w.must(err)
	w.config(strings.ReplaceAll(string(before), "paid_at", "(paid_at AT TIME ZONE 'America/New_York')"))
	w.lacks(w.run(0, "nightjar", "doctor").output(), "no zone")
	w.contains(w.run(0, "reconcile", "payments", "--date", day(-3)).output(), "--to "+day(-4)+" --again")
}
