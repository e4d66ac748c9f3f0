// Package clock starts a runner for each job that has work nobody owns.
//
// It keeps no state. What is due is read from the database at every tick, and the runners' leases and unique keys make
// a repeated or racing tick harmless, so a clock can be killed at any moment or run on several hosts.
package clock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Clock ticks.
type Clock struct {
	Pool *pgxpool.Pool
	Log  *zap.Logger
	Jobs []run.Scheduled
	// Flags are passed to each runner.
	Flags []string
	// ReportsWait says whether a job has reports that only a runner will move on.
	ReportsWait func(ctx context.Context, job string) (bool, error)

	// running holds the jobs whose runner from an earlier tick has not ended.
	running sync.Map
}

// Tick starts the runners that are needed and waits for them. One job's trouble holds up no other.
func (c *Clock) Tick(ctx context.Context) error {
	errs := make([]error, len(c.Jobs))
	var runners sync.WaitGroup
	for i, job := range c.Jobs {
		name := job.Spec().Name
		if _, busy := c.running.LoadOrStore(name, true); busy {
			continue
		}
		runners.Go(func() {
			defer c.running.Delete(name)
			var needed bool
			if needed, errs[i] = c.needsRunner(ctx, job); needed {
				errs[i] = errors.Join(errs[i], c.launch(ctx, job.Spec()))
			}
		})
	}
	runners.Wait()
	return errors.Join(errs...)
}

func (c *Clock) needsRunner(ctx context.Context, job run.Scheduled) (bool, error) {
	q, spec := run.New(c.Pool), job.Spec()
	if waiting, err := c.ReportsWait(ctx, spec.Name); waiting || err != nil {
		return waiting, err
	}
	if status, err := q.JobStatus(ctx, spec.Name); status.Paused || err != nil {
		return false, err
	}
	if unowned, err := q.RunsUnowned(ctx, spec.Name); len(unowned) > 0 || err != nil {
		return len(unowned) > 0, err
	}
	if spec.Kind == run.Cleanup { // Its next date waits for the one before.
		runs, err := q.RunsUnfinalized(ctx, spec.Name)
		if len(runs) > 0 && runs[0].State == run.Held {
			return false, runs[0].HeldError()
		} else if len(runs) > 0 || err != nil {
			return false, err
		}
	}
	now, err := postgres.New(c.Pool).Now(ctx)
	if err != nil {
		return false, err
	}
	scheduled, err := job.Unopened(ctx, c.Pool, now)
	return !scheduled.IsZero(), err
}

func (c *Clock) launch(ctx context.Context, spec run.Spec) error {
	program, err := Sibling(string(spec.Kind))
	if err != nil {
		return err
	}
	runner := exec.CommandContext(ctx, program, append([]string{spec.Name}, c.Flags...)...) //nolint:gosec // Our own program.
	runner.Stdout, runner.Stderr = os.Stdout, os.Stderr
	runner.Cancel = func() error { return runner.Process.Signal(syscall.SIGTERM) }
	c.Log.Info("launched", zap.String("job", spec.Name))
	err = runner.Run()
	if ended, ok := errors.AsType[*exec.ExitError](err); ok {
		code := exit.Code(ended.ExitCode())
		if code < exit.Failed {
			code = exit.Unfinished // It was killed, and the next tick resumes its run.
		}
		return code.Errorf("%s %s: %w", spec.Kind, spec.Name, err)
	} else if ctx.Err() != nil {
		return nil
	}
	return err
}

// Sibling finds one of Nightjar's programs beside this one, since cron's PATH is bare, and failing that on the PATH.
func Sibling(name string) (string, error) {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err != nil {
		return "", fmt.Errorf("finding this program: %w", err)
	}
	for _, candidate := range []string{filepath.Join(filepath.Dir(self), name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", exit.BadUsage.Errorf("`%s` is neither in %s nor on the PATH; install all five programs together", name, filepath.Dir(self))
}
