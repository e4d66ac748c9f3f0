package reconcile_test

import (
	"fmt"
	"testing"
)

func TestAnUndatedRowOfABatchBelongsToItsEnd(t *testing.T) {
	const fees = "SELECT occurred_at::date FROM nightjar.records WHERE kind = 'fee' ORDER BY 1"
	f := setUp(t, batches)
	fee := payment{kind: "fee", amount: -1, currency: "EUR", day: undated}
	f.file("first", charge("a", 1, 1), fee)
	f.file("second", fee, charge("b", 1, 8))
	f.night(1)
	f.Expect(fees, "2025-12-01; 2025-12-08")
	f.night(8)
	f.again(8)
	f.Expect(fees, "2025-12-01; 2025-12-08")
}

func TestAnOverwrittenBatchDoesNotCountAgainUnderOtherSettings(t *testing.T) {
	f := setUp(t, batches)
	f.file("export", charge("a", 20, 1))
	f.night(1)
	f.file("export", charge("a", 21, 1))
	f.night(2)
	f.configure(batches + `provider.timezone = "Europe/Berlin"`)
	f.again(1)
	f.Expect(providerRecord, "a 21.00")
}

func TestALaterFileWithRowsOfThePeriodIsAGapUntilItIsRead(t *testing.T) {
	f := setUp(t, "")
	f.night(1)
	f.file("3", charge("later", 1, 3))
	f.expectGaps(1, 1)
	f.file("2", charge("a", 1, 1).as("dispute"))
	f.expectGaps(1, 1, "1|2025-12-02.csv is new|--date 2025-12-02")
	f.night(2)
	f.expectGaps(1, 1)
}

func TestAMissingBatchIsAGap(t *testing.T) {
	f := setUp(t, batches)
	f.book(charge("a", 1, 1), charge("b", 1, 3))
	f.file("first", charge("a", 1, 1))
	f.file("third", charge("c", 1, 9))
	f.Must(f.launch(1, 3, false))
	f.expectGaps(1, 3, "3|no batch spans it|--to 2025-12-03")
	f.resolve("b")
	f.expectGaps(1, 3)
}

func TestADifferenceIsListedInThePeriodOfEachOfItsRecords(t *testing.T) {
	f := setUp(t, "")
	f.book(charge("a", 100, 1))
	f.file("2", charge("a", 90, 2))
	f.night(1)
	f.night(2)
	f.same("open", fmt.Sprint(f.evidence(1, 1).Open, f.evidence(2, 2).Open), "[{a}] [{a}]")
	f.resolve("a")
	f.same("resolved", fmt.Sprint(f.evidence(1, 1).Resolutions), "[{a known false}]")
	f.Exec("UPDATE ledger SET amount = 500")
	f.night(3)
	f.same("lapsed", fmt.Sprint(f.evidence(2, 2).Resolutions), "[{a known true}]")
}

func TestDeletingEitherOfTwoBookingsClearsAnOldDuplicate(t *testing.T) {
	for _, hour := range []string{"12", "13"} {
		t.Run(hour, func(t *testing.T) {
			f := setUp(t, "")
			f.file("1", charge("a", 1, 1))
			f.book(charge("a", 1, 1))
			f.Exec("INSERT INTO ledger SELECT reference, kind, amount, currency, at + interval '1 hour' FROM ledger")
			f.night(1)
			f.expect(open, "a duplicate")
			f.Exec("DELETE FROM ledger WHERE at = '2025-12-01 " + hour + ":00Z'")
			f.night(20)
			f.expect(open, "")
		})
	}
}
