package test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nightjar-run/nightjar/internal/fake"
)

func TestOnATerminalARunSpeaksInSentencesAndShowsItsProgress(t *testing.T) {
	w := newWorld(t).items(3, "", "")
	deleting := w.gate("BEFORE DELETE ON items FOR EACH ROW")
	mayDeliver := make(chan struct{})
	w.useSMTP(&fake.SMTP{Deliver: func(fake.Received) error {
		select {
		case <-mayDeliver:
		case <-t.Context().Done():
		}
		return nil
	}})
	runner := w.startCommand(exec.Command(filepath.Join(binDir, "cleanup"), "items"), true)
	shows := func(text string) {
		w.await("the terminal shows "+text, func() bool { return strings.Contains(runner.stdout.String(), text) })
	}

	shows("0 of 9 removed")
	deleting.open()
	shows("reports: 0 of 3 sent")
	close(mayDeliver)
	runner.exits(0)
	shows("reports: 3 of 3 sent")
	w.contains(runner.stdout.String(), "items:"+day(0)+" has started.")
	w.lacks(runner.stdout.String(), "{")
}
