package reconcile

import (
	"context"

	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Counters that only a reconciliation has.
const (
	countProvider run.Counter = "provider_records"
	countInternal run.Counter = "internal_records"
	countLeftOut  run.Counter = "left_out"
	// countSilence is there only if a batch is overdue.
	countSilence run.Counter = "days_without_a_file"
)

// matches counts a provider's records.
type matches struct {
	// own is the records of the run's own day, of any kind.
	own int64
	// These are the matched records of the run's own day, and of all others.
	ownMatched, otherMatched int64
}

func (m *matching) countMatches(ctx context.Context, all sources) (n matches, err error) {
	own := all.where(of(m.own)).ids()
	kinds, err := queries(m.tx).recordsByKind(ctx, recordsByKindParams{Sources: all.ids(), Own: own})
	if err != nil {
		return n, err
	}
	for _, k := range kinds {
		n.own += k.Own
		if provider.Kind(k.Kind).Compared() {
			n.ownMatched += k.Own
			n.otherMatched += k.Records - k.Own
		}
	}
	unmatched, err := queries(m.tx).unmatchedOnProviderSide(ctx,
		unmatchedOnProviderSideParams{Job: m.run.Job, Account: m.run.Account, Own: own})
	n.ownMatched -= unmatched.Own
	n.otherMatched -= unmatched.Every - unmatched.Own
	return n, err
}

// count gives the run its counts. It has matched the provider's records of its own day that have partners, and those of
// other days that have found theirs through it.
func (m *matching) count(ctx context.Context, before matches) error {
	after, err := m.countMatches(ctx, m.after())
	m.counts = run.Counts{
		countProvider: after.own,
		countInternal: 0,
		run.Matched:   after.ownMatched + max(0, after.otherMatched-before.otherMatched),
	}
	for _, s := range m.incoming {
		if s.isLedger() && of(m.own)(s) {
			m.counts[countInternal] = s.Records
		}
		if s.LeftOut > 0 {
			m.counts[countLeftOut] += s.LeftOut
		}
	}
	if days := m.coverage.daysOfSilence(m.own); days > 0 {
		m.counts[countSilence] = days
	}
	return err
}
