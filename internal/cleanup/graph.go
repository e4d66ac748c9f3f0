package cleanup

import "slices"

// graph says what holds some of the job's rows back. Each entry of a row is one row that refers to it, or to what goes
// with it. The entry lists the job's rows that would take that referrer with them, and any one of them will do.
type graph map[rowID][][]rowID

// stuck returns the rows that can never go: those held by a referrer that nothing takes, or that only stuck rows do.
func (g graph) stuck() map[rowID]bool {
	type hold struct {
		row    rowID
		takers int
	}
	stuck := map[rowID]bool{}
	var fresh []rowID
	isStuck := func(id rowID) {
		if !stuck[id] {
			stuck[id] = true
			fresh = append(fresh, id)
		}
	}
	dependingOn := map[rowID][]*hold{}
	for id, referrers := range g {
		for _, takers := range referrers {
			if len(takers) == 0 {
				isStuck(id)
			}
			h := &hold{id, len(takers)}
			for _, taker := range takers {
				dependingOn[taker] = append(dependingOn[taker], h)
			}
		}
	}
	for i := 0; i < len(fresh); i++ {
		for _, h := range dependingOn[fresh[i]] {
			h.takers--
			if h.takers == 0 {
				isStuck(h.row)
			}
		}
	}
	return stuck
}

// order sorts the graph's rows so that each comes after those that it waits for. Rows that wait for each other are tied
// together. Stuck rows come last, where they take no other's place under max_rows.
func (g graph) order(dependent rows) rows {
	o := ordering{graph: g, nodes: make(map[rowID]*node, len(dependent))}
	ids := make([]rowID, len(dependent))
	for i, r := range dependent {
		ids[i] = r.id()
		o.nodes[ids[i]] = &node{row: r}
	}
	o.stuck = g.stuck()
	for _, id := range ids {
		if o.nodes[id].visited == 0 {
			o.visit(id)
		}
	}
	return slices.Concat(o.free, o.last)
}

// ordering is the state of Tarjan's search for strongly connected components, which finds them in the wanted order.
type ordering struct {
	graph      graph
	nodes      map[rowID]*node
	stuck      map[rowID]bool
	visits     int
	open       []*node
	free, last rows
}

type node struct {
	row row
	// visited counts from 1, and earliest is the first visit among the open nodes that this one leads to.
	visited, earliest int
	placed            bool
}

func (o *ordering) visit(id rowID) {
	n := o.nodes[id]
	o.visits++
	n.visited = o.visits
	n.earliest = o.visits
	depth := len(o.open)
	o.open = append(o.open, n)
	for _, takers := range o.graph[id] {
		for _, taker := range takers {
			next := o.nodes[taker]
			if next != nil && next.visited == 0 {
				o.visit(taker)
			}
			if next != nil && !next.placed {
				n.earliest = min(n.earliest, next.earliest)
			}
		}
	}
	if n.earliest < n.visited {
		return
	}
	into := &o.free
	if o.stuck[id] {
		into = &o.last
	}
	for i, member := range o.open[depth:] {
		member.placed = true
		member.row.tied = i > 0
		*into = append(*into, member.row)
	}
	o.open = o.open[:depth]
}
