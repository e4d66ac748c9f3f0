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
	maxBackoff = time.Hour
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
		// A fault that may be ours costs no attempt, unless other mail is getting through.
		if d.OthersSent || t.Class == mail.Deferred && !t.outage {
			v.attempts++
		}
		if v.attempts >= c.MaxAttempts || d.Overdue {
			v.state = Failed
		}
	case mail.Unanswered, crashed:
		// Most claims of a crashed worker were never sent, so crashes get the whole day.
		if c.OnUncertain == Hold || d.Resent >= maxResends && (t.Class == mail.Unanswered || d.Overdue) {
			v.state = Uncertain
		} else if v.resent++; t.Class == crashed && d.Resent < maxResends {
			v.delay = 0 // The lease was its wait.
		}
	default:
		v.delay = t.RetryAfter
	}
	return v
}
