package delivery

import (
	"context"
	"errors"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// Story is all that is known of one delivery. Its JSON form is a contract.
type Story struct {
	Entry
	History []Event `json:"history"`
	// Mail is what the report says. It is nil if NoMail says why that cannot be shown.
	Mail   *mail.Content `json:"mail"`
	NoMail string        `json:"no_mail,omitempty"`
}

// Tell returns a delivery's story. The error is of the kind failure.NotFound if there is no such delivery.
func Tell(ctx context.Context, db postgres.DB, id int64) (Story, error) {
	entries, err := Find(ctx, db, Filter{IDs: []int64{id}}, 1)
	if err != nil {
		return Story{}, err
	}
	if len(entries) == 0 {
		return Story{}, failure.NotFound.Errorf(
			"there is no delivery %d; reports are pruned at the end of retention.outcomes", id)
	}
	story := Story{Entry: entries[0]}
	story.History, err = queries(db).historyList(ctx, id)
	if err != nil {
		return story, err
	}
	return story, story.readMail(ctx, db)
}

func (s *Story) readMail(ctx context.Context, db postgres.DB) error {
	rows, err := queries(db).deliveryLoad(ctx, []int64{s.ID})
	if postgres.BadValue(err) {
		s.NoMail = "its text cannot be read from the database"
		return nil
	}
	if err != nil || len(rows) == 0 {
		return err
	}
	mailing, err := new(mailingCache).get(ctx, db, rows[0].MailingID)
	if err != nil {
		return err
	}
	message, fault := mailing.render(&rows[0], mail.Address{Email: mailing.stored.Redirect})
	switch {
	case errors.Is(fault, errErased) && s.SettledAt != nil:
		s.NoMail = "its text has been pruned, as it is at the end of retention.detail"
	case fault != nil:
		s.NoMail = fault.Error()
	default:
		s.Mail = new(message.Content())
	}
	return nil
}
