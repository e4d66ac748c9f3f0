package reconcile_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nightjar-run/nightjar/internal/reconcile"
)

var histories = flag.Uint64("histories", 24, "how many random histories to play")

const nights = 6

// history is the truth as it changes from night to night. Odd seeds have batches, which are never reissued.
type history struct {
	*fixture
	*rand.Rand
	batches bool
	ledger  []payment
	files   map[string][]payment
	today   int
	ids     int
}

func TestAnyHistoryEndsAsAFreshReadingOfItsFinalData(t *testing.T) {
	for seed := range *histories {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			h := &history{Rand: rand.New(rand.NewPCG(seed, 1)), batches: seed%2 == 1, files: map[string][]payment{}}
			settings := ""
			if h.batches {
				settings = batches
			}
			h.fixture = setUp(t, settings)
			for h.today = 1; h.today <= nights; h.today++ {
				h.playNight()
				h.checkDifferences()
			}
			h.today = nights
			h.checkEvidence(1, nights)
			h.checkEvidence(2, 4)
		})
	}
}

func (h *history) playNight() {
	before := maps.Clone(h.files)
	if !h.batches {
		h.files[fmt.Sprint(h.today)] = nil
	}
	events := []func(){
		h.pay, h.pay, h.pay, h.split, h.bookOnly, h.chargeOnly, h.editLedger, h.deleteFromLedger, h.doubleInLedger,
		h.correct, h.repeat, h.reissue,
	}
	for range 12 {
		pick(h, events)()
	}
	for name, rows := range h.files {
		if old, existed := before[name]; !existed || !slices.Equal(old, rows) {
			h.file(name, rows...)
		}
	}
	h.Exec("TRUNCATE ledger")
	h.Shuffle(len(h.ledger), func(i, j int) { h.ledger[i], h.ledger[j] = h.ledger[j], h.ledger[i] })
	h.book(h.ledger...)
	h.night(h.today)
	if h.IntN(5) == 0 {
		h.again(h.anyDay())
	}
}

func pick[T any](h *history, all []T) T { return all[h.IntN(len(all))] }

// anyDay is today half of the time.
func (h *history) anyDay() int { return min(h.today, 1+h.IntN(2*h.today)) }

// newPayment draws from few references and amounts, so that unrelated payments meet.
func (h *history) newPayment() payment {
	h.ids++
	return payment{
		id: fmt.Sprint("t", h.ids/2), reference: fmt.Sprint("r", h.IntN(16)), amount: 1 + h.IntN(3), day: h.anyDay(),
		kind:     pick(h, []string{"charge", "charge", "refund"}),
		currency: pick(h, []string{"EUR", "EUR", "EUR", "USD"}),
	}
}

// report adds a row to a file of its day or a later one. A batch's name has nothing to do with when it comes.
func (h *history) report(p payment) {
	name := fmt.Sprint(max(p.day, h.anyDay()), pick(h, []string{"", "", "_2", "_3"}))
	if h.batches {
		name = fmt.Sprintf("batch-%d-%d", h.IntN(3), h.today)
	}
	if p.kind == "refund" {
		p.amount = -max(p.amount, -p.amount)
	}
	h.files[name] = append(slices.Clone(h.files[name]), p)
}

func (h *history) pay() {
	p := h.newPayment()
	h.report(p)
	p.day = max(1, p.day-h.IntN(2))
	if p.kind == "refund" && h.IntN(4) == 0 {
		p.amount = -p.amount
	}
	h.ledger = append(h.ledger, p)
}

func (h *history) split() {
	p := h.newPayment()
	h.report(p)
	h.report(p.withID(p.id + "b"))
	p.amount *= 2
	h.ledger = append(h.ledger, p)
}

func (h *history) bookOnly()   { h.ledger = append(h.ledger, h.newPayment()) }
func (h *history) chargeOnly() { h.report(h.newPayment()) }

func (h *history) editLedger() {
	if len(h.ledger) > 0 {
		row := &h.ledger[h.IntN(len(h.ledger))]
		row.amount = 1 + h.IntN(3)
		row.day = pick(h, []int{row.day, h.anyDay()})
	}
}

func (h *history) deleteFromLedger() { h.ledger = h.ledger[min(1, len(h.ledger)):] }

func (h *history) doubleInLedger() {
	if len(h.ledger) > 0 {
		p := pick(h, h.ledger)
		p.day = h.anyDay()
		h.ledger = append(h.ledger, p)
	}
}

func (h *history) correct() {
	if rows := h.truth(); len(rows) > 0 {
		p := pick(h, rows)
		p.amount = 1 + h.IntN(3)
		p.reference = pick(h, []string{p.reference, p.reference, "r0"})
		h.report(p)
	}
}

func (h *history) repeat() {
	if rows := h.truth(); len(rows) > 0 {
		h.report(pick(h, rows))
	}
}

// reissue writes a file again in another order, and without some of its rows.
func (h *history) reissue() {
	if !h.batches {
		name := pick(h, slices.Sorted(maps.Keys(h.files)))
		rows := slices.Clone(h.files[name])
		h.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
		h.files[name] = rows[min(h.IntN(2), len(rows)):]
	}
}

// truth reads all files afresh, and lets each overwrite what the earlier ones said.
func (h *history) truth() (rows []payment) {
	records := map[string]payment{}
	contents := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(h.files)) {
		content := fmt.Sprint(h.files[name])
		equals := map[string]int{}
		for _, p := range h.files[name] {
			identity := fmt.Sprint(p.id, p.kind, p.day)
			equals[identity]++
			if !contents[content] {
				records[fmt.Sprint(identity, "#", equals[identity])] = p
			}
		}
		contents[content] = true
	}
	for _, identity := range slices.Sorted(maps.Keys(records)) {
		rows = append(rows, records[identity])
	}
	return rows
}

// plainMatch is the rule for one kind and reference, written the obvious way. It gives "type provider internal".
func plainMatch(kind string, provider, ledger map[string][]int) (differences []string) {
	total := func(amounts ...int) (sum int) {
		for _, amount := range amounts {
			sum += amount
		}
		if kind != "charge" && sum < 0 {
			return -sum
		}
		return sum
	}
	written := func(currency string, amounts ...int) string {
		return fmt.Sprintf("%d.00 %s", total(amounts...), currency)
	}
	type lonely struct {
		currency string
		amounts  []int
		paired   []int
	}
	var onlyProvider, onlyLedger []lonely
	for _, currency := range []string{"EUR", "USD"} {
		if total(provider[currency]...) == total(ledger[currency]...) {
			continue
		}
		var theirs, paired []int
		ours := slices.Clone(ledger[currency])
		for _, amount := range provider[currency] {
			if at := slices.IndexFunc(ours, func(other int) bool { return total(other) == total(amount) }); at >= 0 {
				ours = slices.Delete(ours, at, at+1)
				paired = append(paired, total(amount))
			} else {
				theirs = append(theirs, amount)
			}
		}
		switch {
		case len(theirs) > 0 && len(ours) > 0:
			differences = append(differences, "amount "+written(currency, theirs...)+" "+written(currency, ours...))
		case len(theirs) > 0:
			onlyProvider = append(onlyProvider, lonely{currency, theirs, paired})
		case len(ours) > 0:
			onlyLedger = append(onlyLedger, lonely{currency, ours, paired})
		}
	}
	if len(onlyProvider) > 0 && len(onlyLedger) > 0 {
		theirs, ours := onlyProvider[0], onlyLedger[0]
		return []string{
			"currency " + written(theirs.currency, theirs.amounts...) + " " + written(ours.currency, ours.amounts...),
		}
	}
	for format, all := range map[string][]lonely{
		"missing_internal %s ": onlyProvider, "missing_provider  %s": onlyLedger,
	} {
		for _, l := range all {
			for _, amount := range l.amounts {
				line := fmt.Sprintf(format, written(l.currency, amount))
				if slices.Contains(l.paired, total(amount)) {
					line = "duplicate" + line[len("missing_internal"):]
				}
				differences = append(differences, line)
			}
		}
	}
	return differences
}

func (h *history) checkDifferences() {
	type key struct{ kind, reference string }
	groups := map[key][2]map[string][]int{}
	for side, rows := range [2][]payment{h.truth(), h.ledger} {
		oldestFirst := func(a, b payment) int { return cmp.Or(a.day-b.day, a.amount-b.amount) }
		for _, p := range slices.SortedFunc(slices.Values(rows), oldestFirst) {
			k := key{p.kind, p.reference}
			if _, known := groups[k]; !known {
				groups[k] = [2]map[string][]int{{}, {}}
			}
			groups[k][side][p.currency] = append(groups[k][side][p.currency], p.amount)
		}
	}
	var got, want []string
	for k, sides := range groups {
		for _, line := range plainMatch(k.kind, sides[0], sides[1]) {
			want = append(want, k.kind+" "+k.reference+" "+line)
		}
	}
	for _, d := range slices.Concat(h.differences(reconcile.Open), h.differences(reconcile.Waiting)) {
		got = append(got, strings.Join([]string{d.Kind, d.Reference, string(d.Type), d.Provider(), d.Internal()}, " "))
	}
	slices.Sort(got)
	slices.Sort(want)
	h.same(fmt.Sprint("the differences after night ", h.today), strings.Join(got, "\n"), strings.Join(want, "\n"))
}

// checkEvidence compares the provider's totals with the truth, and adds up the bridge.
func (h *history) checkEvidence(first, last int) {
	want := map[string]float64{}
	for _, p := range h.truth() {
		if p.day >= first && p.day <= last {
			want[p.currency+" "+p.kind] += float64(p.amount)
		}
	}
	proof := h.evidence(first, last)
	got := map[string]float64{}
	sides := map[string]float64{}
	for _, t := range proof.Totals {
		gross, _ := strconv.ParseFloat(t.Gross, 64)
		sides[t.Side+t.Currency] += gross
		if t.Side == "provider" {
			got[t.Currency+" "+t.Kind] = gross
		}
	}
	h.same("the provider's totals", fmt.Sprint(got), fmt.Sprint(want))
	var sum float64
	for _, line := range proof.Bridge {
		amount, _ := strconv.ParseFloat(line.Amount, 64)
		switch line.Step {
		case "the ledger's total":
			sum = amount
			h.same("the bridge's start", fmt.Sprint(amount), fmt.Sprint(sides["internal"+line.Currency]))
		case "the provider's total":
			h.same("the bridge's end", fmt.Sprint(amount), fmt.Sprint(sides["provider"+line.Currency]))
			h.same("the bridge's sum", fmt.Sprint(sum), fmt.Sprint(amount))
		default:
			sum += amount
		}
	}
	if !h.batches && !proof.Complete {
		h.t.Fatalf("there are gaps: %v", proof.Gaps)
	}
}
