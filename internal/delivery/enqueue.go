package delivery

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/outbox"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
)

//go:embed sql/enqueue.sql
var enqueueSQL string

//go:embed sql/operator_rows.sql
var operatorRowsSQL string

// Envelope is the part of the [mail] settings that writing a mailing needs. It can be stored, so that a mailing that is
// written later, by any process, goes by the settings of the runner whose results it tells of.
type Envelope struct {
	From      string   `json:"from"`
	ReplyTo   string   `json:"reply_to,omitempty"`
	Redirect  string   `json:"redirect,omitempty"`
	Operators []string `json:"operators,omitempty"`
}

// Envelope returns the sender, any redirect, and each operator once.
func (c *Config) Envelope() Envelope {
	e := Envelope{From: c.From.String(), ReplyTo: c.ReplyTo.String(), Redirect: c.RedirectTo.Email}
	for _, operator := range c.Operators {
		if !slices.ContainsFunc(e.Operators, func(a string) bool { return strings.EqualFold(a, operator.Email) }) {
			e.Operators = append(e.Operators, operator.Email)
		}
	}
	return e
}

// Mailing is mails that share a kind, a template and a date.
type Mailing struct {
	// Jobs are those that it tells of. It counts among the reports of one run of each, which RunIDs has.
	Jobs     []string
	RunIDs   []int64
	Kind     report.Kind
	Template report.Template
	// Shared is the data that all its reports have in common, with the date.
	Shared report.Data
}

// Enqueue freezes a mailing in the caller's transaction, with one delivery and one outbox message for each row of
// query. The rows are (account, recipient, name, due_at, removed, kept, expiring, labels, expiring_labels, stranded,
// stranded_labels, sections, details, extras), as in report.Data. It returns the mailing's id.
func (e Envelope) Enqueue(ctx context.Context, tx pgx.Tx, m Mailing, query string, args ...any) (uuid.UUID, error) {
	q := queries(tx)
	template, templateErr := postgres.PortableJSON(m.Template)
	shared, sharedErr := postgres.PortableJSON(m.Shared)
	if err := errors.Join(templateErr, sharedErr); err != nil {
		return uuid.Nil, err
	}
	id, err := q.mailingInsert(ctx, mailingInsertParams{
		RunID: m.RunIDs[0], RunIds: m.RunIDs, Job: m.Jobs[0], Jobs: m.Jobs, Kind: m.Kind, Date: m.Shared.Date,
		Sender: e.From, ReplyTo: e.ReplyTo, Redirect: e.Redirect, Template: template, Shared: shared,
	})
	if err != nil {
		return id, err
	}
	return id, enqueueDeliveries(ctx, tx, id, query, args)
}

func enqueueDeliveries(ctx context.Context, tx pgx.Tx, id uuid.UUID, query string, args []any) error {
	rows, _ := tx.Query(ctx, fmt.Sprintf(enqueueSQL, query, len(args)+1, outbox.Window), append(args, id)...)
	var expected int64
	entries, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (outbox.Entry, error) {
		entry := outbox.Entry{Mailing: id}
		err := row.Scan(&entry.Due, &entry.Deliveries)
		expected += int64(len(entry.Deliveries))
		return entry, err
	})
	if err != nil {
		return err
	}
	if err := outbox.Write(ctx, tx, entries); err != nil {
		return err
	}
	return queries(tx).mailingSetExpected(ctx, mailingSetExpectedParams{ID: id, Expected: expected})
}

// TellOperators enqueues the mailing with one mail for each operator.
func (e Envelope) TellOperators(ctx context.Context, tx pgx.Tx, m Mailing) error {
	_, err := e.Enqueue(ctx, tx, m, operatorRowsSQL, e.Operators, m.Shared.Removed, m.Shared.Kept)
	return err
}

//go:embed sql/settled_at.sql
var settledAtSQL string

// SettledAt returns SQL for the time by which all of an account's reports in a mailing had settled, given SQL for the
// mailing's id and for the account. It is infinity while one is pending, and NULL if there is none.
func SettledAt(mailing, account string) string { return fmt.Sprintf(settledAtSQL, mailing, account) }
