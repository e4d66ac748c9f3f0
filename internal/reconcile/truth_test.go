package reconcile_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/reconcile"
	"github.com/nightjar-run/nightjar/internal/run"
)

const (
	open           = reconcile.Open
	waiting        = reconcile.Waiting
	resolved       = reconcile.Resolved
	providerRecord = "SELECT reference, amount FROM nightjar.records WHERE side = 'provider' ORDER BY 1, 2"
)

func TestTheLedgerIsFollowedAndAnUnchangedDifferenceKeepsItsID(t *testing.T) {
	f := setUp(t, "")
	f.book(charge("corrected", 11, 1), charge("deleted", 20, 1), charge("test", 5, 1), charge("unpaid", 9, 1))
	f.file("1", charge("corrected", 10, 1), charge("deleted", 20, 1), charge("late", 30, 1))
	f.night(1)
	const idOfUnpaid = "SELECT id FROM nightjar.differences WHERE reference = 'unpaid'"
	f.Expect(idOfUnpaid, "5")
	f.Exec("UPDATE ledger SET amount = 10 WHERE amount = 11; DELETE FROM ledger WHERE reference IN ('test', 'deleted')")
	f.book(charge("late", 30, 1), charge("new", 70, 1))
	f.night(2)
	f.expect(open, "deleted missing_internal, new missing_provider, unpaid missing_provider")
	f.Expect(idOfUnpaid, "5")
}

func TestAmountsThatSwapRowsOrTurnTheirSignAreAChange(t *testing.T) {
	f := setUp(t, "")
	f.book(charge("a", 1, 1), charge("b", 2, 1), charge("c", 3, 2))
	f.file("1", charge("a", 1, 1), charge("b", 2, 1))
	f.file("2", charge("c", 3, 2))
	f.Must(f.launch(1, 2, false))
	f.Exec("UPDATE ledger SET amount = CASE reference WHEN 'c' THEN -3 ELSE 3 - amount END")
	f.night(3)
	f.expect(open, "a amount, b amount, c amount")
}

func TestLookingBackOverUnchangedDaysStoresNothing(t *testing.T) {
	f := setUp(t, "")
	f.book(charge("a", 1, 1), charge("unpaid", 1, 1))
	f.file("1", charge("a", 1, 1))
	f.night(1)
	f.file("1", charge("a", 1, 1)) // It is saved again as it was.
	f.night(2)
	f.Expect("SELECT (SELECT max(id) FROM nightjar.chunks), (SELECT max(id) FROM nightjar.unmatched)", "2 1")
}

func TestLatePartsCorrectionsAndReissuesShow(t *testing.T) {
	f := setUp(t, "")
	f.book(charge("a", 10, 1), charge("b", 20, 1))
	f.file("1_9", charge("a", 100, 1))
	f.night(1)
	f.expect(open, "a amount, b missing_provider")

	f.file("1_10", charge("a", 10, 1), charge("b", 200, 1), charge("c", -500, 1).as("dispute"))
	f.file("20", charge("b", 20, 1))
	f.night(20)
	f.expect(open, "c missing_internal")
	f.Expect(providerRecord, "a 10.00; b 20.00; c 500.00")

	// A stray copy of the first part is no new word, and a file that has gone keeps its records.
	f.file("21", charge("a", 100, 1))
	f.Must(os.Remove(f.path("1_10")))
	f.night(21)
	f.Expect(providerRecord, "a 10.00; b 20.00; c 500.00")

	// The correction is withdrawn by a file of the same size and modification time.
	f.file("20", charge("x", 20, 1))
	f.night(22)
	f.expect(open, "b amount, c missing_internal, x missing_internal")
}

func TestNoDayAfterARunsOwnAndNoDayWithoutARunIsRead(t *testing.T) {
	f := setUp(t, "")
	f.night(5)
	f.book(charge("later", 1, 5), charge("unopened", 1, 3))
	f.file("5_2", charge("later file", 1, 5))
	f.file("3", charge("unopened file", 1, 3))
	f.night(4)
	f.expect(open, "")
	f.night(6)
	f.expect(open, "later file missing_internal, later missing_provider")
}

func TestSharedIDsSplitsAndDoubleBookings(t *testing.T) {
	f := setUp(t, "")
	refund := charge("refund", -10, 1).as("refund")
	f.book(charge("split", 100, 1), charge("refund", 10, 1).as("refund"), charge("booked", 5, 1), charge("paid", 7, 1))
	f.file("1", charge("split", 70, 1), charge("split", 30, 1).withID("rest"), refund, refund,
		charge("booked", 5, 1), charge("paid", 7, 1))
	f.night(1)
	f.expect(open, "refund duplicate")
	f.book(charge("booked", 5, 30))
	f.file("30", charge("paid", 7, 30).withID("again"))
	f.night(30)
	f.expect(open, "booked duplicate, paid duplicate, refund duplicate")
}

func TestAResolutionCoversOnlyTheRecordsThatItWasAbout(t *testing.T) {
	f := setUp(t, "")
	f.book(charge("unpaid", 10, 1), charge("mended", 11, 1), charge("worse", 11, 1), charge("stays", 11, 1),
		charge("twice", 5, 1), charge("twice", 5, 1))
	f.file("1", charge("mended", 10, 1), charge("worse", 10, 1), charge("stays", 10, 1), charge("twice", 5, 1))
	f.night(1)
	for _, reference := range []string{"unpaid", "mended", "worse", "stays", "twice"} {
		f.resolve(reference)
	}
	f.Exec(`UPDATE ledger SET amount = 10 WHERE reference = 'mended';
		UPDATE ledger SET amount = 12 WHERE reference = 'worse';
		DELETE FROM ledger WHERE ctid = (SELECT max(ctid) FROM ledger WHERE reference = 'twice')`)
	f.file("2", charge("unpaid", 10, 2))
	f.night(2)
	for range 2 {
		f.expect(open, "unpaid missing_internal, worse amount")
		f.expect(resolved, "mended amount, stays amount, twice duplicate, unpaid missing_provider, worse amount")
		f.again(1)
	}
}

func TestBeyondLookbackOnlyAgainDropsAMatchedRecord(t *testing.T) {
	f := setUp(t, `lookback = "1d"`)
	f.book(charge("archived", 1, 1), charge("edited", 1, 1), charge("test", 1, 1), charge("quiet", 1, 2))
	f.file("1", charge("archived", 1, 1), charge("edited", 1, 1), charge("late", 1, 1))
	f.file("2", charge("quiet", 1, 2))
	f.Must(f.launch(1, 2, false))
	f.Exec("DELETE FROM ledger WHERE reference <> 'edited'; UPDATE ledger SET amount = 2")
	f.book(charge("late", 1, 1))
	for day := 4; day <= 5; day++ {
		f.night(day)
		f.expect(open, "edited amount")
		f.Exec("UPDATE ledger SET amount = 3 WHERE reference = 'edited'")
	}
	f.Exec("UPDATE ledger SET amount = 1")
	f.night(6)
	f.expectGaps(1, 2, "1|0 records new, 1 vanished|--again", "2|1 vanished|--again")
	f.same("vanished", fmt.Sprint(f.evidence(1, 2).Vanished), "[{archived} {quiet}]")
	f.Must(f.launch(1, 2, true))
	f.expect(open, "archived missing_internal, quiet missing_internal")
	f.expectGaps(1, 2)
}

func TestPaymentsOfDaysWithoutAFileWaitForTheNext(t *testing.T) {
	f := setUp(t, `provider.days = "mon-fri"`)
	f.book(charge("thursday", 1, 4), charge("friday night", 1, 5), charge("saturday", 1, 6), charge("unpaid", 1, 7))
	for day := 4; day <= 7; day++ {
		f.night(day)
	}
	f.expect(open, "thursday missing_provider")
	f.expectGaps(4, 7, "6|has not been read yet|pay", "7|has not been read yet|pay")
	if err := f.launch(8, 8, false); !failure.Is(err, failure.Wait) {
		t.Fatalf("a Monday without its file gives %v", err)
	}
	f.night(9)
	f.expect(open, "thursday missing_provider")
	f.file("8", charge("friday night", 1, 6), charge("saturday", 1, 6))
	f.night(8)
	f.expect(open, "thursday missing_provider, unpaid missing_provider")
	f.expectGaps(4, 9)
}

func TestACancelledDayKeepsItsLedgerOnlyIfItHasNoFile(t *testing.T) {
	f := setUp(t, "")
	f.book(charge("holiday", 1, 1), charge("unpaid", 1, 1), charge("in the bad file", 1, 3))
	f.file("2", charge("holiday", 1, 1))
	f.file("3", charge("in the bad file", 1, 3).as("unheard_of"))
	if f.launch(1, 3, false) == nil {
		t.Fatal("a missing file and a bad one give no error")
	}
	f.expectGaps(1, 4, "1|has not ended|2025-12-01", "3|held|resume pay:2025-12-03:shop", "4|not been read|2025-12-04")
	f.cancel(1)
	f.cancel(3)
	f.night(4)
	f.expect(open, "unpaid missing_provider")
	f.expectGaps(1, 4, "1|cancelled|--again", "3|cancelled|--again")
}

func TestACancelWorksWhenTheLedgerDoesNot(t *testing.T) {
	f := setUp(t, "")
	f.book(charge("", 1, 1))
	if f.launch(1, 2, false) == nil {
		t.Fatal("missing files give no error")
	}
	f.cancel(1)
	f.Exec("DROP TABLE ledger")
	f.cancel(2)
	f.Expect("SELECT state, (SELECT count(*) FROM nightjar.sources) FROM nightjar.runs", "cancelled 0; cancelled 0")
}

func TestBatchesAreReadOnceAndNothingIsMissingBeforeTheyHavePassed(t *testing.T) {
	f := setUp(t, batches)
	f.book(charge("a", 1, 1), charge("unpaid", 1, 2), charge("b", 1, 3), charge("c", 1, 5))
	f.night(1)
	f.night(2)
	f.expect(waiting, "a missing_provider, unpaid missing_provider")

	// The batch runs ahead of the ledger, and has not passed the second by its grace.
	f.file("export", charge("a", 1, 1), charge("b", 1, 3), charge("unknown", 1, 4))
	f.night(3)
	f.expect(open, "")
	f.expectGaps(1, 2, "2|has not been read yet|pay")
	f.night(4)
	f.expect(open, "unknown missing_internal")
	f.same("its date", string(f.differences(open)[0].Date), string(december(4)))

	f.Must(os.Rename(f.path("export"), f.path("kept")))
	f.file("export", charge("c", 1, 5))
	f.expectGaps(1, 1, "1|export.csv is new or has changed|--again")
	f.night(5)
	f.expect(open, "unknown missing_internal, unpaid missing_provider")
	f.Expect("SELECT count(*) FROM nightjar.sources WHERE batch", "2")

	f.configure(batches + `provider.amounts = "minor"`)
	f.again(5)
	f.Expect(providerRecord, "a 1.00; b 1.00; c 0.01; unknown 1.00")
}

func TestBatchesThatStopComingAreNoticed(t *testing.T) {
	for settings, firstSilent := range map[string]int{"": 12, `provider.days = "mon-fri"`: 6} {
		t.Run(settings, func(t *testing.T) {
			f := setUp(t, batches+settings)
			f.file("first", charge("a", 1, 3))
			silent := func(day int) bool {
				f.night(day)
				return reconcile.Kind{}.Summarize(f.run(day)).Missing != ""
			}
			if silent(3) || silent(firstSilent-1) || !silent(firstSilent) {
				t.Fatalf("the silence is not first noticed on day %d", firstSilent)
			}
			f.file("second")
			if silent(firstSilent + 1) {
				t.Fatal("an empty batch does not end the silence")
			}
		})
	}
}

func TestAPrunedDayIsFrozenAndItsUnmatchedRecordsStillMatch(t *testing.T) {
	f := setUp(t, "")
	f.book(charge("fine", 1, 1), charge("late", 1, 1), charge("twice", 1, 1), charge("twice", 1, 1))
	f.file("1", charge("fine", 1, 1), charge("twice", 1, 1))
	f.night(1)
	f.Must(reconcile.PruneRecords(t.Context(), f.Pool, f.run(1).ID))
	f.Expect("SELECT count(*) FROM nightjar.records", "0")
	f.Exec("DELETE FROM ledger WHERE reference = 'fine'")
	f.file("2", charge("late", 1, 2))
	f.night(2)
	f.expect(open, "twice duplicate")
	f.expectGaps(1, 2, "1|pruned|--again")
	f.same("files", fmt.Sprint(len(f.evidence(1, 1).Files[0].SHA256)), "64")

	f.file("2")
	f.night(3)
	f.expect(open, "late missing_provider, twice duplicate")
	f.again(1)
	f.expect(open, "fine missing_internal, late missing_provider, twice duplicate")
	f.expectGaps(1, 3)
}

func TestAHeldRunDoesNotPutBackAnOlderReading(t *testing.T) {
	f := setUp(t, "")
	f.file("1", charge("a", 3, 1))
	f.night(1)
	f.book(charge("a", 2, 1))
	f.file("2", charge("b", 1, 2).as("unheard_of"))
	if err := f.launch(2, 2, false); err == nil || !strings.Contains(err.Error(), `"unheard_of" is not known`) {
		t.Fatalf("an unknown kind gives %v", err)
	}
	f.Exec("UPDATE ledger SET amount = 3")
	f.night(3)
	f.file("2")
	f.Must(run.RetryPages(t.Context(), f.Pool, f.run(2), 0, run.Signature{}))
	f.night(2)
	f.expect(open, "")
}

func TestTheBridgeNamesEveryStep(t *testing.T) {
	f := setUp(t, "")
	f.book(charge("fine", 100, 2), charge("early", 7, 1), charge("slow", 11, 2), charge("short", 50, 2),
		charge("cash", 13, 2), charge("back", 20, 2).as("refund"), charge("undone", 5, 1).as("refund"),
		charge("undone", -5, 2).as("refund"))
	f.file("1", charge("undone", -5, 1).as("refund"))
	f.file("2", charge("fine", 100, 2), charge("early", 7, 2), charge("short", 49, 2),
		charge("lost", -30, 2).as("dispute"),
		charge("back", -20, 2).as("refund"), charge("undone", 5, 2).as("refund"), charge("out", -90, 2).as("payout"))
	f.file("3", charge("slow", 11, 3))
	f.Must(f.launch(1, 3, false))
	f.resolve("cash")
	p := f.evidence(2, 2)
	f.same("bridge", fmt.Sprint(p.Bridge), "[{EUR the ledger's total 159.00} {EUR open: missing_internal -30.00} "+
		"{EUR open: amount -1.00} {EUR resolved -13.00} {EUR matched, and the ledger has it in another period 7.00} "+
		"{EUR matched, and the provider has it in another period -11.00} {EUR the provider's total 111.00}]")
	f.same("totals", fmt.Sprint(p.Totals), "[{provider EUR charge 156.00 3} {provider EUR dispute -30.00 1} "+
		"{provider EUR payout -90.00 1} {provider EUR refund -15.00 2} {internal EUR charge 174.00 4} "+
		"{internal EUR refund -15.00 2}]")
	f.same("resolutions", fmt.Sprint(p.Resolutions), "[{cash known false}]")
	f.expectGaps(2, 2)
}
