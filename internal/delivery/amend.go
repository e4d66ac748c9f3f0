package delivery

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Filter picks deliveries. What it leaves empty does not narrow it.
type Filter struct {
	IDs          []int64
	Job, Account string
	Date         schedule.Date
	States       []State
	// Before leaves out the deliveries that have this id or a later one.
	Before int64
	// AsOf leaves out the deliveries that have been settled or retried after it.
	AsOf *time.Time
}

// Entry is a delivery as operators see it.
type Entry = deliveryFindRow

// Event is a try that did not send, a sending before a resend, or something that an operator did.
type Event = historyListRow

func (f Filter) params(most int) deliveryFindParams {
	p := deliveryFindParams{
		Ids: f.IDs, Job: f.Job, Date: string(f.Date), Account: f.Account, Most: most,
		Before: cmp.Or(f.Before, math.MaxInt64), AsOf: f.AsOf,
	}
	for _, state := range f.States {
		p.States = append(p.States, string(state))
	}
	return p
}

// Find returns the newest deliveries that match.
func Find(ctx context.Context, db postgres.DB, f Filter, most int) ([]Entry, error) {
	return queries(db).deliveryFind(ctx, f.params(most))
}

// Amended says what an operator's change has touched.
type Amended struct {
	Deliveries int
	Mailings   []uuid.UUID
}

// Retry makes the matching deliveries due now with fresh attempts. Unless the filter names
// ids or states it takes the failed and uncertain ones. It takes sent ones only if resend is set.
func (l *Ledger) Retry(ctx context.Context, f Filter, resend bool, by string) (Amended, error) {
	if len(f.States) == 0 {
		f.States = []State{Failed, Uncertain, Sent}
		if len(f.IDs) > 0 {
			f.States = append(f.States, Pending, Cancelled)
		}
	}
	if !resend {
		f.States = without(f.States, Sent)
	}
	return amend(ctx, l, f, "retried", by,
		func(q *querySet, ids []int64, states []string) ([]deliveryReviveRow, error) {
			return q.deliveryRevive(ctx, deliveryReviveParams{Ids: ids, States: states})
		})
}

// Cancel gives up on the matching deliveries that are not sent or being sent.
func (l *Ledger) Cancel(ctx context.Context, f Filter, by string) (Amended, error) {
	if len(f.States) == 0 {
		f.States = []State{Pending, Failed, Uncertain}
	}
	f.States = without(without(f.States, Sent), Cancelled)
	cancel := func(q *querySet, ids []int64, states []string) ([]deliveryCancelRow, error) {
		return q.deliveryCancel(ctx, deliveryCancelParams{Ids: ids, States: states})
	}
	return amend(ctx, l, f, "cancelled", by, cancel)
}

func without(states []State, state State) []State {
	return slices.DeleteFunc(slices.Clone(states), func(s State) bool { return s == state })
}

// amend applies an operator's change in batches, and notes it in each delivery's history.
func amend[Row changeRow](ctx context.Context, l *Ledger, f Filter, did mail.Class, by string,
	update func(q *querySet, ids []int64, states []string) ([]Row, error),
) (total Amended, err error) {
	for p := f.params(5000); len(p.States) > 0; {
		found, err := queries(l.Pool).deliveryFind(ctx, p)
		if err != nil || len(found) == 0 {
			return total, err
		}
		ids := make([]int64, len(found))
		for i, d := range found {
			ids[i], p.Before = d.ID, d.ID
		}
		err = l.tx(ctx, func(tx pgx.Tx) error {
			rows, err := update(queries(tx), ids, p.States)
			if err != nil {
				return err
			}
			history := historyInsertParams{Holder: l.Holder}
			for _, row := range rows {
				history.add(change(row).ID, did, "by "+by)
				if mailing := change(row).MailingID; !slices.Contains(total.Mailings, mailing) {
					total.Mailings = append(total.Mailings, mailing)
				}
			}
			if err := queries(tx).historyInsert(ctx, history); err != nil {
				return err
			}
			total.Deliveries += len(rows)
			return publish(ctx, tx, rows)
		})
		if err != nil {
			return total, err
		}
	}
	return total, nil
}
