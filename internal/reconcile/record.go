package reconcile

import (
	"errors"
	"strings"
	"time"
	"unicode/utf8"
)

type side string

const (
	providerSide side = "provider"
	internalSide side = "internal"
)

// kind is what a record is, in the words of Stripe's reporting categories.
type kind string

// compared lists the kinds that move a customer's money, and so are matched; any other is only totalled. Those marked
// true take money back, and are compared without their sign, on which systems differ.
var compared = map[kind]bool{
	"charge": false, "refund": true, "dispute": true,
	"charge_failure": true, "refund_failure": true, "dispute_reversal": true, "partial_capture_reversal": true,
}

const comparedKinds = "charge, refund, dispute, charge_failure, refund_failure, dispute_reversal and partial_capture_reversal"

func parseKind(text string) kind {
	return kind(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(text)), " ", "_"))
}

func (k kind) compared() bool {
	_, ok := compared[k]
	return ok
}

// record is one movement of money, on either side.
type record struct {
	// id is the provider's own, by which a record that is read twice is known.
	id        string
	kind      kind
	reference string
	// currency and amount are what the customer was charged.
	currency Currency
	amount   Amount
	at       time.Time
	// settled, gross and fee are what moved in the provider's balance.
	settled    Currency
	gross, fee Amount
}

const maxText = 500

var errText = errors.New("an id, kind or reference is over 500 bytes or is not UTF-8 text")

func (r *record) check() error {
	for _, text := range []string{r.id, string(r.kind), r.reference} {
		if len(text) > maxText || !utf8.ValidString(text) || strings.IndexByte(text, 0) >= 0 {
			return errText
		}
	}
	return nil
}
