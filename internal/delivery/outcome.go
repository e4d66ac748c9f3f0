package delivery

import (
	"time"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/outbox"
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

// These classes are the ledger's own, beside those of the transports.
const (
	// Untried means that the claim was handed back before anything was sent.
	Untried mail.Class = ""
	// Crashed means that nobody knows how the claim ended.
	Crashed mail.Class = "crashed"
	// Unrenderable means that no mail can be made from what is stored.
	Unrenderable mail.Class = "unrenderable"
)

const (
	// maxResends bounds the extra copies that a provider which never answers can cause.
	maxResends = 3
	// maxCrashResends bounds the tries of a report that every worker dies with. Its backoff spreads them over a day.
	maxCrashResends = 30
	maxBackoff      = time.Hour
)

// Outcome is how one try to send a delivery ended. Every try is counted, but only one that fails through the
// delivery's own fault spends one of its max_attempts.
type Outcome struct {
	Message outbox.Message
	Result  mail.Result
	// InOutage says that the provider was refusing one recipient after another.
	InOutage bool
}

// LostOutcomes returns the outcomes of claims that have ended, and whose ending the database has lost.
func LostOutcomes(ids []int64) []Outcome {
	return crashes(ids, "the database lost the outcome, as in a failover")
}

func crashes(ids []int64, why string) []Outcome {
	outcomes := make([]Outcome, len(ids))
	for i, id := range ids {
		outcomes[i] = Outcome{Message: outbox.Message{Delivery: id}, Result: mail.Result{Class: Crashed, Reply: why}}
	}
	return outcomes
}

// verdict is what the ledger makes of a try that did not send.
type verdict struct {
	state         State
	attemptsSpent int
	resent        int
	delay         time.Duration
}

// standing is what the ledger knew of a delivery before its latest try.
type standing = deliveryLockClaimedRow

// judge decides what follows a try that did not send.
func (c *Config) judge(before standing, outcome Outcome) verdict {
	v := verdict{state: Pending, attemptsSpent: before.Attempts, resent: before.Resent}
	v.delay = max(outcome.Result.RetryAfter, backoff.Nth(before.Tries+1, c.RetryBackoff.Duration, maxBackoff))

	switch class := outcome.Result.Class; class {
	case mail.Rejected, Unrenderable:
		v.state = Failed
		v.attemptsSpent++
	case mail.Deferred, mail.Refused:
		if !outcome.isOwnFault(before) {
			break
		}
		v.attemptsSpent++
		if v.attemptsSpent >= c.MaxAttempts || before.Overdue {
			v.state = Failed
		}
	case mail.Unanswered, Crashed:
		limit := maxResends
		if class == Crashed {
			limit = maxCrashResends // Most claims of a crashed worker were never sent.
		}
		if c.OnUncertain == Hold || before.Resent >= limit {
			v.state = Uncertain
			break
		}
		v.resent++
		if class == Crashed && before.Resent < maxResends {
			v.delay = 0 // The lease was its wait.
		}
	default:
		v.delay = outcome.Result.RetryAfter
	}
	return v
}

// isOwnFault reports whether a refusal counts against its delivery. None does while the provider takes nothing.
func (o Outcome) isOwnFault(before standing) bool {
	switch {
	case o.Result.Fault != mail.FaultUnknown:
		return o.Result.Fault == mail.FaultRecipient
	case o.InOutage, o.Result.MaybeDead:
		return before.Tries > 0 && before.OthersSent
	}
	return o.Result.Class == mail.Deferred || before.OthersSent
}
