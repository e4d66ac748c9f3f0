package dashboard

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/nightjar-run/nightjar/internal/failure"
)

const (
	// slowWait is how long a page waits for a result before it says that one is being made.
	slowWait = 150 * time.Millisecond
	// updateWait is the same for a page that updates itself, where nobody waits and the result is on the screen.
	updateWait = 2 * time.Second
	// slowShare makes a result last so many times as long as it took, so that an open page puts little load on the
	// application's tables.
	slowShare = 20
	// slowAtOnce is the most results of one kind that are made at the same time.
	slowAtOnce = 2
	// slowLimit is how long one may take, and how long it may last.
	slowLimit = 15 * time.Minute
)

// wait returns how long the visit may wait for a slow result.
func (v *visit) wait() time.Duration {
	if v.Header.Get("Nightjar-Update") != "" {
		return updateWait
	}
	return slowWait
}

// slow makes results that read the application's own tables, and so may take longer than a page can wait.
type slow[Value any] struct {
	mu      sync.Mutex
	byKey   map[string]*making[Value]
	running int
}

// making is one result. Its other fields may be read once done is closed.
type making[Value any] struct {
	done    chan struct{}
	value   Value
	err     error
	expires time.Time
}

// get returns the result for a key, which it has made if there is none or that has expired. It reports false if the
// result is not ready within the wait.
func (s *slow[Value]) get(
	ctx context.Context, work *tasks, key string, wait time.Duration, produce func(context.Context) (Value, error),
) (value Value, ready bool, err error) {
	m := s.start(work, key, produce)
	if m == nil {
		return value, false, nil
	}
	select {
	case <-m.done:
		return m.value, true, m.err
	case <-time.After(wait):
		return value, false, nil
	case <-ctx.Done():
		return value, false, failure.Outage.Wrap(ctx.Err())
	}
}

// start returns nil if too many others are being made.
func (s *slow[Value]) start(work *tasks, key string, produce func(context.Context) (Value, error)) *making[Value] {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.byKey, func(_ string, m *making[Value]) bool {
		return !m.expires.IsZero() && time.Now().After(m.expires)
	})
	if m := s.byKey[key]; m != nil || s.running == slowAtOnce {
		return m
	}
	m := &making[Value]{done: make(chan struct{})}
	if s.byKey == nil {
		s.byKey = map[string]*making[Value]{}
	}
	s.byKey[key] = m
	s.running++
	work.start(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, slowLimit)
		defer cancel()
		began := time.Now()
		m.value, m.err = produce(ctx)
		s.mu.Lock()
		defer s.mu.Unlock()
		m.expires = time.Now().Add(min(slowShare*time.Since(began), slowLimit))
		s.running--
		close(m.done)
	})
	return m
}
