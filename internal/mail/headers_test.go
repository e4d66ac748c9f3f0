package mail

import (
	"bytes"
	"net"
	netmail "net/mail"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

func TestOnlyWebURLsAreLinks(t *testing.T) {
	for text, want := range map[string]Link{
		" HTTPS://example.com/100% ü ": "https://example.com/100%%20%C3%BC", "http://[::1]:80?a": "http://[::1]:80?a",
		"https://example.com/\r\nBcc: x": "https://example.com/%0D%0ABcc:%20x", "javascript://example.com/%0Aa": "",
		"//example.com": "", "https://": "", "https:///a": "", "mailto:a@example.com": "", "data:,https://a": "",
		"https://example.com/" + strings.Repeat("a", MaxLink): "",
	} {
		if got := ParseLink(text); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func FuzzParseLink(f *testing.F) {
	f.Add("https://user@bücher.example:8443/a b?c=<d>#e")
	safe := regexp.MustCompile(`^(https?://[!#-;=?-~]+)?$`)
	f.Fuzz(func(t *testing.T, text string) {
		if link := ParseLink(text); !safe.MatchString(string(link)) {
			t.Errorf("%q gives %q", text, link)
		}
	})
}

func TestHeadersStayWithinTheirLimits(t *testing.T) {
	encodedWord := regexp.MustCompile(`=\?\S+\?=`)
	for _, subject := range []string{strings.Repeat("=?x ", 50), strings.Repeat("プレビュー", 40)} {
		m := message("a@example.com", "")
		m.Subject = subject
		m.To.Name = strings.Repeat("名", 100)
		m.Unsubscribe = ParseLink("https://example.com/" + strings.Repeat("u", 1900))
		var b bytes.Buffer
		m.WriteMIME(&b)
		for line := range strings.Lines(b.String()) {
			if word := encodedWord.FindString(line); len(word) > 75 || len(line) > 1000 {
				t.Errorf("this line is too long: %s", line)
			}
		}
		parsed, err := netmail.ReadMessage(&b)
		if err != nil {
			t.Fatal(err)
		}
		got := strings.ReplaceAll(parsed.Header.Get("List-Unsubscribe"), " ", "")
		if got != "<"+string(m.Unsubscribe)+">" {
			t.Errorf("List-Unsubscribe is %s", got)
		}
	}
}

func TestOneClickIsOfferedOnlyOverHTTPS(t *testing.T) {
	for link, want := range map[Link]int{"": 0, "http://example.com": 1, "https://example.com": 2} {
		if got := (&Message{Unsubscribe: link}).unsubscribeFields(); len(got) != want {
			t.Errorf("%q gives %v", link, got)
		}
	}
}

func TestTheGreetingNamesADomainOrAnAddress(t *testing.T) {
	v4 := &net.TCPAddr{IP: net.IPv4(10, 0, 0, 7)}
	for host, want := range map[string]string{
		"app.example.com": "app.example.com", "3f2a1c": "[10.0.0.7]", "": "[10.0.0.7]", "my_pod.local": "[10.0.0.7]",
		"10.0.0.7": "[10.0.0.7]",
	} {
		if got := ownName(host, v4); got != want {
			t.Errorf("%q greets as %q, want %q", host, got, want)
		}
	}
	if got := ownName("pod", &net.TCPAddr{IP: net.IPv6loopback}); got != "[IPv6:::1]" {
		t.Errorf("over IPv6 it greets as %q", got)
	}
	if _, err := Open("smtp://mail.example.com?helo="+url.QueryEscape("a\r\nb"), ""); err == nil {
		t.Error("a name with a line break was accepted")
	}
}
