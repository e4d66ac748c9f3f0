package app

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

func TestEventsReadAsSentences(t *testing.T) {
	var out strings.Builder
	log := zap.New(sentenceLog{LevelEnabler: zapcore.InfoLevel, out: &out})
	run := log.With(zap.String("run", "items:2027-01-04"))
	run.Info("started", zap.Bool("resumed", false))
	run.Info("started", zap.Bool("resumed", true))
	run.Info("already_ended")
	run.Info("report_sent", zap.Int("repeats", 3))
	run.Warn("page_failed", zap.Int64("page", 7), zap.Error(errors.New("it\x1b$run")), zap.Int("repeats", 12))
	log.Warn("prune_failed", zap.Error(errors.New("timeout")))

	got := regexp.MustCompile(`\r\x1b\[K[\d:]+ `).ReplaceAllString(out.String(), "")
	want := `items:2027-01-04 has started.
items:2027-01-04 goes on from where it stopped.
Warning: Page 7 of items:2027-01-04 has failed: it $run. That has happened 12 more times.
Warning: The task "prune" has failed, and will be tried again: timeout.
`
	if got != want {
		t.Errorf("the log reads:\n%s", got)
	}
}

func TestEveryEventInTheSourceHasASentence(t *testing.T) {
	logged := regexp.MustCompile(`[lL]og\.(?:Info|Warn|Error)\(\s*"(\w+)"`)
	events := 0
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		for _, match := range logged.FindAllStringSubmatch(string(source), -1) {
			events++
			// A program that fails on a terminal prints its error by itself.
			if _, found := sentences[match[1]]; !found && match[1] != "failed" {
				t.Errorf("%s logs %s, which has no sentence", path, match[1])
			}
		}
		return err
	})
	if err != nil || events == 0 {
		t.Fatalf("%d events were found: %v", events, err)
	}
}
