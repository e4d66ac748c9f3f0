// Package httpclient makes Nightjar's outgoing HTTP calls. None follows a redirect, all have a timeout, and no error
// quotes a URL, since URLs often hold secrets.
package httpclient

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/nightjar-run/nightjar/internal/failure"
)

var client = &http.Client{
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 256,
		IdleConnTimeout: 30 * time.Second,
	},
}

// maxReply is the most of a reply's body that is read.
const maxReply = 16 << 20

// Request is one call. With a Body it is a POST of JSON, otherwise a GET.
type Request struct {
	URL     string
	Header  http.Header
	Body    []byte
	Timeout time.Duration
}

// Reply is the answer to a Request.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// Do makes the call. An error means that there was no answer, and is of the kind failure.Retry.
func (r Request) Do(ctx context.Context) (reply Reply, err error) {
	defer func() {
		if e, ok := errors.AsType[*url.Error](err); ok {
			err = e.Err
		}
		err = failure.Retry.Wrap(err)
	}()
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.URL, bytes.NewReader(r.Body))
	if err != nil {
		return Reply{}, err
	}
	if r.Header != nil {
		request.Header = r.Header.Clone()
	}
	request.Header.Set("User-Agent", "nightjar")
	if r.Body != nil {
		request.Method = http.MethodPost
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := client.Do(request)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	return Reply{response.StatusCode, response.Header, body}, err
}

// OK reports whether the status is 2xx.
func (r Reply) OK() bool { return r.Status/100 == 2 }

// Temporary reports whether the status says that the same call may work later.
func (r Reply) Temporary() bool {
	switch r.Status {
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return true
	}
	return r.Status >= 500
}

// RetryAfter returns the wait that the server asked for, up to an hour, or zero.
func (r Reply) RetryAfter() time.Duration {
	value := r.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, time.Hour)
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(max(time.Until(at), 0), time.Hour)
	}
	return 0
}

// Unreachable reports whether err means that no connection was made, so the server cannot have acted.
func Unreachable(err error) bool {
	e, ok := errors.AsType[*net.OpError](err)
	return ok && e.Op == "dial"
}

// Signer signs calls as Standard Webhooks describes.
type Signer struct{ key *standardwebhooks.Webhook }

// NewSigner reads a secret that came from the named setting.
func NewSigner(setting, secret string) (Signer, error) {
	key, err := standardwebhooks.NewWebhook(secret)
	if err != nil || len(strings.TrimPrefix(secret, "whsec_")) < 32 {
		return Signer{}, failure.InSetting(setting, "must be whsec_ and at least 24 bytes in base64; "+
			`make one with: echo "whsec_$(openssl rand -base64 32)"`)
	}
	return Signer{key}, nil
}

// Header signs body under an id that stays the same across retries.
func (s Signer) Header(id string, body []byte) http.Header {
	now := time.Now()
	signature, _ := s.key.Sign(id, now, body) // HMAC cannot fail.
	return http.Header{
		"Webhook-Id":        {id},
		"Webhook-Timestamp": {strconv.FormatInt(now.Unix(), 10)},
		"Webhook-Signature": {signature},
		"Idempotency-Key":   {id},
	}
}

// CheckURL refuses anything but an HTTP or HTTPS address.
func CheckURL(setting, address string) error {
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return failure.InSetting(setting, "not an http:// or https:// URL")
	}
	return nil
}

// Loopback reports whether host names this machine.
func Loopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}
