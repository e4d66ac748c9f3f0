package app

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/nightjar-run/nightjar/internal/cleanup"
	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// accountsAtOnce is how many accounts one reconcile process works at a time.
const accountsAtOnce = 4

// Budget is the flag that bounds a runner's time.
type Budget struct {
	Budget *time.Duration `help:"Take no new page after this long, hand back and exit 4." placeholder:"10m"`
}

// Runner returns a runner for this process.
func (a *App) Runner(b Budget) run.Runner {
	rn := run.Runner{Pool: a.Pool, Holder: a.Holder, Log: a.Log}
	if b.Budget != nil {
		rn.Until = time.Now().Add(*b.Budget)
	}
	return rn
}

// checkOutlet refuses, before any work, a way out for reports that cannot work. A broker that is away can.
func (a *App) checkOutlet(ctx context.Context) error {
	if a.Config.Mail == nil {
		return nil
	}
	if a.Broker == nil {
		return a.NeedTransport()
	}
	return a.checkBroker(ctx)
}

func (a *App) checkBroker(ctx context.Context) error {
	if a.Broker == nil {
		return nil
	}
	if err := a.Broker.Check(ctx); exit.CodeOf(err) == exit.BadUsage {
		return err
	}
	return nil
}

// night is what both runners do around their own work: check the outlet, respect a pause, dispatch the reports and
// prune. Reports go out even if the work ended badly, since earlier runs may have left some.
func (a *App) night(ctx context.Context, job string, rn run.Runner, work func(now time.Time) error) error {
	if err := a.checkOutlet(ctx); err != nil {
		a.recordError(ctx, job, err)
		return err
	}
	status, err := run.New(a.Pool).JobStatus(ctx, job)
	if err != nil {
		return err
	}
	now, err := a.Now(ctx)
	if err != nil {
		return err
	}
	if status.Paused {
		a.Log.Info("paused", zap.String("job", job))
	} else if err = work(now); errors.Is(err, run.ErrClaimed) {
		return nil
	} else if ctx.Err() != nil {
		return resumable(err)
	}
	a.recordError(ctx, job, err)
	if err = errors.Join(resumable(err), resumable(a.Dispatch(ctx, job, rn.Until))); err == nil {
		a.once(ctx, a.pruneChore())
	}
	return err
}

// recordError keeps what stopped a launch for the alerts to show. A hold has an alert of its own, and a wrong flag
// is the mistake of whoever typed it.
func (a *App) recordError(ctx context.Context, job string, cause error) {
	if cause != nil && strings.HasPrefix(cause.Error(), "--") {
		return
	}
	if code := exit.CodeOf(cause); code == exit.NeedsOperator {
		cause = nil
	}
	_ = run.RecordError(ctx, a.Pool, job, cause) // The error is in this process's log as well.
}

// resumable marks a lost connection as safe to run again.
func resumable(err error) error {
	if exit.CodeOf(err) == exit.Failed && (postgres.Transient(err) || errors.Is(err, context.Canceled)) {
		return exit.Unfinished.Errorf("%w", err)
	}
	return err
}

// Cleanup works the job's run for a date, or for the latest that is due, after any earlier run that is still open.
// It returns the key of the last run that it looked at.
func (a *App) Cleanup(ctx context.Context, name string, date schedule.Date, quiet bool, budget Budget) (key string, err error) {
	job := a.Config.Cleanups[name]
	if job == nil {
		return "", a.Config.NoSuchJob(name)
	}
	rn := a.Runner(budget)
	err = a.night(ctx, name, rn, func(now time.Time) error {
		wanted, err := job.DateFor(date, now)
		if err != nil {
			return err
		}
		bound, err := job.Bind(ctx, a.Pool)
		if err != nil {
			return err
		}
		for {
			r, err := job.Open(ctx, a.Pool, wanted)
			if err == nil && quiet {
				err = run.New(a.Pool).Quieten(ctx, r.ID)
			}
			if err != nil {
				return err
			}
			key = r.Key
			if r, err = a.WorkRun(ctx, rn, bound, r); err != nil || r.Date == wanted || r.Unfinalized() {
				return err
			}
		}
	})
	return key, err
}

// WorkRun works one run, with a progress bar if it is a cleanup and a person is watching.
func (a *App) WorkRun(ctx context.Context, rn run.Runner, job run.Job, r run.Run) (run.Run, error) {
	if r.Kind == run.Cleanup && r.State == run.Open && IsTerminal(os.Stderr) {
		bar := progressbar.NewOptions64(-1, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(r.Key),
			progressbar.OptionShowCount(), progressbar.OptionSetWidth(30), progressbar.OptionClearOnFinish(),
			progressbar.OptionThrottle(50*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0))
		defer func() { _ = bar.Clear() }() // A bar that cannot be drawn is no loss.
		rn.Progress = func(counts run.Counts) {
			if planned := counts[run.Candidates]; planned > 0 {
				if bar.GetMax64() != planned {
					bar.ChangeMax64(planned)
				}
				_ = bar.Set64(counts.Handled())
			}
		}
	}
	return rn.Work(ctx, job, r)
}

// Reconcile works the selected runs: several accounts at a time, each from its oldest window. It returns the keys of
// the runs that it looked at.
func (a *App) Reconcile(ctx context.Context, name string, selection reconcile.Selection, budget Budget) (keys []string, err error) {
	job := a.Config.Reconciles[name]
	if job == nil {
		return nil, a.Config.NoSuchJob(name)
	}
	rn := a.Runner(budget)
	err = a.night(ctx, name, rn, func(now time.Time) error {
		bound, err := job.Bind(ctx, a.Pool)
		if err != nil {
			return err
		}
		runs, err := bound.Open(ctx, selection, now)
		if err != nil {
			return err
		}
		byAccount := map[string][]run.Run{}
		for _, r := range runs {
			keys, byAccount[r.Account] = append(keys, r.Key), append(byAccount[r.Account], r)
		}
		var troubles troubles
		var accounts errgroup.Group
		accounts.SetLimit(accountsAtOnce)
		for _, account := range slices.Sorted(maps.Keys(byAccount)) {
			accounts.Go(func() error {
				for _, r := range byAccount[account] {
					_, err := rn.Work(ctx, bound, r)
					if errors.Is(err, run.ErrClaimed) {
						break // Another runner has this account.
					}
					troubles.add(err)
				}
				return nil
			})
		}
		_ = accounts.Wait() // Their errors are in troubles.
		if ctx.Err() == nil {
			troubles.add(bound.SendDigests(ctx))
		}
		return troubles.err()
	})
	return keys, err
}

// troubles keeps the gravest of many errors, and counts the rest.
type troubles struct {
	mu      sync.Mutex
	gravest error
	count   int
}

func (t *troubles) add(err error) {
	if err == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.count++; t.gravest == nil || exit.CodeOf(err) < exit.CodeOf(t.gravest) {
		t.gravest = err
	}
}

func (t *troubles) err() error {
	if t.count > 1 {
		return exit.CodeOf(t.gravest).Errorf("%w (and %d more; see `nightjar status`)", t.gravest, t.count-1)
	}
	return t.gravest
}

// Settle applies an operator's decision to a run and works it to its end. The decision gets the job's current spec. A
// cancel needs none of the job's SQL, so it passes bind as false.
func (a *App) Settle(ctx context.Context, key string, bind bool, decide func(run.Spec, run.Run) error) error {
	r, err := run.Find(ctx, a.Pool, key)
	if err != nil {
		return err
	}
	var job run.Job
	switch cleanup, reconcile := a.Config.Cleanups[r.Job], a.Config.Reconciles[r.Job]; {
	case r.Kind == run.Cleanup && cleanup != nil && bind:
		job, err = cleanup.Bind(ctx, a.Pool)
	case r.Kind == run.Cleanup && cleanup != nil:
		job = cleanup.Ending(ctx, a.Pool)
	case r.Kind == run.Reconcile && reconcile != nil && bind:
		job, err = reconcile.Bind(ctx, a.Pool)
	case r.Kind == run.Reconcile && reconcile != nil:
		job = reconcile.Ending(a.Pool)
	case !bind:
		job, err = a.retired(ctx, r)
	default:
		return exit.BadUsage.Errorf("%w; put the job back, or run `nightjar runs cancel %s`", a.Config.NoSuchJob(r.Job), key)
	}
	if err != nil {
		return err
	}
	if err := decide(job.Spec(), r); err != nil {
		return err
	}
	r.State = run.Open
	if _, err := a.WorkRun(ctx, a.Runner(Budget{}), job, r); errors.Is(err, run.ErrClaimed) {
		return nil
	} else if err != nil {
		return err
	}
	if a.Broker == nil && a.Transport == nil { // An operator's shell may lack them; the clock or a worker goes on.
		return a.finish(ctx)
	}
	return a.Dispatch(ctx, r.Job, time.Time{})
}

// retired returns what is needed to cancel a run whose job has left the config.
func (a *App) retired(ctx context.Context, r run.Run) (run.Job, error) {
	if r.Kind == run.Reconcile {
		return reconcile.Retired(r, a.Config.Mail).Ending(a.Pool), nil
	}
	job, err := cleanup.Retired(r, a.Config.Mail)
	if err != nil {
		return nil, err
	}
	return job.Ending(ctx, a.Pool), nil
}
