package run_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/postgres/pgtest"
	"github.com/nightjar-run/nightjar/internal/run"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// letters is a job with a page for each of "a", "b" and "c". A page adds its letter to the table done.
type letters struct {
	pgtest.Database
	spec run.Spec
	run  run.Run
	// during, if set, runs in each letter's transaction, after its row is written.
	during func(letter string) error
}

func newLetters(t *testing.T) *letters {
	job := &letters{Database: pgtest.New(t, "CREATE TABLE done (letter text)")}
	job.spec = run.Spec{
		Kind: run.Traits{Name: "cleanup"}, Name: "letters", Settings: run.DefaultSettings(), Rule: "first", Workers: 1,
	}
	job.Must(run.In(job.Pool).RegisterJobs(t.Context(), []string{"letters"}))
	at := time.Date(2027, 1, 2, 2, 0, 0, 0, time.UTC)
	manifest := run.Manifest{Date: "2027-01-02", WindowStart: at.Add(-time.Hour), WindowEnd: at, ScheduledAt: at}
	job.Tx(func(tx pgx.Tx) (err error) {
		job.run, err = run.Create(t.Context(), tx, job.spec, manifest, run.Open)
		return err
	})
	return job
}

func (j *letters) Spec() run.Spec { return j.spec }

func (j *letters) Work(ctx context.Context, task *run.Task) error {
	return task.Commit(ctx, postgres.Limits{}, func(tx pgx.Tx) (run.Result, error) {
		switch task.Kind {
		case run.Plan:
			return run.Result{}, task.Add(ctx, tx, letterPage("a"), letterPage("b"), letterPage("c"))
		case run.Finalize:
			return run.Result{}, nil
		}
		_, err := tx.Exec(ctx, "INSERT INTO done VALUES ($1)", string(task.Input))
		if err == nil && j.during != nil {
			err = j.during(string(task.Input))
		}
		return run.Result{Counts: run.Counts{run.Removed: 1}}, err
	})
}

func letterPage(letter string) run.NewPage {
	return run.NewPage{Kind: "letter", Stage: run.Working, Input: []byte(letter)}
}

func (j *letters) work(ctx context.Context) (run.Run, error) {
	return run.Runner{Pool: j.Pool, Holder: "test", Log: zap.NewNop()}.Work(ctx, j, j.run)
}

// failOnce makes the page of "b" fail the first time.
func (j *letters) failOnce(cause error) {
	j.during = func(letter string) error {
		if letter != "b" {
			return nil
		}
		j.during = nil
		return cause
	}
}

const (
	lettersDone = "SELECT string_agg(letter, '' ORDER BY letter) FROM done"
	mostSpent   = "SELECT max(jsonb_array_length(history)) FROM nightjar.pages"
)

func TestARunIsFinalizedWithItsPagesCounts(t *testing.T) {
	job := newLetters(t)
	r, err := job.work(t.Context())
	if err != nil || r.State != run.Delivering || r.Counts[run.Removed] != 3 {
		t.Fatalf("the run is %s with %v: %v", r.State, r.Counts, err)
	}
	_, err = job.work(t.Context())
	job.Must(err)
	job.Expect(lettersDone, "abc")

	job.Must(run.Finisher{Pool: job.Pool, Log: zap.NewNop()}.Finish(t.Context()))
	job.Expect("SELECT state FROM nightjar.runs", "finished")
}

func TestAFailuresKindDecidesWhatHappensToItsPage(t *testing.T) {
	cases := []struct {
		name                  string
		cause, ending         failure.Kind
		state, letters, spent string
	}{
		{"unexpected", failure.Unexpected, failure.None, "delivering", "abc", "1"},
		{"retry", failure.Retry, failure.None, "delivering", "abc", "1"},
		{"outage", failure.Outage, failure.None, "delivering", "abc", "0"},
		{"wait", failure.Wait, failure.Wait, "open", "a", "0"},
		{"setting", failure.Setting, failure.Setting, "open", "a", "0"},
		{"hold", failure.Hold, failure.Hold, "held", "ac", "1"},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			job := newLetters(t)
			job.failOnce(c.cause.Errorf("the page of b fails"))
			_, err := job.work(t.Context())
			if failure.KindOf(err) != c.ending {
				t.Fatalf("the runner ends with kind %d, want %d: %v", failure.KindOf(err), c.ending, err)
			}
			job.Expect("SELECT state FROM nightjar.runs", c.state)
			job.Expect(lettersDone, c.letters)
			job.Expect(mostSpent, c.spent)
		})
	}
}

func TestAStaleHolderCommitsNothing(t *testing.T) {
	job := newLetters(t)
	take := func() *run.Task {
		task, err := run.Claim{Holder: "test", Token: uuid.New(), Term: time.Minute}.Take(
			t.Context(), job.Pool, job.run,
		)
		job.Must(err)
		return task
	}
	job.Must(job.Work(t.Context(), take()))
	stale := take()
	job.Exec("UPDATE nightjar.pages SET due_at = '2000-01-01' WHERE state = 'leased'")
	fresh := take()

	if err := job.Work(t.Context(), stale); !errors.Is(err, run.ErrStale) {
		t.Fatalf("the stale holder gets %v", err)
	}
	job.Must(job.Work(t.Context(), fresh))
	job.Expect(lettersDone, "a")
}

func TestASecondRunnerLeavesALiveOneAlone(t *testing.T) {
	job := newLetters(t)
	var second error
	job.during = func(string) error {
		job.during = nil
		_, second = job.work(t.Context())
		return nil
	}
	_, err := job.work(t.Context())
	if err != nil || !errors.Is(second, run.ErrClaimed) {
		t.Fatalf("the first runner gets %v and the second %v", err, second)
	}
	job.Expect(lettersDone, "abc")
}

func TestAChangedRuleHoldsTheRunUntilItIsPlannedAnew(t *testing.T) {
	job := newLetters(t)
	job.failOnce(failure.Wait.Errorf("not yet"))
	_, _ = job.work(t.Context())

	job.spec.Rule = "second"
	if _, err := job.work(t.Context()); !failure.Is(err, failure.Hold) {
		t.Fatalf("a changed rule gives %v", err)
	}
	job.Must(run.Reopen(t.Context(), job.Pool, job.spec, job.run, nil, run.Signature{}))

	job.spec.Rule = "first"
	if _, err := job.work(t.Context()); !failure.Is(err, failure.Setting) {
		t.Fatalf("a host with the old rule gets %v", err)
	}
	job.spec.Rule = "second"
	_, err := job.work(t.Context())
	job.Must(err)
	job.Expect(lettersDone, "aabc")
}

func TestACancelKeepsWhatWasDoneAndDropsThePageUnderWay(t *testing.T) {
	job := newLetters(t)
	job.during = func(letter string) error {
		if letter == "b" {
			return run.Cancel(t.Context(), job.Pool, job.run, run.Signature{})
		}
		return nil
	}
	r, err := job.work(t.Context())
	if err != nil || r.State != run.Cancelled || r.Counts[run.Removed] != 1 {
		t.Fatalf("the run is %s with %v: %v", r.State, r.Counts, err)
	}
	job.Expect(lettersDone, "a")
}

func TestAPausedJobStopsBetweenPages(t *testing.T) {
	job := newLetters(t)
	job.during = func(string) error { return run.PauseJob(t.Context(), job.Pool, "letters", run.Signature{}) }
	if _, err := job.work(t.Context()); !failure.Is(err, failure.Wait) {
		t.Fatalf("a paused job gives %v", err)
	}
	job.Expect(lettersDone, "a")
}
