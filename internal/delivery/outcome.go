package delivery

import (
	"time"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/mail"
)

// State is where a delivery stands. Every state but Pending is settled.
type State string

// The states.
const (
	Pending   State = "pending"
	Sent      State = "sent"
	Failed    State = "failed"
	Uncertain State = "uncertain"
	Cancelled State = "cancelled"
)

// Endings of a try that are the ledger's own, beside the transports' classes.
const (
	untried      mail.Class = ""
	crashed      mail.Class = "crashed"
	unrenderable mail.Class = "unrenderable"
)

const (
	// maxResends bounds the extra copies that a provider which never answers can cause.
	maxResends = 3
	// maxCrashResends bounds the tries of a report that every worker dies with. Its backoff spreads them over a day.
	maxCrashResends = 30
	maxBackoff      = time.Hour
)

// try is how one claim on a delivery ended.
type try struct {
	delivery int64
	mail.Result
	// outage says that the provider was refusing one recipient after another.
	outage bool
}

// verdict is what the ledger makes of a try that did not send.
type verdict struct {
	state            State
	attempts, resent int
	delay            time.Duration
}

// judge decides what follows a try that did not send.
func (c *Config) judge(d deliveryLockClaimedRow, t try) verdict {
	v := verdict{Pending, d.Attempts, d.Resent, max(t.RetryAfter, backoff.Nth(d.Tries+1, c.RetryBackoff.Duration, maxBackoff))}
	switch t.Class {
	case mail.Rejected, unrenderable:
		v.state, v.attempts = Failed, v.attempts+1
	case mail.Deferred, mail.Refused:
		if !t.isOwnFault(d) {
			break
		}
		v.attempts++
		if v.attempts >= c.MaxAttempts || d.Overdue {
			v.state = Failed
		}
	case mail.Unanswered, crashed:
		limit := maxResends
		if t.Class == crashed {
			limit = maxCrashResends // Most claims of a crashed worker were never sent.
		}
		if c.OnUncertain == Hold || d.Resent >= limit {
			v.state = Uncertain
			break
		}
		v.resent++
		if t.Class == crashed && d.Resent < maxResends {
			v.delay = 0 // The lease was its wait.
		}
	default:
		v.delay = t.RetryAfter
	}
	return v
}

// isOwnFault reports whether a refusal counts against its report. None does while the provider takes nothing.
func (t try) isOwnFault(d deliveryLockClaimedRow) bool {
	switch {
	case t.Fault != mail.FaultUnknown:
		return t.Fault == mail.FaultRecipient
	case t.outage, t.MaybeDead:
		return d.Tries > 0 && d.OthersSent
	}
	return t.Class == mail.Deferred || d.OthersSent
}
