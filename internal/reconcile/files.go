package reconcile

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// knownFiles tells the provider which days' files a run wants, and which files it need not read again.
func (b *Bound) knownFiles(ctx context.Context, r run.Run) (known provider.Known, err error) {
	if b.folder == nil {
		return known, nil
	}
	stored, err := storedSources(ctx, b.pool, r.Job, r.Account)
	if err != nil {
		return known, err
	}
	own := dayOf(r)
	rereads := func(s source) bool {
		hasRowsOfTheDay := s.Batch && s.FirstAt != nil && s.FirstAt.Before(own.end) && !s.LastAt.Before(own.start)
		return r.Revision > 1 && (of(own)(s) || hasRowsOfTheDay) && !b.fresh.has(s)
	}
	known = stored.where(func(s source) bool { return !rereads(s) }).known("", r.Date)
	known.Days[r.Date] = true
	known.Arrived = len(stored.where(of(own), source.isFile, source.isLive)) > 0
	return known, nil
}

// known returns the files, and the dates in a range whose ledger is live.
func (all sources) known(first, last schedule.Date) provider.Known {
	known := provider.Known{Days: map[schedule.Date]bool{}}
	for _, s := range all {
		if s.isFile() {
			known.Files = append(known.Files, s.file())
		}
		if s.isLedger() && s.isLive() && s.Date >= first && s.Date <= last {
			known.Days[s.Date] = true
		}
	}
	return known
}

// restamp spares the next run from hashing the files whose stamps have changed and whose content has not.
func restamp(ctx context.Context, tx pgx.Tx, r run.Run, files []provider.File) error {
	for _, f := range files {
		stamp := sourceRestampParams{Job: r.Job, Account: r.Account, Name: f.Name, Hash: f.Hash, Stamp: f.Stamp}
		if err := queries(tx).sourceRestamp(ctx, stamp); err != nil {
			return err
		}
	}
	return nil
}

// storeFile stages a file as a source of its own.
func (b *Bound) storeFile(ctx context.Context, task *run.Task, page provider.Page) error {
	file := page.File
	d, err := b.dayOfFile(ctx, task.Run, *file)
	if err != nil {
		return err
	}
	return task.Commit(ctx, b.spec.ScanLimits(), func(tx pgx.Tx) (run.Result, error) {
		s, err := addSource(ctx, tx, task.Run, providerSide, d, *file)
		if err != nil {
			return run.Result{}, err
		}
		records, err := stage(ctx, tx, s, page.Records)
		if err != nil {
			return run.Result{}, err
		}
		return run.Result{}, queries(tx).sourceComplete(ctx, sourceCompleteParams{
			ID: s.ID, Hash: file.Hash, Records: records, LeftOut: file.LeftOut,
			FirstAt: unlessZero(file.First), LastAt: unlessZero(file.Last),
		})
	})
}

func (b *Bound) dayOfFile(ctx context.Context, r run.Run, file provider.File) (day, error) {
	if file.Date == "" || file.Date == r.Date {
		return dayOf(r), nil
	}
	stored, err := storedSources(ctx, b.pool, r.Job, r.Account)
	if err != nil {
		return day{}, err
	}
	for _, s := range stored {
		if s.Date == file.Date {
			return s.day(), nil
		}
	}
	return day{}, fmt.Errorf("%s is for %s, which has not been read", file.Name, file.Date)
}

func unlessZero(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}
