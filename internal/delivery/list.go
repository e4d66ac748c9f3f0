package delivery

import (
	"context"
	"slices"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// List returns a part of the deliveries that are in the filter's states, and how many there are in all. They come by
// mailing, newest first, and then by account. Of the rest of the filter, only the job and the date count.
func List(ctx context.Context, db postgres.DB, f Filter, part postgres.Part) (list []Entry, total int64, err error) {
	p := f.params(0)
	mailings, err := queries(db).mailingsWith(ctx, mailingsWithParams{Job: p.Job, Date: p.Date, States: p.States})
	if err != nil {
		return nil, 0, failure.While("counting the reports", err)
	}
	var ids []int64
	for _, m := range mailings {
		skip := max(int64(part.Skip)-total, 0)
		total += m.Deliveries
		if skip >= m.Deliveries || len(ids) == part.Most {
			continue
		}
		some, err := queries(db).deliveryIDsOfMailing(ctx, deliveryIDsOfMailingParams{
			Mailing: m.ID, States: p.States, Skip: skip, Most: min(m.Deliveries-skip, int64(part.Most-len(ids))),
		})
		if err != nil {
			return nil, 0, failure.While("listing the reports", err)
		}
		ids = append(ids, some...)
	}
	list, err = inOrder(ctx, db, ids)
	return list, total, err
}

// Search returns a part of the deliveries to an account or to an address, newest first, and how many there are in all.
// The address may be empty.
func Search(ctx context.Context, db postgres.DB, account, address string, part postgres.Part) ([]Entry, int64, error) {
	ids, err := queries(db).deliveryIDsFor(ctx, deliveryIDsForParams{Account: account, Address: address})
	if err != nil {
		return nil, 0, failure.While("searching the reports", err)
	}
	list, err := inOrder(ctx, db, ids[min(len(ids), part.Skip):min(len(ids), part.Skip+part.Most)])
	return list, int64(len(ids)), err
}

func inOrder(ctx context.Context, db postgres.DB, ids []int64) ([]Entry, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	list, err := Find(ctx, db, Filter{IDs: ids}, len(ids))
	slices.SortFunc(list, func(a, b Entry) int { return slices.Index(ids, a.ID) - slices.Index(ids, b.ID) })
	return list, err
}
