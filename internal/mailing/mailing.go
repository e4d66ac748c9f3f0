// Package mailing carries runs' results into mail. Account reports, operators' summaries and reconcile digests all go
// this way.
//
// The transaction that commits a run's results also notes which mails they are owed to. The runs that are owed to the
// same mail are a period. Closing a period writes its deliveries and strikes out the notes in one transaction, so every
// result is mailed exactly once, whichever process closes it and whenever that process dies. A run that ends after its
// period was closed starts that period anew, and so gets a further mailing.
package mailing

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Mail is one kind of mail. Terms is what it stores with each run, so that it can be written without the config.
type Mail[Terms any] struct {
	Kind report.Kind
	// Job, if set, narrows the periods to those of one job.
	Job string
	// Over reports whether the period should be closed now.
	Over func(ctx context.Context, db postgres.DB, p Period[Terms]) (bool, error)
	// Write enqueues the period's mail.
	Write func(ctx context.Context, tx pgx.Tx, p Period[Terms]) error
	// Release, if set, is told of the runs that are owed to no mail any more.
	Release func(ctx context.Context, tx pgx.Tx, runs []int64) error
}

// Owe notes that a run's results are to go into the mail of the named period, which is not looked at before it ends.
// Noting it again replaces the terms.
func (m Mail[Terms]) Owe(ctx context.Context, tx pgx.Tx, r run.Run, period string, ends time.Time, terms Terms) error {
	stored, err := postgres.PortableJSON(terms)
	if err != nil {
		return err
	}
	note := oweParams{RunID: r.ID, Job: r.Job, Kind: m.Kind, Period: period, EndsAt: ends, Terms: stored}
	return failure.While("noting the mail of "+r.Key, queries(tx).owe(ctx, note))
}

// Lock makes the transactions that may close a period wait for each other, from here to their commits. So the last of
// several finalizers sees what all the others have done.
func (m Mail[Terms]) Lock(ctx context.Context, tx pgx.Tx, period string) error {
	return postgres.Lock(ctx, tx, fmt.Sprintf("mail %s %s", m.Kind, period))
}

// Close writes the period's mail within tx, if the period has runs and is over.
func (m Mail[Terms]) Close(ctx context.Context, tx pgx.Tx, period string) error {
	if err := m.Lock(ctx, tx, period); err != nil {
		return err
	}
	p, err := m.readIfOver(ctx, tx, period)
	if err != nil || p == nil {
		return err
	}
	if err := m.Write(ctx, tx, p); err != nil {
		return failure.While(fmt.Sprintf("writing the %s of %s", m.Kind, p[0].Key), err)
	}
	return failure.While("closing a mailing", m.settle(ctx, tx, run.IDs(p.Runs())))
}

func (m Mail[Terms]) settle(ctx context.Context, tx pgx.Tx, ids []int64) error {
	// A run's two mails may be closed at once. With this, the later sees that the run is owed to neither.
	if err := run.In(tx).LockFinalized(ctx, ids); err != nil {
		return err
	}
	if err := queries(tx).settle(ctx, settleParams{Kind: m.Kind, Runs: ids}); err != nil {
		return err
	}
	carriers, err := delivery.RunsWithMailings(ctx, tx, ids)
	if err != nil {
		return err
	}
	// A run that has finished is delivering again if the mailing counts among its reports.
	if err := run.In(tx).Revisit(ctx, carriers); err != nil {
		return err
	}
	owing, err := Unmailed(ctx, tx, ids)
	if err != nil {
		return err
	}
	slices.Sort(owing)
	done := slices.DeleteFunc(ids, func(id int64) bool {
		_, owes := slices.BinarySearch(owing, id)
		return owes
	})
	if err := run.In(tx).NoteMailed(ctx, done); err != nil || m.Release == nil {
		return err
	}
	return m.Release(ctx, tx, done)
}

// Due returns the periods that are over.
func (m Mail[Terms]) Due(ctx context.Context, db postgres.DB) (due []string, err error) {
	ended, err := queries(db).periodsEnded(ctx, periodsEndedParams{Kind: m.Kind, Job: m.Job})
	if err != nil {
		return nil, failure.While("looking for mail to write", err)
	}
	for _, period := range ended {
		p, periodErr := m.readIfOver(ctx, db, period)
		err = errors.Join(err, periodErr)
		if p != nil {
			due = append(due, period)
		}
	}
	return due, err
}

// CloseDue closes each period that is over, in a transaction of its own. One that fails holds up no other.
func (m Mail[Terms]) CloseDue(ctx context.Context, pool *postgres.Pool) error {
	due, err := m.Due(ctx, pool)
	limits := postgres.Limits{Statement: time.Hour, Silence: 15 * time.Second}
	for _, period := range due {
		closeErr := postgres.Tx(ctx, pool, limits, func(tx pgx.Tx) error { return m.Close(ctx, tx, period) })
		err = errors.Join(err, closeErr)
	}
	return err
}

// readIfOver returns nil if the period has no runs or is not over.
func (m Mail[Terms]) readIfOver(ctx context.Context, db postgres.DB, period string) (Period[Terms], error) {
	rows, err := queries(db).entries(ctx, entriesParams{Kind: m.Kind, Period: period})
	if err != nil || len(rows) == 0 {
		return nil, failure.While("reading the unmailed runs", err)
	}
	byRun := make(map[int64]entriesRow, len(rows))
	for _, row := range rows {
		byRun[row.RunID] = row
	}
	runs, err := run.In(db).ByID(ctx, slices.Collect(maps.Keys(byRun)))
	if err != nil || len(runs) == 0 {
		return nil, err
	}
	p := make(Period[Terms], len(runs))
	for i, r := range runs {
		p[i] = Entry[Terms]{Run: r, OwedAt: byRun[r.ID].CreatedAt}
		if err := json.Unmarshal(byRun[r.ID].Terms, &p[i].Terms); err != nil {
			return nil, fmt.Errorf("reading what the mail of %s needs: %w", r.Key, err)
		}
	}
	over, err := m.Over(ctx, db, p)
	if err != nil || !over {
		return nil, err
	}
	return p, nil
}

// Unmailed returns those of the runs that are owed to some mail.
func Unmailed(ctx context.Context, db postgres.DB, runs []int64) ([]int64, error) {
	return queries(db).unmailed(ctx, runs)
}
