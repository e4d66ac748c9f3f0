package mail

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/smtp"
	"net/textproto"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/httpclient"
)

type tlsMode string

const (
	tlsImplicit tlsMode = "implicit"
	tlsRequired tlsMode = "required"
	tlsOff      tlsMode = "off"
	// tlsIfOffered is for loopback, where a relay may insist on STARTTLS yet seldom has a certificate for its address.
	tlsIfOffered tlsMode = "if offered"
)

type smtpServer struct {
	host, port string
	user       *url.Userinfo
	tls        tlsMode
	// timeout bounds each step. The wait for the reply to the body is ten times as long, since giving up on that
	// reply makes a duplicate.
	timeout time.Duration
}

func newSMTP(u *url.URL) (Transport, error) {
	s := &smtpServer{
		host: u.Hostname(), port: cmp.Or(u.Port(), "587"), user: u.User, tls: tlsRequired, timeout: time.Minute,
	}
	if u.Scheme == "smtps" {
		s.port = cmp.Or(u.Port(), "465")
		s.tls = tlsImplicit
	} else if httpclient.Loopback(s.host) {
		s.tls = tlsIfOffered
	}
	if strings.Trim(u.Path, "/") != "" {
		return nil, failure.InSetting(URLSetting, "an SMTP URL has no path; write a slash in the password as %%2F")
	}
	for name, values := range u.Query() {
		mode := tlsMode(values[0])
		timeout, _ := time.ParseDuration(values[0])
		switch {
		case name == "tls" && u.Scheme == "smtp" && (mode == tlsOff || mode == tlsRequired):
			s.tls = mode
		case name == "timeout" && timeout > 0:
			s.timeout = timeout
		default:
			return nil, failure.InSetting(
				URLSetting, "unknown option; there are timeout=1m and, for smtp://, tls=required and tls=off",
			)
		}
	}
	return s, nil
}

func (s *smtpServer) Dial(ctx context.Context) (Conn, error) {
	c, err := s.dial(ctx)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (s *smtpServer) dial(ctx context.Context) (*smtpConn, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(s.host, s.port))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	client, step, err := s.handshake(socket)
	if err != nil {
		_ = socket.Close()
		if e, ok := errors.AsType[*textproto.Error](err); ok { // Its text may quote the user name.
			err = errors.New(reply{e.Code, e.Msg}.status())
		}
		return nil, fmt.Errorf("SMTP %s: %w", step, cmp.Or(ctx.Err(), err))
	}
	c := &smtpConn{socket: socket, text: client.Text, timeout: s.timeout}
	c.pipelining, _ = client.Extension("PIPELINING")
	c.utf8, _ = client.Extension("SMTPUTF8")
	return c, nil
}

func (s *smtpServer) handshake(socket net.Conn) (client *smtp.Client, step string, err error) {
	//nolint:gosec // See tlsIfOffered.
	config := &tls.Config{ServerName: s.host, InsecureSkipVerify: s.tls == tlsIfOffered}
	if s.tls == tlsImplicit {
		socket = tls.Client(socket, config)
	}
	client, err = smtp.NewClient(socket, s.host)
	if err != nil {
		return nil, "greeting", err
	}
	name, _ := os.Hostname()
	if err := client.Hello(cmp.Or(name, "localhost")); err != nil {
		return nil, "greeting", err
	}
	switch offered, _ := client.Extension("STARTTLS"); {
	case offered && (s.tls == tlsRequired || s.tls == tlsIfOffered):
		if err := client.StartTLS(config); err != nil {
			return nil, "STARTTLS", err
		}
	case s.tls == tlsRequired:
		return nil, "STARTTLS", errors.New(
			"the server does not offer it; add ?tls=off to " + URLSetting + " to send in the clear",
		)
	}
	if s.user != nil {
		err = client.Auth(&login{user: s.user})
	}
	return client, "login", err
}

// login does PLAIN or LOGIN. Unlike net/smtp's own, it leaves the need for TLS to the URL.
type login struct {
	user    *url.Userinfo
	answers []string
}

func (l *login) Start(server *smtp.ServerInfo) (string, []byte, error) {
	password, _ := l.user.Password()
	switch {
	case slices.Contains(server.Auth, "PLAIN"):
		return "PLAIN", []byte("\x00" + l.user.Username() + "\x00" + password), nil
	case slices.Contains(server.Auth, "LOGIN"):
		l.answers = []string{l.user.Username(), password}
		return "LOGIN", nil, nil
	}
	return "", nil, errors.New("the server offers neither PLAIN nor LOGIN")
}

func (l *login) Next(_ []byte, more bool) ([]byte, error) {
	if !more {
		return nil, nil
	}
	if len(l.answers) == 0 {
		return nil, errors.New("the server asks for more than a user and a password")
	}
	answer := l.answers[0]
	l.answers = l.answers[1:]
	return []byte(answer), nil
}
