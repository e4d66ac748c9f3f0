// Package failure lets the code that meets a problem say what should happen next: try again, wait, ask an operator or
// fix a setting. Callers act on that kind, and never on an error's text. Only the edges of the program turn a kind
// into an exit code or an HTTP status.
package failure

import (
	"errors"
	"fmt"
	"slices"
)

// Kind says what should happen after a failure.
type Kind int

// The kinds, from the gravest to the mildest.
const (
	// Unexpected is the kind of any error that has not been given one.
	Unexpected Kind = iota
	// Setting means that the config, the environment or the database's setup is wrong.
	Setting
	// Usage means that a command or a request asks for something that cannot be done.
	Usage
	// NotFound means that a command or a request names something that does not exist.
	NotFound
	// Hold means that no retry will help, and an operator must decide.
	Hold
	// Retry means that the same step may work if it is tried again soon. Such tries are limited.
	Retry
	// Outage means that the database cannot be reached. Work goes on when it is back, and no try is counted.
	Outage
	// Wait means that something is not ready. A later launch goes on, and no try is counted.
	Wait
	// None is the kind of a nil error.
	None
)

type classified struct {
	error
	kind Kind
}

func (e classified) Unwrap() error { return e.error }

// Errorf formats an error of this kind.
func (k Kind) Errorf(format string, args ...any) error {
	return classified{fmt.Errorf(format, args...), k}
}

// Wrap gives err this kind, in place of any that it had. A nil error stays nil.
func (k Kind) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return classified{err, k}
}

// InSetting returns the error for a fault in the named setting or environment variable.
func InSetting(name, format string, args ...any) error {
	return Setting.Errorf("%s: %w", name, fmt.Errorf(format, args...))
}

// InArgument returns the error for a fault in the named flag of a command, or field of a request.
func InArgument(name, format string, args ...any) error {
	return Usage.Errorf("%s: %w", name, fmt.Errorf(format, args...))
}

// While says what was being done when err happened, as in "claiming a page". A nil error stays nil, and an error that
// was worded for its reader stays as it is.
func While(doing string, err error) error {
	if Is(err, Unexpected, Retry, Outage) {
		return fmt.Errorf("%s: %w", doing, err)
	}
	return err
}

// KindOf returns the kind of err. Of several joined errors the gravest counts.
func KindOf(err error) Kind {
	//nolint:errorlint // This is the walk over the chain.
	switch e := err.(type) {
	case nil:
		return None
	case classified:
		return e.kind
	case interface{ Unwrap() []error }:
		gravest := None
		for _, part := range e.Unwrap() {
			gravest = min(gravest, KindOf(part))
		}
		return gravest
	}
	if inner := errors.Unwrap(err); inner != nil {
		return KindOf(inner)
	}
	return Unexpected
}

// Is reports whether err is of one of the kinds.
func Is(err error, kinds ...Kind) bool {
	return slices.Contains(kinds, KindOf(err))
}
