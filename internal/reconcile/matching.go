package reconcile

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// matching brings one account's totals and differences into line with the sources that a run has read. Its steps are in
// the order of match, and each says what it adds.
type matching struct {
	job *Job
	tx  pgx.Tx
	run run.Run
	own day
	now time.Time
	change
	coverage coverage

	// recounted is the staying sources in which a record has been hidden or shown.
	recounted sources
	// unsettled has the hashes of the groups that must be judged anew.
	unsettled []int32
	counts    run.Counts
	news      news
}

// lockAccount keeps everyone else from changing an account's sources and differences until the transaction ends.
func lockAccount(ctx context.Context, tx pgx.Tx, job, account string) error {
	return postgres.Lock(ctx, tx, fmt.Sprintf("match %s %s", job, account))
}

func (j *Job) match(ctx context.Context, tx pgx.Tx, r run.Run) (*matching, error) {
	m, err := j.startMatching(ctx, tx, r)
	if err != nil {
		return nil, err
	}
	before, err := m.countMatches(ctx, slices.Concat(m.staying, m.outgoing))
	if err != nil {
		return nil, err
	}
	err = postgres.InBulk(ctx, tx, func() error {
		for _, step := range []func(context.Context) error{
			m.keepVanished, m.hideRepeats, m.sumTotals, m.findUnsettled, m.swapSources, m.judgeUnsettled, m.listCovered,
		} {
			if err := step(ctx); err != nil {
				return failure.While("matching the records", err)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return m, m.count(ctx, before)
}

func (j *Job) startMatching(ctx context.Context, tx pgx.Tx, r run.Run) (*matching, error) {
	if err := lockAccount(ctx, tx, r.Job, r.Account); err != nil {
		return nil, err
	}
	stored, err := storedSources(ctx, tx, r.Job, r.Account)
	if err != nil {
		return nil, err
	}
	stagedByRun, err := queries(tx).sourcesStaged(ctx, r.ID)
	if err != nil {
		return nil, err
	}
	m := &matching{job: j, tx: tx, run: r, own: dayOf(r), change: changeFor(dayOf(r), stored, stagedByRun)}
	m.coverage = j.coverageOf(m.after())
	m.now, err = postgres.Now(ctx, tx)
	return m, err
}

// findUnsettled adds the groups whose standing the change may have altered. Most records of a night meet their
// partners within the change, so that the rest of their groups need not be read.
func (m *matching) findUnsettled(ctx context.Context) error {
	leaving := m.outgoing.where(source.isLive)
	changed, err := weighing{
		tx: m.tx, job: m.run.Job, account: m.run.Account,
		plus:  slices.Concat(m.incoming.where(source.isProvider), leaving.where(source.isLedger)),
		minus: slices.Concat(m.incoming.where(source.isLedger), leaving.where(source.isProvider)),
	}.unsettled(ctx)
	m.unsettled = append(changed, m.unsettled...)
	frozenSources := m.outgoing.where(source.isFrozen)
	if err != nil || len(frozenSources) == 0 {
		return err
	}
	thawed, err := queries(m.tx).unmatchedHashesOf(ctx,
		unmatchedHashesOfParams{Job: m.run.Job, Account: m.run.Account, Sources: frozenSources.ids()})
	m.unsettled = append(m.unsettled, thawed...)
	return err
}

// swapSources makes the change, and drops any staged source that has no part in it.
func (m *matching) swapSources(ctx context.Context) error {
	swap := sourcesSwapParams{Incoming: m.incoming.ids(), Outgoing: m.outgoing.ids()}
	if err := queries(m.tx).sourcesSwap(ctx, swap); err != nil {
		return err
	}
	return queries(m.tx).sourcesDiscard(ctx, m.run.ID)
}

// judgeUnsettled matches each unsettled group afresh, and stores what is left of it.
func (m *matching) judgeUnsettled(ctx context.Context) error {
	rows := &rowWriter{tx: m.tx, run: m.run}
	listing := listing{zone: m.job.Zone, grace: m.job.Grace.Duration, coverage: m.coverage, now: m.now.UTC()}
	reader := groupReader{tx: m.tx, job: m.run.Job, account: m.run.Account, sources: m.after()}
	judge := func(g *group) { listing.revise(g.judge(), rows) }
	return reader.read(ctx, m.unsettled, judge, func() error { return rows.flush(ctx) })
}

// listCovered starts the grace of the differences whose other side has now been read.
func (m *matching) listCovered(ctx context.Context) error {
	waiting, err := queries(m.tx).unlistedDays(ctx, unlistedDaysParams{Job: m.run.Job, Account: m.run.Account})
	if err != nil {
		return err
	}
	covered := map[side][]string{}
	for _, w := range waiting {
		if m.coverage.hasPartnersOf(w.Side, w.Date) {
			covered[w.Side] = append(covered[w.Side], string(w.Date))
		}
	}
	for s, dates := range covered {
		list := unmatchedListParams{Job: m.run.Job, Account: m.run.Account, Side: s, Dates: dates}
		if err := queries(m.tx).unmatchedList(ctx, list); err != nil {
			return err
		}
	}
	return nil
}
