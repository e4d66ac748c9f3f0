package provider

import (
	"bufio"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/run"
)

const (
	// headerWithin is how many rows of title may stand above the header.
	headerWithin = 50
	// maxRow bounds the bytes in a row, which is also what stops a stray quote from swallowing the file.
	maxRow = 1 << 20
	// quiet is how long a file must have been left alone before it is taken to be whole.
	quiet = 2 * time.Second
)

const filePage run.PageKind = "file"

// files reads settlement files.
type files struct {
	config Config
	job    run.Spec
	// dir is what a relative path starts from.
	dir    string
	format *format
}

func newFiles(c Config, job run.Spec, dir string) (Provider, error) {
	format, err := newFormat(c, job)
	return &files{config: c, job: job, dir: dir, format: format}, err
}

func (*files) Traits() Traits { return Traits{Workers: 2, Replaceable: true} }

func (f *files) CheckSeveral([]string) error {
	if !strings.Contains(f.config.Path, "{account}") {
		return errors.New("with several accounts, `provider.path` must use {account}")
	}
	return nil
}

func (*files) CheckEnvironment() error { return nil }

func (f *files) Rehearse(ctx context.Context, r run.Run) error {
	paths, err := f.find(ctx, r)
	for _, path := range paths {
		err = errors.Join(err, f.scan(path, r.WindowStart, func(Record) error { return nil }))
	}
	return err
}

func (f *files) Plan(ctx context.Context, r run.Run, _ time.Time) ([]run.NewPage, error) {
	paths, err := f.find(ctx, r)
	var pages []run.NewPage
	for _, path := range paths {
		pages = append(pages, newPage(filePage, path))
	}
	return pages, err
}

// find returns a run's files, once none is being written. Until there is one, and none is empty, the run is unfinished.
func (f *files) find(ctx context.Context, r run.Run) ([]string, error) {
	pattern := strings.NewReplacer("{account}", r.Account, "{date}", string(r.Date)).Replace(f.config.Path)
	whole := pattern
	if !filepath.IsAbs(pattern) {
		whole = filepath.Join(strings.NewReplacer("[", `\[`, "*", `\*`, "?", `\?`).Replace(f.dir), pattern)
	}
	paths, err := filepath.Glob(whole)
	if err != nil {
		return nil, f.job.Wrong("provider.path", "%w", err)
	}
	arrived := len(paths) > 0
	for _, file := range paths {
		info, err := os.Stat(file)
		if err != nil {
			return nil, faulty("%w", err)
		}
		if age := time.Since(info.ModTime()); age >= 0 && age < quiet && backoff.Sleep(ctx, quiet-age) {
			return f.find(ctx, r)
		}
		arrived = arrived && info.Size() > 0
	}
	if !arrived {
		return nil, failure.Wait.Errorf("%s is waiting for the file %s", r.Key, pattern)
	}
	return paths, nil
}

// Read gives one whole file as a page, so that it is stored whole or not at all.
func (f *files) Read(_ context.Context, task *run.Task) (Page, error) {
	var path string
	err := json.Unmarshal(task.Input, &path)
	scan := func(each func(Record) error) error { return f.scan(path, task.Run.WindowStart, each) }
	return Page{Records: scan}, err
}

func (f *files) scan(path string, windowStart time.Time, each func(Record) error) error {
	file, err := os.Open(path) //nolint:gosec // The pattern is the operator's own.
	if err != nil {
		return faulty("%w", err)
	}
	defer file.Close()
	s, err := f.findHeader(file)
	if err != nil {
		return faulty("%s: %w", path, err)
	}
	// With the provider's own words for its kinds, every row would be totalled and none matched.
	unmapped := f.config.Preset == "" && len(f.config.Kinds) == 0
	empty := true
	s.undated = windowStart
	for {
		s.row, err = s.next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return faulty("%s: %w", path, err)
		}
		if !slices.ContainsFunc(s.row, filled) || slices.Equal(s.row, s.header) {
			continue
		}
		r, err := s.record()
		if err != nil {
			line, _ := s.reader.FieldPos(0)
			return faulty("%s, line %d, %w", path, line, err)
		}
		empty = false
		unmapped = unmapped && !r.Kind.Compared()
		if err := each(r); err != nil {
			return err
		}
	}
	if unmapped && !empty {
		return faulty("%s: no row would be compared, since column %q holds none of %s; "+
			"map its values with provider.kinds", path, f.config.Columns.Kind, ComparedKinds)
	}
	return nil
}

func filled(cell string) bool { return strings.TrimSpace(cell) != "" }

// findHeader returns a sheet that stands just after the first row that has every required column.
func (f *files) findHeader(file io.ReadSeeker) (*sheet, error) {
	var closest []string
	for _, separator := range f.format.separators {
		if _, err := file.Seek(0, io.SeekStart); err != nil {
			return nil, err
		}
		s := newSheet(f)
		s.limit.R = bufio.NewReaderSize(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), 64<<10)
		s.reader = csv.NewReader(&s.limit)
		s.reader.Comma = separator
		s.reader.FieldsPerRecord = -1
		s.reader.ReuseRecord = true
		s.reader.TrimLeadingSpace = separator != '\t' && separator != ' '
		for range headerWithin {
			row, err := s.next()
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
			if len(missing) == 0 {
				return s, err
			}
			if closest == nil || len(missing) < len(closest) {
				closest = missing
			}
		}
	}
	if closest == nil {
		return nil, errors.New("no row can be read; lines must end in LF or CRLF, and quotes must be closed")
	}
	return nil, fmt.Errorf(
		"no header row has the columns %q; add them to the export, or name others in provider.columns", closest)
}

func (s *sheet) next() ([]string, error) {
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
	for f := range fields {
		name, required := s.format.required[f]
		if !required {
			name = s.format.optional[f]
		}
		s.at[f] = -1
		for i, cell := range row {
			if name != "" && ParseKind(cell) == ParseKind(name) {
				if s.at[f] >= 0 {
					err = fmt.Errorf("two columns are named %q", name)
				}
				s.at[f] = i
			}
		}
		if required && s.at[f] < 0 {
			missing = append(missing, name)
		}
	}
	return missing, err
}
