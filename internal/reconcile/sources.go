package reconcile

import (
	"context"
	"slices"
	"time"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// side says whose books a record is from.
type side string

const (
	providerSide side = "provider"
	internalSide side = "internal"
)

// sourceState is where a source stands. A staged one counts for nothing until its run is finalized.
type sourceState string

const (
	staged sourceState = "staged"
	live   sourceState = "live"
	// frozen means that the source's day is not stored whole, so that only its unmatched records still match.
	frozen sourceState = "frozen"
)

// day is one account's window of time, which is a local date unless a client has chosen otherwise.
type day struct {
	account    string
	date       schedule.Date
	start, end time.Time
}

func dayOf(r run.Run) day { return day{r.Account, r.Date, r.WindowStart.UTC(), r.WindowEnd.UTC()} }

func (s source) day() day { return day{s.Account, s.Date, s.WindowStart.UTC(), s.WindowEnd.UTC()} }

func (s source) isProvider() bool { return s.Side == providerSide }
func (s source) isLedger() bool   { return s.Side == internalSide }
func (s source) isFile() bool     { return s.Name != "" }
func (s source) isFrozen() bool   { return s.State == frozen }
func (s source) isLive() bool     { return s.State == live }

func (s source) file() provider.File {
	file := provider.File{Name: s.Name, Hash: s.Hash, Stamp: s.Stamp}
	if !s.Batch {
		file.Date = s.Date
	}
	return file
}

// addSource stages an empty source for a run. The file is left zero for a source that is none.
func addSource(ctx context.Context, db postgres.DB, r run.Run, s side, d day, file provider.File) (source, error) {
	id, err := queries(db).sourceInsert(ctx, sourceInsertParams{
		RunID: r.ID, Job: r.Job, Account: r.Account, Side: s, Date: d.date, WindowStart: d.start, WindowEnd: d.end,
		Name: file.Name, Stamp: file.Stamp, Batch: file.Name != "" && file.Date == "",
	})
	return source{ID: id, Side: s, WindowStart: d.start}, err
}

// sources is some of one account's.
type sources []source

// storedSources returns all that are not staged, by day.
func storedSources(ctx context.Context, db postgres.DB, job, account string) (sources, error) {
	return queries(db).sourcesOfAccount(ctx, sourcesOfAccountParams{Job: job, Account: account})
}

// where returns the sources that pass all the tests.
func (all sources) where(tests ...func(source) bool) (some sources) {
	for _, s := range all {
		if !slices.ContainsFunc(tests, func(test func(source) bool) bool { return !test(s) }) {
			some = append(some, s)
		}
	}
	return some
}

func (all sources) ids() []int64 {
	ids := make([]int64, len(all))
	for i, s := range all {
		ids[i] = s.ID
	}
	return ids
}

func (all sources) byID() map[int64]*source {
	index := make(map[int64]*source, len(all))
	for i := range all {
		index[all[i].ID] = &all[i]
	}
	return index
}

// of tests whether a source belongs to a day.
func of(d day) func(source) bool {
	return func(s source) bool { return s.WindowStart.Equal(d.start) }
}

// change is what a run does to its account's sources.
type change struct {
	// The incoming sources take the place of the outgoing ones, and the staying ones are left as they are.
	incoming, outgoing, staying sources
}

// after returns the account's sources once the change is made.
func (c change) after() sources { return slices.Concat(c.staying, c.incoming) }

// changeFor decides which of a run's staged sources replace which stored ones.
func changeFor(own day, stored, stagedByRun sources) (c change) {
	replaced := map[int64]bool{}
	for _, s := range stagedByRun {
		older := stored.where(s.replaces)
		// While the run was held, another may have read the source afresh, or retention may have frozen its day.
		outdated := slices.ContainsFunc(older, func(old source) bool {
			return old.ID > s.ID || old.isFrozen() && !of(own)(s)
		})
		if outdated {
			continue
		}
		s.State = live
		c.incoming = append(c.incoming, s)
		for _, old := range older {
			replaced[old.ID] = true
			for _, version := range stored.where(s.strands(old)) {
				replaced[version.ID] = true
			}
		}
	}
	ledgerIsRead := len(stagedByRun.where(of(own), source.isLedger)) > 0
	for _, s := range stored {
		// The run's own day starts afresh. Only its files outlast that, and a ledger that this run has tried to
		// replace.
		if replaced[s.ID] || of(own)(s) && !s.isFile() && (s.isProvider() || !ledgerIsRead) {
			c.outgoing = append(c.outgoing, s)
		} else {
			c.staying = append(c.staying, s)
		}
	}
	return c
}

// strands tests for the versions of a batch that its last reading has overwritten, if s reads it with other times.
// Their files have gone, so their records would keep the old times and count a second time.
func (s source) strands(last source) func(source) bool {
	hasMoved := s.Batch && s.FirstAt != nil && last.FirstAt != nil && !s.FirstAt.Equal(*last.FirstAt)
	return func(version source) bool {
		return hasMoved && version.Name == last.Name && version.ID < last.ID && version.FirstAt != nil &&
			!version.FirstAt.Before(*last.FirstAt) && !version.LastAt.After(*last.LastAt)
	}
}

// replaces reports whether s is a further reading of old. A source with no name stands for all of its day's side.
func (s source) replaces(old source) bool {
	if s.Batch || old.Batch {
		return s.Batch && old.Batch && s.Hash == old.Hash
	}
	sameDay := s.Side == old.Side && s.WindowStart.Equal(old.WindowStart)
	return sameDay && (s.Name == old.Name || !s.isFile() || !old.isFile())
}
