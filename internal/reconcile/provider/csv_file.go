package provider

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nightjar-run/nightjar/internal/reconcile/money"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// read gives a file's records with the right signs, and fills in what else the file says of itself.
func (f *Folder) read(file *File, r run.Run, each func(Record) error) error {
	written, err := f.findSigns(*file, r.Account)
	if err != nil {
		return err
	}
	return f.scan(file, sync.OnceValue(func() time.Time { return f.timeOfUndated(*file, r) }), written, each)
}

// timeOfUndated returns the time that a file's rows have if they give none: the start of its day, or a batch's end.
func (f *Folder) timeOfUndated(file File, r run.Run) time.Time {
	if f.HasBatches() {
		_ = f.glance(&file) // The reading itself meets any fault too.
		return cmp.Or(file.Last, r.WindowStart)
	}
	if file.Date == r.Date {
		return r.WindowStart
	}
	start, _ := f.job.Zone.Day(file.Date)
	return start
}

func noTime() time.Time { return time.Time{} }

// glance reads a file only for what it says of itself.
func (f *Folder) glance(file *File) error {
	return f.scan(file, noTime, signs{}, func(Record) error { return nil })
}

// MayStartBefore reports whether a file has a row from before the given time, or cannot be read.
func (f *Folder) MayStartBefore(file File, t time.Time) bool {
	return f.glance(&file) != nil || !file.First.IsZero() && file.First.Before(t)
}

// findSigns reads the file once to see how it signs its amounts. A preset's signs are known.
func (f *Folder) findSigns(file File, account string) (signs, error) {
	columns := f.config.Columns
	signsAreStated := columns.Kind == "" || columns.Sign != "" || columns.Debit != ""
	if f.config.Preset != "" || signsAreStated && (columns.Fee == "" || columns.FeeSign != "") {
		return signs{}, nil
	}
	written, hasFees, err := f.survey(file)
	if signsAreStated {
		written.sums = nil
	}
	if columns.FeeSign != "" {
		written.chargeFees = 0
	} else if hasFees && written.chargeFees == 0 && columns.Net == "" {
		written.chargeFees = f.chargeFeesNear(file, account)
	}
	return written, err
}

func (f *Folder) survey(file File) (written signs, hasFees bool, err error) {
	err = f.scan(&file, noTime, signs{}, func(r Record) error {
		written.note(r)
		hasFees = hasFees || r.Fee != 0
		return nil
	})
	return written, hasFees, err
}

// nearDays is how far from a file that has no charge another is looked for.
const nearDays = 14

// chargeFeesNear is for a file that has fees and no charge to show their sign. It returns the fees on the charges of
// another of the account's files.
func (f *Folder) chargeFeesNear(file File, account string) money.Amount {
	days := map[schedule.Date]bool{}
	for offset := -nearDays; offset <= nearDays && file.Date != ""; offset++ {
		days[file.Date.Add(offset)] = true
	}
	others, _ := f.list(account, days) // Without another file, fees are taken as they are written.
	for _, other := range slices.Backward(others) {
		if written, _, err := f.survey(other); err == nil && written.chargeFees != 0 {
			return written.chargeFees
		}
	}
	return 0
}

// scan reads a file once. It calls undated only if a row has no date.
func (f *Folder) scan(file *File, undated func() time.Time, written signs, each func(Record) error) error {
	content, err := os.Open(file.path)
	if err != nil {
		return faulty("%w", err)
	}
	defer content.Close()
	s, err := f.findHeader(content)
	if err != nil {
		return faulty("%s: %w", file.path, err)
	}
	s.undated = undated
	s.signs = written
	dates := newDateCheck(file.Date, f.job.Zone)
	for {
		r, err := s.nextRecord()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return faulty("%s, %w", file.path, err)
		}
		if r.At.IsZero() && f.HasBatches() {
			r.At = undated()
		}
		dates.note(r.At)
		if err := each(r); err != nil {
			return err
		}
	}
	if dates.areSwapped() {
		return faulty("%s: its dates fit %s only with day and month swapped; provider.date_layout says %s",
			file.path, file.Date, cmp.Or(f.config.DateLayout, defaultLayout))
	}
	file.LeftOut = s.leftOut
	file.First = dates.first
	file.Last = dates.last
	return nil
}

// nextRecord passes over the rows that are no records, and returns io.EOF after the last.
func (s *sheet) nextRecord() (Record, error) {
	// A row that looks like a trailer is one only if no record follows it.
	var unlessLast error
	for {
		var err error
		s.row, err = s.nextRow()
		if err != nil {
			return Record{}, err
		}
		if !slices.ContainsFunc(s.row, filled) || slices.Equal(s.row, s.header) {
			continue
		}
		r, err := s.record()
		if s.isUnwanted() || s.isTotal() {
			s.leftOut++
			continue
		}
		if err == nil {
			s.noteRecord()
			s.identify(&r)
			s.turn(&r)
			return r, unlessLast
		}
		line, _ := s.reader.FieldPos(0)
		err = fmt.Errorf("line %d, %w", line, err)
		if !s.isTrailer() {
			return r, cmp.Or(unlessLast, err)
		}
		s.leftOut++
		unlessLast = cmp.Or(unlessLast, err)
	}
}

func filled(cell string) bool { return strings.TrimSpace(cell) != "" }
