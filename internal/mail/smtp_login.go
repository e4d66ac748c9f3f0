package mail

import (
	"errors"
	"net/smtp"
	"net/url"
	"slices"
)

// login does PLAIN or LOGIN. Unlike net/smtp's own, it leaves the need for TLS to the URL.
type login struct {
	user        *url.Userinfo
	avoidsPlain bool
	// hasAnotherWay says that PLAIN was tried, and that the server offers LOGIN too.
	hasAnotherWay bool
	answers       []string
}

func (l *login) Start(server *smtp.ServerInfo) (string, []byte, error) {
	password, _ := l.user.Password()
	offersLogin := slices.Contains(server.Auth, "LOGIN")
	switch {
	case slices.Contains(server.Auth, "PLAIN") && (!l.avoidsPlain || !offersLogin):
		l.hasAnotherWay = offersLogin
		return "PLAIN", []byte("\x00" + l.user.Username() + "\x00" + password), nil
	case offersLogin:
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
