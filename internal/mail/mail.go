// Package mail sends messages and knows nothing of jobs.
//
// A transport says exactly how a send ended, as a [Class]. It never reports success unless the provider accepted
// this very message, and never reports a clean failure if the provider might have.
package mail

import (
	"context"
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
	// ReplyTo may be empty.
	ReplyTo Address
	// Unsubscribe, if set, is where the recipient can opt out.
	Unsubscribe Link
	// Data holds the facts behind the text, for a webhook. It must marshal to JSON.
	Data any
	// Cleared, if set, is asked at the last moment at which the send can be called off.
	Cleared func() bool
}

// Content is a message as it is shown to an operator. Its JSON form is a contract.
type Content struct {
	From    string `json:"from"`
	To      string `json:"to"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
	HTML    string `json:"html"`
}

// Content returns what the recipient sees of the message.
func (m *Message) Content() Content {
	return Content{From: m.From.Email, To: m.To.Email, Subject: OneLine(m.Subject, 200), Text: m.Text, HTML: m.HTML}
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

// Refusal is an error in which the provider has said no. Its text is safe to log.
type Refusal struct {
	Status string
	// Words are the provider's own, which may quote an address or a user name.
	Words string
}

func (r Refusal) Error() string { return r.Status }

// SendOne sends a single message on a connection of its own, outside any ledger. It returns the provider's reply.
func SendOne(ctx context.Context, t Transport, m *Message) (string, error) {
	conn, err := t.Dial(ctx)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	r := conn.Send(ctx, m, nil)
	if r.Class != Sent {
		return "", Refusal{Status: string(r.Class) + ": " + r.Code, Words: r.Reply}
	}
	return r.Reply, nil
}
