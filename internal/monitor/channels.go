package monitor

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/webhook"
)

const callTimeout = 10 * time.Second

func (a Alert) headline(firing bool) string {
	state := "FIRING"
	if !firing {
		state = "RESOLVED"
	}
	return strings.TrimSpace(fmt.Sprintf("[nightjar] %s %s %s", state, a.Name, a.Job))
}

func (a Alert) detail(firing bool) string {
	if !firing {
		return "This is over: " + a.Summary
	}
	return a.Summary + "\nNext: " + a.Action
}

func call(ctx context.Context, url string, body []byte) error {
	reply, err := webhook.Request{URL: url, Body: body, Timeout: callTimeout}.Do(ctx)
	if err == nil && !reply.OK() {
		return fmt.Errorf("HTTP %d", reply.Status)
	}
	return err
}

// Slack posts to an incoming webhook of Slack or of anything that takes its format.
func Slack(url string) Channel {
	// Slack would take <!channel> in an error's text for a command.
	escape := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	return Channel{Name: "webhook", Send: func(ctx context.Context, a Alert, firing bool) error {
		body, _ := json.Marshal(map[string]string{"text": escape.Replace(a.headline(firing) + "\n" + a.detail(firing))})
		return call(ctx, url, body)
	}}
}

// Alertmanager posts to its API. It forgets alerts when it restarts, so they are repeated; it notifies once itself.
func Alertmanager(url string) Channel {
	return Channel{Name: "alertmanager", Repeat: time.Minute, Send: func(ctx context.Context, a Alert, firing bool) error {
		ends := time.Now()
		if firing {
			ends = ends.Add(24 * time.Hour) // If every process dies, the alert must not look resolved.
		}
		body, _ := json.Marshal([]struct {
			Labels      map[string]string `json:"labels"`
			Annotations map[string]string `json:"annotations"`
			EndsAt      time.Time         `json:"endsAt"`
		}{{
			map[string]string{"alertname": string(a.Name), "service": "nightjar", "nightjar_job": a.Job},
			map[string]string{"summary": a.Summary, "description": a.Action},
			ends,
		}})
		return call(ctx, strings.TrimSuffix(url, "/")+"/api/v2/alerts", body)
	}}
}

// Email mails one operator. Each has a channel of their own, so one bad address makes no repeats for the others.
func Email(transport mail.Transport, from, to mail.Address, nth int) Channel {
	return Channel{Name: fmt.Sprint("operator ", nth), Send: func(ctx context.Context, a Alert, firing bool) error {
		ctx, cancel := context.WithTimeout(ctx, 3*callTimeout)
		defer cancel()
		return mail.SendOne(ctx, transport, &mail.Message{
			Key: rand.Text(), From: from, To: to, Date: time.Now(), Subject: a.headline(firing), Text: a.detail(firing) + "\n", Data: a,
		})
	}}
}

func heartbeat(url string) Channel {
	return Channel{Name: "heartbeat", Send: func(ctx context.Context, _ Alert, firing bool) error {
		if !firing {
			return nil
		}
		return call(ctx, url, nil)
	}}
}
