package cleanup

import (
	"cmp"
	"context"
	_ "embed"
	"hash/maphash"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// recipientsPage reads the recipients again when a run that the guard held is approved, which may be days later.
const recipientsPage run.PageKind = "recipients"

// freezeRecipients stores the recipients of the plan's accounts before anything is removed, since they may go with
// the rows.
func (s statements) freezeRecipients(ctx context.Context, tx pgx.Tx, task *run.Task, accounts *accountSet) error {
	everyone := s.Empty == SendEmpty && s.isLastOfDay(task.Run)
	if !s.mailsAccounts() || !everyone && !accounts.hasAny {
		return nil
	}
	wanted := func(account []byte) bool { return everyone || accounts.mayHave(account) }
	reading := recipientsInsertParams{RunID: task.Run.ID, PlanID: task.ID}
	return s.storeRecipients(ctx, tx, task.Run, reading, wanted, s.recipients())
}

//go:embed sql/recipient_accounts.sql
var recipientAccountsSQL string

// refreshRecipients works a recipientsPage.
func (s statements) refreshRecipients(ctx context.Context, task *run.Task) error {
	return task.Commit(ctx, s.spec.ScanLimits(), func(tx pgx.Tx) (run.Result, error) {
		accounts := newAccountSet()
		query := recipientAccountsSQL + " UNION ALL " + s.from(s.account(), s.where())
		if err := s.noteAll(ctx, tx, accounts, query, task.Run.ID); err != nil {
			return run.Result{}, s.blame("where", err)
		}
		return run.Result{}, s.blame("recipients", s.freezeRecipients(ctx, tx, task, accounts))
	})
}

// freezeNewOwners stores the recipients of accounts that have come to own a page's rows since the plan. Of several
// readings the one with the highest rank counts. These rank below any plan's, and below those of earlier pages, which
// were read before more of the rows had gone.
func (s statements) freezeNewOwners(ctx context.Context, tx pgx.Tx, task *run.Task, accounts []string) error {
	if len(accounts) == 0 {
		return nil
	}
	query := "SELECT * FROM (" + s.recipients() + ") AS listed (account) WHERE account = ANY($1::text[])"
	everyone := func([]byte) bool { return true }
	reading := recipientsInsertParams{RunID: task.Run.ID, PlanID: -task.ID}
	err := s.storeRecipients(ctx, tx, task.Run, reading, everyone, query, accounts)
	return s.blame("recipients", err)
}

// storeRecipients stores the wanted rows of a query that has the columns of statements.recipients. A recipient that
// is no address is stored blank, so that its account can be named.
func (s statements) storeRecipients(
	ctx context.Context, tx pgx.Tx, r run.Run, none recipientsInsertParams, wanted func(account []byte) bool,
	query string,
	args ...any,
) error {
	frozen := none
	sendAt := s.sendTimes(s.reportWait(r).Ends)
	return postgres.Stream(ctx, tx, query, args, chunk,
		func(rows pgx.Rows) error {
			values := rows.RawValues()
			if account := values[0]; len(account) == 0 || len(account) > maxAccount || !wanted(account) {
				return nil
			}
			to := recipient(values)
			frozen.Accounts = append(frozen.Accounts, string(values[0]))
			frozen.Addresses = append(frozen.Addresses, to.Email)
			frozen.Names = append(frozen.Names, to.Name)
			if s.SendAt != nil {
				frozen.SendAt = append(frozen.SendAt, sendAt(string(values[3])))
			}
			return nil
		},
		func() error {
			full := frozen
			frozen = none
			if len(full.Accounts) == 0 {
				return nil
			}
			return queries(tx).recipientsInsert(ctx, full)
		})
}

// recipient reads a row of statements.recipients. The address is blank if it is unusable.
func recipient(values [][]byte) mail.Address {
	to, _ := mail.ParseAddress(string(values[1]))
	to.Name = cmp.Or(mail.OneLine(string(values[2]), 100), to.Name)
	// The name goes back into the database, whose encoding may lack the mark that ends a name which was cut.
	if start, cut := strings.CutSuffix(to.Name, "…"); cut {
		to.Name = start + "..."
	}
	return to
}

// sendTimes returns a function from a zone's name to the first send_at there from the end of the report's day. A
// zone that is blank or unknown means the job's own.
func (s statements) sendTimes(dayEnds time.Time) func(zone string) time.Time {
	known := map[string]time.Time{}
	return func(name string) time.Time {
		if _, ok := known[name]; !ok {
			var zone schedule.Zone
			if zone.UnmarshalText([]byte(strings.TrimSpace(name))) != nil {
				zone = s.Zone
			}
			known[name] = zone.Following(dayEnds, *s.SendAt)
		}
		return known[name]
	}
}

// accountSet remembers any number of accounts in 2 MB. It may claim one that it was never given, which only stores
// a recipient that is not needed.
type accountSet struct {
	hasAny bool
	seed   maphash.Seed
	bits   [1 << 21]byte
}

func newAccountSet() *accountSet { return &accountSet{seed: maphash.MakeSeed()} }

func (s *accountSet) place(account []byte) (*byte, byte) {
	hash := maphash.Bytes(s.seed, account)
	return &s.bits[hash>>3%uint64(len(s.bits))], 1 << (hash & 7)
}

func (s *accountSet) add(account []byte) {
	cell, bit := s.place(account)
	*cell |= bit
	s.hasAny = true
}

func (s *accountSet) mayHave(account []byte) bool {
	cell, bit := s.place(account)
	return *cell&bit != 0
}
