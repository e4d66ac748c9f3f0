// Package money reads and writes amounts exactly. Amounts are integers throughout, and text that would need rounding,
// or could be read in two ways, is an error. No error quotes an amount.
package money

import (
	"errors"
	"math"
	"slices"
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

var spacing = strings.NewReplacer("\u00a0", " ", "\u202f", " ", "'", " ", "’", " ", "−", "-")

// ParseWritten reads a major-unit amount as a file has it, with any sign and thousands groups. With no decimal mark
// declared it takes a point, and refuses whatever another convention would read differently.
func ParseWritten(text, mark string, digits int) (Amount, error) {
	if strings.ContainsFunc(text, func(c rune) bool { return c < '+' || c > '9' }) {
		text = spacing.Replace(text)
	}
	text, negative := strings.CutPrefix(text, "-")
	if !negative && strings.HasPrefix(text, "(") && strings.HasSuffix(text, ")") {
		text = text[1 : len(text)-1]
		negative = true
	} else if !negative {
		text = strings.TrimPrefix(text, "+")
	}
	point, group := ".", ","
	if mark == "," {
		point, group = ",", "."
	}
	whole, fraction, pointed := strings.Cut(text, point)
	if mark == "" && readsTwoWays(whole, fraction, pointed, digits) {
		return 0, errAmbiguous
	}
	if !allDigits(whole) {
		groups := strings.Split(strings.ReplaceAll(whole, group, " "), " ")
		if !areThousands(groups) {
			return 0, errAmount
		}
		whole = strings.Join(groups, "")
	}
	return fromDigits(negative, whole, fraction, Major, digits)
}

// readsTwoWays reports whether someone who writes a decimal comma would mean another amount by the same text.
func readsTwoWays(whole, fraction string, pointed bool, digits int) bool {
	commaMayBeDecimal := strings.Contains(fraction, ",") || !pointed && strings.Contains(whole, ",")
	if commaMayBeDecimal {
		return true
	}
	// In 12.500 the point may set off thousands, unless the currency has three decimals.
	threeDigitsFollow := len(fraction) == 3 && allDigits(fraction) && digits != 3
	return threeDigitsFollow && len(whole) <= 3 && strings.Trim(whole, "0") != ""
}

// areThousands reports whether the groups are those of a number such as 1,234,567.
func areThousands(groups []string) bool {
	first := groups[0]
	if first == "" || len(first) > 3 || first[0] == '0' {
		return false
	}
	return !slices.ContainsFunc(groups[1:], func(group string) bool { return len(group) != 3 })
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
