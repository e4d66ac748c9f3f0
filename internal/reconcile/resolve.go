package reconcile

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Seen stands for what someone was shown of some differences. A difference keeps its id when its amounts change.
type Seen string

// SeenOf takes the differences in the order in which their ids will be given to Resolve.
func SeenOf(differences []Difference) Seen {
	var shown []string
	for _, d := range differences {
		shown = append(shown, string(d.Type), d.Provider(), d.Internal())
	}
	return Seen(run.Fingerprint(shown...))
}

// Resolve closes all of the differences or none, noting who did and why. If seen is given, they must still be as they
// were then.
func Resolve(ctx context.Context, pool *postgres.Pool, ids []int64, seen *Seen, by run.Signature) error {
	return postgres.Tx(ctx, pool, postgres.Limits{Silence: 10 * time.Second}, func(tx pgx.Tx) error {
		accounts, err := queries(tx).differenceAccounts(ctx, ids)
		if err != nil {
			return err
		}
		resolved := map[int64]bool{}
		for _, a := range accounts {
			if err := lockAccount(ctx, tx, a.Job, a.Account); err != nil {
				return err
			}
			rows, err := queries(tx).differenceResolve(ctx,
				differenceResolveParams{Job: a.Job, Account: a.Account, Ids: ids, Who: by.By, Why: by.Why})
			if err != nil {
				return err
			}
			for _, id := range rows {
				resolved[id] = true
			}
		}
		if at := slices.IndexFunc(ids, func(id int64) bool { return !resolved[id] }); at >= 0 {
			return failure.Usage.Errorf(
				"%d is not an unresolved difference, so none was resolved; `nightjar differences` lists them", ids[at])
		}
		if seen == nil {
			return nil
		}
		return seen.check(ctx, tx, ids)
	})
}

func (seen Seen) check(ctx context.Context, tx pgx.Tx, ids []int64) error {
	var now []Difference
	for _, id := range ids {
		found, err := listAfter(ctx, tx, Filter{ID: id}, id-1, postgres.Part{Most: 1})
		if err != nil {
			return err
		}
		now = append(now, found...)
	}
	if SeenOf(now) != seen {
		return failure.Usage.Errorf("a difference has changed since it was shown, so none was resolved")
	}
	return nil
}
