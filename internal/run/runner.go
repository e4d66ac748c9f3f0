package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/sethvargo/go-retry"
	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// Runner works runs on behalf of one process.
type Runner struct {
	Pool   *pgxpool.Pool
	Holder string
	Log    *zap.Logger
	// Until, if set, is when the runner stops taking pages.
	Until time.Time
	// Progress, if set, hears the run's counts after each page.
	Progress func(Counts)
}

// ErrClaimed means that a live runner owns the run, which is no failure.
var ErrClaimed = errors.New("the run is already claimed")

// outage is how long a runner waits for a database that has gone away.
const outage = time.Minute

// Work takes the run as far as it can go now and returns it as it then stands. It returns no error if the run is
// finalized or waits only for external workers, and ErrClaimed if it has another runner. Otherwise the error's exit
// code says what is needed.
func (rn Runner) Work(ctx context.Context, job Job, r Run) (Run, error) {
	var delays retry.Backoff
	var failedAt time.Time
	for {
		err := rn.own(ctx, job, &r)
		interrupted := postgres.Transient(err) || errors.Is(err, postgres.ErrLeaseLost) || errors.Is(err, ErrStale)
		switch {
		case errors.Is(err, postgres.ErrLeaseTaken):
			rn.Log.Info("already_claimed", zap.String("run", r.Key))
			return r, ErrClaimed
		case err != nil && ctx.Err() != nil:
			return r, exit.Unfinished.Errorf("%s was interrupted; the next launch resumes it", r.Key)
		case !interrupted || exit.CodeOf(err) != exit.Failed:
			return r, err
		}
		rn.Log.Warn("run_interrupted", zap.String("run", r.Key), zap.String("class", postgres.Class(err)), zap.Error(err))
		if time.Since(failedAt) > outage {
			delays = retry.WithMaxDuration(outage, backoff.Reconnect())
		}
		if failedAt = time.Now(); rn.spent() || !backoff.Wait(ctx, delays) {
			return r, exit.Unfinished.Errorf("%s: %w; the next launch resumes it", r.Key, err)
		}
	}
}

func (rn Runner) spent() bool { return !rn.Until.IsZero() && time.Now().After(rn.Until) }

// own takes the run's lease and works its pages under it.
func (rn Runner) own(ctx context.Context, job Job, r *Run) error {
	q, spec := New(rn.Pool), job.Spec()
	if ready, err := rn.admit(ctx, spec, r, false); !ready {
		return err
	}
	lease := postgres.NewLease(rn.Pool, "run "+r.Key, rn.Holder, spec.Lease.Duration)
	if err := lease.Await(ctx); err != nil {
		return err
	}
	l := &loop{Runner: rn, job: job, claim: Claim{Holder: rn.Holder, Token: lease.Token, Term: lease.Term}, leased: map[int64]bool{}}
	return lease.Hold(ctx, l.renew, func(ctx context.Context) error {
		if ready, err := rn.admit(ctx, spec, r, true); !ready {
			if err == nil { // Its owner finished it while this runner waited.
				return postgres.ErrLeaseTaken
			}
			return err
		}
		first, err := q.runStart(ctx, r.ID)
		if err != nil {
			return err
		}
		rn.Log.Info("started", zap.String("run", r.Key), zap.Bool("resumed", first == 0))
		if err := q.pagesExpire(ctx, pagesExpireParams{RunID: r.ID, Token: lease.Token}); err != nil {
			return err
		}
		for {
			if err := l.work(ctx, *r); err != nil {
				return err
			}
			if ready, err := rn.admit(ctx, spec, r, true); !ready {
				if err == nil {
					rn.logFinalized(*r)
				}
				return err
			}
			if again, err := rn.assess(ctx, r); !again {
				return err
			}
		}
	})
}

// admit reads the run afresh and reports whether this job may work it. Only the run's owner holds it for a new rule.
func (rn Runner) admit(ctx context.Context, spec Spec, r *Run, owner bool) (bool, error) {
	// After a failover the id may belong to another run, but the key cannot.
	fresh, err := New(rn.Pool).RunByKey(ctx, r.Key)
	if errors.Is(err, pgx.ErrNoRows) {
		return false, exit.Unfinished.Errorf("the database has lost %s, as in a failover; the next launch opens it", r.Key)
	}
	if err != nil {
		return false, err
	}
	switch *r = fresh; {
	case !r.Unfinalized():
		return false, nil
	case slices.Contains(r.Superseded, spec.Rule):
		return false, exit.Setting(string(spec.Kind)+"."+spec.Name,
			"%s has been resumed with a newer version of this job; update this host's config", r.Key)
	case r.State == Held:
		return false, r.HeldError()
	case owner && r.Rule != spec.Rule && !r.Cancelling:
		return false, rn.hold(ctx, r, "the job's rule changed while the run was open, and resuming plans what is left anew")
	}
	return true, nil
}

func (rn Runner) hold(ctx context.Context, r *Run, reason string) error {
	if err := New(rn.Pool).runHold(ctx, runHoldParams{ID: r.ID, Hold: reason, Failed: true}); err != nil {
		return err
	}
	r.State, r.Hold = Held, reason
	return r.HeldError()
}

// assess finds out why no page can be taken. It waits and reports true if one soon can.
func (rn Runner) assess(ctx context.Context, r *Run) (again bool, err error) {
	q := New(rn.Pool)
	if job, err := q.JobStatus(ctx, r.Job); err != nil {
		return false, err
	} else if job.Paused && !r.Cancelling {
		return false, exit.Unfinished.Errorf("%s is paused; `nightjar runs resume %s` lets it go on", r.Key, r.Job)
	}
	if rn.spent() {
		return false, exit.Unfinished.Errorf("%s has used its budget; the next launch resumes it", r.Key)
	}
	groups, err := q.pagesOutstanding(ctx, r.ID)
	if err != nil {
		return false, err
	}
	var failed *pagesOutstandingRow
	external := false
	for _, g := range groups {
		switch {
		case g.State == PageFailed:
			failed = &g
		case g.External:
			external = true
		default:
			return backoff.Sleep(ctx, min(max(g.Wait, 20*time.Millisecond), time.Second)), context.Cause(ctx)
		}
	}
	if failed != nil && !external {
		if failed.External { // A worker's own words may quote a payment, and the hold is logged.
			failed.Note = "`nightjar runs show` has the worker's reason"
		}
		return false, rn.hold(ctx, r, fmt.Sprintf("page %d failed (%d in all): %s", failed.First, failed.Pages, failed.Note))
	}
	return false, nil
}

func (rn Runner) logFinalized(r Run) {
	rn.Log.Info(string(r.Kind)+"_finished", zap.String("run", r.Key), zap.String("state", string(r.State)), zap.Any("counts", r.Counts))
}
