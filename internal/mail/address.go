package mail

import (
	"errors"
	netmail "net/mail"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// Address is a checked mailbox, safe to put in a header or an SMTP command.
type Address struct{ Name, Email string }

var errAddress = errors.New(`not an email address; write it as "ops@example.com" or "Name <ops@example.com>"`)

// ParseAddress reads one address as people store them: padded, in any case, with or without a name. The domain
// becomes lower-case ASCII. The error never quotes the text.
func ParseAddress(text string) (Address, error) {
	text = strings.TrimSpace(text)
	if len(text) > 1000 || strings.ContainsFunc(text, unicode.IsControl) {
		return Address{}, errAddress
	}
	parsed, err := netmail.ParseAddress(text)
	if name, rest, ok := strings.Cut(text, "<"); err != nil && ok && !strings.Contains(name, "@") {
		// People write Doe, Jane <jane@example.com> without the quotes that the standard asks for.
		parsed, err = netmail.ParseAddress("<" + rest)
		if err == nil {
			parsed.Name = name
		}
	}
	if err != nil {
		return Address{}, errAddress
	}
	at := strings.LastIndexByte(parsed.Address, '@')
	local := parsed.Address[:at]
	domain, err := idna.Lookup.ToASCII(parsed.Address[at+1:])
	if err != nil || len(local) > 64 || len(local)+len(domain) > 253 || strings.ContainsFunc(local, needsQuotes) {
		return Address{}, errAddress
	}
	return Address{Name: OneLine(parsed.Name, 100), Email: local + "@" + domain}, nil
}

func needsQuotes(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"(),:;<>@[\]`, r) }

// UnmarshalText parses an address in the config file.
func (a *Address) UnmarshalText(text []byte) (err error) {
	*a, err = ParseAddress(string(text))
	return err
}

// String returns the address as a header holds it.
func (a Address) String() string {
	if a.Name == "" {
		return a.Email
	}
	return (&netmail.Address{Name: a.Name, Address: a.Email}).String()
}

// OneLine makes text fit a header or a table cell: valid, without control characters, and at most so many characters.
func OneLine(text string, most int) string {
	text = strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || r == '\u2028' || r == '\u2029' {
			return ' '
		}
		return r
	}, text))
	if len(text) > most && utf8.RuneCountInString(text) > most {
		return string([]rune(text)[:most-1]) + "…"
	}
	return text
}

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
