package mail

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/textproto"
	"regexp"
	"strconv"
	"time"
)

// smtpConn sends a mail per round trip where the server pipelines: each envelope goes out behind the final dot of the
// mail before it (RFC 2920). A body is written only after its own envelope was answered 250, 250, 354.
type smtpConn struct {
	socket           net.Conn
	text             *textproto.Conn
	timeout          time.Duration
	pipelining, utf8 bool

	body bytes.Buffer
	// ahead is the message whose envelope is on the wire with its replies unread.
	ahead  *Message
	used   bool
	closed bool
}

func (c *smtpConn) Send(ctx context.Context, m, next *Message) Result {
	if c.closed || c.ahead != nil && c.ahead != m {
		c.cut()
		return Result{Class: Stale}
	}
	if !c.carries(m) {
		return Result{Class: Rejected, Code: "no SMTPUTF8", Reply: "the server takes no address outside ASCII"}
	}
	defer context.AfterFunc(ctx, func() { _ = c.socket.Close() })()
	_ = c.socket.SetDeadline(time.Now().Add(c.timeout))
	if result, ok := c.open(m); !ok {
		return result
	}
	c.used = true

	c.body.Reset()
	m.WriteMIME(&c.body)
	for rest, more := c.body.Bytes(), true; more; {
		var head []byte
		head, rest, more = bytes.Cut(rest, []byte("\n."))
		_, _ = c.text.W.Write(head) // Flush reports write errors.
		if more {
			_, _ = c.text.W.WriteString("\n..")
		}
	}
	if m.withdrawn() || ctx.Err() != nil {
		c.cut()
		return Result{Class: Withdrawn}
	}
	_, _ = c.text.W.WriteString(".\r\n")
	if next != nil && c.pipelining && c.carries(next) {
		c.ahead = next
		c.write(envelope(next)...)
	}
	_ = c.socket.SetDeadline(time.Now().Add(10 * c.timeout))
	r, err := c.read()
	switch {
	case err != nil || r.code < 400 && r.code/100 != 2:
		c.cut()
		return Result{Class: Unanswered, Code: "no reply to the body"}
	case r.code/100 == 2:
		return Result{Class: Sent, Reply: r.text}
	}
	return r.refusal()
}

// open takes m's envelope as far as 354. On any other reply it leaves no transaction open.
func (c *smtpConn) open(m *Message) (Result, bool) {
	commands := envelope(m)
	if c.pipelining && c.ahead == nil {
		c.write(commands...)
	}
	c.ahead = nil
	for i, want := range []int{250, 250, 354} {
		if !c.pipelining {
			c.write(commands[i])
		}
		r, err := c.read()
		if err == nil && (r.code == want || i == 1 && r.code == 251) {
			continue
		}
		result := r.refusal()
		if err != nil {
			result = Result{Class: Refused, Code: "no reply to the envelope"}
		}
		// At MAIL a code for a mailbox is about ours, and at RCPT a call for a login may be about this address alone.
		if i == 0 && result.Class == Rejected || i == 1 && result.Class == Unavailable {
			result.Class = Refused
		}
		if err == nil && i == 0 {
			result.Fault = FaultProvider
		}
		if err == nil && i == 1 && result.Class != Rejected && r.code != 421 {
			result.Testable = true
			result.MaybeDead = r.maybeDeadAddress()
		}
		// Servers drop idle connections and cap the messages on one, and say so in many ways.
		if c.used && (err != nil || r.code == 421 || i == 0) {
			result.Class = Stale
		}
		if result.Class != Rejected || !c.reset(len(commands)-1-i) {
			c.cut()
		}
		return result, false
	}
	return Result{}, true
}

// reset abandons a transaction with so many of its commands unanswered. It fails if DATA got 354 after all, because
// then the server would take whatever came next as the body.
func (c *smtpConn) reset(unanswered int) bool {
	for ; c.pipelining && unanswered > 0; unanswered-- {
		if r, err := c.read(); err != nil || r.code < 400 {
			return false
		}
	}
	c.write("RSET\r\n")
	r, err := c.read()
	return err == nil && r.code == 250
}

func (c *smtpConn) carries(m *Message) bool { return c.utf8 || !international(m) }

func international(m *Message) bool { return !isASCII(m.From.Email) || !isASCII(m.To.Email) }

func envelope(m *Message) []string {
	end := ">\r\n"
	if international(m) {
		end = "> SMTPUTF8\r\n"
	}
	return []string{"MAIL FROM:<" + m.From.Email + end, "RCPT TO:<" + m.To.Email + ">\r\n", "DATA\r\n"}
}

func (c *smtpConn) write(commands ...string) {
	for _, command := range commands {
		_, _ = c.text.W.WriteString(command) // The flush in read reports write errors.
	}
}

func (c *smtpConn) read() (reply, error) {
	if err := c.text.W.Flush(); err != nil {
		return reply{}, err
	}
	code, text, err := c.text.ReadResponse(0)
	if err == nil && code > 599 {
		err = errors.New("not an SMTP reply")
	}
	return reply{code, text}, err
}

// cut closes the socket, on which the server discards any unfinished mail.
func (c *smtpConn) cut() {
	c.closed = true
	_ = c.socket.Close()
}

func (c *smtpConn) Close() {
	if !c.closed && c.ahead == nil {
		_ = c.socket.SetDeadline(time.Now().Add(time.Second))
		c.write("QUIT\r\n")
		_, _ = c.read()
	}
	c.cut()
}

type reply struct {
	code int
	text string
}

var enhancedCode = regexp.MustCompile(`^[245]\.\d{1,3}\.\d{1,3}\b`)

// status is the reply without its words.
func (r reply) status() string {
	if enhanced := enhancedCode.FindString(r.text); enhanced != "" {
		return strconv.Itoa(r.code) + " " + enhanced
	}
	return strconv.Itoa(r.code)
}

var relayDenied = regexp.MustCompile(`(?i)\brelay(ing)?\b[^.@]`)

// maybeDeadAddress reports whether a reply to RCPT is how Exim and others refuse an address that does not exist: a
// permanent code for a mailbox, and no enhanced code that would say more.
func (r reply) maybeDeadAddress() bool {
	mailbox := r.code == 550 || r.code == 551 || r.code == 553
	return mailbox && !enhancedCode.MatchString(r.text) && !relayDenied.MatchString(r.text+" ")
}

// refusal says whose fault a reply is. Neither 5xx nor the stage settles that: providers report our own quota as 550,
// and Postfix answers RCPT with faults of the sender. Only a recipient's enhanced code does.
func (r reply) refusal() Result {
	result := Result{Class: Refused, Code: r.status(), Reply: strconv.Itoa(r.code) + " " + r.text}
	switch r.code {
	case 530, 534, 535, 538:
		result.Class = Unavailable
	case 450, 451, 452:
		result.Class = Deferred
	}
	switch enhancedCode.FindString(r.text) {
	case "5.1.1", "5.1.2", "5.1.3", "5.1.6", "5.1.10", "5.2.1":
		if r.code >= 500 {
			result.Class = Rejected
		}
	}
	return result
}
