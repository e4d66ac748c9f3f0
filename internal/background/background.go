// Package background repeats small tasks while a process does its main work, so that Nightjar needs no other daemon.
// A task that fails is logged and tried again, and never stops the main work.
package background

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// longestFirstWait is how long a task with a long interval waits for its first run.
const longestFirstWait = 10 * time.Second

// Task is something that is done over and over.
type Task struct {
	Name  string
	Every time.Duration
	Do    func(context.Context) error
}

// RunWith calls work, and repeats the tasks until it returns.
func RunWith(ctx context.Context, log *zap.Logger, tasks []Task, work func(context.Context) error) error {
	background, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for _, task := range tasks {
		running.Go(func() { task.repeat(background, log) })
	}
	return work(ctx)
}

func (t Task) repeat(ctx context.Context, log *zap.Logger) {
	wait := min(t.Every, longestFirstWait)
	failures := 0
	for backoff.Sleep(ctx, wait) {
		if t.RunOnce(ctx, log) {
			failures = 0
			wait = t.Every
		} else {
			failures++
			wait = backoff.Nth(failures, t.Every, 5*time.Second)
		}
	}
}

// RunOnce does the task and reports whether it went well.
func (t Task) RunOnce(ctx context.Context, log *zap.Logger) bool {
	err := t.Do(ctx)
	if err != nil && ctx.Err() == nil {
		log.Warn(t.Name+"_failed", zap.String("class", postgres.Class(err)), zap.Error(err))
	}
	return err == nil
}

// Exclusive returns a task that only one process of the fleet does at a time. If that process dies, another takes
// over after the term.
func (t Task) Exclusive(pool *postgres.Pool, holder string, term time.Duration) Task {
	do := t.Do
	t.Do = func(ctx context.Context) error {
		return postgres.NewLease(pool, t.Name, holder, min(term, 10*time.Second)).Try(ctx, do)
	}
	return t
}
