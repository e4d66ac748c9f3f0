// Package places bounds how many runners work at once, across all hosts, and decides whose turn is next.
//
// Runners wait in one line, and the one that has waited longest goes first. A runner that has worked for a minute
// gives its place up to one that waits. A job whose table is referenced by another job's waits for that job. No
// guarantee about data rests on any of this: if a place is lost, one runner too many works for a moment.
package places

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// Config is the [clock] table.
type Config struct {
	JobsAtOnce int `toml:"jobs_at_once"`
}

// DefaultConfig returns the settings that a file may leave out.
func DefaultConfig() Config { return Config{JobsAtOnce: 4} }

// Validate names a setting that is wrong.
func (c Config) Validate() error {
	if c.JobsAtOnce < 1 {
		return failure.InSetting("clock.jobs_at_once", "must be at least 1")
	}
	return nil
}

// Line is the places of one database.
type Line struct {
	Pool *postgres.Pool
	Config
}

// Job is what the line needs to know of a job.
type Job struct {
	Name string
	// Frequent says that the job runs several times a day.
	Frequent bool
	Tables
}

// Tables is the table that a job changes, and those whose foreign keys point to it. They are given by their ids in
// PostgreSQL. The zero value orders nothing.
type Tables struct {
	Target   int64
	Children []int64
}

type state string

const (
	// expected is a job for which a clock will start a runner.
	expected state = "expected"
	waiting  state = "waiting"
	working  state = "working"
)

// Share is how long a runner may keep its place while another waits. It is also the longest that a frequent job waits
// for the job of a child table.
const Share = time.Minute

// entry is a row of the line. Lists of them have the longest waiting first.
type entry = listRow

// change runs work on the line as it stands, while no other process changes whose turn it is.
func (l Line) change(ctx context.Context, work func(*querySet) error) error {
	err := postgres.Tx(ctx, l.Pool, postgres.Limits{Silence: 2 * time.Second}, func(tx pgx.Tx) error {
		if err := postgres.Lock(ctx, tx, "places"); err != nil {
			return err
		}
		if err := queries(tx).expire(ctx); err != nil {
			return err
		}
		return work(queries(tx))
	})
	return failure.While("waiting for a place under jobs_at_once", err)
}

func (l Line) leave(ctx context.Context, tokens ...uuid.UUID) {
	ctx, cancel := postgres.Uncancelled(ctx)
	defer cancel()
	_ = queries(l.Pool).leave(ctx, tokens) // Otherwise they expire.
}

func (j Job) row(token uuid.UUID, s state, term time.Duration) putParams {
	return putParams{
		Token: token, Job: j.Name, State: string(s), Term: term,
		Frequent: j.Frequent, Target: j.Target, Children: j.Children,
	}
}

// turns returns the tokens that may start now, and whether any other could if there were more places.
func (c Config) turns(line []entry) (next []uuid.UUID, crowded bool) {
	free := c.JobsAtOnce
	for _, e := range line {
		if e.State == working {
			free--
		}
	}
	for _, e := range line {
		if e.State == working || waitsForChild(line, e) {
			continue
		}
		if len(next) >= free {
			return next, true
		}
		next = append(next, e.Token)
	}
	return next, false
}

// waitsForChild reports whether a job of a child table must go first. Jobs that form a cycle do not wait for each
// other.
func waitsForChild(line []entry, parent entry) bool {
	if parent.Frequent && parent.Now.Sub(parent.Since) >= Share {
		return false
	}
	return slices.ContainsFunc(line, func(child entry) bool {
		return goesBefore(child, parent) && !precedes(line, parent, child, map[uuid.UUID]bool{})
	})
}

// goesBefore leaves out a child that joined later, or a child that runs all the time would keep its parent out.
func goesBefore(child, parent entry) bool {
	return slices.Contains(parent.Children, child.Target) && !child.JoinedAt.After(parent.JoinedAt)
}

// precedes reports whether first goes before last, directly or through other jobs.
func precedes(line []entry, first, last entry, seen map[uuid.UUID]bool) bool {
	seen[last.Token] = true
	return slices.ContainsFunc(line, func(e entry) bool {
		return goesBefore(e, last) && (e.Token == first.Token || !seen[e.Token] && precedes(line, first, e, seen))
	})
}
