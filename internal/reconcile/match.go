package reconcile

import (
	"maps"
	"slices"
	"time"

	"github.com/nightjar-run/nightjar/internal/reconcile/money"
	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
)

// record is one side's record within its group.
type record struct {
	source   *source
	side     side
	currency money.Currency
	amount   money.Amount
	at       time.Time
	// position counts the equal records of its side, from 1.
	position int
	// row is the stored row that stands for it, if it is or was unmatched.
	row *unmatched
}

// finding is one difference. Its provider's records come first.
type finding struct {
	typ     Type
	records []*record
}

// size is what two amounts of a kind are compared by. Systems differ on the sign of money that is taken back.
func size(kind provider.Kind, amount money.Amount) money.Amount {
	if kind == provider.Charge {
		return amount
	}
	return amount.Abs()
}

func sum(records []*record) (total money.Amount) {
	for _, r := range records {
		total += r.amount
	}
	return total
}

// sides is one currency's records, or what is left of them.
type sides struct {
	provider, internal []*record
	// paired has the amounts that have paired off.
	paired map[money.Amount]bool
}

func byCurrency(records []*record) map[money.Currency]sides {
	all := map[money.Currency]sides{}
	for _, r := range records {
		s := all[r.currency]
		if r.side == providerSide {
			s.provider = append(s.provider, r)
		} else {
			s.internal = append(s.internal, r)
		}
		all[r.currency] = s
	}
	return all
}

// match returns the differences among the records of one kind and reference. Equal records must be oldest first.
func match(kind provider.Kind, records []*record) (findings []finding) {
	var onlyProvider, onlyInternal []sides
	currencies := byCurrency(records)
	for _, currency := range slices.Sorted(maps.Keys(currencies)) {
		switch left := currencies[currency].leftOver(kind); {
		case len(left.provider) > 0 && len(left.internal) > 0:
			findings = append(findings, finding{Amount, slices.Concat(left.provider, left.internal)})
		case len(left.provider) > 0:
			onlyProvider = append(onlyProvider, left)
		case len(left.internal) > 0:
			onlyInternal = append(onlyInternal, left)
		}
	}
	both := min(len(onlyProvider), len(onlyInternal))
	for i := range both {
		findings = append(
			findings, finding{Currency, slices.Concat(onlyProvider[i].provider, onlyInternal[i].internal)},
		)
	}
	for _, left := range slices.Concat(onlyProvider[both:], onlyInternal[both:]) {
		findings = append(findings, left.oneSided(kind)...)
	}
	return findings
}

// leftOver returns nothing if the sums are equal. Otherwise equal amounts pair off, oldest first.
func (s sides) leftOver(kind provider.Kind) (left sides) {
	if size(kind, sum(s.provider)) == size(kind, sum(s.internal)) {
		return left
	}
	left.paired = map[money.Amount]bool{}
	unpaired := func(own, other []*record) (rest []*record) {
		partners := map[money.Amount]int{}
		for _, r := range other {
			partners[size(kind, r.amount)]++
		}
		for _, r := range own {
			if amount := size(kind, r.amount); partners[amount] > 0 {
				partners[amount]--
				left.paired[amount] = true
			} else {
				rest = append(rest, r)
			}
		}
		return rest
	}
	left.provider = unpaired(s.provider, s.internal)
	left.internal = unpaired(s.internal, s.provider)
	return left
}

// oneSided makes a difference of each record that is left over on the only side that has any.
func (s sides) oneSided(kind provider.Kind) (findings []finding) {
	for _, r := range slices.Concat(s.provider, s.internal) {
		// The record that a frozen duplicate repeats is no longer at hand.
		wasDuplicate := r.row != nil && r.row.Type == Duplicate
		typ := MissingProvider
		if s.paired[size(kind, r.amount)] || wasDuplicate {
			typ = Duplicate
		} else if r.side == providerSide {
			typ = MissingInternal
		}
		findings = append(findings, finding{typ, []*record{r}})
	}
	return findings
}
