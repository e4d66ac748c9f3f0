// Package money reads and writes amounts exactly. Amounts are integers throughout, and text that would need rounding,
// or could be read in two ways, is an error. No error quotes an amount.
package money

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/bojanz/currency"
)

// Scale is the decimal places in an Amount, the most that any currency has.
const Scale = 4

// Amount is money in ten-thousandths of a currency's major unit, so that sources with different exponents compare.
type Amount int64

// Currency is an upper-case ISO 4217 code.
type Currency string

// Units says what an amount counts.
type Units string

// The units.
const (
	Minor Units = "minor"
	Major Units = "major"
)

// denomination is a currency with its ISO number of decimals.
type denomination struct {
	code   Currency
	digits int
}

// denominations goes by the code in upper and in lower case.
var denominations = func() map[string]denomination {
	all := map[string]denomination{}
	add := func(code string, digits int) {
		d := denomination{Currency(code), digits}
		all[code] = d
		all[strings.ToLower(code)] = d
	}
	// The ISO list has dropped these, and recent payments still have them.
	for _, code := range []string{"ANG", "BGN", "HRK", "SLL", "STD", "ZWL"} {
		add(code, 2)
	}
	for _, code := range currency.GetCurrencyCodes() {
		digits, _ := currency.GetDigits(code)
		add(code, int(digits))
	}
	return all
}()

// ParseCurrency returns the code and its ISO number of decimals.
func ParseCurrency(text string) (Currency, int, error) {
	d, ok := denominations[text]
	if !ok {
		d, ok = denominations[strings.ToUpper(strings.TrimSpace(text))]
	}
	if !ok {
		return "", 0, errors.New("not an ISO 4217 currency code")
	}
	return d.code, d.digits, nil
}

var (
	errAmount    = errors.New("not an amount")
	errPrecision = errors.New("the amount has more decimals than its currency, and nothing is rounded")
	errSymbol    = errors.New("the letters or the symbol beside the amount do not stand for its currency")
	errTooLarge  = errors.New("the amount is too large")
	errAmbiguous = errors.New(`the amount's point or comma could be read two ways; set provider.decimal to "." or ","`)
)

var powers = [Scale + 1]Amount{1, 10, 100, 1000, 10_000}

// FromMinor converts a count of units that have so many decimals.
func FromMinor(n int64, digits int) (Amount, error) {
	factor := powers[Scale-digits]
	if limit := int64(math.MaxInt64 / factor); n > limit || n < -limit {
		return 0, errTooLarge
	}
	return Amount(n) * factor, nil
}

// ParsePlain reads a number such as -12.5 in the given units, for a currency with so many decimals.
func ParsePlain(text string, units Units, digits int) (Amount, error) {
	unsigned, negative := strings.CutPrefix(text, "-")
	whole, fraction, _ := strings.Cut(unsigned, ".")
	return fromDigits(negative, whole, fraction, units, digits)
}

// fromDigits converts what stands before and after a decimal mark.
func fromDigits(negative bool, whole, fraction string, units Units, digits int) (Amount, error) {
	if whole == "" && fraction == "" || !allDigits(whole) || !allDigits(fraction) {
		return 0, errAmount
	}
	places := digits
	if units == Minor {
		places = 0
	}
	fraction = strings.TrimRight(fraction, "0")
	if len(fraction) > places {
		return 0, errPrecision
	}
	var n int64
	for _, part := range []string{whole, fraction, "0000"[:places-len(fraction)]} {
		for _, digit := range []byte(part) {
			if n > math.MaxInt64/10-1 {
				return 0, errTooLarge
			}
			n = n*10 + int64(digit-'0')
		}
	}
	if negative {
		n = -n
	}
	return FromMinor(n, digits)
}

func allDigits(text string) bool {
	for _, c := range []byte(text) {
		if c < '0' || c > '9' {
			return false
		}
	}
	return true
}

// Abs returns the amount without its sign.
func (a Amount) Abs() Amount { return max(a, -a) }

// Sign returns -1 for a negative amount, and otherwise 1.
func (a Amount) Sign() Amount {
	if a < 0 {
		return -1
	}
	return 1
}

// In writes the amount in the currency's major units.
func (a Amount) In(code Currency) string {
	return Format(strconv.FormatInt(int64(a), 10), string(code))
}

// Format writes an Amount's digits, or those of a sum too large for one, in major units.
func Format(units string, code string) string {
	units, negative := strings.CutPrefix(units, "-")
	units = strings.Repeat("0", max(0, Scale+1-len(units))) + units
	whole := units[:len(units)-Scale]
	fraction := units[len(units)-Scale:]
	_, digits, _ := ParseCurrency(code)
	text := strings.TrimSuffix(whole+"."+fraction[:digits]+strings.TrimRight(fraction[digits:], "0"), ".")
	if negative {
		return "-" + text
	}
	return text
}
