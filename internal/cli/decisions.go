package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/operator"
	"github.com/nightjar-run/nightjar/internal/run"
)

// settle makes a decision about a run, does the work that follows, and prints how the run then stands.
func settle(ctx context.Context, a *app.App, key string, decide func(operator.Desk) (operator.Work, error)) error {
	desk := a.Desk()
	stop := showRuns(ctx, a, &desk.Launcher.Runner)
	work, err := decide(desk)
	if err == nil {
		err = work(ctx)
	}
	stop()
	printResults(ctx, a, Format{}, key)
	return err
}

type runsResume struct {
	Key string `arg:"" help:"A run's key, or a job's name." name:"key-or-job"`
	Signed
}

func (c *runsResume) Run(ctx context.Context, a *app.App) error {
	if err := a.Start(ctx); err != nil {
		return err
	}
	if a.Config.Job(c.Key) != nil {
		return c.unpause(ctx, a)
	}
	return settle(ctx, a, c.Key, func(d operator.Desk) (operator.Work, error) {
		return d.Approve(ctx, c.Key, nil, c.signature())
	})
}

// unpause approves no held run; that takes the run's own key.
func (c *runsResume) unpause(ctx context.Context, a *app.App) error {
	if err := a.Desk().Resume(ctx, c.Key, nil, c.signature()); err != nil {
		return err
	}
	fmt.Printf("%s is no longer paused, and goes on at its next launch.\n", c.Key)
	runs, err := run.In(a.Pool).Unfinalized(ctx, c.Key)
	if at := slices.IndexFunc(runs, func(r run.Run) bool { return r.State == run.Held }); at >= 0 {
		return runs[at].HeldError()
	}
	return err
}

type runsCancel struct {
	runKey
	Signed
}

func (c *runsCancel) Run(ctx context.Context, a *app.App) error {
	if err := a.Start(ctx); err != nil {
		return err
	}
	return settle(ctx, a, c.Key, func(d operator.Desk) (operator.Work, error) {
		return d.Cancel(ctx, c.Key, c.signature())
	})
}

type runsRetry struct {
	runKey
	Page int64 `help:"Replay only this page." placeholder:"ID"`
	Signed
}

func (c *runsRetry) Run(ctx context.Context, a *app.App) error {
	if err := a.Start(ctx); err != nil {
		return err
	}
	return settle(ctx, a, c.Key, func(d operator.Desk) (operator.Work, error) {
		return d.RetryPages(ctx, c.Key, c.Page, c.signature())
	})
}

type runsPause struct {
	Job string `arg:"" help:"The job's name."`
	Signed
}

func (c *runsPause) Run(ctx context.Context, a *app.App) error {
	if err := a.Start(ctx); err != nil {
		return err
	}
	if err := a.Desk().Pause(ctx, c.Job, c.signature()); err != nil {
		return err
	}
	fmt.Printf("%s is paused until `nightjar runs resume %[1]s`. Reports that are queued still go out.\n", c.Job)
	return nil
}
