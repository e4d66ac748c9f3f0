package cli

import (
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/run"
)

// showProgress returns a function that draws a bar for a run that has planned rows, or nil if nobody is watching. A
// bar that cannot be drawn is no loss, and the next line of the log wipes it.
func showProgress() func(run.Run, run.Counts) {
	if !app.IsTerminal(os.Stderr) {
		return nil
	}
	var mu sync.Mutex
	var bar *progressbar.ProgressBar
	var shownRun int64
	return func(r run.Run, counts run.Counts) {
		planned := counts[run.Candidates]
		if planned <= 0 {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		if shownRun != r.ID || bar.GetMax64() != planned {
			bar = newBar(r.Key, planned)
			shownRun = r.ID
		}
		_ = bar.Set64(counts.Handled())
	}
}

func newBar(title string, total int64) *progressbar.ProgressBar {
	return progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetDescription(title),
		progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(30),
		progressbar.OptionClearOnFinish(),
		progressbar.OptionThrottle(50*time.Millisecond))
}
