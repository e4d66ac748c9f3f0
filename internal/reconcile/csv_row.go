package reconcile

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

	"github.com/nightjar-run/nightjar/internal/schedule"
)

// sheet turns the rows of one file into records.
type sheet struct {
	*Job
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

func newSheet(j *Job) *sheet {
	return &sheet{Job: j, zones: map[string]*time.Location{}, seen: map[uint64]uint32{}}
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

func (s *sheet) currency(f field) (Currency, int) {
	code, digits, err := parseCurrency(s.text(f))
	s.fail(f, err)
	return code, digits
}

// amount reads a cell, in which blank means none.
func (s *sheet) amount(f field, digits int) Amount {
	text := s.text(f)
	if text == "" {
		return 0
	}
	amount, err := parseWritten(text, s.Provider.Decimal, digits)
	s.fail(f, err)
	return amount
}

func (s *sheet) record() (record, error) {
	if len(s.row) > len(s.header) && slices.ContainsFunc(s.row[len(s.header):], filled) {
		return record{}, fmt.Errorf("column %d: the row has more cells than the header; a separator may be unquoted", len(s.header)+1)
	}
	r := record{reference: s.text(fieldReference), kind: parseKind(s.text(fieldKind)), at: s.instant()}
	r.kind = cmp.Or(s.format.kinds[r.kind], r.kind)
	if s.at[fieldKind] >= 0 && r.kind == "" {
		s.fail(fieldKind, errors.New("it is blank"))
	}
	s.money(&r)
	if s.at[fieldKind] < 0 {
		if r.kind = "charge"; r.amount < 0 {
			r.kind = "refund"
		}
	}
	r.id = s.identify(&r)
	s.fail(fieldReference, r.check())
	return r, s.err
}

func (s *sheet) money(r *record) {
	balanceOnly := !r.kind.compared() && s.text(fieldCurrency) == "" && s.text(fieldNetCurrency) != ""
	if !balanceOnly {
		var digits int
		r.currency, digits = s.currency(fieldCurrency)
		if s.text(fieldAmount) == "" && s.text(fieldDebit) == "" && (r.kind.compared() || s.at[fieldKind] < 0) {
			s.fail(fieldAmount, errors.New("it is blank"))
		}
		debit := s.amount(fieldDebit, digits)
		r.amount = s.amount(fieldAmount, digits) - max(debit, -debit)
	}
	// Fees are often finer than their currency.
	for f := fieldFee; f <= fieldInterchange; f++ {
		r.fee += s.amount(f, scale)
	}
	r.settled, r.gross = r.currency, r.amount
	if net := s.amount(fieldNet, scale) - s.amount(fieldNetDebit, scale); s.text(fieldNetCurrency) != "" {
		r.settled, _ = s.currency(fieldNetCurrency)
		r.gross = net + r.fee
	} else if s.text(fieldNet) != "" {
		r.fee = r.gross - net
	}
	if s.text(fieldChargedCurrency) != "" && s.text(fieldChargedAmount) != "" {
		var digits int
		r.currency, digits = s.currency(fieldChargedCurrency)
		r.amount = s.amount(fieldChargedAmount, digits)
	}
}

// identify returns the row's id. A row with none is known by its content and by how many like it came before in the
// file, so two equal rows are two records, and the same two in an overlapping export are not two more.
func (s *sheet) identify(r *record) string {
	id := s.text(fieldID)
	if second := s.text(fieldSecondID); id != "" && (second != "" || s.format.optional[fieldSecondID] == "") {
		return strings.TrimSpace(id + " " + second)
	}
	sum := sha256.Sum256(fmt.Append(nil, id, r.kind, "\x00", r.reference, "\x00", r.settled, r.gross, r.fee, cmp.Or(r.at, s.undated).Unix()))
	content := binary.BigEndian.Uint64(sum[:])
	s.seen[content]++
	return fmt.Sprintf("row-%x-%d", content, s.seen[content])
}

// abbreviations holds the zone names that mean one offset wherever providers use them. IST, CST and BST do not.
var abbreviations = map[string]int{
	"UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "SGT": 8, "HKT": 8, "JST": 9,
	"AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "BRT": -3, "EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8,
}

func (s *sheet) zone() *time.Location {
	name := s.text(fieldZone)
	if s.zones[name] != nil {
		return s.zones[name]
	}
	location := cmp.Or(s.Provider.Zone, &s.Zone).Location()
	var named schedule.Zone
	if hours, ok := abbreviations[strings.ToUpper(name)]; ok {
		location = time.FixedZone(name, hours*3600)
	} else if offset, err := time.Parse("-07:00", strings.TrimLeft(name, "GMTUC")); err == nil {
		_, seconds := offset.Zone()
		location = time.FixedZone(name, seconds)
	} else if named.UnmarshalText([]byte(name)) == nil {
		location = named.Location()
	} else if name != "" && s.Provider.Zone == nil {
		s.fail(fieldZone, errors.New("this zone's name is unknown or has several meanings; set provider.timezone"))
	}
	s.zones[name] = location
	return location
}

// instant returns the row's time, or the zero time if it has none.
func (s *sheet) instant() time.Time {
	f, location := fieldDateUTC, time.UTC
	if s.at[f] < 0 {
		f, location = fieldDate, s.zone()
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
	s.fail(f, fmt.Errorf("the date is not written as %s; set provider.date_layout", cmp.Or(s.Provider.DateLayout, "YYYY-MM-DD")))
	return time.Time{}
}
