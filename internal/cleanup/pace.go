package cleanup

import (
	"sync"
	"time"
)

const (
	// stepTime is how long a page should take, and so how long it may keep a row locked.
	stepTime = 100 * time.Millisecond
	// firstStep is how many rows are tried before anything is known of their cost.
	firstStep = 200
	// mostGrowth bounds how much larger one step is than the one before.
	mostGrowth = 16
)

// step is how long so many rows took.
type step struct {
	rows int
	took time.Duration
}

// pacer says how many rows to take next, going by how long the last ones took.
//
// Part of a page's time may not depend on its rows at all, as with a subquery over the whole table. Smaller pages would
// only pay that more often, so such a page may take twice as long as that part does.
type pacer struct {
	mu   sync.Mutex
	next int
	// small is the smallest step so far, and large the latest that had at least twice its rows.
	small, large step
}

func (p *pacer) size(ceiling int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.next == 0 {
		p.next = firstStep
	}
	p.next = min(p.next, ceiling)
	return p.next
}

// isSettled reports whether the cost of a row is known, so that steps will not grow much more.
func (p *pacer) isSettled() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.large.took > stepTime/2
}

// set makes the next step so large, after one that has failed.
func (p *pacer) set(rows int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.next = max(rows, 1)
}

func (p *pacer) observe(s step) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.remember(s)
	fixed, known := p.fixedCost()
	target := max(stepTime, 2*fixed)
	if s.rows < p.next && s.took < target { // It was the end of a page, and says nothing against a full step.
		return
	}
	ideal := float64(s.rows) * float64(target-fixed) / float64(max(s.took-fixed, time.Microsecond))
	p.next = max(1, int(min(ideal, float64(mostGrowth*s.rows))))
	switch {
	case known:
	case s.took < target || s.rows == 1: // It takes a step of another size to tell the two costs apart.
		p.next = max(p.next, 2*s.rows)
	default:
		p.next = min(p.next, s.rows/2)
	}
}

func (p *pacer) remember(s step) {
	switch {
	case p.small.rows == 0 || s.rows <= p.small.rows:
		if 2*s.rows <= p.small.rows && p.large.rows == 0 {
			p.large = p.small
		}
		p.small = s
	case s.rows >= 2*p.small.rows:
		p.large = s
	}
}

// fixedCost draws a line through two steps, and returns where it meets no rows.
func (p *pacer) fixedCost() (cost time.Duration, known bool) {
	if p.large.rows == 0 {
		return 0, false
	}
	perRow := float64(p.large.took-p.small.took) / float64(p.large.rows-p.small.rows)
	cost = p.small.took - time.Duration(perRow*float64(p.small.rows))
	return max(0, min(cost, p.small.took, p.large.took)), true
}
