package test

import (
	"crypto/sha256"
	"encoding/csv"
	"fmt"
	"strings"
	"testing"
)

func TestAMonthIsClosedFromTheCommandLine(t *testing.T) {
	w := newWorld(t).payments(plainCSV)
	file := func(name, date, rows string) string {
		text := "id,ref,amount,currency,at\n" + strings.ReplaceAll(rows, "DAY", date)
		w.write("in/acct_1/"+date+name+".csv", text)
		return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
	}
	w.pay("acct_1", "ch_fine", "charge", 1250, "usd", midnight(day(-3)))
	w.pay("acct_1", "ch_cash", "charge", 300, "usd", midnight(day(-3)))
	hash := file("", day(-3), "t1,ch_fine,12.50,usd,DAY\n")
	w.run(0, "reconcile", "payments", "--date", day(-3))
	w.run(0, "nightjar", "differences", "resolve", "1", "--by", "Finance", "--why", "=paid in cash")

	file("-late", day(-3), "t2,re_<b>,-500.00,usd,DAY\n")
	period := []string{"evidence", "payments", "--from", day(-3), "--to", day(-2)}
	const written = "SELECT max(greatest(s.xmin::text::bigint, u.xmin::text::bigint)) FROM nightjar.sources s, " +
		"nightjar.unmatched u"
	before := w.text(written)
	w.contains(w.run(3, "nightjar", period...).stdout.String(),
		"is NOT complete", "-late.csv is new or has changed", "reconcile payments --date "+day(-2))
	w.expect(written, before)

	file("", day(-2), "t3,ch_small,1.00,usd,DAY\n")
	w.run(0, "reconcile", "payments", "--date", day(-2))
	digest := w.inbox()["ops@example.com"][1]
	w.contains(digest.text, "earlier days have changed: "+day(-3),
		"The largest:", "refund re_<b>: provider 500.00 USD, ledger none")
	w.contains(digest.html, "re_&lt;b&gt;")
	equal(w, "from", w.differences("--from", day(-2)), "ch_small missing_internal")
	equal(w, "to", w.differences("--to", day(-3), "--type", "missing_internal"), "re_<b> missing_internal")
	equal(w, "type", w.differences("--type", "amount"), "")
	w.run(2, "nightjar", "differences", "--type", "wrong")

	w.contains(w.run(0, "nightjar", period...).stdout.String(), "is complete", hash, "up to 7 days", "Finance")
	w.contains(strings.Join(strings.Fields(w.run(0, "nightjar", append(period, "--json")...).stdout.String()), ""),
		`"complete":true,"gaps":[]`,
		`{"side":"provider","currency":"USD","kind":"refund","records":1,"gross":"-500.00","fees":"0.00"`)
	exported := w.run(0, "nightjar", append(period, "--csv")...).stdout.String()
	_, err := csv.NewReader(strings.NewReader(exported)).ReadAll()
	w.must(err)
	w.contains(exported, ",'=paid in cash", ",-486.50,")
	w.expect("SELECT side, amount, currency FROM nightjar.records WHERE reference = 'ch_fine' ORDER BY 1",
		"internal 12.50 USD; provider 12.50 USD")
	w.run(2, "nightjar", "evidence", "payments", "--from", day(-2), "--to", day(-3))
}

func TestBatchesThatStopComingRaiseAnAlert(t *testing.T) {
	w := newWorld(t).payments(strings.Replace(plainCSV, "{date}", "", 1))
	const header = "id,ref,amount,currency,at\n"
	w.write("in/acct_1/1.csv", header+"t1,ch_1,0,usd,"+day(-12)+"\n")
	w.run(0, "reconcile", "payments", "--from", day(-12), "--to", day(-1))
	w.contains(w.awaitAlerts("run_missing"), "no new file has come for acct_1 in 11 days")
	w.write("in/acct_1/2.csv", header+"t2,ch_2,0,usd,"+day(-2)+"\n")
	w.run(0, "reconcile", "payments", "--again")
	w.awaitAlerts("")
}
