package provider

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// quiet is how long a file must have been left alone before it is taken to be whole.
const quiet = 2 * time.Second

const anyDate = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"

var (
	dateInPath   = regexp.MustCompile(anyDate)
	escapeInGlob = strings.NewReplacer("[", `\[`, "*", `\*`, "?", `\?`)
)

func fill(pattern, account, date string) string {
	return strings.NewReplacer("{account}", account, "{date}", date).Replace(pattern)
}

// pattern returns the whole pattern of an account's files on a date.
func (f *Folder) pattern(account, date string) string {
	pattern := fill(f.config.Path, account, date)
	if filepath.IsAbs(pattern) {
		return filepath.Clean(pattern)
	}
	return filepath.Join(escapeInGlob.Replace(f.dir), pattern)
}

// settled is list, once none of the files is being written.
func (f *Folder) settled(ctx context.Context, account string, days map[schedule.Date]bool) ([]File, error) {
	files, err := f.list(account, days)
	for _, file := range files {
		if age := time.Since(file.modified); age >= 0 && age < quiet && backoff.Sleep(ctx, quiet-age) {
			return f.settled(ctx, account, days)
		}
	}
	return files, err
}

// list returns an account's batches, or its files for the given days.
func (f *Folder) list(account string, days map[schedule.Date]bool) (files []File, err error) {
	paths, err := filepath.Glob(f.pattern(account, anyDate))
	if err != nil {
		return nil, f.job.Wrong("provider.path", "%w", err)
	}
	for _, path := range paths {
		for _, date := range f.datesOf(path, account, days) {
			file, err := f.describe(path, account)
			if err != nil {
				return nil, err
			}
			file.Date = date
			files = append(files, file)
		}
	}
	return files, nil
}

// datesOf returns those of the days whose pattern a path fits. A batch has one date, which is empty.
func (f *Folder) datesOf(path, account string, days map[schedule.Date]bool) (dates []schedule.Date) {
	if f.HasBatches() {
		return []schedule.Date{""}
	}
	for _, text := range dateInPath.FindAllString(path, -1) {
		date := schedule.Date(text)
		if !days[date] || slices.Contains(dates, date) {
			continue
		}
		if fits, _ := filepath.Match(f.pattern(account, text), path); fits { // Glob has taken the pattern.
			dates = append(dates, date)
		}
	}
	return dates
}

// describe gives what the file system knows of a file. Its stamp has the time of the inode's last change, which even a
// copy that keeps the size and the modification time moves.
func (f *Folder) describe(path, account string) (File, error) {
	var info unix.Stat_t
	if err := unix.Stat(path, &info); err != nil {
		return File{}, faulty("%s: %w", path, err)
	}
	return File{
		Name:  f.nameOf(path, account),
		Stamp: fmt.Sprint(info.Size, info.Mtim.Nano(), info.Ctim.Nano()),

		path: path, size: info.Size, modified: time.Unix(info.Mtim.Unix()),
	}, nil
}

// nameOf returns as many of the path's last parts as the pattern has from its first wildcard or date on.
func (f *Folder) nameOf(path, account string) string {
	pattern := filepath.Clean(fill(f.config.Path, account, "*"))
	kept := 1
	if wildcard := strings.IndexAny(pattern, "*?["); wildcard >= 0 {
		kept += strings.Count(pattern[wildcard:], "/")
	}
	parts := strings.Split(path, "/")
	return strings.ToValidUTF8(strings.Join(parts[max(0, len(parts)-kept):], "/"), "?")
}

func hashOf(path string) (string, error) {
	file, err := os.Open(path) //nolint:gosec // The pattern is the operator's own.
	if err != nil {
		return "", faulty("%w", err)
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", faulty("%w", err)
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}
