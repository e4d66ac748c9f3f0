package mail

import (
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"
)

// MaxLink is the most characters in a link.
const MaxLink = 2000

// Link is a checked http or https URL in ASCII, safe to put in a header or to show as a link. It may be empty.
type Link string

// ParseLink returns the link that text stands for, or an empty one if text is no http or https URL.
func ParseLink(text string) Link {
	text = strings.TrimSpace(text)
	if text == "" || utf8.RuneCountInString(text) > MaxLink {
		return ""
	}
	var escaped strings.Builder
	for _, b := range []byte(text) {
		if b <= ' ' || b > '~' || strings.IndexByte("\"<>\\`", b) >= 0 {
			fmt.Fprintf(&escaped, "%%%02X", b)
		} else {
			escaped.WriteByte(b)
		}
	}
	// Only the start is parsed, since browsers take a stray percent sign further on and package url does not.
	scheme, rest, _ := strings.Cut(escaped.String(), "://")
	host := rest[:strings.IndexAny(rest+"/", "/?#")]
	u, err := url.Parse(scheme + "://" + host)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return ""
	}
	return Link(u.Scheme + "://" + rest)
}

// field is a header's name and value.
type field struct{ name, value string }

// unsubscribeFields returns the headers with which a mail client offers to opt out. RFC 8058 allows its one click only
// over https.
func (m *Message) unsubscribeFields() []field {
	if m.Unsubscribe == "" {
		return nil
	}
	fields := []field{{"List-Unsubscribe", "<" + string(m.Unsubscribe) + ">"}}
	if strings.HasPrefix(string(m.Unsubscribe), "https:") {
		fields = append(fields, field{"List-Unsubscribe-Post", "List-Unsubscribe=One-Click"})
	}
	return fields
}
