package postgres_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// owned lists each package's tables and views.
var owned = map[string][]string{
	"postgres":  {"leases"},
	"outbox":    {"outbox"},
	"delivery":  {"mailings", "deliveries", "reports", "attempts", "workers", "tallies", "mailing_counts", "provider"},
	"places":    {"places"},
	"mailing":   {"unmailed"},
	"run":       {"jobs", "runs", "pages", "decisions"},
	"cleanup":   {"recipients", "page_results", "copies", "warnings", "untold"},
	"reconcile": {"sources", "chunks", "totals", "unmatched", "records", "differences", "open_differences"},
	"monitor":   {"notices"},
}

var (
	creates = regexp.MustCompile(`CREATE (?:UNLOGGED )?(?:TABLE|VIEW) nightjar\.(\w+)`)
	reads   = regexp.MustCompile(`(?:FROM|JOIN|USING|,) nightjar\.(\w+)`)
	writes  = regexp.MustCompile(`(?:INTO|UPDATE|DELETE FROM|COPY) nightjar\.(\w+)`)
)

func ownerOf(table string) string {
	for owner, tables := range owned {
		if slices.Contains(tables, table) {
			return owner
		}
	}
	return ""
}

func TestOnlyATablesOwnerNamesIt(t *testing.T) {
	internal := os.DirFS("..")
	uses := 0
	err := fs.WalkDir(internal, ".", func(file string, _ fs.DirEntry, err error) error {
		isSource := path.Ext(file) == ".sql" || path.Ext(file) == ".go"
		if err != nil || !isSource || strings.HasSuffix(file, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(internal, file)
		uses += checkOwners(t, file, string(text))
		return err
	})
	if err != nil || uses == 0 {
		t.Fatalf("found %d uses of a table: %v", uses, err)
	}
}

// checkOwners returns how often the file names a table.
func checkOwners(t *testing.T, file, text string) int {
	if strings.HasPrefix(file, "postgres/migrations/") {
		for _, match := range creates.FindAllStringSubmatch(text, -1) {
			if ownerOf(match[1]) == "" {
				t.Errorf("%s creates %s, which has no owner", file, match[1])
			}
		}
		return 0
	}
	user, _, _ := strings.Cut(file, "/")
	matches := writes.FindAllStringSubmatch(text, -1)
	if user != "monitor" {
		matches = append(matches, reads.FindAllStringSubmatch(text, -1)...)
	}
	for _, match := range matches {
		owner := ownerOf(match[1])
		if owner != "" && owner != user {
			t.Errorf("%s names %s, which belongs to %s", file, match[1], owner)
		}
	}
	return len(matches)
}
