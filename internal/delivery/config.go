// Package delivery keeps the ledger: one row for each mail to each recipient. The package worker sends them.
//
// The ledger in PostgreSQL is the truth; a broker message is only a hint that a delivery is due. A worker claims a
// delivery, sends it, commits the outcome and only then acknowledges. Every outcome that leaves a delivery pending
// writes an outbox row with it. A worker that dies leaves claims, which the sweep records as uncertain; a broker that
// forgets leaves unclaimed deliveries, which the sweep publishes again.
package delivery

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Config is the [mail] table.
type Config struct {
	From         mail.Address      `toml:"from"`
	ReplyTo      mail.Address      `toml:"reply_to"`
	Operators    []mail.Address    `toml:"operators"`
	Connections  int               `toml:"connections"`
	Lease        schedule.Duration `toml:"lease"`
	RetryBackoff schedule.Duration `toml:"retry_backoff"`
	MaxAttempts  int               `toml:"max_attempts"`
	OnUncertain  Policy            `toml:"on_uncertain"`
	Rate         Rate              `toml:"rate"`
	RedirectTo   mail.Address      `toml:"redirect_to"`
}

// Policy is what to do with a delivery that may or may not have been sent.
type Policy string

// The policies.
const (
	Resend Policy = "resend"
	Hold   Policy = "hold"
)

// DefaultConfig returns the settings that a file may leave out.
func DefaultConfig() *Config {
	return &Config{
		Connections: 8, Lease: schedule.For(30 * time.Second), RetryBackoff: schedule.For(30 * time.Second),
		MaxAttempts: 8, OnUncertain: Resend,
	}
}

// Validate names the first setting that is wrong.
func (c *Config) Validate() error {
	switch {
	case c.From.Email == "":
		return failure.InSetting("mail.from", `not set; write it as "Previews <previews@example.com>"`)
	case c.Connections < 1 || c.Connections > 256:
		return failure.InSetting("mail.connections", "must be from 1 to 256")
	case c.Lease.Duration < time.Second:
		return failure.InSetting("mail.lease", "must be at least 1s")
	case c.RetryBackoff.Duration <= 0:
		return failure.InSetting("mail.retry_backoff", "must be more than 0s")
	case c.MaxAttempts < 1:
		return failure.InSetting("mail.max_attempts", "must be at least 1")
	case c.OnUncertain != Resend && c.OnUncertain != Hold:
		return failure.InSetting("mail.on_uncertain", `must be "resend" or "hold"`)
	}
	return nil
}

// Rate is a limit such as "14/s", held as the time between two events. The zero Rate is no limit.
type Rate struct{ Gap time.Duration }

// UnmarshalText reads a count per second, minute or hour.
func (r *Rate) UnmarshalText(text []byte) error {
	count, unit, _ := strings.Cut(strings.ReplaceAll(string(text), " ", ""), "/")
	per := map[string]time.Duration{"s": time.Second, "m": time.Minute, "min": time.Minute, "h": time.Hour}[unit]
	n, err := strconv.Atoi(count)
	if err != nil || n < 1 || n > 100_000 || per == 0 {
		return fmt.Errorf(`%q is not a rate; write it as "14/s", "30/m" or "500/h"`, text)
	}
	r.Gap = per / time.Duration(n)
	return nil
}
