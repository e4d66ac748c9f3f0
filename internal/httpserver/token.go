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

// The environment variables with the tokens.
const (
	TokenSetting      = "NIGHTJAR_API_TOKEN"   //nolint:gosec // A variable's name.
	AdminTokenSetting = "NIGHTJAR_ADMIN_TOKEN" //nolint:gosec // A variable's name.
)

// Token is a secret that opens something. The empty Token opens nothing.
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

// isShownBy reports whether a request has the token as its password, in its cookie or as its bearer token.
func (t Token) isShownBy(r *http.Request) bool {
	if _, password, ok := r.BasicAuth(); ok && t.is(password) {
		return true
	}
	want := t.cookie()
	if given, err := r.Cookie(want.Name); err == nil && t != "" && equalSecrets(given.Value, want.Value) {
		return true
	}
	return t.IsBearerOf(r)
}

// Keys are the dashboard's tokens. Either opens its pages. Outside workers hold the reader's, so that changes nothing.
type Keys struct{ Reader, Admin Token }

// AdminField is the form field in which someone who is reading can give the admin token for one action.
const AdminField = "admin_token"

// MayAct reports whether a request has the admin token.
func (k Keys) MayAct(r *http.Request) bool {
	return k.Admin.isShownBy(r) || k.Admin.is(r.PostFormValue(AdminField))
}

// Guard serves a page only to those who have a token. Where a request comes from proves nothing, because behind a proxy
// every request comes from loopback and may name loopback as its host.
func (k Keys) Guard(page http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		linked := Token(r.URL.Query().Get("token"))
		switch {
		case k == Keys{}:
			http.Error(
				w, "Set NIGHTJAR_API_TOKEN and start `nightjar serve` again to open this page.", http.StatusForbidden,
			)
		case k.Reader.is(string(linked)), k.Admin.is(string(linked)):
			// The redirect takes the token out of the address bar.
			http.SetCookie(w, linked.cookie())
			http.Redirect(w, r, "/", http.StatusSeeOther)
		case k.Reader.isShownBy(r), k.Admin.isShownBy(r):
			page.ServeHTTP(w, r)
		default:
			w.Header().Set("WWW-Authenticate", `Basic realm="Nightjar"`)
			http.Error(w, "Give NIGHTJAR_API_TOKEN or NIGHTJAR_ADMIN_TOKEN as the password, with any user name, "+
				"or open the link that `nightjar serve` printed.", http.StatusUnauthorized)
		}
	}
}
