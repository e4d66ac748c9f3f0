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
	// Waits says that the decision stands, and that the problem only puts the work off to a later launch.
	Waits    bool
	EndedAt  time.Time
	Restored *undo.Result
}

// tasks runs what outlives the request that started it.
type tasks struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu         sync.Mutex
	activities []*activity
	lastID     int
}

func newTasks(ctx context.Context) *tasks {
	t := new(tasks)
	t.ctx, t.cancel = context.WithCancel(ctx)
	return t
}

func (t *tasks) start(work func(context.Context)) { t.running.Go(func() { work(t.ctx) }) }

func (t *tasks) end() {
	t.cancel()
	t.running.Wait()
}

// progress changes what is shown of an action.
type progress func(change func(*activity))

// add shows an action as under way.
func (t *tasks) add(a activity) progress {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastID++
	a.ID = t.lastID
	t.activities = slices.DeleteFunc(t.activities, func(old *activity) bool {
		return old.ID <= a.ID-remembered && !old.EndedAt.IsZero()
	})
	t.activities = append(t.activities, &a)
	return func(change func(*activity)) {
		t.mu.Lock()
		defer t.mu.Unlock()
		change(&a)
	}
}

// where returns copies of the activities that are wanted, newest first.
func (t *tasks) where(wanted func(activity) bool) (found []activity) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, a := range slices.Backward(t.activities) {
		if wanted(*a) {
			found = append(found, *a)
		}
	}
	return found
}

// recent returns the actions that are under way, and the last few that have just ended.
func (t *tasks) recent() []activity {
	const few = 2
	ended := 0
	return t.where(func(a activity) bool {
		if a.EndedAt.IsZero() {
			return true
		}
		ended++
		return ended <= few && time.Since(a.EndedAt) < shownFor
	})
}

func (t *tasks) isBusy() bool {
	return len(t.where(func(a activity) bool { return a.EndedAt.IsZero() })) > 0
}
