package provider

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// headerWithin is how many rows of title may stand above the header.
	headerWithin = 50
	// maxRow bounds the bytes in a row, which is also what stops a stray quote from swallowing the file.
	maxRow = 1 << 20
)

var errEncoding = errors.New(`the text is not UTF-8; name the file's encoding, as provider.encoding = "windows-1252"`)

// findHeader returns a sheet that stands just after the first row that has every required column.
func (f *Folder) findHeader(file io.ReadSeeker) (*sheet, error) {
	var closest, closestRow []string
	for _, separator := range f.format.separators {
		if _, err := file.Seek(0, io.SeekStart); err != nil {
			return nil, err
		}
		s := f.newSheet(file, separator)
		for range headerWithin {
			row, err := s.nextRow()
			// A file whose lines end in a bare CR reads as one row, which may well have every column.
			_, malformed := errors.AsType[*csv.ParseError](err)
			if malformed || strings.Contains(strings.Join(row, ""), "\r") {
				continue
			} else if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return nil, err
			}
			missing, err := s.adopt(row)
			if len(missing) == 0 && f.HasBatches() && s.at[fieldDate] < 0 && s.at[fieldDateUTC] < 0 {
				return nil, fmt.Errorf("%w; add it to the export", errBatchNeedsDates)
			}
			if len(missing) == 0 {
				return s, err
			}
			if closest == nil || len(missing) < len(closest) {
				closest = missing
				closestRow = s.header
			}
		}
	}
	switch {
	case closest == nil:
		return nil, errors.New("no row can be read; lines must end in LF or CRLF, and quotes must be closed")
	case !utf8.ValidString(strings.Join(closestRow, "")):
		return nil, fmt.Errorf("no header row has the columns %q, and %w", closest, errEncoding)
	}
	return nil, fmt.Errorf(
		"no header row has the columns %q; add them to the export, or name others in provider.columns", closest)
}

func (f *Folder) newSheet(file io.Reader, separator rune) *sheet {
	s := &sheet{config: f.config, format: f.format, jobZone: f.job.Zone}
	text := transform.NewReader(file, unicode.BOMOverride(f.format.encoding.NewDecoder()))
	s.limit.R = bufio.NewReaderSize(text, 64<<10)
	s.reader = csv.NewReader(&s.limit)
	s.reader.Comma = separator
	s.reader.FieldsPerRecord = -1
	s.reader.ReuseRecord = true
	s.reader.TrimLeadingSpace = separator != '\t' && separator != ' '
	return s
}

func (s *sheet) nextRow() ([]string, error) {
	s.limit.N = maxRow
	row, err := s.reader.Read()
	if s.limit.N == 0 {
		return nil, errors.New("a row is over 1 MB; a quote may be left open")
	}
	return row, err
}

// adopt takes row as the header if it can, and otherwise returns the required headers that it lacks.
func (s *sheet) adopt(row []string) (missing []string, err error) {
	s.header = slices.Clone(row)
	find := func(name string, required bool) int {
		at := -1
		for i, cell := range row {
			if name != "" && ParseKind(cell) == ParseKind(name) {
				if at >= 0 {
					err = fmt.Errorf("two columns are named %q", name)
				}
				at = i
			}
		}
		if required && at < 0 {
			missing = append(missing, name)
		}
		return at
	}
	for f := range fields {
		name, required := s.format.required[f]
		if !required {
			name = s.format.optional[f]
		}
		s.at[f] = find(name, required)
	}
	s.only = nil
	for _, name := range slices.Sorted(maps.Keys(s.format.only)) {
		s.only = append(s.only, condition{column: find(name, true), values: s.format.only[name]})
	}
	return missing, err
}
