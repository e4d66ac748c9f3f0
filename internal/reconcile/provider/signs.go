package provider

import "github.com/nightjar-run/nightjar/internal/reconcile/money"

// signs finds out how a file or a page signs its amounts, from their sums. The zero value turns nothing.
type signs struct {
	sums       map[Kind]money.Amount
	chargeFees money.Amount
	// hasMinus says that money which goes out is written as negative somewhere.
	hasMinus bool
}

func (s *signs) note(r Record) {
	if s.sums == nil {
		s.sums = map[Kind]money.Amount{}
	}
	s.sums[r.Kind] += r.Amount
	if r.Kind == Charge {
		s.chargeFees += r.Fee
	} else if r.Amount < 0 {
		s.hasMinus = true
	}
}

// turns reports whether the kind's amounts are written against the way in which its money moves. A charge always keeps
// its sign, since a negative one takes another back.
func (s *signs) turns(k Kind) bool {
	direction := k.Direction()
	if (k == fee || k == payout) && !s.hasMinus { // Among signed amounts, a positive one has been given back.
		direction = -1
	}
	return k != Charge && s.sums[k]*direction < 0
}

// turnAmounts makes money that goes out negative.
func (s *signs) turnAmounts(r *Record) {
	if s.turns(r.Kind) {
		r.Amount = -r.Amount
		r.Gross = -r.Gross
	}
}

// turnFee makes a fee that was charged positive. The sign that fees have on charges is the one that means charged.
func (s *signs) turnFee(r *Record) { r.Fee *= s.chargeFees.Sign() }
