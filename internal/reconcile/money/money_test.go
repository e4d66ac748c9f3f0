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
		digits     int
		want       Amount
		err        error
	}{
		{"96.9", "", 2, 969000, nil},
		{"-1,058.09", "", 2, -10580900, nil},
		{"(12.50)", "", 2, -125000, nil},
		{"4.626,81", ",", 2, 46268100, nil},
		{"1\u00a0234,5", ",", 2, 12345000, nil},
		{"1,234", ".", 2, 12340000, nil},
		{"1.234", "", 3, 12340, nil},
		{"500.00", "", 0, 5000000, nil},
		{"1,234", "", 2, 0, errAmbiguous},
		{"12.500", "", 2, 0, errAmbiguous},
		{"12,50", "", 2, 0, errAmbiguous},
		{"12,50", ".", 2, 0, errAmount},
		{"12.50", ",", 2, 0, errAmount},
		{"1.005", ".", 2, 0, errPrecision},
		{"1e3", "", 2, 0, errAmount},
		{"--1", "", 2, 0, errAmount},
		{"NaN", "", 2, 0, errAmount},
		{"922337203685478", "", 2, 0, errTooLarge},
	} {
		if got, err := ParseWritten(c.text, c.mark, c.digits); got != c.want || !errors.Is(err, c.err) {
			t.Errorf("%+v: got %d, %v", c, got, err)
		}
	}
}

// An amount that is accepted equals what exact arithmetic makes of its digits, and prints as it reads.
func FuzzAmount(f *testing.F) {
	f.Add("-1,058.09", false)
	f.Add("(4.626,81)", true)
	f.Fuzz(func(t *testing.T, text string, comma bool) {
		mark := map[bool]string{true: ",", false: "."}[comma]
		got, err := ParseWritten(text, mark, 2)
		if err != nil {
			return
		}
		plain := strings.Map(func(r rune) rune {
			if r >= '0' && r <= '9' {
				return r
			}
			return map[rune]rune{rune(mark[0]): '.' + 1, '-': '-' + 1, '−': '-' + 1, '(': '-' + 1}[r] - 1
		}, text)
		want, ok := new(big.Rat).SetString(plain)
		again, _ := ParsePlain(Format(strconv.FormatInt(int64(got), 10), "USD"), Major, 2)
		if !ok || want.Cmp(big.NewRat(int64(got), 10_000)) != 0 || again != got {
			t.Fatalf("%q gave %d and then %d, want %v", text, got, again, want)
		}
	})
}
