package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

const filePage run.PageKind = "file"

// Folder reads settlement files. If its path has {date}, each file belongs to a day. Otherwise the files are batches.
type Folder struct {
	config Config
	job    run.Spec
	// dir is what a relative path starts from.
	dir    string
	format *format
}

// File is one version of a settlement file.
type File struct {
	// Name is its path from the first folder that the pattern does not fix, so it is the same on every host.
	Name string
	// Date is the day that it belongs to, and is empty for a batch.
	Date schedule.Date
	// Hash is the SHA-256 of its content. Stamp is what the file system says of it, and changes whenever that does.
	Hash, Stamp string
	// LeftOut counts the rows that are no records.
	LeftOut int64
	// First and Last are its earliest and latest dates, if it has any.
	First, Last time.Time

	path     string
	size     int64
	modified time.Time
}

// Known is what has been read of an account's files.
type Known struct {
	// Files need not be read again unless they have changed.
	Files []File
	// Days are the dates whose files are wanted. Batches are always wanted.
	Days map[schedule.Date]bool
	// Arrived says that the run's day has had a file before, so that the run need not wait for one.
	Arrived bool
}

func newFolder(c Config, job run.Spec, dir string) (Provider, error) {
	if _, err := filepath.Match(c.Path, ""); c.Path == "" || err != nil {
		return nil, job.Wrong("provider.path", `must be a file pattern such as "in/{account}/{date}*.csv"`)
	}
	format, err := newFormat(c, job)
	if err != nil {
		return nil, err
	}
	f := &Folder{config: c, job: job, dir: dir, format: format}
	if f.HasBatches() && c.Preset == "" && c.Columns.Date == "" {
		return nil, job.Wrong("provider.path", "%w; name it in provider.columns.date", errBatchNeedsDates)
	}
	return f, nil
}

var errBatchNeedsDates = errors.New("a path without {date} is a folder of batches, whose rows need a date column")

// HasBatches reports whether the files are batches.
func (f *Folder) HasBatches() bool { return !strings.Contains(f.config.Path, "{date}") }

// Traits says that two files are read at once.
func (*Folder) Traits() Traits { return Traits{Workers: 2, Replaceable: true} }

// CheckSeveral refuses a path that is the same for all accounts.
func (f *Folder) CheckSeveral([]string) error {
	if !strings.Contains(f.config.Path, "{account}") {
		return errors.New("with several accounts, `provider.path` must use {account}")
	}
	return nil
}

// CheckEnvironment needs nothing.
func (*Folder) CheckEnvironment() error { return nil }

// Rehearse reads the day's files, or the newest batch.
func (f *Folder) Rehearse(ctx context.Context, r run.Run) error {
	files, err := f.settled(ctx, r.Account, map[schedule.Date]bool{r.Date: true})
	if err != nil {
		return err
	}
	if len(files) == 0 && f.HasBatches() || f.awaits(r, files) {
		return f.waiting(r)
	}
	if f.HasBatches() {
		files = []File{slices.MaxFunc(files, func(a, b File) int { return a.modified.Compare(b.modified) })}
	}
	for _, file := range files {
		err = errors.Join(err, f.read(&file, r, func(Record) error { return nil }))
	}
	return err
}

// Plan gives a page to each file that is new or has changed.
func (f *Folder) Plan(ctx context.Context, r run.Run, _ time.Time, known Known) (plan Plan, err error) {
	files, err := f.settled(ctx, r.Account, known.Days)
	if err != nil {
		return plan, err
	}
	if !known.Arrived && f.awaits(r, files) {
		return plan, f.waiting(r)
	}
	unread, touched, err := f.compare(files, known.Files)
	for _, file := range unread {
		plan.Pages = append(plan.Pages, newPage(filePage, fileInput{Path: file.path, Date: file.Date}))
	}
	plan.Touched = touched
	return plan, err
}

// Unread returns the account's files that are new or have changed.
func (f *Folder) Unread(account string, known Known) ([]File, error) {
	files, err := f.list(account, known.Days)
	if err != nil {
		return nil, err
	}
	unread, _, err := f.compare(files, known.Files)
	return unread, err
}

// Lacks reports whether a run's day should have files of its own and has none.
func (f *Folder) Lacks(r run.Run) bool {
	files, err := f.list(r.Account, map[schedule.Date]bool{r.Date: true})
	return err == nil && !f.HasBatches() && !slices.ContainsFunc(files, func(file File) bool { return file.size > 0 })
}

// awaits reports whether the run's day is due a file and has none, or has one that is still empty.
func (f *Folder) awaits(r run.Run, files []File) bool {
	if f.HasBatches() || !f.config.Days.Has(r.Date) {
		return false
	}
	own := slices.DeleteFunc(slices.Clone(files), func(file File) bool { return file.Date != r.Date })
	return len(own) == 0 || slices.ContainsFunc(own, func(file File) bool { return file.size == 0 })
}

func (f *Folder) waiting(r run.Run) error {
	return failure.Wait.Errorf("%s is waiting for the file %s", r.Key, fill(f.config.Path, r.Account, string(r.Date)))
}

// compare returns the files that must be read, and those that only have a new stamp. It opens a file only if its stamp
// is not known. A day's file is known by its name, and a batch by its content.
func (f *Folder) compare(files, known []File) (unread, touched []File, err error) {
	type place struct {
		date schedule.Date
		name string
	}
	versions := map[place][]File{}
	hashes := map[string]bool{}
	for _, old := range known {
		at := place{old.Date, old.Name}
		versions[at] = append(versions[at], old)
		hashes[old.Hash] = true
	}
	for _, file := range files {
		old := versions[place{file.Date, file.Name}]
		if file.size == 0 || slices.ContainsFunc(old, func(v File) bool { return v.Stamp == file.Stamp }) {
			continue
		}
		if old == nil && !f.HasBatches() {
			unread = append(unread, file)
			continue
		}
		file.Hash, err = hashOf(file.path)
		switch {
		case err != nil:
			return nil, nil, err
		case slices.ContainsFunc(old, func(v File) bool { return v.Hash == file.Hash }):
			touched = append(touched, file)
		case !f.HasBatches() || !hashes[file.Hash]:
			unread = append(unread, file)
			hashes[file.Hash] = true
		}
	}
	return unread, touched, nil
}

// fileInput is a file page's input.
type fileInput struct {
	Path string        `json:"path"`
	Date schedule.Date `json:"date,omitempty"`
}

// Read gives one whole file as a page, so that it is stored whole or not at all.
func (f *Folder) Read(_ context.Context, task *run.Task) (Page, error) {
	var input fileInput
	if err := json.Unmarshal(task.Input, &input); err != nil {
		return Page{}, err
	}
	file, err := f.describe(input.Path, task.Run.Account)
	if err != nil {
		return Page{}, err
	}
	if !f.HasBatches() {
		file.Date = cmp.Or(input.Date, task.Run.Date)
	}
	file.Hash, err = hashOf(file.path)
	scan := func(each func(Record) error) error {
		err := f.read(&file, task.Run, each)
		if after, _ := f.describe(file.path, task.Run.Account); after.Stamp != file.Stamp {
			return failure.Retry.Errorf("%s changed while it was read", file.path)
		}
		return err
	}
	return Page{Records: scan, File: &file}, err
}
