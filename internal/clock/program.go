package clock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/run"
)

// startProgram runs the program that is named after the job's kind, and waits for it.
func (c *Clock) startProgram(ctx context.Context, spec run.Spec) error {
	program, err := Sibling(string(spec.Kind.Name))
	if err != nil {
		return err
	}
	args := append([]string{spec.Name}, c.Flags...)
	runner := exec.CommandContext(ctx, program, args...) //nolint:gosec // Our own program.
	runner.Stdout = os.Stdout
	runner.Stderr = os.Stderr
	runner.Cancel = func() error { return runner.Process.Signal(syscall.SIGTERM) }
	c.Log.Info("launched", zap.String("job", spec.Name))
	err = runner.Run()
	if ended, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.Code(ended.ExitCode()).Kind().Errorf("%s %s: %w", spec.Kind.Name, spec.Name, err)
	}
	if ctx.Err() != nil {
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
	return "", failure.Setting.Errorf(
		"`%s` is neither in %s nor on the PATH; install all of Nightjar's programs together", name, filepath.Dir(self))
}
