package cleanup

import (
	"cmp"
	"context"
	"hash/maphash"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// freezeRecipients stores the recipients of the plan's accounts before anything is removed, since they may go with
// the rows. One that is no address is stored blank, so that its account can be named.
func (s statements) freezeRecipients(ctx context.Context, tx pgx.Tx, task *run.Task, accounts *accountSet) error {
	if !s.reports() {
		return nil
	}
	none := recipientsInsertParams{RunID: task.Run.ID, PlanID: task.ID}
	frozen, sendAt := none, s.sendTimes()
	return postgres.Stream(ctx, tx, s.recipients(), nil, chunk,
		func(rows pgx.Rows) error {
			values := rows.RawValues()
			if account := values[0]; len(account) == 0 || len(account) > maxAccount || s.Empty == SkipEmpty && !accounts.mayHave(account) {
				return nil
			}
			to := recipient(values)
			frozen.Accounts, frozen.Addresses = append(frozen.Accounts, string(values[0])), append(frozen.Addresses, to.Email)
			frozen.Names = append(frozen.Names, to.Name)
			if s.SendAt != nil {
				frozen.SendAt = append(frozen.SendAt, sendAt(string(values[3])))
			}
			return nil
		},
		func() error {
			full := frozen
			if frozen = none; len(full.Accounts) == 0 {
				return nil
			}
			return New(tx).recipientsInsert(ctx, full)
		})
}

// recipient reads a row of statements.recipients. The address is blank if it is unusable.
func recipient(values [][]byte) mail.Address {
	to, _ := mail.ParseAddress(string(values[1]))
	to.Name = cmp.Or(mail.OneLine(string(values[2]), 100), to.Name)
	return to
}

// sendTimes returns a function from a zone's name to the first send_at there after the cutoff. A zone that is blank
// or unknown means the job's own.
func (s statements) sendTimes() func(zone string) time.Time {
	known := map[string]time.Time{}
	return func(name string) time.Time {
		if _, ok := known[name]; !ok {
			var zone schedule.Zone
			if zone.UnmarshalText([]byte(strings.TrimSpace(name))) != nil {
				zone = s.Zone
			}
			known[name] = zone.Following(s.cutoff, *s.SendAt)
		}
		return known[name]
	}
}

// accountSet remembers any number of accounts in 2 MB. It may claim one that it was never given, which only stores
// a recipient that is not needed.
type accountSet struct {
	seed maphash.Seed
	bits [1 << 21]byte
}

func newAccountSet() *accountSet { return &accountSet{seed: maphash.MakeSeed()} }

func (s *accountSet) place(account []byte) (*byte, byte) {
	hash := maphash.Bytes(s.seed, account)
	return &s.bits[hash>>3%uint64(len(s.bits))], 1 << (hash & 7)
}

func (s *accountSet) add(account []byte) {
	cell, bit := s.place(account)
	*cell |= bit
}

func (s *accountSet) mayHave(account []byte) bool {
	cell, bit := s.place(account)
	return *cell&bit != 0
}
