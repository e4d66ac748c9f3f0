package money

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/currency"
)

var spacing = strings.NewReplacer("\u00a0", " ", "\u202f", " ", "'", " ", "’", " ", "−", "-")

// Writing is how a file writes its amounts.
type Writing struct {
	// Mark is the decimal mark. If it is empty, a point is taken, and whatever another convention would read
	// differently is refused.
	Mark  string
	Units Units
}

// Parse reads an amount of a currency, with any sign, symbol and thousands groups.
func (w Writing) Parse(text string, code Currency) (Amount, error) {
	return w.parse(text, code, denominations[string(code)].digits)
}

// ParseFine is Parse for an amount that may be finer than its currency, as fees often are.
func (w Writing) ParseFine(text string, code Currency) (Amount, error) {
	return w.parse(text, code, Scale)
}

// parse allows so many decimals of the major unit.
func (w Writing) parse(text string, code Currency, places int) (Amount, error) {
	if strings.ContainsFunc(text, func(c rune) bool { return c < '+' || c > '9' }) {
		var err error
		text, err = withoutSymbol(spacing.Replace(text), code)
		if err != nil {
			return 0, err
		}
	}
	if w.Units != Minor {
		return parseNumber(text, w.Mark, places)
	}
	digits := denominations[string(code)].digits
	units, err := parseNumber(text, w.Mark, places-digits)
	return units / powers[digits], err
}

// besideSymbol finds what stands before and after a number, inside or outside its sign.
var besideSymbol = regexp.MustCompile(
	`^([-+(]?) ?([\pL\p{Sc}]+(?:\. )?)? ?([-+(]?[0-9.,](?:[0-9., ]*[0-9.,])?[-)]?) ?([\pL\p{Sc}]+\.?)? ?([-)]?)$`)

// withoutSymbol removes the currency's symbol or code. Another currency's is an error.
func withoutSymbol(text string, code Currency) (string, error) {
	parts := besideSymbol.FindStringSubmatch(text)
	if parts == nil {
		return "", errAmount
	}
	if symbol := parts[2] + parts[4]; symbol != "" && !standsFor(strings.TrimRight(symbol, ". "), code) {
		return "", errSymbol
	}
	return parts[1] + parts[3] + parts[5], nil
}

// standsFor accepts the code, the plain symbol, and that symbol after the code's first letters, as in US$.
func standsFor(symbol string, code Currency) bool {
	if strings.EqualFold(symbol, string(code)) {
		return true
	}
	unit, err := currency.ParseISO(string(code))
	if err != nil {
		return false
	}
	country, found := strings.CutSuffix(symbol, fmt.Sprint(currency.NarrowSymbol(unit)))
	return found && strings.HasPrefix(string(code), country)
}

// cutSign takes a leading sign, a trailing minus, or parentheses.
func cutSign(text string) (unsigned string, negative bool) {
	switch {
	case strings.HasPrefix(text, "-"):
		return text[1:], true
	case strings.HasSuffix(text, "-"):
		return text[:len(text)-1], true
	case strings.HasPrefix(text, "(") && strings.HasSuffix(text, ")"):
		return text[1 : len(text)-1], true
	}
	return strings.TrimPrefix(text, "+"), false
}

// parseNumber reads a number with up to so many decimals.
func parseNumber(text, mark string, digits int) (Amount, error) {
	text, negative := cutSign(text)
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
