package family

import "slices"

// Path is the keys by which rows go with the job's table, from the top down. The path to that table itself is empty.
type Path []*Reference

// mostPaths bounds the paths to one table. Rows that only a further path would take keep their parent.
const mostPaths = 32

// PathsTo returns the ways in which a table loses rows. None passes a table twice.
func (t *Table) PathsTo(table uint32) (paths []Path) {
	var climb func(below Path, table uint32)
	climb = func(below Path, table uint32) {
		if table == t.OID {
			paths = append(paths, below)
			return
		}
		for _, r := range t.References {
			path := append(Path{r}, below...)
			passed := slices.ContainsFunc(path, func(step *Reference) bool { return step.ChildOID == r.Parent })
			if r.Takes() && r.ChildOID == table && !passed && len(paths) < mostPaths {
				climb(path, r.Parent)
			}
		}
	}
	climb(nil, table)
	return paths
}

// Through returns the paths that end with a key.
func (t *Table) Through(r *Reference) []Path {
	paths := t.PathsTo(r.Parent)
	for i, path := range paths {
		paths[i] = append(slices.Clip(path), r)
	}
	return paths
}

// leadsTo reports whether rows of one table take rows of another with them, or the two are the same.
func (t *Table) leadsTo(from, to uint32) bool {
	reached := []uint32{from}
	for i := 0; i < len(reached); i++ {
		for _, r := range t.References {
			if r.Takes() && r.Parent == reached[i] && !slices.Contains(reached, r.ChildOID) {
				reached = append(reached, r.ChildOID)
			}
		}
	}
	return slices.Contains(reached, to)
}

// BottomUp returns the listed keys in the order in which their rows can be deleted. A table comes after those that go
// with it, and as far as possible after those that refer to it in any other way.
func (t *Table) BottomUp() (order []*Reference) {
	left := t.Where(func(r *Reference) bool { return r.Listed })
	for len(left) > 0 {
		isAbove := func(r *Reference) bool {
			return slices.ContainsFunc(left, func(below *Reference) bool { return t.leadsTo(r.ChildOID, below.Parent) })
		}
		isReferredTo := func(r *Reference) bool {
			return t.Has(func(key *Reference) bool {
				return key.Keeps() && t.leadsTo(r.ChildOID, key.Parent) &&
					slices.ContainsFunc(left, func(other *Reference) bool {
						return other.ChildOID != r.ChildOID && t.leadsTo(other.ChildOID, key.ChildOID)
					})
			})
		}
		next := slices.IndexFunc(left, func(r *Reference) bool { return !isAbove(r) && !isReferredTo(r) })
		if next < 0 { // Listed keys form no cycle, so one is at the bottom.
			next = slices.IndexFunc(left, func(r *Reference) bool { return !isAbove(r) })
		}
		order = append(order, left[next])
		left = slices.Delete(left, next, next+1)
	}
	return order
}

// AboveListed returns the keys whose rows lead on to listed children, from the top down.
func (t *Table) AboveListed() []*Reference {
	return t.Where(func(r *Reference) bool {
		return r.Takes() && t.Has(func(below *Reference) bool {
			return below.Listed && t.leadsTo(r.ChildOID, below.Parent)
		})
	})
}

// Inward returns the keys by which one row of the job's table can depend on another: those of the tables that lose
// rows, unless they take rows themselves.
func (t *Table) Inward() []*Reference {
	return t.Where(func(r *Reference) bool { return r.Own || r.Keeps() && t.Takes(r.ChildOID) })
}
