package cleanup

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

//go:embed sql/store_untold.sql
var storeUntoldSQL string

// storeUntold notes the accounts that have news from a run and will not be told.
func (s *sums) storeUntold(ctx context.Context, tx pgx.Tx, e entry) error {
	return postgres.InBulk(ctx, tx, func() error {
		accounts, err := s.accounts(ctx, tx, period{e})
		if err != nil {
			return err
		}
		_, err = tx.Exec(ctx, fmt.Sprintf(storeUntoldSQL, e.ID, accounts), pgx.QueryExecModeSimpleProtocol)
		return err
	})
}

// Untold is an account that had news from a run, and got no report. Its JSON form is a contract.
type Untold struct {
	Run      string `json:"run"`
	Account  string `json:"account"`
	Removed  int64  `json:"removed"`
	Expiring int64  `json:"expiring"`
	// Muted says that it asked for no mail. Otherwise it has no usable recipient.
	Muted bool `json:"muted"`
}

// Why words the reason.
func (u Untold) Why() string {
	switch {
	case u.Account == "":
		return "the rows have no account"
	case u.Muted:
		return "muted"
	}
	return "no usable address"
}

// UntoldFilter picks the accounts of one run, or the runs of one account.
type UntoldFilter struct {
	RunID   int64
	Account string
}

// FindUntold returns a part of the list, with the newest run first and then those that are not muted, and its length.
func FindUntold(
	ctx context.Context, db postgres.DB, f UntoldFilter, part postgres.Part,
) (list []Untold, total int64, err error) {
	total, err = queries(db).untoldCount(ctx, untoldCountParams(f))
	if err != nil || total == 0 {
		return nil, 0, failure.While("counting the accounts that were not told", err)
	}
	rows, err := queries(db).untoldList(ctx,
		untoldListParams{RunID: f.RunID, Account: f.Account, Skip: part.Skip, Most: part.Most})
	if err != nil {
		return nil, 0, err
	}
	ids := make([]int64, len(rows))
	for i, row := range rows {
		ids[i] = row.RunID
	}
	runs, err := run.In(db).ByID(ctx, ids)
	keys := map[int64]string{}
	for _, r := range runs {
		keys[r.ID] = r.Key
	}
	for _, row := range rows {
		list = append(list, Untold{keys[row.RunID], row.Account, row.Removed, row.Expiring, row.Muted})
	}
	return list, total, err
}

// PruneOutcomes drops the accounts that a run did not tell. It must come before the run's reports are pruned, since it
// also notes in their warnings when they settled.
func PruneOutcomes(ctx context.Context, db postgres.DB, runID int64) error {
	if err := dateWarnings(ctx, db, runID); err != nil {
		return err
	}
	return queries(db).untoldPrune(ctx, runID)
}
