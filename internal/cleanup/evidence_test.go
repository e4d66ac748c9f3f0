package cleanup_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nightjar-run/nightjar/internal/cleanup"
	"github.com/nightjar-run/nightjar/internal/cleanup/undo"
	"github.com/nightjar-run/nightjar/internal/evidence"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Evidence goes by the database's clock, so these tests work on dates that have passed.
func march(day int) time.Time { return time.Date(2025, 3, day, 3, 0, 0, 0, time.UTC) }

const ofMarch = `CREATE TABLE t (account int, expires_at timestamptz);
	INSERT INTO t SELECT 1, '2025-02-28'::timestamptz + n * interval '1 day' FROM generate_series(1, 30) n;`

// expectEvidence compares some columns of a section, written as "a b; c d", from the first of March to the given day.
func (f fixture) expectEvidence(last int, section, columns, want string) {
	f.t.Helper()
	request := evidence.Request{From: "2025-03-01", To: schedule.Date("2025-02-28").Add(last)}
	report, err := f.job.Evidence(f.t.Context(), f.Pool, request)
	f.Must(err)
	var lines []string
	for _, s := range report.Tables() {
		for i := 0; i < len(s.Rows) && s.Name == section; i++ {
			var cells []string
			for column := range strings.FieldsSeq(columns) {
				cells = append(cells, s.Rows[i][slices.Index(s.Columns, column)])
			}
			lines = append(lines, strings.TrimSpace(strings.Join(cells, " ")))
		}
	}
	if got := strings.Join(lines, "; "); got != want {
		f.t.Fatalf("%s has %q, want %q", section, got, want)
	}
}

func TestASkippedDayIsAGapOnlyUntilALaterRunMakesItGood(t *testing.T) {
	f := onTable(t, ofMarch, reports)
	f.Must(f.launch(march(1), nil))
	f.expectEvidence(2, "gaps", "date why",
		"2025-03-02 it has had no run, and no later run has made that good; 2025-03-02 1 row still overdue")
	f.Must(f.launch(march(3), nil))
	f.expectEvidence(3, "gaps", "why", "")
	f.expectEvidence(3, "days", "state removed remaining reports",
		"delivering 1 0 2; skipped, made good later 0  0; delivering 2 0 2")
	f.expectEvidence(3, "tables", "table removed", "public.t 1; public.t 2")
}

func TestRowsThatAreOverdueNowAreAGapWhateverTheRunsSaid(t *testing.T) {
	f := onTable(t, ofMarch, "undo = '1d'")
	f.Must(f.launch(march(1), nil))
	f.expectEvidence(1, "overdue", "cutoff rows", "2025-03-01T02:00:00Z 0")
	f.expectEvidence(1, "copies", "rows_kept rows_purged", "1 0")
	f.Exec("INSERT INTO t VALUES (1, '2020-01-01'); UPDATE nightjar.copies SET expires_at = now()")
	f.Must(undo.Purge(t.Context(), f.Pool))
	f.expectEvidence(1, "gaps", "why command", "1 row still overdue cleanup previews --again")
	f.expectEvidence(1, "copies", "rows_kept rows_purged", "0 1")
}

func TestEvidenceHasEachChangeOfTheRuleAndWhoApproved(t *testing.T) {
	const longer = "expires_at < @cutoff + interval '1 year'"
	f := setUp(t, "table = 't'")
	f.Exec(ofMarch)
	f.Must(f.launch(march(1), nil))
	config := f.job.Config
	config.Report = ""
	f.Must(config.Where.UnmarshalText([]byte(longer)))
	var err error
	f.job, err = cleanup.NewJob("previews", config, nil)
	f.Must(err)
	if err := f.launch(march(2), nil); err == nil {
		t.Fatal("the guard has let the run through")
	}
	f.expectEvidence(2, "gaps", "why", "its run is held; 29 rows still overdue")
	held, err := run.In(f.Pool).Find(t.Context(), "previews:2025-03-02")
	f.Must(err)
	f.Must(run.Reopen(t.Context(), f.Pool, f.job.Spec(), held, nil, tester))
	f.Must(f.launch(march(2), nil))
	f.expectEvidence(2, "decisions", "run action by why", "previews:2025-03-02 approve tester a test")
	f.expectEvidence(2, "rules", "since text",
		fmt.Sprintf("previews:2025-03-01 t; previews:2025-03-01 expires_at < @cutoff; previews:2025-03-02 %s", longer))
}
