package provider

import (
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/reconcile/money"
)

type balanceTransaction struct {
	ID           string       `json:"id"`
	Created      int64        `json:"created"`
	Amount       int64        `json:"amount"`
	Fee          int64        `json:"fee"`
	Currency     string       `json:"currency"`
	ExchangeRate float64      `json:"exchange_rate"`
	Type         string       `json:"type"`
	Category     string       `json:"reporting_category"`
	Source       stripeObject `json:"source"`
}

// stripeObject is a field that Stripe gives as null, as an id or expanded.
type stripeObject struct {
	ID            string            `json:"id"`
	Amount        *int64            `json:"amount"`
	Captured      int64             `json:"amount_captured"`
	Currency      string            `json:"currency"`
	PaymentIntent *stripeObject     `json:"payment_intent"`
	Charge        *stripeObject     `json:"charge"`
	Metadata      map[string]string `json:"metadata"`
}

func (o *stripeObject) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &o.ID)
	}
	type expanded stripeObject
	return json.Unmarshal(data, (*expanded)(o))
}

// record takes the choice of reference from the config.
func (t balanceTransaction) record(reference string) (r Record, err error) {
	r = Record{ID: t.ID, Kind: ParseKind(cmp.Or(t.Category, t.Type)), At: time.Unix(t.Created, 0)}
	r.Reference = t.Source.reference(reference)
	r.Settled, r.Gross, err = stripeMoney(t.Amount, t.Currency)
	if err != nil {
		return r, err
	}
	_, r.Fee, err = stripeMoney(t.Fee, t.Currency)
	if err != nil {
		return r, err
	}
	r.Currency, r.Amount = r.Settled, r.Gross
	// The balance is in the settlement currency; only the source says what the customer was charged.
	converted := t.Source.Amount != nil && !strings.EqualFold(t.Source.Currency, t.Currency)
	if r.Kind.Compared() && converted {
		r.Currency, r.Amount, err = stripeMoney(t.charged(), t.Source.Currency)
		if err != nil {
			return r, err
		}
		r.Amount = r.Amount.Abs() * r.Gross.Sign()
	}
	if r.ID == "" {
		return r, errors.New("it has no id")
	}
	return r, r.check()
}

// charged returns what the transaction stands for in its source's currency. After a partial capture that is the
// captured amount. A capture made with an API version before 2025-03-31 is the exception: Stripe books the whole
// authorization, and then a partial_capture_reversal. The rate only tells the two apart.
func (t balanceTransaction) charged() int64 {
	authorized := *t.Source.Amount
	if t.Source.Captured == 0 {
		return authorized
	}
	if bookedWhole := math.Abs(float64(authorized)*t.ExchangeRate-float64(t.Amount)) < 1; bookedWhole {
		return authorized
	}
	return t.Source.Captured
}

// reference returns the chosen reference. A record that lacks it goes by its source's id, and so shows up as a
// difference.
func (o stripeObject) reference(choice string) string {
	if key, ok := strings.CutPrefix(choice, "metadata."); ok {
		// A refund or a dispute does not inherit its charge's metadata.
		charge := cmp.Or(o.Charge, new(stripeObject))
		return cmp.Or(strings.TrimSpace(o.Metadata[key]), strings.TrimSpace(charge.Metadata[key]), o.ID)
	}
	if choice == "payment_intent" && o.PaymentIntent != nil {
		return cmp.Or(o.PaymentIntent.ID, o.ID)
	}
	return o.ID
}

// stripeDigits lists where Stripe's exponents depart from ISO 4217.
var stripeDigits = map[money.Currency]int{"ISK": 2, "UGX": 2, "MGA": 0}

func stripeMoney(n int64, text string) (money.Currency, money.Amount, error) {
	code, digits, err := money.ParseCurrency(text)
	if err != nil {
		return "", 0, err
	}
	if own, ok := stripeDigits[code]; ok {
		digits = own
	}
	amount, err := money.FromMinor(n, digits)
	return code, amount, err
}
