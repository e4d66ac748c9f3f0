package reconcile

import (
	"cmp"
	"slices"

	"github.com/nightjar-run/nightjar/internal/reconcile/money"
	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
)

// group is all that is stored of one account's records with one kind and reference.
type group struct {
	kind      provider.Kind
	reference string
	// A frozen source's record exists only as a row, and comes with that row. The others come without theirs.
	records []*record
	rows    []*unmatched
}

// verdict is how a group stands.
type verdict struct {
	*group
	findings []finding
	// resolved has the records that a resolution keeps out of matching, and matched those that have partners.
	resolved, matched []*record
	// lapsed has the resolved rows of differences in which a record has changed.
	lapsed []*unmatched
	// obsolete has the unresolved rows whose records have found a partner, changed or gone.
	obsolete []*unmatched
}

// judge matches the group's records, and gives each that is left over the row that it had, if it had one.
func (g *group) judge() verdict {
	g.number()
	v := verdict{group: g}
	resolved, unresolved := partition(g.rows, (*unmatched).isResolved)
	v.lapsed = g.applyResolutions(resolved)
	var inPlay []*record
	v.resolved, inPlay = partition(g.records, func(r *record) bool { return r.row != nil && r.row.isResolved() })
	v.findings = match(g.kind, inPlay)

	var left []*record
	isLeft := map[*record]bool{}
	for _, f := range v.findings {
		for _, r := range f.records {
			left = append(left, r)
			isLeft[r] = true
		}
	}
	v.matched = slices.DeleteFunc(inPlay, func(r *record) bool { return isLeft[r] })
	v.obsolete = g.attach(unresolved, left, false)
	return v
}

func partition[T any](all []T, test func(T) bool) (passed, failed []T) {
	for _, item := range all {
		if test(item) {
			passed = append(passed, item)
		} else {
			failed = append(failed, item)
		}
	}
	return passed, failed
}

// fingerprint is what a row knows its record by. A record that differs in any of this is another.
type fingerprint struct {
	side     side
	currency money.Currency
	amount   money.Amount
	at       int64
	position int
}

func (g *group) fingerprint(r *record) fingerprint {
	return fingerprint{side: r.side, currency: r.currency, amount: size(g.kind, r.amount), at: r.at.UnixMicro()}
}

// number puts the records oldest first, and gives each its position among its equals.
func (g *group) number() {
	slices.SortFunc(g.records, func(a, b *record) int {
		return cmp.Or(
			a.at.Compare(b.at), a.source.WindowStart.Compare(b.source.WindowStart), cmp.Compare(a.amount, b.amount),
		)
	})
	slices.SortFunc(g.rows, func(a, b *unmatched) int { return cmp.Compare(a.ID, b.ID) })
	equals := map[fingerprint]int{}
	for _, r := range g.records {
		if !r.source.isFrozen() {
			equals[g.fingerprint(r)]++
			r.position = equals[g.fingerprint(r)]
		}
	}
}

// applyResolutions gives the resolved rows to their records. A resolution is about a whole difference, so if one of
// those records has changed, the others lose their rows too. It returns the rows that have lapsed in that way.
func (g *group) applyResolutions(resolved []*unmatched) (lapsed []*unmatched) {
	changed := map[int64]bool{}
	// Position counts here. If one of two equal records was resolved and one is then deleted, the other is not
	// resolved.
	for _, row := range g.attach(resolved, g.records, true) {
		changed[row.differenceID()] = true
	}
	for _, r := range g.records {
		if r.row != nil && r.row.isResolved() && changed[r.row.differenceID()] {
			r.row = nil
		}
	}
	lapsed, _ = partition(resolved, func(row *unmatched) bool { return changed[row.differenceID()] })
	return lapsed
}

// attach gives each row to a record that it stands for and that has no row yet. It returns the rows that found none.
func (g *group) attach(rows []*unmatched, records []*record, byPosition bool) (spare []*unmatched) {
	if len(rows) == 0 {
		return nil
	}
	key := func(r *record) fingerprint {
		f := g.fingerprint(r)
		if byPosition {
			f.position = r.position
		}
		return f
	}
	free := map[fingerprint][]*record{}
	for _, r := range records {
		if r.row == nil && !r.source.isFrozen() {
			free[key(r)] = append(free[key(r)], r)
		}
	}
	for _, row := range rows {
		if row.isFrozen {
			continue
		}
		wanted := key(row.record())
		if row.Position == 0 {
			if r := g.lastAlike(row, records); r != nil {
				wanted = key(r)
			}
		}
		if len(free[wanted]) == 0 {
			spare = append(spare, row)
			continue
		}
		free[wanted][0].row = row
		free[wanted] = free[wanted][1:]
	}
	return spare
}

// lastAlike is for a row that does not know its record's time. It finds a record of the row's day that has no row yet.
func (g *group) lastAlike(row *unmatched, records []*record) *record {
	for _, r := range slices.Backward(records) {
		alike := r.side == row.Side && r.currency == row.Currency && size(g.kind, r.amount) == size(g.kind, row.Amount)
		if alike && r.row == nil && (r.source.Date == row.Date || r.source.Batch) {
			return r
		}
	}
	return nil
}
