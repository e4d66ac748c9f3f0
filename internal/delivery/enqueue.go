package delivery

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/outbox"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
)

//go:embed sql/enqueue.sql
var enqueueSQL string

//go:embed sql/operator_rows.sql
var operatorRowsSQL string

// Mailing is the mails of one kind for one job and date. There is never a second.
type Mailing struct {
	RunID    int64
	Kind     report.Kind
	Template report.Template
	// Shared is the data that all its reports have in common, with the job and the date.
	Shared report.Data
}

// Enqueue freezes a mailing in the caller's transaction, with one delivery and one outbox message for each row of
// query. The rows are (account, recipient, name, due_at, removed, kept, expiring, labels, expiring_labels, stranded,
// stranded_labels), as in report.Data. It returns the number of deliveries, or zero if the mailing exists already.
func (c *Config) Enqueue(ctx context.Context, tx pgx.Tx, m Mailing, query string, args ...any) (int64, error) {
	q := queries(tx)
	template, templateErr := postgres.PortableJSON(m.Template)
	shared, sharedErr := postgres.PortableJSON(m.Shared)
	if err := errors.Join(templateErr, sharedErr); err != nil {
		return 0, err
	}
	id, err := q.mailingInsert(ctx, mailingInsertParams{
		RunID: m.RunID, Kind: m.Kind, Job: m.Shared.Job, Date: m.Shared.Date,
		Sender: c.From.String(), Redirect: c.RedirectTo.Email, Template: template, Shared: shared,
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	rows, _ := tx.Query(ctx, fmt.Sprintf(enqueueSQL, query, len(args)+1, outbox.Window), append(args, id)...)
	var expected int64
	entries, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (outbox.Entry, error) {
		entry := outbox.Entry{Mailing: id}
		err := row.Scan(&entry.Due, &entry.Deliveries)
		expected += int64(len(entry.Deliveries))
		return entry, err
	})
	if err != nil {
		return 0, err
	}
	if err := outbox.Write(ctx, tx, entries); err != nil {
		return 0, err
	}
	return expected, q.mailingSetExpected(ctx, mailingSetExpectedParams{ID: id, Expected: expected})
}

// TellOperators enqueues one mail of a built-in kind for each operator.
func (c *Config) TellOperators(ctx context.Context, tx pgx.Tx, runID int64, kind report.Kind, data report.Data) error {
	var addresses []string
	for _, operator := range c.Operators {
		if !slices.ContainsFunc(addresses, func(a string) bool { return strings.EqualFold(a, operator.Email) }) {
			addresses = append(addresses, operator.Email)
		}
	}
	if len(addresses) == 0 {
		return nil
	}
	mailing := Mailing{RunID: runID, Kind: kind, Template: report.Default(kind), Shared: data}
	_, err := c.Enqueue(ctx, tx, mailing, operatorRowsSQL, addresses, data.Removed, data.Kept)
	return err
}
