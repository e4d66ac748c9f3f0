package provider

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/reconcile/money"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// sheet turns the rows of one file into records.
type sheet struct {
	config Config
	format *format
	// jobZone is for times that name no zone, unless the provider has one of its own.
	jobZone schedule.Zone

	limit       io.LimitedReader
	reader      *csv.Reader
	header, row []string
	// at holds each field's column, or -1.
	at [fields]int
	// err is the first fault in the current row.
	err error

	zones map[string]*time.Location
	// seen counts the rows without an id, by their content.
	seen map[uint64]uint32
	// undated stands in for the time of such a row that has none, or it would look the same every night.
	undated time.Time
}

func newSheet(f *files) *sheet {
	return &sheet{
		config: f.config, format: f.format, jobZone: f.job.Zone,
		zones: map[string]*time.Location{}, seen: map[uint64]uint32{},
	}
}

// fail notes a fault in a field's cell. The message never quotes the cell, since it goes to the log.
func (s *sheet) fail(f field, err error) {
	if s.err == nil && err != nil {
		s.err = fmt.Errorf("column %q: %w", strings.TrimSpace(s.header[s.at[f]]), err)
	}
}

func (s *sheet) text(f field) string {
	switch at := s.at[f]; {
	case at < 0:
		return ""
	case at >= len(s.row):
		s.fail(f, errors.New("the row ends before it"))
		return ""
	default:
		return strings.TrimSpace(s.row[at])
	}
}

func (s *sheet) currency(f field) (money.Currency, int) {
	code, digits, err := money.ParseCurrency(s.text(f))
	s.fail(f, err)
	return code, digits
}

// amount reads a cell, in which blank means none.
func (s *sheet) amount(f field, digits int) money.Amount {
	text := s.text(f)
	if text == "" {
		return 0
	}
	amount, err := money.ParseWritten(text, s.config.Decimal, digits)
	s.fail(f, err)
	return amount
}

func (s *sheet) record() (Record, error) {
	if len(s.row) > len(s.header) && slices.ContainsFunc(s.row[len(s.header):], filled) {
		return Record{}, fmt.Errorf(
			"column %d: the row has more cells than the header; a separator may be unquoted", len(s.header)+1)
	}
	r := Record{Reference: s.text(fieldReference), Kind: ParseKind(s.text(fieldKind)), At: s.instant()}
	r.Kind = cmp.Or(s.format.kinds[r.Kind], r.Kind)
	if s.at[fieldKind] >= 0 && r.Kind == "" {
		s.fail(fieldKind, errors.New("it is blank"))
	}
	s.readAmounts(&r)
	if s.at[fieldKind] < 0 {
		r.Kind = "charge"
		if r.Amount < 0 {
			r.Kind = "refund"
		}
	}
	r.ID = s.identify(&r)
	s.fail(fieldReference, r.check())
	return r, s.err
}

func (s *sheet) readAmounts(r *Record) {
	balanceOnly := !r.Kind.Compared() && s.text(fieldCurrency) == "" && s.text(fieldNetCurrency) != ""
	if !balanceOnly {
		var digits int
		r.Currency, digits = s.currency(fieldCurrency)
		if s.text(fieldAmount) == "" && s.text(fieldDebit) == "" && (r.Kind.Compared() || s.at[fieldKind] < 0) {
			s.fail(fieldAmount, errors.New("it is blank"))
		}
		debit := s.amount(fieldDebit, digits)
		r.Amount = s.amount(fieldAmount, digits) - max(debit, -debit)
	}
	// Fees are often finer than their currency.
	for f := fieldFee; f <= fieldInterchange; f++ {
		r.Fee += s.amount(f, money.Scale)
	}
	r.Settled, r.Gross = r.Currency, r.Amount
	if net := s.amount(fieldNet, money.Scale) - s.amount(fieldNetDebit, money.Scale); s.text(fieldNetCurrency) != "" {
		r.Settled, _ = s.currency(fieldNetCurrency)
		r.Gross = net + r.Fee
	} else if s.text(fieldNet) != "" {
		r.Fee = r.Gross - net
	}
	if s.text(fieldChargedCurrency) != "" && s.text(fieldChargedAmount) != "" {
		var digits int
		r.Currency, digits = s.currency(fieldChargedCurrency)
		r.Amount = s.amount(fieldChargedAmount, digits)
	}
}

// identify returns the row's id. A row with none is known by its content and by how many like it came before in the
// file, so two equal rows are two records, and the same two in an overlapping export are not two more.
func (s *sheet) identify(r *Record) string {
	id := s.text(fieldID)
	if second := s.text(fieldSecondID); id != "" && (second != "" || s.format.optional[fieldSecondID] == "") {
		return strings.TrimSpace(id + " " + second)
	}
	sum := sha256.Sum256(
		fmt.Append(
			nil, id, r.Kind, "\x00", r.Reference, "\x00", r.Settled, r.Gross, r.Fee, cmp.Or(r.At, s.undated).Unix(),
		),
	)
	content := binary.BigEndian.Uint64(sum[:])
	s.seen[content]++
	return fmt.Sprintf("row-%x-%d", content, s.seen[content])
}

// abbreviations holds the zone names that mean one offset wherever providers use them. IST, CST and BST do not.
var abbreviations = map[string]int{
	"UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "SGT": 8, "HKT": 8,
	"JST":  9,
	"AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "BRT": -3, "EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7,
	"PDT": -7, "PST": -8,
}

func (s *sheet) zone() *time.Location {
	name := s.text(fieldZone)
	if s.zones[name] != nil {
		return s.zones[name]
	}
	location := cmp.Or(s.config.Zone, &s.jobZone).Location()
	var named schedule.Zone
	if hours, ok := abbreviations[strings.ToUpper(name)]; ok {
		location = time.FixedZone(name, hours*3600)
	} else if offset, err := time.Parse("-07:00", strings.TrimLeft(name, "GMTUC")); err == nil {
		_, seconds := offset.Zone()
		location = time.FixedZone(name, seconds)
	} else if named.UnmarshalText([]byte(name)) == nil {
		location = named.Location()
	} else if name != "" && s.config.Zone == nil {
		s.fail(fieldZone, errors.New("this zone's name is unknown or has several meanings; set provider.timezone"))
	}
	s.zones[name] = location
	return location
}

// instant returns the row's time, or the zero time if it has none.
func (s *sheet) instant() time.Time {
	f, location := fieldDateUTC, time.UTC
	if s.at[f] < 0 {
		f = fieldDate
		location = s.zone()
	}
	text := s.text(f)
	if text == "" {
		return time.Time{}
	}
	if clock := s.text(fieldTime); clock != "" {
		text += " " + clock
	}
	for _, layout := range s.format.layouts {
		if t, err := time.ParseInLocation(layout, text, location); err == nil {
			return t
		}
	}
	s.fail(
		f,
		fmt.Errorf(
			"the date is not written as %s; set provider.date_layout", cmp.Or(s.config.DateLayout, "YYYY-MM-DD"),
		),
	)
	return time.Time{}
}
