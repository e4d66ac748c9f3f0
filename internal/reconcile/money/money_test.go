package money

import (
	"errors"
	"math/big"
	"strconv"
	"strings"
	"testing"
)

func TestWrittenAmounts(t *testing.T) {
	for _, c := range []struct {
		text, mark string
		currency   Currency
		want       Amount
		err        error
	}{
		{"96.9", "", "USD", 969000, nil},
		{"-1,058.09", "", "USD", -10580900, nil},
		{"(12.50)", "", "USD", -125000, nil},
		{"12.50-", "", "USD", -125000, nil},
		{"4.626,81", ",", "EUR", 46268100, nil},
		{"1\u00a0234,5", ",", "EUR", 12345000, nil},
		{"1,234", ".", "USD", 12340000, nil},
		{"1.234", "", "KWD", 12340, nil},
		{"500.00", "", "JPY", 5000000, nil},
		{"-$0.43", "", "USD", -4300, nil},
		{"$.43", "", "USD", 4300, nil},
		{"$-0.43", "", "CAD", -4300, nil},
		{"(US$1,000.00)", "", "USD", -10000000, nil},
		{"1.040,00-\u00a0€", ",", "EUR", -10400000, nil},
		{"CHF 1'200.50", "", "CHF", 12005000, nil},
		{"R$ 7,00", ",", "BRL", 70000, nil},
		{"7,00 kr.", ",", "DKK", 70000, nil},
		{"¥500", "", "JPY", 5000000, nil},
		{"£12.50", "", "EUR", 0, errSymbol},
		{"CA$12.50", "", "USD", 0, errSymbol},
		{"12.50 DR", "", "USD", 0, errSymbol},
		{"1,234", "", "USD", 0, errAmbiguous},
		{"12.500", "", "USD", 0, errAmbiguous},
		{"12,50", "", "USD", 0, errAmbiguous},
		{"12,50", ".", "USD", 0, errAmount},
		{"12.50", ",", "USD", 0, errAmount},
		{"1.005", ".", "USD", 0, errPrecision},
		{"1e3", "", "USD", 0, errAmount},
		{"--1", "", "USD", 0, errAmount},
		{"-$1-", "", "USD", 0, errAmount},
		{"NaN", "", "USD", 0, errAmount},
		{"922337203685478", "", "USD", 0, errTooLarge},
	} {
		if got, err := (Writing{Mark: c.mark}).Parse(c.text, c.currency); got != c.want || !errors.Is(err, c.err) {
			t.Errorf("%+v: got %d, %v", c, got, err)
		}
	}
}

func TestMinorUnits(t *testing.T) {
	minor := Writing{Units: Minor}
	cents, _ := minor.Parse("-1250", "USD")
	yen, _ := minor.Parse("1250", "JPY")
	fee, _ := minor.ParseFine("2.5", "USD")
	_, err := minor.Parse("12.50", "USD")
	if cents != -125000 || yen != 12500000 || fee != 250 || !errors.Is(err, errPrecision) {
		t.Errorf("got %d, %d, %d and %v", cents, yen, fee, err)
	}
}

// An amount that is accepted equals what exact arithmetic makes of its digits, and prints as it reads.
func FuzzAmount(f *testing.F) {
	f.Add("-1,058.09", false)
	f.Add("(4.626,81)", true)
	f.Fuzz(func(t *testing.T, text string, comma bool) {
		mark := "."
		if comma {
			mark = ","
		}
		got, err := Writing{Mark: mark}.Parse(text, "USD")
		if err != nil || strings.Contains(text, "$.") || strings.Contains(strings.ToUpper(text), "D.") {
			return // The plain reading below knows nothing of a full stop after a symbol.
		}
		plain := strings.Map(func(r rune) rune {
			if r >= '0' && r <= '9' {
				return r
			}
			return map[rune]rune{rune(mark[0]): '.' + 1, '-': '-' + 1, '−': '-' + 1, '(': '-' + 1}[r] - 1
		}, text)
		if unsigned, trailing := strings.CutSuffix(plain, "-"); trailing {
			plain = "-" + unsigned
		}
		want, ok := new(big.Rat).SetString(plain)
		again, _ := ParsePlain(Format(strconv.FormatInt(int64(got), 10), "USD"), Major, 2)
		if !ok || want.Cmp(big.NewRat(int64(got), 10_000)) != 0 || again != got {
			t.Fatalf("%q gave %d and then %d, want %v", text, got, again, want)
		}
	})
}
