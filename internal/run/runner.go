package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sethvargo/go-retry"
	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/places"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// Runner works runs on behalf of one process.
type Runner struct {
	Pool   *postgres.Pool
	Holder string
	Log    *zap.Logger
	// Until, if set, is when the runner stops taking pages.
	Until time.Time
	// Place, if set, is the runner's place under jobs_at_once. It takes no page while that is wanted by another.
	Place *places.Place
	// Progress, if set, hears of a run after each of its pages.
	Progress func(Run)
}

// ErrClaimed means that a live runner owns the run, which is no failure.
var ErrClaimed = errors.New("the run is already claimed")

var errGaveWay = failure.Wait.Errorf("the runner has given its place to a job that was waiting")

// longestOutage is how long a runner waits for a database that has gone away.
const longestOutage = time.Minute

// Work takes the run as far as it can go now and returns it as it then stands. It returns no error if the run is
// finalized or waits only for external workers, and ErrClaimed if it has another runner. Otherwise the error's kind
// says what is needed.
func (rn Runner) Work(ctx context.Context, job PageWorker, r Run) (Run, error) {
	if rn.Place.Wanted() {
		return r, errGaveWay
	}
	err := rn.persist(ctx, r.Key, func() error { return rn.own(ctx, job, &r) }, failure.Outage, failure.Retry)
	if errors.Is(err, postgres.ErrLeaseTaken) {
		rn.Log.Info("already_claimed", zap.String("run", r.Key))
		return r, ErrClaimed
	}
	return r, err
}

// persist repeats work while it fails in one of the given ways. It gives up after a minute of such failures, and says
// then that the named run or job can be resumed.
func (rn Runner) persist(ctx context.Context, name string, work func() error, kinds ...failure.Kind) error {
	var delays retry.Backoff
	var failedAt time.Time
	for {
		err := work()
		switch {
		case err != nil && ctx.Err() != nil && !failure.Is(err, failure.Wait):
			return failure.Wait.Errorf("%s was interrupted; the next launch resumes it", name)
		case !failure.Is(err, kinds...):
			return err
		}
		rn.Log.Warn(
			"run_interrupted", zap.String("run", name), zap.String("class", postgres.Class(err)), zap.Error(err),
		)
		if time.Since(failedAt) > longestOutage {
			delays = retry.WithMaxDuration(longestOutage, backoff.Reconnect())
		}
		failedAt = time.Now()
		if rn.outOfTime() || !backoff.Wait(ctx, delays) {
			return failure.Wait.Errorf("%s: %w; the next launch resumes it", name, err)
		}
	}
}

func (rn Runner) outOfTime() bool { return !rn.Until.IsZero() && time.Now().After(rn.Until) }

// own takes the run's lease and works its pages under it.
func (rn Runner) own(ctx context.Context, job PageWorker, r *Run) error {
	spec := job.Spec()
	if err := rn.refresh(ctx, spec, r); err != nil || !r.Unfinalized() {
		return err
	}
	lease := postgres.NewLease(rn.Pool, r.leaseName(), rn.Holder, spec.Lease.Duration)
	if err := lease.Await(ctx); err != nil {
		return err
	}
	pages := newPageLoop(rn, job, Claim{Holder: rn.Holder, Token: lease.Token, Term: lease.Term})
	return lease.Hold(ctx, pages.renew, func(ctx context.Context) error {
		if err := rn.start(ctx, spec, r, lease); err != nil {
			return err
		}
		return rn.workPages(ctx, spec, r, pages)
	})
}

// start makes the run this runner's, and frees the pages that an earlier one left leased.
func (rn Runner) start(ctx context.Context, spec Spec, r *Run, lease postgres.Lease) error {
	if err := rn.refreshAsOwner(ctx, spec, r); err != nil {
		return err
	}
	if !r.Unfinalized() {
		return postgres.ErrLeaseTaken // Its owner finalized it while this runner waited for the lease.
	}
	first, err := queries(rn.Pool).runStart(ctx, r.ID)
	if err != nil {
		return failure.While("starting "+r.Key, err)
	}
	rn.Log.Info("started", zap.String("run", r.Key), zap.Bool("resumed", first == 0))
	err = queries(rn.Pool).pagesExpire(ctx, pagesExpireParams{RunID: r.ID, Token: lease.Token})
	return failure.While("starting "+r.Key, err)
}

func (rn Runner) workPages(ctx context.Context, spec Spec, r *Run, pages *pageLoop) error {
	for {
		if err := pages.work(ctx, *r); err != nil {
			return err
		}
		if err := rn.refreshAsOwner(ctx, spec, r); err != nil {
			return err
		}
		if !r.Unfinalized() {
			rn.Log.Info(string(r.Kind)+"_finished",
				zap.String("run", r.Key), zap.String("state", string(r.State)), zap.Any("counts", r.Counts))
			return nil
		}
		again, err := rn.awaitPage(ctx, r)
		if !again {
			return err
		}
	}
}

// refresh reads the run afresh. It returns an error if the run has pages left and this job may not work them.
func (rn Runner) refresh(ctx context.Context, spec Spec, r *Run) error {
	// After a failover the id may belong to another run, but the key cannot.
	fresh, err := In(rn.Pool).Find(ctx, r.Key)
	if failure.Is(err, failure.NotFound) {
		return failure.Wait.Errorf("the database has lost %s, as in a failover; the next launch opens it", r.Key)
	}
	if err != nil {
		return err
	}
	*r = fresh
	switch {
	case !r.Unfinalized():
		return nil
	case slices.Contains(r.Superseded, spec.Rule):
		return failure.InSetting(spec.Table(),
			"%s has been resumed with a newer version of this job; update this host's config", r.Key)
	case r.State == Held:
		return r.HeldError()
	}
	return nil
}

// refreshAsOwner is refresh for the holder of the run's lease, who alone may hold the run for a changed rule.
func (rn Runner) refreshAsOwner(ctx context.Context, spec Spec, r *Run) error {
	if err := rn.refresh(ctx, spec, r); err != nil {
		return err
	}
	if r.Unfinalized() && r.Rule != spec.Rule && !r.Cancelling {
		return rn.hold(ctx, r, "the job's rule changed while the run was open, and resuming plans what is left anew")
	}
	return nil
}

func (rn Runner) hold(ctx context.Context, r *Run, reason string) error {
	if err := queries(rn.Pool).runHold(ctx, runHoldParams{ID: r.ID, Hold: reason, Failed: true}); err != nil {
		return failure.While("holding "+r.Key, err)
	}
	r.State, r.Hold = Held, reason
	return r.HeldError()
}

// awaitPage finds out why no page can be taken. It waits and reports true if one soon can.
func (rn Runner) awaitPage(ctx context.Context, r *Run) (again bool, err error) {
	job, err := In(rn.Pool).Job(ctx, r.Job)
	switch {
	case err != nil:
		return false, err
	case job.Paused && !r.Cancelling:
		return false, failure.Wait.Errorf("%s is paused; `nightjar runs resume %s` lets it go on", r.Key, r.Job)
	case rn.Place.Wanted():
		return false, errGaveWay
	case rn.outOfTime():
		return false, failure.Wait.Errorf("%s has used its budget; the next launch resumes it", r.Key)
	}
	groups, err := queries(rn.Pool).pagesOutstanding(ctx, r.ID)
	if err != nil {
		return false, failure.While("reading the pages that are left", err)
	}
	var failed *pagesOutstandingRow
	awaitsWorkers := false
	for _, group := range groups {
		switch {
		case group.State == PageFailed:
			failed = &group
		case group.External:
			awaitsWorkers = true
		default:
			wait := min(max(group.Wait, 20*time.Millisecond), time.Second)
			return backoff.Sleep(ctx, wait), context.Cause(ctx)
		}
	}
	if failed == nil || awaitsWorkers {
		return false, nil
	}
	if failed.External { // A worker's own words may quote a payment, and the hold is logged.
		failed.Note = "`nightjar runs show` has the worker's reason"
	}
	return false, rn.hold(
		ctx, r, fmt.Sprintf("page %d failed (%d in all): %s", failed.First, failed.Pages, failed.Note),
	)
}
