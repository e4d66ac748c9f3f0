package provider

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nightjar-run/nightjar/internal/reconcile/money"
)

// condition is one entry of provider.only.
type condition struct {
	column int
	values []string
}

// isUnwanted reports whether provider.only leaves the row out. A cell that is no text decides nothing.
func (s *sheet) isUnwanted() bool {
	return slices.ContainsFunc(s.only, func(c condition) bool {
		cell := s.cell(c.column)
		wanted := slices.ContainsFunc(c.values, func(value string) bool { return strings.EqualFold(value, cell) })
		// A row that ends before the column may have been cut off, so it must pass for a trailer.
		return !wanted && c.column < len(s.row) && utf8.ValidString(cell)
	})
}

var totalLabel = regexp.MustCompile(
	`(?i)^(grand |sub[- ]?)?(totals?|totale|totaal|totalt|sum|summe|summa|gesamt|gesamtsumme)( \(?[a-z]{3}\)?)? ?:?$`)

// names returns how many of the row's id, reference, kind and date are filled, and the last of them.
func (s *sheet) names() (count int, last string) {
	for _, f := range [...]field{fieldID, fieldReference, fieldKind, fieldDate, fieldDateUTC} {
		if cell := s.cell(s.at[f]); cell != "" {
			count++
			last = cell
		}
	}
	return count, last
}

// isTotal reports whether the row sums up others. Such a row has no id, reference, kind or date, unless one of those
// cells has a word for a total. With no such word, its amount must be the sum of the records above.
func (s *sheet) isTotal() bool {
	switch count, name := s.names(); count {
	case 0:
		firstCell := s.cell(slices.IndexFunc(s.row, filled))
		return totalLabel.MatchString(firstCell) || s.isSum()
	case 1:
		return totalLabel.MatchString(name)
	}
	return false
}

func (s *sheet) isSum() bool { return s.written != 0 && s.written == s.sum }

var (
	// rowTag is a first cell that says what type of row it starts.
	rowTag = regexp.MustCompile(`^[A-Z]{1,3}$`)
	// remark starts with a word, which an id, a date or an amount does not.
	remark = regexp.MustCompile(`^[^0-9]*\pL[^0-9]*( |$)`)
)

// isTrailer reports whether a row that cannot be read is of the kind that ends an export: a sum under any label, a
// remark with at most one value, or a row whose tag is not that of the records. A record that is damaged or cut off is
// none of these.
func (s *sheet) isTrailer() bool {
	if count, _ := s.names(); count == 1 && s.isSum() {
		return true
	}
	cells := slices.DeleteFunc(slices.Clone(s.row), func(cell string) bool { return !filled(cell) })
	if len(cells) <= 2 && s.cell(s.at[fieldAmount]) == "" && s.cell(s.at[fieldDebit]) == "" {
		if remark.MatchString(strings.TrimSpace(cells[0])) {
			return true
		}
	}
	tagged := rowTag.MatchString(s.cell(0)) && rowTag.MatchString(s.lastTag) && !slices.Contains(s.at[:], 0)
	_, _, noCurrency := money.ParseCurrency(s.cell(s.at[fieldCurrency]))
	return tagged && s.cell(0) != s.lastTag && (noCurrency != nil || len(s.row) != len(s.header))
}

// noteRecord keeps what isTotal and isTrailer need to know of the records so far.
func (s *sheet) noteRecord() {
	s.sum += s.written
	s.lastTag = s.cell(0)
}
