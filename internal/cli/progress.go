package cli

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mattn/go-runewidth"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/run"
)

// redrawEvery is also how long work must last before its progress is shown.
const redrawEvery = 500 * time.Millisecond

// showProgress keeps one line on the terminal that says how work is going, until stop is called. It does nothing if
// nobody is watching. A line that cannot be drawn is no loss, and the next line of the log wipes it.
func showProgress(ctx context.Context, describe func(context.Context) string) (stop func()) {
	if !app.IsTerminal(os.Stderr) {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var drawing sync.WaitGroup
	drawing.Go(func() {
		line := progressbar.NewOptions(-1,
			progressbar.OptionSetWriter(os.Stderr),
			progressbar.OptionSetSpinnerChangeInterval(0),
			progressbar.OptionSpinnerType(14))
		for backoff.Sleep(ctx, redrawEvery) {
			line.Describe(fitted(describe(ctx)))
			_ = line.Add(1)
		}
		_ = line.Clear()
	})
	return func() {
		cancel()
		drawing.Wait()
	}
}

// fitted cuts a text so that it stays on one line beside the spinner and the elapsed time.
func fitted(text string) string {
	const beside, narrowest = 14, 40
	width, _, _ := term.GetSize(int(os.Stderr.Fd()))
	if width < narrowest {
		width = 80
	}
	return runewidth.Truncate(text, width-beside, "…")
}

// showActivity is showProgress for work that has nothing to count.
func showActivity(ctx context.Context, activity string) (stop func()) {
	return showProgress(ctx, func(context.Context) string { return activity })
}

// showExport is showActivity for work that writes to standard output as it goes. If that is the terminal, the output
// itself shows the progress.
func showExport(ctx context.Context) (stop func()) {
	if app.IsTerminal(os.Stdout) {
		return func() {}
	}
	return showActivity(ctx, "Exporting")
}

// showRuns is showProgress for the runs that a runner works, and for their reports. It uses the words of `status`.
func showRuns(ctx context.Context, a *app.App, runner *run.Runner) (stop func()) {
	var current atomic.Pointer[run.Run]
	runner.Progress = func(r run.Run) { current.Store(&r) }
	return showProgress(ctx, func(ctx context.Context) string {
		started := current.Load()
		if started == nil {
			return "Working"
		}
		r, err := a.Monitor().Run(ctx, started.Key)
		switch {
		case err != nil:
			return started.Key
		case r.Reports.Expected > 0:
			return fmt.Sprintf("%s: reports: %s", r.Key, r.Reports)
		}
		return fmt.Sprintf("%s: %s", r.Key, r.Result())
	})
}
