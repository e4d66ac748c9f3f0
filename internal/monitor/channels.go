package monitor

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/httpclient"
	"github.com/nightjar-run/nightjar/internal/mail"
)

const callTimeout = 10 * time.Second

func (n Notice) headline() string {
	state := "FIRING"
	if !n.Firing {
		state = "RESOLVED"
	}
	return strings.TrimSpace(fmt.Sprintf("[nightjar] %s %s %s", state, n.Name, n.Job))
}

func (n Notice) detail() string {
	switch {
	case !n.Firing:
		return "This is over: " + n.Summary
	case n.Level > 0:
		return "This has grown: " + n.Summary + "\nNext: " + n.Action
	}
	return n.Summary + "\nNext: " + n.Action
}

func call(ctx context.Context, url string, body []byte) error {
	reply, err := httpclient.Request{URL: url, Body: body, Timeout: callTimeout}.Do(ctx)
	if err == nil && !reply.OK() {
		return fmt.Errorf("HTTP %d", reply.Status)
	}
	return err
}

// Channels returns every way that this process has to reach operators. Any of the arguments may be empty.
func (c Config) Channels(slackURL string, settings *delivery.Config, transport mail.Transport) []Channel {
	var channels []Channel
	if slackURL != "" {
		channels = append(channels, Slack(slackURL))
	}
	if c.AlertmanagerURL != "" {
		channels = append(channels, Alertmanager(c.AlertmanagerURL))
	}
	if settings == nil || transport == nil {
		return channels
	}
	for i, to := range settings.Operators {
		channels = append(channels, Email(transport, settings.From, cmp.Or(settings.RedirectTo, to), i+1))
	}
	return channels
}

// Slack posts to an incoming webhook of Slack or of anything that takes its format.
func Slack(url string) Channel {
	// Slack would take <!channel> in an error's text for a command.
	escape := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	return Channel{Name: "webhook", Send: func(ctx context.Context, n Notice) error {
		body, _ := json.Marshal(map[string]string{"text": escape.Replace(n.headline() + "\n" + n.detail())})
		return call(ctx, url, body)
	}}
}

// Alertmanager posts to its API. It forgets alerts when it restarts, so they are repeated; it notifies once itself.
func Alertmanager(url string) Channel {
	return Channel{Name: "alertmanager", Repeat: time.Minute, Send: func(ctx context.Context, n Notice) error {
		alerts := []alertmanagerAlert{n.forAlertmanager()}
		// Alertmanager tells alerts apart by their labels, so one that has grown takes the place of its last level.
		if n.Firing && n.Level > 0 {
			n.Firing, n.Level = false, n.Level-1
			alerts = append(alerts, n.forAlertmanager())
		}
		body, _ := json.Marshal(alerts)
		return call(ctx, strings.TrimSuffix(url, "/")+"/api/v2/alerts", body)
	}}
}

type alertmanagerAlert struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	StartsAt    time.Time         `json:"startsAt"`
	EndsAt      time.Time         `json:"endsAt"`
}

func (n Notice) forAlertmanager() alertmanagerAlert {
	alert := alertmanagerAlert{
		Labels:      map[string]string{"alertname": string(n.Name), "service": "nightjar", "nightjar_job": n.Job},
		Annotations: map[string]string{"summary": n.Summary, "description": n.Action},
		StartsAt:    n.RaisedAt,
		EndsAt:      time.Now(),
	}
	if n.Level > 0 {
		alert.Labels["nightjar_level"] = strconv.Itoa(n.Level)
	}
	// The start is on the database's clock, and Alertmanager refuses an alert that ends before it starts.
	if alert.StartsAt.After(alert.EndsAt) {
		alert.StartsAt = alert.EndsAt
	}
	if n.Firing {
		alert.EndsAt = alert.EndsAt.Add(24 * time.Hour) // If every process dies, the alert must not look resolved.
	}
	return alert
}

// Email mails one operator. Each has a channel of their own, so one bad address makes no repeats for the others.
func Email(transport mail.Transport, from, to mail.Address, nth int) Channel {
	return Channel{Name: fmt.Sprint("operator ", nth), Send: func(ctx context.Context, n Notice) error {
		ctx, cancel := context.WithTimeout(ctx, 3*callTimeout)
		defer cancel()
		_, err := mail.SendOne(ctx, transport, &mail.Message{
			Key: rand.Text(), From: from, To: to, Date: time.Now(), Subject: n.headline(), Text: n.detail() + "\n",
			Data: n.Alert,
		})
		return err
	}}
}

func heartbeat(url string) Channel {
	return Channel{Name: "heartbeat", Send: func(ctx context.Context, n Notice) error {
		if !n.Firing {
			return nil
		}
		return call(ctx, url, nil)
	}}
}
