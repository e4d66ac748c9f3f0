// Package exit translates between kinds of failure and the exit codes of Nightjar's programs.
package exit

import "github.com/nightjar-run/nightjar/internal/failure"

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

// CodeOf returns the code with which a program ends after err.
func CodeOf(err error) Code {
	switch failure.KindOf(err) {
	case failure.None:
		return Done
	case failure.Setting, failure.Usage, failure.NotFound:
		return BadUsage
	case failure.Hold:
		return NeedsOperator
	case failure.Retry, failure.Outage, failure.Wait:
		return Unfinished
	default:
		return Failed
	}
}

// Kind returns what it means that another of Nightjar's programs has ended with this code.
func (c Code) Kind() failure.Kind {
	switch {
	case c == BadUsage:
		return failure.Setting
	case c == NeedsOperator:
		return failure.Hold
	case c == Unfinished, c < Done: // A program that was killed has no code, and its work is safe to resume.
		return failure.Wait
	default:
		return failure.Unexpected
	}
}
