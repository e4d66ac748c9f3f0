package provider

import (
	"cmp"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/nightjar-run/nightjar/internal/reconcile/money"
)

// Kind is what a record is, in the words of Stripe's reporting categories.
type Kind string

// ComparedKinds names the kinds that are compared, for messages.
const ComparedKinds = "charge, refund, dispute, charge_failure, refund_failure, dispute_reversal " +
	"and partial_capture_reversal"

// Compared is the same kinds as a list.
var Compared = []Kind{
	Charge, Refund, "dispute", "charge_failure", "refund_failure", "dispute_reversal", "partial_capture_reversal",
}

// ParseKind reads a kind in any case, with blanks or underscores.
func ParseKind(text string) Kind {
	return Kind(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(text)), " ", "_"))
}

// The kinds that have a rule of their own.
const (
	Charge Kind = "charge"
	Refund Kind = "refund"
	fee    Kind = "fee"
	payout Kind = "payout"
)

// Direction is 1 for a compared kind that brings money in, -1 for one that takes it out, and 0 for any other kind.
func (k Kind) Direction() money.Amount {
	switch k {
	case Charge, "refund_failure", "dispute_reversal":
		return 1
	case Refund, "dispute", "charge_failure", "partial_capture_reversal":
		return -1
	}
	return 0
}

// Compared reports whether records of this kind move a customer's money, and so are matched. Any other is only
// totalled.
func (k Kind) Compared() bool { return k.Direction() != 0 }

// Record is one movement of money, in the provider's books or in the application's.
type Record struct {
	// ID is the provider's own, by which a record that is read twice is known.
	ID        string
	Kind      Kind
	Reference string
	// Currency and Amount are what the customer was charged. In a provider's record, money that comes in is positive.
	Currency money.Currency
	Amount   money.Amount
	At       time.Time
	// Settled, Gross and Fee are what moved in the provider's balance. A fee that was charged is positive.
	Settled    money.Currency
	Gross, Fee money.Amount
}

const maxText = 500

var errText = errors.New("an id, kind or reference is over 500 bytes or is not UTF-8 text")

func checkText(text string) error {
	if len(text) > maxText || !utf8.ValidString(text) || strings.IndexByte(text, 0) >= 0 {
		return errText
	}
	return nil
}

func (r *Record) check() error {
	return cmp.Or(checkText(r.ID), checkText(string(r.Kind)), checkText(r.Reference))
}

// ReadMoney sets the record's currency and amount from a plain number in the given units, and checks the record.
func (r *Record) ReadMoney(amount, code string, units money.Units) error {
	currency, digits, err := money.ParseCurrency(code)
	if err != nil {
		return err
	}
	r.Amount, err = money.ParsePlain(amount, units, digits)
	if err != nil {
		return err
	}
	r.Currency = currency
	r.Settled = currency
	r.Gross = r.Amount
	return r.check()
}
