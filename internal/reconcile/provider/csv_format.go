package provider

import (
	"cmp"
	"maps"
	"path/filepath"
	"strings"
	"unicode/utf8"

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
	fieldChargedCurrency
	fieldChargedAmount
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
	kinds              map[Kind]Kind
	separators         []rune
	layouts            []string
}

func preset(p Config) (f *format, ok bool) {
	switch p.Preset {
	case "":
		return &format{required: map[field]string{}, kinds: map[Kind]Kind{}}, true
	case "stripe":
		reference := "source_id"
		if key, ok := strings.CutPrefix(p.Reference, "metadata."); ok {
			reference = "payment_metadata[" + key + "]"
		} else if p.Reference == "payment_intent" {
			reference = "payment_intent_id"
		}
		return &format{
			required: map[field]string{
				fieldID: "balance_transaction_id", fieldReference: reference, fieldKind: "reporting_category",
				fieldCurrency: "currency", fieldAmount: "gross",
			},
			optional: map[field]string{
				fieldFee: "fee", fieldDate: "created", fieldDateUTC: "created_utc",
				fieldChargedAmount: "customer_facing_amount", fieldChargedCurrency: "customer_facing_currency",
			},
			kinds: map[Kind]Kind{},
		}, true
	case "adyen":
		return &format{
			required: map[field]string{
				fieldID: "Psp Reference", fieldReference: "Merchant Reference", fieldKind: "Type",
				fieldDate:     "Creation Date",
				fieldCurrency: "Gross Currency", fieldAmount: "Gross Credit (GC)", fieldDebit: "Gross Debit (GC)",
			},
			optional: map[field]string{
				fieldSecondID: "Modification Reference", fieldZone: "TimeZone",
				fieldNetCurrency: "Net Currency", fieldNet: "Net Credit (NC)", fieldNetDebit: "Net Debit (NC)",
				fieldFee: "Commission (NC)", fieldMarkup: "Markup (NC)", fieldSchemeFee: "Scheme Fees (NC)",
				fieldInterchange: "Interchange (NC)",
			},
			kinds: map[Kind]Kind{
				"settled": "charge", "settledreversed": "charge_failure", "refunded": "refund",
				"refundedreversed": "refund_failure",
				"chargeback":       "dispute", "secondchargeback": "dispute", "chargebackreversed": "dispute_reversal",
			},
		}, true
	}
	return nil, false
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

func newFormat(p Config, job run.Spec) (*format, error) {
	f, ok := preset(p)
	if !ok {
		return nil, job.Wrong(
			"provider.preset", `must be "stripe" or "adyen"; for other files declare provider.columns`,
		)
	}
	c := p.Columns
	declared := map[field]string{
		fieldID: c.ID, fieldReference: c.Reference, fieldKind: c.Kind, fieldCurrency: c.Currency, fieldAmount: c.Amount,
		fieldDebit: c.Debit, fieldFee: c.Fee, fieldNet: c.Net, fieldDate: c.Date, fieldTime: c.Time, fieldZone: c.Zone,
	}
	maps.DeleteFunc(declared, func(_ field, header string) bool { return header == "" })
	maps.Copy(f.required, declared)
	for value, k := range p.Kinds {
		f.kinds[ParseKind(value)] = ParseKind(k)
	}
	f.separators = []rune(cmp.Or(p.Separator, ",;\t"))

	date := "2006-01-02"
	if p.DateLayout != "" {
		date = layoutWords.Replace(p.DateLayout)
		if !strings.Contains(p.DateLayout, "MM") {
			date = strings.NewReplacer("M", "1", "D", "2").Replace(date)
		}
	}
	for _, clock := range clockLayouts {
		f.layouts = append(f.layouts, date+clock)
	}
	_, pattern := filepath.Match(p.Path, "")
	switch {
	case p.Path == "" || pattern != nil:
		return nil, job.Wrong("provider.path", `must be a file pattern such as "in/{account}/{date}*.csv"`)
	case f.required[fieldReference] == "" || f.required[fieldAmount] == "" || f.required[fieldCurrency] == "":
		return nil, job.Wrong(
			"provider.columns", "must name at least reference, amount and currency, unless a preset does",
		)
	case utf8.RuneCountInString(p.Separator) > 1 || strings.ContainsAny(p.Separator, "\"\r\n"):
		return nil, job.Wrong("provider.separator", "must be one character")
	case p.Decimal != "" && p.Decimal != "." && p.Decimal != ",":
		return nil, job.Wrong("provider.decimal", `must be "." or ","`)
	case p.DateLayout != "" && !isDateLayout(p.DateLayout):
		return nil, job.Wrong("provider.date_layout", `must be written with YYYY, MM and DD, as "DD/MM/YYYY"`)
	}
	return f, nil
}
