package httpserver

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"net/http"
	"net/url"
	"strings"
)

// TokenSetting names the environment variable with the token.
const TokenSetting = "NIGHTJAR_API_TOKEN" //nolint:gosec // A variable's name.

// Token is the secret that opens the dashboard and the page API. The empty Token opens nothing.
type Token string

// NewToken makes a random token.
func NewToken() Token { return Token(rand.Text()) }

// Link returns a link that opens the dashboard at base without asking for a password.
func (t Token) Link(base string) string {
	return base + "/?token=" + url.QueryEscape(string(t))
}

func (t Token) is(given string) bool {
	return t != "" && equalSecrets(given, string(t))
}

func equalSecrets(a, b string) bool {
	hashA := sha256.Sum256([]byte(a))
	hashB := sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(hashA[:], hashB[:]) == 1
}

// IsBearerOf reports whether the request has the token as its bearer token.
func (t Token) IsBearerOf(r *http.Request) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "Bearer") && t.is(given)
}

// cookie is what a browser keeps after it has followed a link with the token. A browser sends it to every port of the
// host, so it is not the token itself, and each token has a cookie name of its own.
func (t Token) cookie() *http.Cookie {
	name := sha256.Sum256([]byte("name " + t))
	value := sha256.Sum256([]byte("value " + t))
	return &http.Cookie{ //nolint:gosec // It must also work over plain HTTP on loopback.
		Name: "nightjar-" + hex.EncodeToString(name[:4]), Value: hex.EncodeToString(value[:]),
		Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode,
	}
}

func (t Token) mayRead(r *http.Request) bool {
	if _, password, ok := r.BasicAuth(); ok && t.is(password) {
		return true
	}
	want := t.cookie()
	if given, err := r.Cookie(want.Name); err == nil && equalSecrets(given.Value, want.Value) {
		return true
	}
	return t.IsBearerOf(r)
}

// Guard serves a page only to those who have the token. Where a request comes from proves nothing, because behind
// a proxy every request comes from loopback and may name loopback as its host.
func (t Token) Guard(page http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case t == "":
			http.Error(
				w, "Set NIGHTJAR_API_TOKEN and start `nightjar serve` again to open this page.", http.StatusForbidden,
			)
		case t.is(r.URL.Query().Get("token")):
			// The redirect takes the token out of the address bar.
			http.SetCookie(w, t.cookie())
			http.Redirect(w, r, "/", http.StatusSeeOther)
		case t.mayRead(r):
			page(w, r)
		default:
			w.Header().Set("WWW-Authenticate", `Basic realm="Nightjar"`)
			http.Error(w, "Give NIGHTJAR_API_TOKEN as the password, with any user name, "+
				"or open the link that `nightjar serve` printed.", http.StatusUnauthorized)
		}
	}
}
