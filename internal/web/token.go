package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"net/http"
	"net/url"
	"strings"
)

// LinkWithToken returns a link that opens the dashboard at base without asking for a password.
func LinkWithToken(base, token string) string {
	return base + "/?token=" + url.QueryEscape(token)
}

// isToken reports whether given is the site's token. Without one, nothing is.
func (s *Site) isToken(given string) bool {
	return s.Token != "" && equalSecrets(given, s.Token)
}

func equalSecrets(a, b string) bool {
	hashA, hashB := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(hashA[:], hashB[:]) == 1
}

func (s *Site) hasBearerToken(r *http.Request) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "Bearer") && s.isToken(given)
}

// cookie is what a browser keeps after it has followed a link with the token. A browser sends it to every port of the
// host, so it is not the token itself, and each token has a cookie name of its own.
func (s *Site) cookie() *http.Cookie {
	name, value := sha256.Sum256([]byte("name "+s.Token)), sha256.Sum256([]byte("value "+s.Token))
	return &http.Cookie{ //nolint:gosec // It must also work over plain HTTP on loopback.
		Name: "nightjar-" + hex.EncodeToString(name[:4]), Value: hex.EncodeToString(value[:]),
		Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode,
	}
}

func (s *Site) mayRead(r *http.Request) bool {
	if _, password, ok := r.BasicAuth(); ok && s.isToken(password) {
		return true
	}
	want := s.cookie()
	if given, err := r.Cookie(want.Name); err == nil && equalSecrets(given.Value, want.Value) {
		return true
	}
	return s.hasBearerToken(r)
}

// private serves a page only to those who have the token. Where a request comes from proves nothing, because behind
// a proxy every request comes from loopback and may name loopback as its host.
func (s *Site) private(page http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case s.Token == "":
			http.Error(w, "Set NIGHTJAR_API_TOKEN and start `nightjar serve` again to open this page.", http.StatusForbidden)
		case s.isToken(r.URL.Query().Get("token")):
			// The redirect takes the token out of the address bar.
			http.SetCookie(w, s.cookie())
			http.Redirect(w, r, "/", http.StatusSeeOther)
		case s.mayRead(r):
			page(w, r)
		default:
			w.Header().Set("WWW-Authenticate", `Basic realm="Nightjar"`)
			http.Error(w, "Give NIGHTJAR_API_TOKEN as the password, with any user name, "+
				"or open the link that `nightjar serve` printed.", http.StatusUnauthorized)
		}
	}
}
