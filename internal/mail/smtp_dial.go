package mail

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/smtp"
	"net/textproto"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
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
	// helo is the name to greet with, if the URL gives one.
	helo string
	// takesOnlyLogin is set once the server has refused PLAIN and accepted the same password by LOGIN.
	takesOnlyLogin atomic.Bool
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
		case name == "helo" && heloName.MatchString(values[0]):
			s.helo = values[0]
		default:
			return nil, failure.InSetting(URLSetting, "unknown option, or a value that it does not take; there are "+
				"timeout=1m, helo=app.example.com and, for smtp://, tls=required and tls=off")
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

// dial tries LOGIN if PLAIN is refused, since some servers offer both and take only one. That needs a second
// connection, because package smtp hangs up after a failed login.
func (s *smtpServer) dial(ctx context.Context) (*smtpConn, error) {
	first := &login{user: s.user, avoidsPlain: s.takesOnlyLogin.Load()}
	c, err := s.connect(ctx, first)
	refusal, refused := errors.AsType[Refusal](err)
	if !refused || !first.hasAnotherWay || !strings.HasPrefix(refusal.Status, "5") {
		return c, err
	}
	c, err = s.connect(ctx, &login{user: s.user, avoidsPlain: true})
	s.takesOnlyLogin.Store(err == nil)
	return c, err
}

func (s *smtpServer) connect(ctx context.Context, auth *login) (*smtpConn, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(s.host, s.port))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	client, step, err := s.handshake(socket, auth)
	if err != nil {
		_ = socket.Close()
		if e, ok := errors.AsType[*textproto.Error](err); ok {
			refused := reply{e.Code, e.Msg}.refusal()
			err = Refusal{Status: refused.Code, Words: refused.Reply}
		}
		return nil, fmt.Errorf("SMTP %s: %w", step, cmp.Or(ctx.Err(), err))
	}
	c := &smtpConn{socket: socket, text: client.Text, timeout: s.timeout}
	c.pipelining, _ = client.Extension("PIPELINING")
	c.utf8, _ = client.Extension("SMTPUTF8")
	return c, nil
}

func (s *smtpServer) handshake(socket net.Conn, auth *login) (client *smtp.Client, step string, err error) {
	//nolint:gosec // See tlsIfOffered.
	config := &tls.Config{ServerName: s.host, InsecureSkipVerify: s.tls == tlsIfOffered}
	if s.tls == tlsImplicit {
		socket = tls.Client(socket, config)
	}
	client, err = smtp.NewClient(socket, s.host)
	if err != nil {
		return nil, "greeting", err
	}
	host, _ := os.Hostname()
	if err := client.Hello(cmp.Or(s.helo, ownName(host, socket.LocalAddr()))); err != nil {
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
		err = client.Auth(auth)
	}
	return client, "login", err
}

var (
	heloName   = regexp.MustCompile(`^([\w.-]{1,253}|\[[\w.:]+\])$`)
	domainName = regexp.MustCompile(`^(?i:[a-z0-9]([a-z0-9-]*[a-z0-9])?\.)+(?i:[a-z]([a-z0-9-]*[a-z0-9])?)$`)
)

// ownName returns what RFC 5321 has a client greet with: its full domain name, or else its address in brackets.
func ownName(host string, local net.Addr) string {
	if domainName.MatchString(host) {
		return host
	}
	socket, _ := netip.ParseAddrPort(local.String()) // It is a TCP address.
	address := socket.Addr().Unmap().WithZone("")
	if address.Is6() {
		return "[IPv6:" + address.String() + "]"
	}
	return "[" + address.String() + "]"
}
