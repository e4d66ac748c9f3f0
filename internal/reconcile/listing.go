package reconcile

import (
	"cmp"
	"slices"
	"time"

	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// listing turns verdicts into rows, and decides from when each difference is listed.
type listing struct {
	zone     schedule.Zone
	grace    time.Duration
	coverage coverage
	now      time.Time
}

// revise brings a group's rows into line with its verdict.
func (l listing) revise(v verdict, out *rowWriter) {
	for _, f := range v.findings {
		head := out.put(f.records[0].row, l.headRow(v.group, f), nil)
		for _, r := range f.records[1:] {
			out.put(r.row, l.plainRow(v.group, r), head)
		}
	}
	for _, r := range v.resolved {
		out.put(r.row, l.rowOf(v.group, r), nil)
	}
	for _, r := range v.matched {
		if r.source.isFrozen() { // Its row is all that is stored of it.
			row := l.rowOf(v.group, r)
			row.ClearedAt = cmp.Or(row.ClearedAt, l.now)
			out.put(r.row, row, nil)
		}
	}
	for _, old := range v.lapsed {
		row := *old
		row.Withdrawn = true
		row.ClearedAt = l.now
		out.put(old, row, nil)
	}
	for _, old := range v.obsolete {
		out.delete(old)
	}
}

// rowOf returns the record's row, or a new one, with all that follows from the record alone.
func (l listing) rowOf(g *group, r *record) unmatched {
	row := unmatched{Side: r.side, Kind: g.kind, Reference: g.reference, Currency: r.currency}
	if r.row != nil {
		row = *r.row
	} else {
		row.Hash = hashOf(g.kind, g.reference)
		row.GraceEnds = l.graceStarts(r).Add(l.grace).UTC()
	}
	row.SourceID = r.source.ID
	row.Date = l.dateOf(r)
	row.Amount = r.amount
	row.OccurredAt = r.at
	row.Position = r.position
	return row
}

// plainRow is the row of a record that is left over, and is not the first of its difference.
func (l listing) plainRow(g *group, r *record) unmatched {
	row := l.rowOf(g, r)
	row.difference = difference{}
	row.ClearedAt = time.Time{}
	return row
}

// headRow is the row that stands for a whole difference.
func (l listing) headRow(g *group, f finding) unmatched {
	first := f.records[0]
	row := l.plainRow(g, first)
	row.difference = describe(g.kind, f)
	switch {
	case first.row != nil && first.row.Type.isTwoSided() == f.typ.isTwoSided() && !first.row.ListedAt.IsZero():
		row.ListedAt = first.row.ListedAt
	case f.typ.isTwoSided():
		row.ListedAt = l.now
	case l.coverage.hasPartnersOf(row.Side, row.Date):
		row.ListedAt = row.GraceEnds
	}
	return row
}

func describe(kind provider.Kind, f finding) difference {
	d := difference{Type: f.typ}
	firstInternal := slices.IndexFunc(f.records, func(r *record) bool { return r.side == internalSide })
	if firstInternal < 0 {
		d.ProviderSum = size(kind, sum(f.records))
		return d
	}
	d.ProviderSum = size(kind, sum(f.records[:firstInternal]))
	d.InternalSum = size(kind, sum(f.records[firstInternal:]))
	d.InternalCurrency = f.records[firstInternal].currency
	return d
}

// dateOf returns the day that a record was read for. A batch's records go to their own.
func (l listing) dateOf(r *record) schedule.Date {
	if r.source.Batch {
		return l.zone.Date(r.at)
	}
	return r.source.Date
}

// graceStarts returns the end of the record's day. The last rows of an export may lie beyond that, and get a day more.
func (l listing) graceStarts(r *record) time.Time {
	if r.source.Batch {
		_, end := l.zone.Day(l.dateOf(r))
		return end
	}
	if r.at.Before(r.source.WindowEnd) {
		return r.source.WindowEnd
	}
	if dayLater := r.at.Add(schedule.Day); dayLater.Before(l.now) {
		return dayLater
	}
	return l.now
}
