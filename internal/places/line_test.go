package places

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/nightjar-run/nightjar/internal/postgres/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// waiter is a job that waits. Its table is its one-letter name, and its children are more such letters.
func waiter(name, children string) entry {
	e := entry{Token: uuid.New(), Job: name, State: waiting, Target: int64(name[0])}
	for _, child := range children {
		e.Children = append(e.Children, int64(child))
	}
	return e
}

func with(e entry, change func(*entry)) entry {
	change(&e)
	return e
}

func TestWhoseTurnItIs(t *testing.T) {
	works := func(e *entry) { e.State = working }
	joinedLater := func(e *entry) { e.JoinedAt = e.JoinedAt.Add(time.Second) }
	waitedLong := func(e *entry) { e.Now = e.Since.Add(Share) }
	frequent := func(e *entry) { e.Frequent = true }
	cases := map[string]struct {
		line    []entry
		next    string
		crowded bool
	}{
		"in order":             {[]entry{waiter("c", ""), waiter("a", ""), waiter("b", "")}, "ca", true},
		"a place is taken":     {[]entry{with(waiter("a", ""), works), waiter("b", ""), waiter("c", "")}, "b", true},
		"child first":          {[]entry{waiter("p", "c"), waiter("c", "g"), waiter("g", "")}, "g", false},
		"child at work":        {[]entry{with(waiter("c", ""), works), waiter("p", "c")}, "", false},
		"a cycle":              {[]entry{waiter("a", "b"), waiter("b", "a")}, "ab", false},
		"a child of a cycle":   {[]entry{waiter("a", "b"), waiter("b", "ac"), waiter("c", "")}, "ac", false},
		"child that came late": {[]entry{waiter("p", "c"), with(waiter("c", ""), joinedLater)}, "pc", false},
		"daily parent waits":   {[]entry{with(waiter("p", "c"), waitedLong), waiter("c", "")}, "c", false},
		"frequent parent goes": {
			[]entry{with(with(waiter("p", "c"), waitedLong), frequent), waiter("c", "")}, "pc", false,
		},
	}
	for name, c := range cases {
		tokens, crowded := Config{JobsAtOnce: 2}.turns(c.line)
		next := ""
		for _, e := range c.line {
			if slices.Contains(tokens, e.Token) {
				next += e.Job
			}
		}
		if next != c.next || crowded != c.crowded {
			t.Errorf("%s: got %q and %t, want %q and %t", name, next, crowded, c.next, c.crowded)
		}
	}
}

func TestClocksOnSeveralHostsKeepToTheLimit(t *testing.T) {
	db := pgtest.New(t, "")
	line := Line{Pool: db.Pool, Config: Config{JobsAtOnce: 2}}
	var mu sync.Mutex
	var ran []string
	run := func(name string) {
		place := line.Place(Job{Name: name}, time.Minute)
		defer place.Leave(t.Context())
		err := place.Take(t.Context(), Wait{Began: func() {}})
		atOnce, _ := pgtest.Text(t.Context(), db.Pool, "SELECT count(*) FROM nightjar.places WHERE state = 'working'")
		if err != nil || atOnce != "1" && atOnce != "2" {
			t.Errorf("%s runners work at once: %v", atOnce, err)
		}
		mu.Lock()
		defer mu.Unlock()
		ran = append(ran, name)
	}
	var clocks sync.WaitGroup
	for _, names := range []string{"a b c d", "e f g h"} {
		var jobs []Job
		for name := range strings.FieldsSeq(names) {
			jobs = append(jobs, Job{Name: name})
		}
		clocks.Go(func() {
			if err := line.StartInTurn(t.Context(), jobs, run); err != nil {
				t.Error(err)
			}
		})
	}
	clocks.Wait()
	slices.Sort(ran)
	if got := strings.Join(ran, ""); got != "abcdefgh" {
		t.Errorf("the jobs that ran are %s", got)
	}
	db.Expect("SELECT count(*) FROM nightjar.places", "0")
}

func TestOneWaitingRunnerOfAJobIsEnough(t *testing.T) {
	db := pgtest.New(t, `INSERT INTO nightjar.places (token, job, state, expires_at, frequent, target, children) VALUES
		(gen_random_uuid(), 'long', 'working', 'infinity', false, 0, '{}'),
		(gen_random_uuid(), 'tokens', 'waiting', 'infinity', true, 0, '{}')`)
	place := Line{Pool: db.Pool, Config: Config{JobsAtOnce: 1}}.Place(Job{Name: "tokens"}, time.Minute)
	if err := place.Take(t.Context(), Wait{Once: true}); !errors.Is(err, ErrAlreadyWaiting) {
		t.Fatal(err)
	}
	db.Expect("SELECT count(*) FROM nightjar.places", "2")
}
