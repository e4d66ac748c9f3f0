package delivery

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
)

// frozen is a stored mailing, ready to render.
type frozen struct {
	mailingGetRow
	from     mail.Address
	renderer *report.Renderer
	// broken is why the mailing cannot be rendered, if it cannot.
	broken error
}

// mailings caches what never changes.
type mailings map[uuid.UUID]*frozen

func (cache mailings) get(ctx context.Context, db DBTX, id uuid.UUID) (*frozen, error) {
	if m := cache[id]; m != nil {
		return m, nil
	}
	row, err := New(db).mailingGet(ctx, id)
	if errors.Is(err, pgx.ErrNoRows) {
		return &frozen{broken: errors.New("its mailing has been deleted from the database")}, nil
	}
	if postgres.BadValue(err) {
		return &frozen{broken: fmt.Errorf("its mailing cannot be read from the database: %w", err)}, nil
	}
	if err != nil {
		return nil, err
	}
	m := &frozen{mailingGetRow: row}
	if m.from, m.broken = mail.ParseAddress(row.Sender); m.broken == nil {
		m.renderer, m.broken = report.Compile(row.Template)
	}
	if len(cache) >= 100 {
		clear(cache)
	}
	cache[id] = m
	return m, nil
}

// stored is all that the database says about one mail.
type stored struct {
	*deliveryLoadRow
	mailing *frozen
}

// key is the mail's Message-ID and idempotency key. An operator's resend starts a new generation.
func (d stored) key(generation int) string {
	sum := sha256.Sum256(fmt.Appendf(d.MailingID[:], "%d %s %s", generation, d.Recipient, d.Account))
	return hex.EncodeToString(sum[:16])
}

// compose renders all but the key from stored data alone, so that every try gives the same message.
func (d stored) compose(redirect mail.Address) (*mail.Message, error) {
	m := d.mailing
	if m.broken != nil {
		return nil, m.broken
	}
	if d.Erased {
		return nil, errors.New("what it says has been deleted from the database")
	}
	data := m.Shared
	data.Stranded, data.StrandedLabels = d.Stranded, d.StrandedLabels
	data.Account, data.Name, data.Removed, data.Kept = d.Account, d.Name, d.Removed, d.Kept
	data.Labels, data.Expiring, data.ExpiringLabels = d.Labels, d.Expiring, d.ExpiringLabels
	for _, labels := range [][]string{data.Labels, data.ExpiringLabels, data.StrandedLabels} {
		for i, label := range labels {
			labels[i] = mail.OneLine(label, 200)
		}
	}
	message := &mail.Message{Date: m.CreatedAt, From: m.from, To: mail.Address{Name: d.Name, Email: d.Recipient}}
	err := m.renderer.Render(&data, message)
	// A mailing that was made for staging stays redirected, whatever the worker's own config says.
	if redirect.Email = cmp.Or(redirect.Email, m.Redirect); redirect.Email != "" {
		message.To, message.Subject = redirect, "[for "+d.Recipient+"] "+message.Subject
	}
	return message, err
}
