package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/outbox"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
)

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
// stranded_labels), as in report.Data. It returns the number of deliveries, which is zero if the mailing exists already.
func (c *Config) Enqueue(ctx context.Context, tx pgx.Tx, m Mailing, query string, args ...any) (int64, error) {
	q := New(tx)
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
	rows, _ := tx.Query(ctx, fmt.Sprintf(`
		WITH new AS MATERIALIZED (
			SELECT nextval('nightjar.deliveries_id_seq') AS id, greatest(wanted_at, statement_timestamp()) AS due_at, *
			FROM (%s) AS given (account, recipient, name, wanted_at, removed, kept, expiring, labels, expiring_labels,
				stranded, stranded_labels)
		), deliveries AS (
			INSERT INTO nightjar.deliveries (id, mailing_id, account, recipient, ready_at, due_at)
			SELECT id, $%d, account, recipient, due_at, due_at FROM new
		), reports AS (
			INSERT INTO nightjar.reports (delivery_id, name, removed, kept, expiring, labels, expiring_labels,
				stranded, stranded_labels)
			SELECT id, name, coalesce(removed, 0), coalesce(kept, 0), coalesce(expiring, 0), labels, expiring_labels,
				coalesce(stranded, 0), stranded_labels
			FROM new
		)
		SELECT due_at, array_agg(id) FROM new GROUP BY due_at, id / %d ORDER BY min(id)`, query, len(args)+1, outbox.Window),
		append(args, id)...)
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
	_, err := c.Enqueue(ctx, tx, Mailing{runID, kind, report.Default(kind), data},
		`SELECT '', address, '', now(), $2::bigint, $3::bigint, 0, NULL::text[], NULL::text[], 0, NULL::text[]
		FROM unnest($1::text[]) AS address`,
		addresses, data.Removed, data.Kept)
	return err
}
