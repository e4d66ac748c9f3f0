// Package fake plays the mail and payment providers for the tests and the benchmarks. Each fake listens on
// loopback, remembers what it was given and misbehaves on request.
package fake

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Stage is a point in an SMTP session at which the server replies.
type Stage string

// The stages. At Dot the mail has arrived whole.
const (
	Greeting Stage = "greeting"
	Login    Stage = "AUTH"
	Mail     Stage = "MAIL"
	Rcpt     Stage = "RCPT"
	Data     Stage = "DATA"
	Dot      Stage = "dot"
)

// Replies that are no text. At Dot they come after the mail was accepted, which is the worst case for the client.
const (
	Drop    = "drop"
	Silence = "silence"
)

// Step is what a script sees.
type Step struct {
	Stage Stage
	// To is the last recipient named on the connection, and Password the last one given.
	To, Password string
	// Accepted counts this connection's mails, and Open the server's connections.
	Accepted, Open int
}

// Received is a mail that the server accepted.
type Received struct {
	To   []string
	Body []byte
	At   time.Time
}

// SMTP is a mail server. Set its fields before Start.
type SMTP struct {
	NoPipelining bool
	// Lax answers DATA with 354 even after a refusal, and keeps a transaction open until RSET, as some servers do.
	Lax bool
	// TakesOnlyLogin offers AUTH LOGIN beside PLAIN, and refuses PLAIN.
	TakesOnlyLogin bool
	// Discard keeps only the count.
	Discard bool
	// Deliver, if set, is given each mail before it is accepted. If it fails, the mail is deferred.
	Deliver func(Received) error
	// RoundTrip delays each batch of replies, as distance would.
	RoundTrip time.Duration
	// Wrap, if set, may put TLS around the listener.
	Wrap func(net.Listener) net.Listener

	listener net.Listener
	script   atomic.Pointer[func(Step) string]
	open     atomic.Int64
	count    atomic.Int64
	mu       sync.Mutex
	received []Received
}

// Start listens on a free port.
func (s *SMTP) Start() (err error) {
	s.listener, err = new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	if s.Wrap != nil {
		s.listener = s.Wrap(s.listener)
	}
	go func() {
		for conn, err := s.listener.Accept(); err == nil; conn, err = s.listener.Accept() {
			go s.serve(conn)
		}
	}()
	return nil
}

// Close stops listening.
func (s *SMTP) Close() { _ = s.listener.Close() }

// Address returns the server's host and port.
func (s *SMTP) Address() string { return s.listener.Addr().String() }

// Script has reply answer each step from now on. An empty reply is the usual one. It may block.
func (s *SMTP) Script(reply func(Step) string) { s.script.Store(&reply) }

// Count returns how many mails were accepted.
func (s *SMTP) Count() int { return int(s.count.Load()) }

// Received returns the accepted mails.
func (s *SMTP) Received() []Received {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.received[:len(s.received):len(s.received)]
}

type session struct {
	*SMTP
	net.Conn
	in      *bufio.Reader
	out     bytes.Buffer
	step    Step
	started bool
	to      []string
	body    []byte
}

// Read sends the replies that have piled up before it waits for more, so that a pipelined group costs one round trip.
func (c *session) Read(p []byte) (int, error) {
	if c.out.Len() > 0 {
		time.Sleep(c.RoundTrip)
		if _, err := c.out.WriteTo(c.Conn); err != nil {
			return 0, err
		}
	}
	return c.Conn.Read(p)
}

func (s *SMTP) serve(conn net.Conn) {
	s.open.Add(1)
	defer s.open.Add(-1)
	defer conn.Close()
	c := &session{SMTP: s, Conn: conn}
	c.in = bufio.NewReaderSize(c, 16<<10)
	for alive := c.reply(c.ask(Greeting, "220 fake")); alive; {
		line, err := c.in.ReadString('\n')
		alive = err == nil && c.reply(c.command(strings.TrimSpace(line)))
	}
	_, _ = c.out.WriteTo(conn)
}

func (c *session) ask(stage Stage, usual string) string {
	if script := c.script.Load(); script != nil && *script != nil {
		c.step.Stage = stage
		c.step.Open = int(c.open.Load())
		if reply := (*script)(c.step); reply != "" {
			return reply
		}
	}
	return usual
}

// reply queues a reply and reports whether the session goes on.
func (c *session) reply(text string) bool {
	for text == Silence {
		if _, err := c.in.ReadByte(); err != nil {
			return false
		}
	}
	if text == Drop {
		return false
	}
	c.out.WriteString(text + "\r\n")
	return !strings.HasPrefix(text, "421") && !strings.HasPrefix(text, "221")
}

func (c *session) command(line string) string {
	verb, argument, _ := strings.Cut(line, " ")
	switch strings.ToUpper(verb) {
	case "EHLO":
		if c.TakesOnlyLogin {
			return "250-fake\r\n250 AUTH LOGIN PLAIN"
		}
		if c.NoPipelining {
			return "250-fake\r\n250 AUTH PLAIN"
		}
		return "250-fake\r\n250-PIPELINING\r\n250-8BITMIME\r\n250 AUTH PLAIN"
	case "AUTH":
		return c.login(argument)
	case "MAIL":
		if c.started {
			return "503 5.5.1 nested MAIL"
		}
		reply := c.ask(Mail, "250 ok")
		c.started = reply[0] == '2'
		return reply
	case "RCPT":
		if !c.started {
			return "503 5.5.1 no MAIL"
		}
		_, address, _ := strings.Cut(argument, "<")
		c.step.To, _, _ = strings.Cut(address, ">")
		reply := c.ask(Rcpt, "250 ok")
		if reply[0] == '2' {
			c.to = append(c.to, c.step.To)
		}
		return reply
	case "DATA":
		return c.data()
	case "RSET":
		c.started, c.to = false, nil
		return "250 ok"
	case "NOOP":
		return "250 ok"
	case "QUIT":
		return "221 bye"
	}
	return "500 5.5.2 unknown command"
}

func (c *session) login(argument string) string {
	secret, isPlain := strings.CutPrefix(argument, "PLAIN ")
	if !isPlain {
		for _, prompt := range []string{"Username:", "Password:"} {
			c.reply("334 " + base64.StdEncoding.EncodeToString([]byte(prompt)))
			secret, _ = c.in.ReadString('\n')
		}
	}
	plain, _ := base64.StdEncoding.DecodeString(secret)
	c.step.Password = string(plain[bytes.LastIndexByte(plain, 0)+1:])
	if isPlain && c.TakesOnlyLogin {
		return c.ask(Login, "535 5.7.3 not like that")
	}
	return c.ask(Login, "235 2.7.0 welcome")
}

func (c *session) data() string {
	if len(c.to) == 0 && !c.Lax {
		return "554 5.5.1 no recipient"
	}
	if reply := c.ask(Data, "354 go on"); reply[0] != '3' {
		return reply
	}
	c.reply("354 go on")
	for c.body = c.body[:0]; ; {
		line, err := c.in.ReadSlice('\n')
		if err != nil || len(line) > 1000 || !bytes.HasSuffix(line, []byte("\r\n")) {
			return Drop
		}
		if string(line) == ".\r\n" {
			break
		}
		c.body = append(c.body, bytes.TrimPrefix(line, []byte("."))...)
	}
	to := c.to
	c.started, c.to = false, nil
	reply := c.ask(Dot, "250 2.0.0 queued as fake-id")
	if reply[0] == '2' && c.Deliver != nil && c.Deliver(Received{to, c.body, time.Now()}) != nil {
		return "451 4.3.0 it cannot be delivered"
	}
	if reply[0] != '4' && reply[0] != '5' {
		c.step.Accepted++
		if !c.Discard {
			c.mu.Lock()
			c.received = append(c.received, Received{to, bytes.Clone(c.body), time.Now()})
			c.mu.Unlock()
		}
		c.count.Add(1)
	}
	return reply
}
