package app

import (
	"os"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// foldFor is how long repeats of an event are counted before one is written again.
const foldFor = 10 * time.Second

// newLogger writes events to stderr: as sentences if a person is reading, and otherwise as JSON.
func newLogger() *zap.Logger {
	format := zapcore.EncoderConfig{
		TimeKey: "time", LevelKey: "level", MessageKey: "event",
		EncodeTime: zapcore.RFC3339NanoTimeEncoder, EncodeLevel: zapcore.LowercaseLevelEncoder,
	}
	core := zapcore.NewCore(zapcore.NewJSONEncoder(format), zapcore.Lock(os.Stderr), zapcore.InfoLevel)
	if IsTerminal(os.Stderr) {
		core = sentenceLog{LevelEnabler: zapcore.InfoLevel, out: os.Stderr}
	}
	return zap.New(folder{core, &folds{byKind: map[[2]string]*fold{}}})
}

// folder keeps a bad night's log small. An event with a "class" field is written the first time, and after that once
// in a while with the number of repeats that it stands for. Other events are always written.
type folder struct {
	zapcore.Core
	*folds
}

type folds struct {
	mu     sync.Mutex
	byKind map[[2]string]*fold
}

type fold struct {
	writtenAt time.Time
	repeats   int
	write     func(repeats int) error
}

func (f folder) With(fields []zapcore.Field) zapcore.Core {
	return folder{f.Core.With(fields), f.folds}
}

func (f folder) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return checked.AddCore(entry, f)
}

func (f folder) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	kind := [2]string{entry.Message}
	for _, field := range fields {
		if field.Key == "class" {
			kind[1] = field.String
		}
	}
	if kind[1] == "" {
		return f.Core.Write(entry, fields)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	seen := f.byKind[kind]
	if seen == nil {
		f.byKind[kind] = &fold{writtenAt: entry.Time}
		return f.Core.Write(entry, fields)
	}
	seen.repeats++
	seen.write = func(repeats int) error { return f.Core.Write(entry, append(fields, zap.Int("repeats", repeats))) }
	if entry.Time.Sub(seen.writtenAt) < foldFor {
		return nil
	}
	return seen.flush(entry.Time)
}

func (f *fold) flush(now time.Time) error {
	repeats := f.repeats
	f.writtenAt, f.repeats = now, 0
	if repeats == 0 {
		return nil
	}
	return f.write(repeats)
}

// Sync writes out the repeats that have been counted so far.
func (f folder) Sync() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for kind, seen := range f.byKind {
		if err := seen.flush(time.Now()); err != nil {
			return err
		}
		delete(f.byKind, kind)
	}
	return nil
}
