package reconcile

import (
	"errors"
	"math"
	"strings"

	"github.com/bojanz/currency"
)

// scale is the decimal places in an Amount, the most that any currency has.
const scale = 4

// Amount is money in ten-thousandths of a currency's major unit, so that sources with different exponents compare.
type Amount int64

// Currency is an upper-case ISO 4217 code.
type Currency string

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
		all[code], all[strings.ToLower(code)] = d, d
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

// parseCurrency returns the code and its ISO number of decimals.
func parseCurrency(text string) (Currency, int, error) {
	d, ok := denominations[text]
	if !ok {
		if d, ok = denominations[strings.ToUpper(strings.TrimSpace(text))]; !ok {
			return "", 0, errors.New("not an ISO 4217 currency code")
		}
	}
	return d.code, d.digits, nil
}

var (
	errAmount    = errors.New("not an amount")
	errPrecision = errors.New("the amount has more decimals than its currency, and nothing is rounded")
	errTooLarge  = errors.New("the amount is too large")
	errAmbiguous = errors.New(`the amount's point or comma could be read two ways; set provider.decimal to "." or ","`)
)

var powers = [scale + 1]Amount{1, 10, 100, 1000, 10_000}

// fromMinor converts a count of units that have so many decimals.
func fromMinor(n int64, digits int) (Amount, error) {
	factor := powers[scale-digits]
	if limit := int64(math.MaxInt64 / factor); n > limit || n < -limit {
		return 0, errTooLarge
	}
	return Amount(n) * factor, nil
}

// parsePlain reads a number such as -12.5 in the given units, for a currency with so many decimals.
func parsePlain(text string, units Units, digits int) (Amount, error) {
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
	if fraction = strings.TrimRight(fraction, "0"); len(fraction) > places {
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
	return fromMinor(n, digits)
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

// parseWritten reads a major-unit amount as a file has it, with any sign and thousands groups. With no decimal mark
// declared it takes a point, and refuses whatever another convention would read differently.
func parseWritten(text, mark string, digits int) (Amount, error) {
	if strings.ContainsFunc(text, func(c rune) bool { return c < '+' || c > '9' }) {
		text = spacing.Replace(text)
	}
	text, negative := strings.CutPrefix(text, "-")
	if !negative && strings.HasPrefix(text, "(") && strings.HasSuffix(text, ")") {
		text, negative = text[1:len(text)-1], true
	} else if !negative {
		text = strings.TrimPrefix(text, "+")
	}
	point, group := ".", ","
	if mark == "," {
		point, group = ",", "."
	}
	whole, fraction, pointed := strings.Cut(text, point)
	if mark == "" && (strings.Contains(fraction, ",") || !pointed && strings.Contains(whole, ",") ||
		len(fraction) == 3 && allDigits(fraction) && digits != 3 && len(whole) <= 3 && strings.Trim(whole, "0") != "") {
		return 0, errAmbiguous
	}
	if !allDigits(whole) {
		groups := strings.Split(strings.ReplaceAll(whole, group, " "), " ")
		for i, g := range groups {
			if len(g) != 3 && (i > 0 || g == "" || len(g) > 3) || i == 0 && g[0] == '0' {
				return 0, errAmount
			}
		}
		whole = strings.Join(groups, "")
	}
	return fromDigits(negative, whole, fraction, Major, digits)
}

// formatAmount writes an Amount's digits, or those of a sum too large for one, in major units.
func formatAmount(units string, code string) string {
	units, negative := strings.CutPrefix(units, "-")
	units = strings.Repeat("0", max(0, scale+1-len(units))) + units
	whole, fraction := units[:len(units)-scale], units[len(units)-scale:]
	_, digits, _ := parseCurrency(code)
	text := strings.TrimSuffix(whole+"."+fraction[:digits]+strings.TrimRight(fraction[digits:], "0"), ".")
	if negative {
		return "-" + text
	}
	return text
}
