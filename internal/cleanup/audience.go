package cleanup

import (
	"context"
	"encoding/binary"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// hugeAccount is the number of rows from which an account's labels are thinned out in each page.
const hugeAccount = 10_000

// accountSet counts rows by a hash of their account, up to hugeAccount. Its key is an array, since a number would be
// padded and take half as much room again.
type accountSet map[[8]byte]uint16

var accountSeed = maphash.MakeSeed()

func keyInSet(account []byte) (key [8]byte) {
	binary.LittleEndian.PutUint64(key[:], maphash.Bytes(accountSeed, account))
	return key
}

func (set accountSet) add(account []byte) {
	key := keyInSet(account)
	set[key] = min(set[key]+1, hugeAccount)
}

func (set accountSet) has(account []byte) bool { return set[keyInSet(account)] > 0 }

// audience is the accounts whose recipients a run has read. Recipients may go with the rows, so no row is removed
// before its account is in here.
type audience struct {
	mu       sync.RWMutex
	runID    int64
	accounts accountSet
	// allSmall says that a plan has counted every account's rows, and found none to be huge.
	allSmall bool
}

// planned starts afresh with the accounts of a plan.
func (a *audience) planned(r run.Run, accounts accountSet) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.runID = r.ID
	a.accounts = accounts
	a.allSmall = true
	for _, rows := range accounts {
		a.allSmall = a.allSmall && rows < hugeAccount
	}
}

// recall reads what is stored, if another process has planned the run. An account that has no recipients has left no
// trace, so they are read once more.
func (a *audience) recall(ctx context.Context, db postgres.DB, r run.Run) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.runID == r.ID {
		return nil
	}
	stored, err := queries(db).accountsWithRecipients(ctx, r.ID)
	if err != nil {
		return err
	}
	a.runID = r.ID
	a.accounts = accountSet{}
	a.allSmall = false
	for _, accounts := range stored {
		for _, account := range accounts {
			a.accounts.add([]byte(account))
		}
	}
	return nil
}

func (a *audience) mayHaveHugeAccount() bool {
	a.mu.RLock()
	defer a.mu.RUnlock()
	return !a.allSmall
}

func (a *audience) unknownAmong(accounts []string) (unknown []string) {
	a.mu.RLock()
	defer a.mu.RUnlock()
	for _, account := range accounts {
		if !a.accounts.has([]byte(account)) {
			unknown = append(unknown, account)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(unknown)))
}

func (a *audience) add(accounts []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, account := range accounts {
		a.accounts.add([]byte(account))
	}
}

// unknownOwners is the error of a page that has met accounts which its plan did not, as when a row has changed hands.
type unknownOwners []string

func (unknownOwners) Error() string { return "the recipients of a row's new owner have not been read" }

// meetOwners stores the recipients of accounts that are new to the run, in a transaction of its own. Of several
// readings the one with the highest rank counts. These rank below any plan's, and below those of earlier pages, which
// were read before more of the rows had gone.
func (s statements) meetOwners(ctx context.Context, task *run.Task, accounts []string) error {
	if len(accounts) == 0 {
		return nil
	}
	query := s.recipientsAmong("= ANY($1::text[])")
	everyone := func([]byte) bool { return true }
	reading := recipientsInsertParams{RunID: task.Run.ID, PlanID: -task.ID}
	err := s.patiently(ctx, s.spec.ScanLimits(), func(limits postgres.Limits) error {
		return postgres.Tx(ctx, s.pool, limits, func(tx pgx.Tx) error {
			if err := s.storeRecipients(ctx, tx, task.Run, reading, everyone, query, accounts); err != nil {
				return err
			}
			return task.Fence(ctx, tx)
		})
	})
	if err == nil {
		s.audience.add(accounts)
	}
	return s.blame("recipients", err)
}
