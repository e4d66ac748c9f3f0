package provider

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/nightjar-run/nightjar/internal/reconcile/money"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// sheet turns the rows of one file into records.
type sheet struct {
	config Config
	format *format
	// jobZone is for times that name no zone, unless the provider has one of its own.
	jobZone schedule.Zone
	signs   signs
	// undated stands in for the time of a row that has no id and no date, or it would look the same every night.
	undated func() time.Time

	limit  io.LimitedReader
	reader *csv.Reader
	header []string
	// at holds each field's column, or -1.
	at   [fields]int
	only []condition

	// These are about the current row. Its first fault is err, and written is its amount before any sign is turned.
	row          []string
	err          error
	written      money.Amount
	feeIsFromNet bool

	// These are about the rows so far. The records' written amounts add up to sum, and the last began with lastTag.
	leftOut int64
	sum     money.Amount
	lastTag string
	zones   map[string]*time.Location
	// seen counts the rows without an id, by their content.
	seen map[uint64]uint32
}

// fail notes a fault in a field's cell. The message never quotes a reference or an amount, since it goes to the log.
func (s *sheet) fail(f field, err error) { s.failAt(s.at[f], err) }

func (s *sheet) failAt(column int, err error) {
	if s.err != nil || err == nil {
		return
	}
	if !utf8.ValidString(s.cell(column)) {
		err = errEncoding
	}
	s.err = fmt.Errorf("column %q: %w", strings.TrimSpace(s.header[column]), err)
}

// cell returns a column's text, which is empty if the row has no such column.
func (s *sheet) cell(column int) string {
	if column < 0 || column >= len(s.row) {
		return ""
	}
	return strings.TrimSpace(s.row[column])
}

var errShortRow = errors.New("the row ends before it")

// text is cell for a field that the row must reach.
func (s *sheet) text(f field) string {
	if s.at[f] >= len(s.row) {
		s.fail(f, errShortRow)
	}
	return s.cell(s.at[f])
}

// record reads the current row. The record has no id yet if the row has none.
func (s *sheet) record() (Record, error) {
	s.err = nil
	s.written = 0
	s.feeIsFromNet = false
	if len(s.row) > len(s.header) && slices.ContainsFunc(s.row[len(s.header):], filled) {
		return Record{}, fmt.Errorf(
			"column %d: the row has more cells than the header; a separator may be unquoted", len(s.header)+1)
	}
	r := Record{ID: s.text(fieldID), Reference: s.text(fieldReference), Kind: s.kind(), At: s.instant()}
	s.readAmounts(&r)
	if s.at[fieldKind] < 0 {
		r.Kind = Charge
		if r.Amount < 0 {
			r.Kind = Refund
		}
	}
	for _, f := range [...]field{fieldID, fieldSecondID, fieldReference} {
		s.fail(f, checkText(s.text(f)))
	}
	for _, c := range s.only {
		if c.column >= len(s.row) {
			s.failAt(c.column, errShortRow)
		}
		s.failAt(c.column, checkText(s.cell(c.column)))
	}
	return r, s.err
}

// kind returns the row's kind, or nothing if the file has no kind column.
func (s *sheet) kind() Kind {
	text := s.text(fieldKind)
	written := ParseKind(text)
	if mapped, known := s.format.kinds[written]; known {
		return mapped
	}
	switch {
	case s.at[fieldKind] < 0, written.Compared():
	case text == "":
		s.fail(fieldKind, errBlank)
	default:
		s.fail(fieldKind, fmt.Errorf(
			`the kind %.60q is not known; map it in provider.kinds, as { %.60[1]q = "KIND" }; %s`, text, theKinds))
	}
	return written
}

// identify gives the record its id. A row with none is known by its content and by how many like it came before in the
// file, so two equal rows are two records, and the same two in an overlapping export are not two more.
func (s *sheet) identify(r *Record) {
	if second := s.text(fieldSecondID); r.ID != "" && second != "" {
		r.ID += " " + second
		return
	}
	if r.ID != "" && s.format.optional[fieldSecondID] == "" {
		return
	}
	at := r.At
	if at.IsZero() {
		at = s.undated()
	}
	sum := sha256.Sum256(
		fmt.Append(nil, r.ID, r.Kind, "\x00", r.Reference, "\x00", r.Settled, r.Gross, r.Fee, at.Unix()),
	)
	content := binary.BigEndian.Uint64(sum[:])
	if s.seen == nil {
		s.seen = map[uint64]uint32{}
	}
	s.seen[content]++
	r.ID = fmt.Sprintf("row-%x-%d", content, s.seen[content])
}
