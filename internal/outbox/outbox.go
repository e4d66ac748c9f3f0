// Package outbox carries "this delivery is due" from a transaction to the broker.
//
// Rows are written in the caller's transaction, and leave the table only when the broker has confirmed their messages.
// A crash in between publishes them again, which is harmless: the ledger decides what is sent.
package outbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// Window is the most messages that one outbox row stands for.
const Window = 1000

// MaxMessageSize is the most bytes that a message may have; a real one has about eighty.
const MaxMessageSize = 1024

// Message names one delivery. The mailing's random id keeps a message from another database from naming one of ours.
type Message struct {
	Mailing  uuid.UUID `json:"mailing"`
	Delivery int64     `json:"delivery"`
}

// Encode returns the message's body on the broker.
func (m Message) Encode() []byte {
	return fmt.Appendf(nil, `{"v":1,"mailing":"%s","delivery":%d}`, m.Mailing, m.Delivery)
}

// Decode reads a body that Encode wrote.
func Decode(body []byte) (Message, error) {
	var wire struct {
		V int `json:"v"`
		Message
	}
	if len(body) > MaxMessageSize || json.Unmarshal(body, &wire) != nil ||
		wire.V != 1 || wire.Mailing == uuid.Nil || wire.Delivery <= 0 {
		return Message{}, errors.New("not a Nightjar message")
	}
	return wire.Message, nil
}

// Ticket is a message in a worker's hands. A malformed message is a ticket with the zero Message.
type Ticket struct {
	Message
	// Redelivered says that the broker has given this message to some consumer before.
	Redelivered bool
	// Settle ends the message: acknowledged if known, otherwise dead-lettered. It never blocks.
	Settle func(known bool)
}

// ErrNoQueue means that the broker answers and refuses to declare the queue. Unlike an outage, that may never end by
// itself: a deletion that races with a declaration can leave RabbitMQ unable to use the queue's name again.
var ErrNoQueue = errors.New("the broker refuses to declare the queue")

// Entry asks for deliveries of one mailing to be published when they are due.
type Entry struct {
	Mailing    uuid.UUID
	Deliveries []int64
	Due        time.Time
}

// Write adds entries within the caller's transaction.
func Write(ctx context.Context, tx postgres.DB, entries []Entry) error {
	var rows outboxWriteParams
	for _, e := range entries {
		for ids := range slices.Chunk(e.Deliveries, Window) {
			rows.Mailings = append(rows.Mailings, e.Mailing)
			rows.Due = append(rows.Due, e.Due)
			rows.Firsts = append(rows.Firsts, len(rows.Deliveries)+1)
			rows.Deliveries = append(rows.Deliveries, ids...)
			rows.Lasts = append(rows.Lasts, len(rows.Deliveries))
			if len(rows.Deliveries) < 50*Window {
				continue
			}
			if err := queries(tx).outboxWrite(ctx, rows); err != nil {
				return err
			}
			rows = outboxWriteParams{}
		}
	}
	if len(rows.Deliveries) == 0 {
		return nil
	}
	return queries(tx).outboxWrite(ctx, rows)
}

// AnyDue reports whether some message still waits to be published or confirmed.
func AnyDue(ctx context.Context, db postgres.DB) (bool, error) {
	due, err := queries(db).anyDue(ctx)
	return due, failure.While("reading the outbox", err)
}

// Discard drops the rows of mailings that have nothing pending, as are left when reports go out without a broker.
func Discard(ctx context.Context, db postgres.DB, mailings []uuid.UUID) error {
	return queries(db).discard(ctx, mailings)
}
