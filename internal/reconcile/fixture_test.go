package reconcile_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pelletier/go-toml/v2"
	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/evidence"
	"github.com/nightjar-run/nightjar/internal/postgres/pgtest"
	"github.com/nightjar-run/nightjar/internal/reconcile"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const (
	ledgerTable = "CREATE TABLE ledger (reference text, kind text, amount numeric, currency text, at timestamptz)"
	usualJob    = `
		schedule = "0 3 * * *"
		accounts = ["shop"]
		amounts = "major"
		internal = '''SELECT reference, kind, amount, currency, at AS occurred_at FROM ledger
			WHERE at >= @window_start AND at < @window_end'''
		provider.type = "csv"
		provider.path = "{date}*.csv"
		[provider.columns]
		id = "id"
		reference = "ref"
		kind = "kind"
		amount = "amount"
		currency = "cur"
		date = "at"
	`
	batches = `provider.path = "*.csv"` + "\n"
)

// december returns a day of December 2025, whose first is a Monday. Every grace that starts then has passed.
func december(day int) schedule.Date { return schedule.Date("2025-11-30").Add(day) }

// payment is a row of a file or of the ledger. It is at noon of its day.
type payment struct {
	id, reference, kind string
	amount              int
	currency            string
	day                 int
}

// undated is the day of a file's row that gives none.
const undated = -1000

func charge(reference string, amount, day int) payment {
	return payment{"t" + reference, reference, "charge", amount, "EUR", day}
}

func (p payment) withID(id string) payment {
	p.id = id
	return p
}

func (p payment) as(kind string) payment {
	p.kind = kind
	return p
}

type fixture struct {
	pgtest.Database
	t   *testing.T
	dir string
	job *reconcile.Job
}

// setUp makes the job "pay". The settings may override the usual ones.
func setUp(t *testing.T, settings string) *fixture {
	f := &fixture{Database: pgtest.New(t, ledgerTable), t: t, dir: t.TempDir()}
	f.configure(settings)
	f.Must(run.In(f.Pool).RegisterJobs(t.Context(), []string{"pay"}))
	return f
}

func (f *fixture) configure(settings string) {
	config := reconcile.DefaultConfig()
	f.Must(toml.Unmarshal([]byte(usualJob), config))
	f.Must(toml.Unmarshal([]byte(settings), config))
	var err error
	f.job, err = reconcile.NewJob("pay", *config, nil, f.dir)
	f.Must(err)
}

// file writes a file that has long since arrived. A number in place of the name's start is a day of December.
func (f *fixture) file(name string, rows ...payment) {
	text := "id,ref,kind,amount,cur,at\n"
	for _, p := range rows {
		at := string(december(p.day)) + " 12:00"
		if p.day == undated {
			at = ""
		}
		text += fmt.Sprintf("%s,%s,%s,%d,%s,%s\n", p.id, p.reference, p.kind, p.amount, p.currency, at)
	}
	f.Must(os.WriteFile(f.path(name), []byte(text), 0o600))
	f.Must(os.Chtimes(f.path(name), time.Time{}, december(1).Time()))
}

func (f *fixture) path(name string) string {
	var day int
	if _, err := fmt.Sscanf(name, "%d", &day); err == nil {
		name = string(december(day)) + strings.TrimPrefix(name, fmt.Sprint(day))
	}
	return filepath.Join(f.dir, name+".csv")
}

func (f *fixture) book(rows ...payment) {
	for _, p := range rows {
		f.Exec(fmt.Sprintf("INSERT INTO ledger VALUES ('%s', '%s', %d, '%s', '%s 12:00Z')",
			p.reference, p.kind, p.amount, p.currency, december(p.day)))
	}
}

func (f *fixture) runner() run.Runner {
	return run.Runner{Pool: f.Pool, Holder: "test", Log: zap.NewNop()}
}

func (f *fixture) launch(first, last int, again bool) error {
	bound, err := f.job.Bind(f.t.Context(), f.Pool)
	if err != nil {
		return err
	}
	request := run.Request{From: december(first), To: december(last), Again: again}
	_, err = bound.Launch(f.t.Context(), f.runner(), request, december(100).Time())
	return err
}

// night reconciles a day, which is given an empty file if it is due one and has none.
func (f *fixture) night(day int) {
	f.t.Helper()
	files, _ := filepath.Glob(f.path(fmt.Sprint(day, "*")))
	if files == nil && strings.Contains(f.job.Provider.Path, "{date}") && f.job.Provider.Days.Has(december(day)) {
		f.file(fmt.Sprint(day))
	}
	f.Must(f.launch(day, day, false))
}

func (f *fixture) again(day int) {
	f.t.Helper()
	f.Must(f.launch(day, day, true))
}

func (f *fixture) run(day int) run.Run {
	r, err := run.In(f.Pool).Find(f.t.Context(), fmt.Sprintf("pay:%s:shop", december(day)))
	f.Must(err)
	return r
}

func (f *fixture) cancel(day int) {
	f.Must(run.Cancel(f.t.Context(), f.Pool, f.run(day), run.Signature{}))
	_, err := f.runner().Work(f.t.Context(), f.job.ForCancel(f.t.Context(), f.Pool), f.run(day))
	f.Must(err)
}

func (f *fixture) differences(status reconcile.Status) (all []reconcile.Difference) {
	for d, err := range reconcile.Differences(f.t.Context(), f.Pool, reconcile.Filter{Status: status}) {
		f.Must(err)
		all = append(all, d)
	}
	return all
}

// expect checks the differences that have a status, written as "reference type" and sorted.
func (f *fixture) expect(status reconcile.Status, want string) {
	f.t.Helper()
	var lines []string
	for _, d := range f.differences(status) {
		lines = append(lines, d.Reference+" "+string(d.Type))
	}
	slices.Sort(lines)
	if got := strings.Join(lines, ", "); got != want {
		f.t.Fatalf("the %s differences are %q, want %q", status, got, want)
	}
}

func (f *fixture) resolve(reference string) {
	for _, d := range f.differences(reconcile.Open) {
		if d.Reference == reference {
			f.Must(reconcile.Resolve(f.t.Context(), f.Pool, []int64{d.ID}, nil,
				run.Signature{By: "Finance", Why: "known"}))
		}
	}
}

// proof is what the tests read of `nightjar evidence --json`.
type proof struct {
	Complete bool
	Gaps     []evidence.Gap
	Totals   []struct {
		Side, Currency, Kind, Gross string
		Records                     int
	}
	Bridge      []struct{ Currency, Step, Amount string }
	Files       []struct{ File, SHA256 string }
	Vanished    []struct{ Reference string }
	Open        []struct{ Reference string } `json:"open_differences"`
	Resolutions []struct {
		Reference, Resolution string
		Lapsed                bool
	}
}

func (f *fixture) evidence(first, last int) (p proof) {
	report, err := f.job.Evidence(f.t.Context(), f.Pool, evidence.Request{From: december(first), To: december(last)})
	f.Must(err)
	encoded, err := json.Marshal(report)
	f.Must(err)
	f.Must(json.Unmarshal(encoded, &p))
	return p
}

// expectGaps checks a period's gaps. Each is a day, a part of the reason and the command's end, as
// "5|cancelled|--again".
func (f *fixture) expectGaps(first, last int, want ...string) {
	f.t.Helper()
	p := f.evidence(first, last)
	fits := func(gap evidence.Gap, wanted string) bool {
		parts := strings.Split(wanted, "|")
		return fmt.Sprint(gap.Date.Time().Day()) == parts[0] && strings.Contains(gap.Why, parts[1]) &&
			strings.HasSuffix(gap.Command, parts[2])
	}
	if !slices.EqualFunc(p.Gaps, want, fits) || p.Complete != (len(want) == 0) {
		f.t.Fatalf("the gaps are %+v, want %q", p.Gaps, want)
	}
}

func (f *fixture) same(what, got, want string) {
	f.t.Helper()
	if got != want {
		f.t.Fatalf("%s:\n got %s\nwant %s", what, got, want)
	}
}
