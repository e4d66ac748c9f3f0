// Package mail sends messages and knows nothing of jobs.
//
// A transport says exactly how a send ended, as a [Class]. It never reports success unless the provider accepted
// this very message, and never reports a clean failure if the provider might have.
package mail

import (
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/nightjar-run/nightjar/internal/failure"
)

// The environment variables that choose and sign for the transport.
const (
	URLSetting    = "NIGHTJAR_MAIL_URL"
	SecretSetting = "NIGHTJAR_WEBHOOK_SECRET" //nolint:gosec // A variable's name.
)

// Message is one mail to one recipient. Equal messages are sent as equal bytes.
type Message struct {
	// Key is the Message-ID's local part and the idempotency key.
	Key                 string
	From, To            Address
	Date                time.Time
	Subject, Text, HTML string
	// Data holds the facts behind the text, for a webhook. It must marshal to JSON.
	Data any
	// Cleared, if set, is asked at the last moment at which the send can be called off.
	Cleared func() bool
}

func (m *Message) withdrawn() bool { return m.Cleared != nil && !m.Cleared() }

// Transport reaches one provider.
type Transport interface {
	// Dial connects and logs in. Its errors are safe to log.
	Dial(ctx context.Context) (Conn, error)
	// Blame finds out whose fault a refusal of m was, where its Result says that this can be done. The witness is an
	// address for which the provider has accepted mail from the same sender. Nothing is sent to it.
	Blame(ctx context.Context, m *Message, witness string) Fault
}

// Fault says who caused a refusal.
type Fault int

// The faults.
const (
	FaultUnknown   Fault = iota
	FaultRecipient       // The provider takes mail for others.
	FaultProvider        // The provider would have refused anyone.
)

// Conn sends one message at a time. After a Send that was not Sent or Rejected, close it.
type Conn interface {
	// Send sends m. If next is given, the Conn may start on it, and the following Send must be of next.
	Send(ctx context.Context, m, next *Message) Result
	Close()
}

// Class is how a send ended.
type Class string

// The classes.
const (
	Sent        Class = "sent"
	Rejected    Class = "rejected"    // This recipient is clearly refused for good.
	Deferred    Class = "deferred"    // The provider says to try later.
	Refused     Class = "refused"     // It failed, and the fault may be ours as well as the recipient's.
	Unanswered  Class = "unanswered"  // The whole message left and no reply came; it may have been accepted.
	Unavailable Class = "unavailable" // The provider takes nothing from us just now.
	Stale       Class = "stale"       // A connection that had worked gave out before the body; try a new one.
	Withdrawn   Class = "withdrawn"   // Cleared said no.
)

// Result is what came of a send.
type Result struct {
	Class Class
	// Code is the reply's status, or the network's error. It is safe to log.
	Code string
	// Reply is the provider's own words or its id for the message. It may quote an address.
	Reply      string
	RetryAfter time.Duration
	// Fault is known here only if the refusal came before the recipient was named.
	Fault Fault
	// Testable says that Transport.Blame can tell whose fault this refusal was.
	Testable bool
	// MaybeDead says that this is how the provider refuses a dead address, though it may refuse everyone like that.
	MaybeDead bool
}

const forms = "it looks like smtp://user:password@host:587, smtps://..., resend://KEY@api.resend.com, " +
	"https://... for a webhook, or file:///folder"

// ErrNoTransport is the error of a process that must send mail and has not been told how.
var ErrNoTransport = failure.InSetting(URLSetting, "not set; "+forms)

// Open returns the transport that address names. Only a webhook needs the secret.
func Open(address, secret string) (Transport, error) {
	u, err := url.Parse(address)
	if err != nil || u.Fragment != "" || u.Scheme != "file" && u.Hostname() == "" { // The error quotes the password.
		return nil, failure.InSetting(
			URLSetting, "not a valid URL; "+forms+"; percent-encode special characters in a password",
		)
	}
	switch u.Scheme {
	case "smtp", "smtps":
		return newSMTP(u)
	case "resend":
		return newResend(u)
	case "http", "https":
		return newWebhook(u, secret)
	case "file":
		return folder(u.Host + u.Path + u.Opaque), nil
	}
	return nil, failure.InSetting(URLSetting, "unknown scheme; "+forms)
}

// SendOne sends a single message on a connection of its own, outside any ledger.
func SendOne(ctx context.Context, t Transport, m *Message) error {
	conn, err := t.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if r := conn.Send(ctx, m, nil); r.Class != Sent {
		return errors.New(string(r.Class) + ": " + r.Code)
	}
	return nil
}
