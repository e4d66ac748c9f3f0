package reconcile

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

	"github.com/jackc/pgx/v5"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/exit"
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

// files finds a run's files, once none is being written. Until there is one, and none is empty, the run is unfinished.
func (j *Job) files(ctx context.Context, r run.Run) ([]string, error) {
	pattern := strings.NewReplacer("{account}", r.Account, "{date}", string(r.Date)).Replace(j.Provider.Path)
	whole := pattern
	if !filepath.IsAbs(pattern) {
		whole = filepath.Join(strings.NewReplacer("[", `\[`, "*", `\*`, "?", `\?`).Replace(j.dir), pattern)
	}
	files, err := filepath.Glob(whole)
	if err != nil {
		return nil, j.wrong("provider.path", "%w", err)
	}
	arrived := len(files) > 0
	for _, file := range files {
		info, err := os.Stat(file)
		if err != nil {
			return nil, faulty("%w", err)
		}
		if age := time.Since(info.ModTime()); age >= 0 && age < quiet && backoff.Sleep(ctx, quiet-age) {
			return j.files(ctx, r)
		}
		arrived = arrived && info.Size() > 0
	}
	if !arrived {
		return nil, exit.Unfinished.Errorf("%s is waiting for the file %s", r.Key, pattern)
	}
	return files, nil
}

// readFile stages one whole file, or none of it.
func (b *Bound) readFile(ctx context.Context, task *run.Task) error {
	var path string
	if err := json.Unmarshal(task.Input, &path); err != nil {
		return err
	}
	return task.Commit(ctx, b.limits(false), func(tx pgx.Tx) (run.Result, error) {
		return run.Result{}, stage(ctx, tx, task.Run, providerSide, func(each func(record) error) error {
			return b.scanFile(path, task.Run.WindowStart, each)
		})
	})
}

func (j *Job) scanFile(path string, night time.Time, each func(record) error) error {
	file, err := os.Open(path) //nolint:gosec // The pattern is the operator's own.
	if err != nil {
		return faulty("%w", err)
	}
	defer file.Close()
	s, err := j.findHeader(file)
	if err != nil {
		return faulty("%s: %w", path, err)
	}
	// With the provider's own words for its kinds, every row would be totalled and none matched.
	empty, unmapped := true, j.Provider.Preset == "" && len(j.Provider.Kinds) == 0
	for s.undated = night; ; {
		if s.row, err = s.next(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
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
		empty, unmapped = false, unmapped && !r.kind.compared()
		if err := each(r); err != nil {
			return err
		}
	}
	if unmapped && !empty {
		return faulty("%s: no row would be compared, since column %q holds none of %s; map its values with provider.kinds", path, j.Provider.Columns.Kind, comparedKinds)
	}
	return nil
}

func filled(cell string) bool { return strings.TrimSpace(cell) != "" }

// findHeader returns a sheet that stands just after the first row that has every required column.
func (j *Job) findHeader(file io.ReadSeeker) (*sheet, error) {
	var closest []string
	for _, separator := range j.format.separators {
		if _, err := file.Seek(0, io.SeekStart); err != nil {
			return nil, err
		}
		s := newSheet(j)
		s.limit.R = bufio.NewReaderSize(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), 64<<10)
		s.reader = csv.NewReader(&s.limit)
		s.reader.Comma, s.reader.FieldsPerRecord, s.reader.ReuseRecord = separator, -1, true
		s.reader.TrimLeadingSpace = separator != '\t' && separator != ' '
		for range headerWithin {
			row, err := s.next()
			// A file whose lines end in a bare CR reads as one row, which may well have every column.
			if _, malformed := errors.AsType[*csv.ParseError](err); malformed || strings.Contains(strings.Join(row, ""), "\r") {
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
	return nil, fmt.Errorf("no header row has the columns %q; add them to the export, or name others in provider.columns", closest)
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
			if name != "" && parseKind(cell) == parseKind(name) {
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
