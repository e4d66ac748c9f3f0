package places

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/nightjar-run/nightjar/internal/backoff"
)

// StartInTurn keeps a rank in the line for each of the jobs, and calls run for each when its turn has come. That should
// start a runner, which takes the rank over, and wait for it. So a job that waits costs no process and no connection.
// A job that some other live process is waiting for already is left to that process.
func (l Line) StartInTurn(ctx context.Context, jobs []Job, run func(job string)) error {
	s := &starter{line: l, unlisted: slices.Clone(jobs), listed: map[uuid.UUID]Job{}, began: time.Now()}
	defer func() { l.leave(ctx, s.tokens...) }()
	var running sync.WaitGroup
	defer running.Wait()
	for len(s.unlisted)+len(s.listed) > 0 {
		next, err := s.look(ctx)
		if err != nil {
			return err
		}
		for _, token := range next {
			if job, mine := s.listed[token]; mine {
				delete(s.listed, token)
				running.Go(func() {
					defer l.leave(ctx, token) // The runner may have ended before it took the rank over.
					run(job.Name)
				})
			}
		}
		if len(s.unlisted)+len(s.listed) > 0 {
			backoff.Sleep(ctx, min(eagerPoll+time.Since(s.began)/100, time.Second))
		}
	}
	return nil
}

// starter is the jobs that StartInTurn has not started yet.
type starter struct {
	line  Line
	began time.Time
	// unlisted jobs have no row of this process's yet, and listed ones have.
	unlisted []Job
	listed   map[uuid.UUID]Job
	tokens   []uuid.UUID
}

// look brings this process's rows up to date, and returns the tokens whose turn it is.
func (s *starter) look(ctx context.Context) (next []uuid.UUID, err error) {
	err = s.line.change(ctx, func(q *querySet) error {
		if err := q.renew(ctx, renewParams{Tokens: s.tokens, Term: waitingTerm}); err != nil {
			return err
		}
		line, err := q.list(ctx)
		if err != nil {
			return err
		}
		s.noteLost(line)
		if err := s.join(ctx, q, line); err != nil {
			return err
		}
		line, err = q.list(ctx)
		next, _ = s.line.turns(line)
		return err
	})
	return next, err
}

// noteLost finds the rows that have expired, or that a runner from elsewhere has taken over.
func (s *starter) noteLost(line []entry) {
	lost := maps.Clone(s.listed)
	for _, e := range line {
		delete(lost, e.Token)
	}
	for token, job := range lost {
		delete(s.listed, token)
		s.unlisted = append(s.unlisted, job)
	}
}

// join adds a row for each unlisted job that nobody waits for. Another process's row that outlasts its term is being
// renewed, so that job is given up.
func (s *starter) join(ctx context.Context, q *querySet, line []entry) error {
	var contested []Job
	for _, job := range s.unlisted {
		if slices.ContainsFunc(line, func(e entry) bool { return e.Job == job.Name && e.State != working }) {
			contested = append(contested, job)
			continue
		}
		token := uuid.New()
		s.tokens = append(s.tokens, token)
		s.listed[token] = job
		if err := q.put(ctx, job.row(token, expected, waitingTerm)); err != nil {
			return err
		}
	}
	s.unlisted = contested
	if time.Since(s.began) > waitingTerm+time.Second {
		s.unlisted = nil
	}
	return nil
}
