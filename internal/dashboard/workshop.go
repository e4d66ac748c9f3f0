package dashboard

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/nightjar-run/nightjar/internal/cleanup/undo"
)

const (
	// shownFor is how long every page shows an action that has ended.
	shownFor = 2 * time.Minute
	// remembered is how many ended actions the pages of their subjects go on showing.
	remembered = 100
)

// activity is an action that this process is carrying out, or has. The lasting record of it is in the database.
type activity struct {
	ID int
	// What is the action as its confirmation named it, and Link the page of its subject.
	What, By, Link string
	// Outcome says how far it has got, and Problem why it did not end well.
	Outcome, Problem string
	EndedAt          time.Time
	Restored         *undo.Result
}

// workshop runs what outlives the request that started it.
type workshop struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu         sync.Mutex
	activities []*activity
	lastID     int
}

func newWorkshop(ctx context.Context) *workshop {
	w := new(workshop)
	w.ctx, w.cancel = context.WithCancel(ctx)
	return w
}

func (w *workshop) start(work func(context.Context)) { w.running.Go(func() { work(w.ctx) }) }

func (w *workshop) end() {
	w.cancel()
	w.running.Wait()
}

// progress changes what is shown of an action.
type progress func(change func(*activity))

// add shows an action as under way.
func (w *workshop) add(a activity) progress {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastID++
	a.ID = w.lastID
	w.activities = slices.DeleteFunc(w.activities, func(old *activity) bool {
		return old.ID <= a.ID-remembered && !old.EndedAt.IsZero()
	})
	w.activities = append(w.activities, &a)
	return func(change func(*activity)) {
		w.mu.Lock()
		defer w.mu.Unlock()
		change(&a)
	}
}

// where returns copies of the activities that are wanted, newest first.
func (w *workshop) where(wanted func(activity) bool) (found []activity) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, a := range slices.Backward(w.activities) {
		if wanted(*a) {
			found = append(found, *a)
		}
	}
	return found
}

// recent returns the actions that are under way, and the last few that have just ended.
func (w *workshop) recent() []activity {
	const few = 2
	ended := 0
	return w.where(func(a activity) bool {
		if a.EndedAt.IsZero() {
			return true
		}
		ended++
		return ended <= few && time.Since(a.EndedAt) < shownFor
	})
}

func (w *workshop) isBusy() bool {
	return len(w.where(func(a activity) bool { return a.EndedAt.IsZero() })) > 0
}
