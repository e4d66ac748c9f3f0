package delivery

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/outbox"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
)

// Loaded is a delivery that is ready to be claimed and sent.
type Loaded struct {
	Message outbox.Message
	// Settled says that there is nothing left to do.
	Settled bool
	// Mail lacks only its key. It is nil if the delivery is settled, or if Fault says why it cannot be rendered.
	Mail  *mail.Message
	Fault error

	Account, Recipient string
	// Sender is the mailing's, as it is stored.
	Sender string
	// ToCustomer says that the mail goes to an account's own recipient, and neither to an operator nor to staging.
	ToCustomer bool
	// Redirected says that the mail goes to redirect_to.
	Redirected bool
	// Tries counts the earlier tries.
	Tries int
}

// Key returns the mail's Message-ID and idempotency key, in the generation that its claim gave.
func (d *Loaded) Key(generation int) string {
	sum := sha256.Sum256(fmt.Appendf(d.Message.Mailing[:], "%d %s %s", generation, d.Recipient, d.Account))
	return hex.EncodeToString(sum[:16])
}

// compiledMailing is a stored mailing with its templates parsed.
type compiledMailing struct {
	stored   mailingGetRow
	from     mail.Address
	replyTo  mail.Address
	renderer *report.Renderer
	// fault is why the mailing cannot be rendered, if it cannot.
	fault error
}

// mailingCache keeps recent mailings, which never change.
type mailingCache struct {
	mu   sync.Mutex
	byID map[uuid.UUID]*compiledMailing
}

const maxCachedMailings = 100

func (c *mailingCache) get(ctx context.Context, db postgres.DB, id uuid.UUID) (*compiledMailing, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m := c.byID[id]; m != nil {
		return m, nil
	}
	row, err := queries(db).mailingGet(ctx, id)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return &compiledMailing{fault: errors.New("its mailing has been deleted from the database")}, nil
	case postgres.BadValue(err):
		return &compiledMailing{fault: fmt.Errorf("its mailing cannot be read from the database: %w", err)}, nil
	case err != nil:
		return nil, err
	}
	m := &compiledMailing{stored: row}
	m.replyTo, _ = mail.ParseAddress(row.ReplyTo) // There may be none.
	m.from, m.fault = mail.ParseAddress(row.Sender)
	if m.fault == nil {
		m.renderer, m.fault = report.Compile(row.Template)
	}
	if c.byID == nil || len(c.byID) >= maxCachedMailings {
		c.byID = map[uuid.UUID]*compiledMailing{}
	}
	c.byID[id] = m
	return m, nil
}

// errErased is the fault of a delivery whose report has been pruned or deleted.
var errErased = errors.New("what it says has been deleted from the database")

// load makes a delivery ready to send.
func (m *compiledMailing) load(row *deliveryLoadRow, redirect mail.Address) *Loaded {
	// A mailing that was made for staging stays redirected, whatever the worker's own config says.
	redirect.Email = cmp.Or(redirect.Email, m.stored.Redirect)
	d := &Loaded{
		Message:    outbox.Message{Mailing: row.MailingID, Delivery: row.ID},
		Settled:    row.Settled,
		Account:    row.Account,
		Recipient:  row.Recipient,
		Sender:     m.stored.Sender,
		ToCustomer: m.stored.Kind == report.KindReport && redirect.Email == "",
		Redirected: redirect.Email != "",
		Tries:      row.Tries,
	}
	if !d.Settled {
		d.Mail, d.Fault = m.render(row, redirect)
	}
	return d
}

// render makes a delivery's mail from stored data alone, so that every try gives the same bytes.
func (m *compiledMailing) render(row *deliveryLoadRow, redirect mail.Address) (*mail.Message, error) {
	if row.Erased {
		return nil, errErased
	}
	if m.fault != nil {
		return nil, m.fault
	}
	message := &mail.Message{
		Date: *cmp.Or(row.Dated, &m.stored.CreatedAt), From: m.from, ReplyTo: m.replyTo,
		To: mail.Address{Name: row.Name, Email: row.Recipient},
	}
	data, err := m.data(row)
	if err != nil {
		return nil, err
	}
	if err := m.renderer.Render(data, message); err != nil {
		return nil, err
	}
	if redirect.Email != "" {
		message.To = redirect
		message.Subject = "[for " + row.Recipient + "] " + message.Subject
	}
	return message, nil
}

// data puts what is a delivery's own together with what its mailing shares.
func (m *compiledMailing) data(row *deliveryLoadRow) (*report.Data, error) {
	data := m.stored.Shared
	data.Account = row.Account
	data.Name = row.Name
	data.Kept = row.Kept
	data.Removed = row.Removed
	data.Labels = row.Labels
	data.Expiring = row.Expiring
	data.ExpiringLabels = row.ExpiringLabels
	data.Stranded = row.Stranded
	data.StrandedLabels = row.StrandedLabels
	if m.stored.Kind != report.KindReport {
		data.Sections = slices.Clone(data.Sections) // Rendering derives their fields.
		return &data, nil
	}
	var own []report.Data
	err := errors.Join(decode(row.Details, &data), decode(row.Extras, &data.Recipient), decode(row.Sections, &own))
	if err != nil {
		return nil, fmt.Errorf("its details cannot be read: %w", err)
	}
	data.FillSections(own)
	return &data, nil
}

// decode reads a column that may be NULL.
func decode[Value any](stored []byte, into *Value) error {
	if stored == nil {
		return nil
	}
	return json.Unmarshal(stored, into)
}
