package mail

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/httpclient"
)

// api posts each message under its idempotency key. The receiver drops repeats, so a lost reply is a plain retry and
// never Unanswered.
type api struct {
	url    string
	body   func(*Message) ([]byte, error)
	header func(key string, body []byte) http.Header
	// classes holds the statuses that this receiver gives its own meaning.
	classes map[int]Class
}

func newResend(u *url.URL) (Transport, error) {
	key := u.User.Username()
	if key == "" {
		return nil, failure.InSetting(URLSetting, "the API key is missing; it looks like resend://KEY@api.resend.com")
	}
	endpoint := url.URL{Scheme: "https", Host: u.Host, Path: "/emails"}
	if httpclient.Loopback(u.Hostname()) {
		endpoint.Scheme = "http"
	}
	return &api{
		url: endpoint.String(),
		body: func(m *Message) ([]byte, error) {
			headers := map[string]string{"Auto-Submitted": "auto-generated"}
			for _, f := range m.unsubscribeFields() {
				headers[f.name] = f.value
			}
			return json.Marshal(struct {
				From    string            `json:"from"`
				To      []string          `json:"to"`
				ReplyTo string            `json:"reply_to,omitempty"`
				Subject string            `json:"subject"`
				Text    string            `json:"text"`
				HTML    string            `json:"html,omitempty"`
				Headers map[string]string `json:"headers"`
			}{
				m.From.String(), []string{m.To.Email}, m.ReplyTo.String(), OneLine(m.Subject, 200), m.Text, m.HTML,
				headers,
			})
		},
		header: func(id string, _ []byte) http.Header {
			return http.Header{"Authorization": {"Bearer " + key}, "Idempotency-Key": {id}}
		},
	}, nil
}

func newWebhook(u *url.URL, secret string) (Transport, error) {
	if u.Scheme == "http" && !httpclient.Loopback(u.Hostname()) {
		return nil, failure.InSetting(URLSetting, "a webhook on another host must use https://")
	}
	signer, err := httpclient.NewSigner(SecretSetting, secret)
	if err != nil {
		return nil, err
	}
	return &api{
		url: u.String(),
		body: func(m *Message) ([]byte, error) {
			return json.Marshal(struct {
				Type      string    `json:"type"`
				Timestamp time.Time `json:"timestamp"`
				From      string    `json:"from"`
				To        string    `json:"to"`
				ReplyTo   string    `json:"reply_to,omitempty"`
				Subject   string    `json:"subject"`
				Text      string    `json:"text"`
				HTML      string    `json:"html"`
				Data      any       `json:"data"`
			}{
				"nightjar.report", m.Date.UTC(), m.From.Email, m.To.Email, m.ReplyTo.Email, OneLine(m.Subject, 200),
				m.Text, m.HTML, m.Data,
			})
		},
		header:  signer.Header,
		classes: map[int]Class{http.StatusGone: Unavailable, http.StatusUnprocessableEntity: Rejected},
	}, nil
}

func (a *api) Dial(context.Context) (Conn, error) { return a, nil }

func (a *api) Close() {}

// Blame is asked only about a 422, which says that the request is invalid. The same sender has been accepted for the
// witness, so what is invalid is this report's own.
func (a *api) Blame(context.Context, *Message, string) Fault { return FaultRecipient }

func (a *api) Send(ctx context.Context, m, _ *Message) Result {
	body, err := a.body(m)
	if err != nil {
		return Result{Class: Rejected, Code: "the message has no JSON form"}
	}
	if m.withdrawn() {
		return Result{Class: Withdrawn}
	}
	reply, err := httpclient.Request{
		URL: a.url, Header: a.header(m.Key, body), Body: body, Timeout: 30 * time.Second,
	}.Do(ctx)
	switch {
	case httpclient.Unreachable(err):
		return Result{Class: Unavailable, Code: err.Error()}
	case err != nil:
		return Result{Class: Refused, Code: err.Error()}
	case reply.OK():
		var accepted struct{ ID string }
		_ = json.Unmarshal(reply.Body, &accepted) // A receiver need not give an id.
		return Result{Class: Sent, Reply: accepted.ID}
	}
	result := Result{Class: Refused, Code: "HTTP " + strconv.Itoa(reply.Status), RetryAfter: reply.RetryAfter()}
	result.Reply = result.Code + " " + string(reply.Body[:min(len(reply.Body), 1000)])
	switch status := reply.Status; {
	case a.classes[status] != "":
		result.Class = a.classes[status]
	case status == http.StatusUnauthorized, status == http.StatusTooManyRequests:
		result.Class = Unavailable
	case status == http.StatusUnprocessableEntity:
		// Resend names the field at fault. A sender that it will not take is no report's fault.
		if bytes.Contains(reply.Body, []byte("`from`")) || bytes.Contains(reply.Body, []byte("invalid_from_address")) {
			result.Fault = FaultProvider
		} else {
			result.Testable, result.MaybeDead = true, true
		}
	case reply.Temporary():
		result.Class = Deferred
	}
	return result
}
