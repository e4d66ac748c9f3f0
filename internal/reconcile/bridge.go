package reconcile

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/nightjar-run/nightjar/internal/reconcile/money"
	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
)

// step is one line of a bridge.
type step string

const (
	stepLedger   step = "the ledger's total"
	stepWaiting  step = "waiting for a partner"
	stepResolved step = "resolved"
	stepBooked   step = "matched, and the ledger has it in another period"
	stepSettled  step = "matched, and the provider has it in another period"
	stepOther    step = "matched with a record that is pruned or signed the other way"
	stepProvider step = "the provider's total"
)

func stepOpen(t Type) step { return "open: " + step(t) }

var stepOrder = []step{
	stepLedger, stepOpen(MissingInternal), stepOpen(MissingProvider), stepOpen(Duplicate), stepOpen(Amount),
	stepOpen(Currency), stepWaiting, stepResolved, stepBooked, stepSettled, stepOther, stepProvider,
}

// tally is some records and their sum, in which money that comes in is positive.
type tally struct {
	records int64
	amount  money.Amount
}

type line[Name cmp.Ordered] struct {
	currency money.Currency
	name     Name
}

// tallies has a tally for each currency and name.
type tallies[Name cmp.Ordered] map[line[Name]]tally

func (t tallies[Name]) add(currency money.Currency, name Name, records int64, amount money.Amount) {
	old := t[line[Name]{currency, name}]
	t[line[Name]{currency, name}] = tally{old.records + records, old.amount + amount}
}

// sorted returns the lines by currency, and then in the order that compare gives their names.
func (t tallies[Name]) sorted(compare func(a, b Name) int) []line[Name] {
	return slices.SortedFunc(maps.Keys(t), func(a, b line[Name]) int {
		return cmp.Or(cmp.Compare(a.currency, b.currency), compare(a.name, b.name))
	})
}

// bridge explains how the ledger's total for a period becomes the provider's. Every step is a sum of records, so none
// is there merely to make it add up. Frozen days have no part in it.
type bridge struct {
	start, end time.Time
	steps      tallies[step]
	ledger     tallies[provider.Kind]
}

func newBridge(start, end time.Time) bridge {
	return bridge{start, end, tallies[step]{}, tallies[provider.Kind]{}}
}

// addToBridge has the database sum an account's records, and reads only the groups that need explaining.
func (a *audit) addToBridge(ctx context.Context, account string, stored sources) error {
	w := weighing{
		tx: a.tx, job: a.spec.Name, account: account, start: &a.start, end: &a.end,
		plus: stored.where(source.isLive, source.isProvider), minus: stored.where(source.isLive, source.isLedger),
	}
	for s, of := range map[side]sources{providerSide: w.plus, internalSide: w.minus} {
		sums, err := queries(a.tx).chargedSums(ctx, chargedSumsParams{Sources: of.ids(), Start: a.start, Finish: a.end})
		if err != nil {
			return err
		}
		for _, sum := range sums {
			a.bridge.addSum(
				s, provider.Kind(sum.Kind), money.Currency(sum.Currency), sum.Records, money.Amount(sum.Amount),
			)
		}
	}
	hashes, err := w.unsettled(ctx)
	if err != nil {
		return err
	}
	reader := groupReader{tx: a.tx, job: a.spec.Name, account: account, sources: stored}
	return reader.read(ctx, hashes, func(g *group) { a.bridge.explain(g.judge(), a.now) }, func() error { return nil })
}

// addSum adds stored amounts to a side's total. How the ledger signs a kind other than charge shows only within each
// group, so explain adds those.
func (b bridge) addSum(s side, kind provider.Kind, currency money.Currency, records int64, amount money.Amount) {
	if s == providerSide {
		b.steps.add(currency, stepProvider, records, amount*kind.Direction())
	} else if kind == provider.Charge {
		b.addToLedger(kind, currency, records, amount)
	}
}

func (b bridge) addToLedger(kind provider.Kind, currency money.Currency, records int64, amount money.Amount) {
	b.steps.add(currency, stepLedger, records, amount)
	b.ledger.add(currency, kind, records, amount)
}

func (b bridge) has(r *record) bool {
	return !r.source.isFrozen() && !r.at.Before(b.start) && r.at.Before(b.end)
}

// explain adds what a group contributes to the difference between the two totals.
func (b bridge) explain(v verdict, now time.Time) {
	flow := v.flows()
	// excess is what a record adds to the provider's total less the ledger's.
	excess := func(r *record) money.Amount {
		if r.side == providerSide {
			return flow(r)
		}
		return -flow(r)
	}
	addEach := func(s step, records []*record) {
		for _, r := range records {
			if b.has(r) {
				b.steps.add(r.currency, s, 1, excess(r))
			}
		}
	}
	for _, r := range v.records {
		if b.has(r) && r.side == internalSide && v.kind != provider.Charge {
			b.addToLedger(v.kind, r.currency, 1, flow(r))
		}
	}
	addEach(stepResolved, v.resolved)
	for _, f := range v.findings {
		if row := f.records[0].row; row != nil && !row.ListedAt.IsZero() && !row.ListedAt.After(now) {
			addEach(stepOpen(f.typ), f.records)
		} else {
			addEach(stepWaiting, f.records)
		}
	}
	for currency, s := range byCurrency(v.matched) {
		b.explainMatched(v.kind, currency, slices.Concat(s.provider, s.internal), excess)
	}
}

// explainMatched adds the matched records of one currency whose partners lie outside the period.
func (b bridge) explainMatched(
	kind provider.Kind, currency money.Currency, matched []*record, excess func(*record) money.Amount,
) {
	var records int64
	var inside, outside money.Amount
	for _, r := range matched {
		if b.has(r) {
			records++
			inside += excess(r)
		} else {
			outside -= excess(r)
		}
	}
	switch {
	case inside == 0:
	case inside != outside:
		b.steps.add(currency, stepOther, records, inside)
	case outside*kind.Direction() > 0:
		b.steps.add(currency, stepBooked, records, outside)
	default:
		b.steps.add(currency, stepSettled, records, outside)
	}
}

// flows returns the money that each of the group's records brings in. The ledger's records of a currency are summed
// with their signs, and that sum moves the way that their kind does. If they cancel out, the first one does.
func (g *group) flows() func(*record) money.Amount {
	signs := map[money.Currency]money.Amount{}
	for currency, s := range byCurrency(g.records) {
		if len(s.internal) > 0 {
			signs[currency] = cmp.Or(sum(s.internal), s.internal[0].amount).Sign()
		}
	}
	return func(r *record) money.Amount {
		if r.side == internalSide && g.kind != provider.Charge {
			return r.amount * signs[r.currency] * g.kind.Direction()
		}
		return r.amount * g.kind.Direction()
	}
}

type bridgeLine struct {
	Currency money.Currency `json:"currency"`
	Step     step           `json:"step"`
	Records  int64          `json:"records"`
	Amount   string         `json:"amount"`
}

// lines returns each currency's bridge, which starts and ends with a total even if that is nothing.
func (b bridge) lines() (lines []bridgeLine) {
	for _, l := range slices.Collect(maps.Keys(b.steps)) {
		b.steps.add(l.currency, stepLedger, 0, 0)
		b.steps.add(l.currency, stepProvider, 0, 0)
	}
	inOrder := func(x, y step) int { return slices.Index(stepOrder, x) - slices.Index(stepOrder, y) }
	for _, l := range b.steps.sorted(inOrder) {
		lines = append(lines, bridgeLine{l.currency, l.name, b.steps[l].records, b.steps[l].amount.In(l.currency)})
	}
	return lines
}

func (b bridge) ledgerTotals() (lines []totalLine) {
	for _, l := range b.ledger.sorted(cmp.Compare) {
		t := b.ledger[l]
		gross := t.amount.In(l.currency)
		noFees := money.Amount(0).In(l.currency)
		lines = append(
			lines, totalLine{internalSide, string(l.currency), string(l.name), t.records, gross, noFees, gross},
		)
	}
	return lines
}
