package failure

import (
	"fmt"
	"sync"
)

// Gravest keeps the gravest of many errors, and counts the rest. It is safe for concurrent use.
type Gravest struct {
	mu    sync.Mutex
	err   error
	count int
}

// Add notes an error, unless it is nil.
func (g *Gravest) Add(err error) {
	if err == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.count++
	if KindOf(err) < KindOf(g.err) {
		g.err = err
	}
}

// Err returns the gravest error, with the number of the others.
func (g *Gravest) Err() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.count > 1 {
		return fmt.Errorf("%w (and %d more; see `nightjar status`)", g.err, g.count-1)
	}
	return g.err
}
