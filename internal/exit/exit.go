// Package exit lets any package say what kind of ending an error is, so that every command turns the same cause
// into the same exit code.
package exit

import (
	"errors"
	"fmt"
)

// Code is a process exit code. The values are part of the command-line contract.
type Code int

// The exit codes.
const (
	Done          Code = 0
	Failed        Code = 1
	BadUsage      Code = 2
	NeedsOperator Code = 3
	Unfinished    Code = 4
)

type coded struct {
	error
	code Code
}

func (e coded) Unwrap() error { return e.error }

// Errorf formats an error that ends a command with this code.
func (c Code) Errorf(format string, args ...any) error {
	return coded{fmt.Errorf(format, args...), c}
}

// Setting reports a fault in the named setting, flag or environment variable.
func Setting(name, format string, args ...any) error {
	return BadUsage.Errorf("%s: %w", name, fmt.Errorf(format, args...))
}

// CodeOf returns the code for err. Of several joined errors the gravest wins, which is the lowest code.
func CodeOf(err error) Code {
	//nolint:errorlint // This is the walk over the chain.
	switch e := err.(type) {
	case nil:
		return Done
	case coded:
		return e.code
	case interface{ Unwrap() []error }:
		gravest := Unfinished
		for _, part := range e.Unwrap() {
			gravest = min(gravest, CodeOf(part))
		}
		return gravest
	}
	if inner := errors.Unwrap(err); inner != nil {
		return CodeOf(inner)
	}
	return Failed
}
