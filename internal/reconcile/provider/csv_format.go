package provider

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"

	"github.com/nightjar-run/nightjar/internal/reconcile/money"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Columns names a file's columns by their headers.
type Columns struct {
	ID        string `toml:"id"`
	Reference string `toml:"reference"`
	Kind      string `toml:"kind"`
	Currency  string `toml:"currency"`
	Amount    string `toml:"amount"`
	Debit     string `toml:"debit"`
	Fee       string `toml:"fee"`
	Net       string `toml:"net"`
	Date      string `toml:"date"`
	Time      string `toml:"time"`
	Zone      string `toml:"timezone"`

	Sign            string `toml:"sign" json:",omitzero"`
	FeeSign         string `toml:"fee_sign" json:",omitzero"`
	SettledAmount   string `toml:"settled_amount" json:",omitzero"`
	SettledCurrency string `toml:"settled_currency" json:",omitzero"`
}

// field is a part of a record that a column can hold.
type field int

const (
	fieldID field = iota
	fieldSecondID
	fieldReference
	fieldKind
	fieldCurrency
	fieldAmount
	fieldDebit // Subtracted from fieldAmount.
	fieldSign
	fieldFeeSign
	fieldChargedCurrency // With these two, fieldAmount is in the settled currency.
	fieldChargedAmount
	fieldSettledCurrency // With these two, it is in the charged one.
	fieldSettledAmount
	fieldNetCurrency
	fieldNet
	fieldNetDebit
	fieldFee // This and the next three add up.
	fieldMarkup
	fieldSchemeFee
	fieldInterchange
	fieldDate
	fieldDateUTC
	fieldTime
	fieldZone
	fields
)

// format is how to read a job's files.
type format struct {
	// required and optional map fields to headers.
	required, optional map[field]string
	// kinds has every value that the kind column may hold, apart from the compared kinds' own names.
	kinds map[Kind]Kind
	// only has the values that a row must have one of, by header.
	only map[string][]string
	// currency stands in for a currency column.
	currency   money.Currency
	writing    money.Writing
	encoding   encoding.Encoding
	separators []rune
	layouts    []string
}

// layoutWords turns a date layout as people write it into Go's, which then takes one digit or two.
var layoutWords = strings.NewReplacer(
	"YYYY", "2006", "YY", "06", "MMM", "Jan", "MM", "1", "DD", "2", "HH", "15", "mm", "04", "ss", "05",
)

// clockLayouts are the ways in which a time may follow a date in one cell.
var clockLayouts = []string{
	" 15:04:05", "T15:04:05Z07:00", "", " 15:04", "T15:04:05", " 15:04:05Z07:00", " 15:04:05 -0700", " 15:04:05-07",
	" 3:04:05 PM", " 3:04 PM",
}

func isDateLayout(layout string) bool {
	return strings.Contains(layout, "YY") && strings.Contains(layout, "M") && strings.Contains(layout, "D")
}

func newFormat(c Config, job run.Spec) (*format, error) {
	f, ok := preset(c)
	if !ok {
		return nil, job.Wrong(
			"provider.preset", `must be "stripe" or "adyen"; for other files declare provider.columns`,
		)
	}
	for _, declare := range []func(Config, run.Spec) error{
		f.declareColumns, f.declareCurrency, f.declareKinds, f.declareText, f.declareAmounts, f.declareDates,
	} {
		if err := declare(c, job); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func (f *format) declareColumns(config Config, job run.Spec) error {
	c := config.Columns
	declared := map[field]string{
		fieldID: c.ID, fieldReference: c.Reference, fieldKind: c.Kind, fieldCurrency: c.Currency, fieldAmount: c.Amount,
		fieldDebit: c.Debit, fieldSign: c.Sign, fieldFee: c.Fee, fieldFeeSign: c.FeeSign, fieldNet: c.Net,
		fieldSettledAmount: c.SettledAmount, fieldSettledCurrency: c.SettledCurrency,
		fieldDate: c.Date, fieldTime: c.Time, fieldZone: c.Zone,
	}
	maps.DeleteFunc(declared, func(_ field, header string) bool { return header == "" })
	maps.Copy(f.required, declared)
	f.only = config.Only
	for header, values := range f.only {
		if len(values) == 0 {
			return job.Wrong("provider.only", "gives no value for %q, so every row would be left out", header)
		}
	}
	switch {
	case f.required[fieldReference] == "" || f.required[fieldAmount] == "":
		return job.Wrong("provider.columns", "must name at least reference and amount, unless a preset does")
	case (c.SettledAmount == "") != (c.SettledCurrency == ""):
		return job.Wrong("provider.columns", "must name both settled_amount and settled_currency, or neither")
	case c.FeeSign != "" && c.Fee == "":
		return job.Wrong("provider.columns", "has fee_sign and no fee")
	case c.Sign != "" && f.required[fieldDebit] != "":
		return job.Wrong("provider.columns", "has both sign and debit; a file tells its debits in one of the two ways")
	case config.Reference != "" && (config.Preset != "stripe" || c.Reference != ""):
		return job.Wrong("provider.reference", "does nothing here, since %q is the column that holds the reference",
			f.required[fieldReference])
	}
	return nil
}

func (f *format) declareCurrency(c Config, job run.Spec) (err error) {
	hasColumn := f.required[fieldCurrency] != ""
	switch {
	case hasColumn && c.Currency != "":
		return job.Wrong("provider.currency", "does nothing for a file that has a currency column")
	case hasColumn:
		return nil
	case c.Currency == "":
		return job.Wrong(
			"provider.columns", "must name the currency column; for a file without one, set provider.currency",
		)
	}
	f.currency, _, err = money.ParseCurrency(c.Currency)
	if err != nil {
		return job.Wrong("provider.currency", "%w", err)
	}
	return nil
}

func (f *format) declareKinds(c Config, job run.Spec) error {
	if len(c.Kinds) > 0 && f.required[fieldKind] == "" {
		return job.Wrong("provider.kinds", "does nothing unless provider.columns names the kind column")
	}
	known := maps.Clone(f.kinds)
	for _, value := range slices.Sorted(maps.Keys(c.Kinds)) {
		kind := ParseKind(c.Kinds[value])
		if !kind.Compared() && known[kind] != kind {
			return job.Wrong(
				"provider.kinds", "%q is mapped to %q, which is no kind; %s", value, c.Kinds[value], theKinds,
			)
		}
		f.kinds[ParseKind(value)] = kind
	}
	return nil
}

const theKinds = "the kinds that are compared are " + ComparedKinds + ", and those that are only totalled are " +
	"fee, payout and other"

func (f *format) declareText(c Config, job run.Spec) (err error) {
	if utf8.RuneCountInString(c.Separator) > 1 || strings.ContainsAny(c.Separator, "\"\r\n") {
		return job.Wrong("provider.separator", "must be one character")
	}
	f.separators = []rune(cmp.Or(c.Separator, ",;\t"))
	f.encoding = encoding.Nop
	if c.Encoding == "" {
		return nil
	}
	f.encoding, err = htmlindex.Get(c.Encoding)
	if err != nil {
		return job.Wrong("provider.encoding", `%q is no known encoding; write it as "windows-1252"`, c.Encoding)
	}
	if f.encoding == unicode.UTF8 { // Its decoder would replace bad bytes, and those must be seen.
		f.encoding = encoding.Nop
	}
	return nil
}

func (f *format) declareAmounts(c Config, job run.Spec) error {
	f.writing = money.Writing{Mark: c.Decimal, Units: c.Amounts}
	switch {
	case c.Decimal != "" && c.Decimal != "." && c.Decimal != ",":
		return job.Wrong("provider.decimal", `must be "." or ","`)
	case c.Amounts != "" && c.Amounts != money.Major && c.Amounts != money.Minor:
		return job.Wrong("provider.amounts", `must be "minor" if the file has 1250 for $12.50, or "major" for 12.50`)
	}
	return nil
}

func (f *format) declareDates(c Config, job run.Spec) error {
	if c.DateLayout != "" && !isDateLayout(c.DateLayout) {
		return job.Wrong("provider.date_layout", `must be written with YYYY, MM and DD, as "DD/MM/YYYY"`)
	}
	date := "2006-01-02"
	if c.DateLayout != "" {
		date = layoutWords.Replace(c.DateLayout)
		if !strings.Contains(c.DateLayout, "MM") {
			date = strings.NewReplacer("M", "1", "D", "2").Replace(date)
		}
	}
	for _, clock := range clockLayouts {
		f.layouts = append(f.layouts, date+clock)
	}
	return nil
}
