package delivery

import (
	"cmp"
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/outbox"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// Ledger is the deliveries in one database, as one process sees them.
type Ledger struct {
	Pool   *pgxpool.Pool
	Config *Config
	// Holder names this process in what it records.
	Holder string
}

// tx runs a short transaction that a frozen process cannot keep open past half a lease.
func (l Ledger) tx(ctx context.Context, work func(pgx.Tx) error) error {
	return postgres.Tx(ctx, l.Pool, postgres.Limits{Silence: l.Config.Lease.Duration / 2}, work)
}

// recordUnsent judges the tries on deliveries that the worker still holds, and ignores the rest. So repeating it
// changes nothing.
func (l Ledger) recordUnsent(ctx context.Context, tx pgx.Tx, worker int64, holder string, tries []try) error {
	q := New(tx)
	byID := make(map[int64]try, len(tries))
	held := deliveryLockClaimedParams{Worker: worker}
	for _, t := range tries {
		byID[t.delivery], held.Ids = t, append(held.Ids, t.delivery)
	}
	rows, err := q.deliveryLockClaimed(ctx, held)
	if err != nil {
		return err
	}
	var update deliveryUnsentParams
	story := attemptInsertParams{Holder: holder}
	for _, row := range rows {
		t := byID[row.ID]
		v := l.Config.judge(row, t)
		update.Ids, update.States = append(update.Ids, row.ID), append(update.States, string(v.state))
		update.Classes, update.Delays = append(update.Classes, string(t.Class)), append(update.Delays, v.delay)
		update.Attempts, update.Resent = append(update.Attempts, v.attempts), append(update.Resent, v.resent)
		if t.Class != untried {
			story.add(row.ID, t.Class, cmp.Or(t.Reply, t.Code))
		}
	}
	changed, err := q.deliveryUnsent(ctx, update)
	if err != nil {
		return err
	}
	if err := q.attemptInsert(ctx, story); err != nil {
		return err
	}
	return publish(ctx, tx, changed)
}

func (p *attemptInsertParams) add(id int64, class mail.Class, reply string) {
	p.Ids, p.Classes = append(p.Ids, id), append(p.Classes, string(class))
	p.Replies = append(p.Replies, reply)
}

// change is a delivery as a statement has just left it.
type change = deliveryUnsentRow

// changeRow is any statement's row of that shape.
type changeRow interface {
	change | deliverySweepRow | deliveryReviveRow | deliveryCancelRow
}

// publish writes outbox rows for the deliveries that are pending.
func publish[Row changeRow](ctx context.Context, tx pgx.Tx, rows []Row) error {
	slices.SortFunc(rows, func(a, b Row) int { return cmp.Compare(change(a).ID, change(b).ID) })
	var entries []outbox.Entry
	for _, row := range rows {
		d := change(row)
		if d.State != Pending {
			continue
		}
		if n := len(entries); n == 0 || entries[n-1].Mailing != d.MailingID || !entries[n-1].Due.Equal(d.DueAt) {
			entries = append(entries, outbox.Entry{Mailing: d.MailingID, Due: d.DueAt})
		}
		last := &entries[len(entries)-1]
		last.Deliveries = append(last.Deliveries, d.ID)
	}
	return outbox.Write(ctx, tx, entries)
}
