package reconcile

import (
	"context"
	_ "embed"
	"encoding/json"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// freshSources has the sources that one launch has read or found unchanged. Its later runs leave those alone, so that
// a backfill reads each once.
type freshSources struct{ ids sync.Map }

func (f *freshSources) add(s source) { f.ids.Store(s.ID, true) }

func (f *freshSources) has(s source) bool {
	_, found := f.ids.Load(s.ID)
	return found
}

// withinLookback reports whether an earlier day is recent enough for a run to follow every change in its ledger.
func (j *Job) withinLookback(own, earlier day) bool {
	return earlier.end.After(own.start.Add(-j.Lookback.Duration))
}

// lookBack adds a page for each earlier day whose ledger no longer has the digest that it was read with.
func (b *Bound) lookBack(ctx context.Context, task *run.Task) error {
	var pages []run.NewPage
	err := postgres.Tx(ctx, b.pool, b.spec.ReadLimits(), func(snapshot pgx.Tx) error {
		days, err := b.daysToLookAt(ctx, snapshot, dayOf(task.Run))
		if err != nil {
			return err
		}
		for _, s := range days {
			digest, err := b.digestLedger(ctx, snapshot, s.day())
			if err != nil {
				return err
			}
			if digest == s.Hash {
				b.fresh.add(s)
				continue
			}
			input, _ := json.Marshal(ledgerInput{s.Date, s.WindowStart, s.WindowEnd}) // A window's times marshal.
			pages = append(pages, run.NewPage{Kind: ledgerPage, Stage: run.Working, Input: input})
		}
		return nil
	})
	if err != nil {
		return err
	}
	return task.Commit(ctx, b.spec.ScanLimits(), func(tx pgx.Tx) (run.Result, error) {
		return run.Result{}, task.Add(ctx, tx, pages...)
	})
}

// daysToLookAt returns the earlier readings of the ledger that are within lookback, or whose day has an open or waiting
// difference. A difference has two days if its record is dated outside its file's.
func (b *Bound) daysToLookAt(ctx context.Context, db postgres.DB, own day) (sources, error) {
	stored, err := storedSources(ctx, db, b.spec.Name, own.account)
	if err != nil {
		return nil, err
	}
	unresolved, err := queries(db).unmatchedDays(ctx, unmatchedDaysParams{Job: b.spec.Name, Account: own.account})
	troubled := map[schedule.Date]bool{}
	for _, u := range unresolved {
		troubled[u.Date] = true
		troubled[b.Zone.Date(u.At)] = true
	}
	return stored.where(source.isLedger, source.isLive, func(s source) bool {
		wanted := b.withinLookback(own, s.day()) || troubled[s.Date]
		return wanted && s.WindowStart.Before(own.start) && !b.fresh.has(s)
	}), err
}

//go:embed sql/keep_vanished.sql
var keepVanishedSQL string

// keepVanished is for the days beyond lookback that have been read again. Ledgers get archived, so their matched
// records stay even if their rows have gone.
func (m *matching) keepVanished(ctx context.Context) error {
	for _, s := range m.incoming.where(source.isLedger) {
		if of(m.own)(s) || m.job.withinLookback(m.own, s.day()) {
			continue
		}
		for _, old := range m.outgoing.where(s.replaces) {
			if _, err := m.tx.Exec(ctx, keepVanishedSQL, old.ID, s.ID, s.Job, s.Account, chunkSize); err != nil {
				return err
			}
		}
	}
	return nil
}
