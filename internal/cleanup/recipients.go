package cleanup

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// freezeRecipients stores the recipients of the plan's accounts before anything is removed, since they may go with
// the rows.
func (s statements) freezeRecipients(ctx context.Context, tx pgx.Tx, task *run.Task, accounts accountSet) error {
	everyone := s.Empty == SendEmpty && s.isLastOfDay(task.Run)
	if !s.mailsAccounts() || !everyone && len(accounts) == 0 {
		return nil
	}
	wanted := func(account []byte) bool { return everyone || accounts.has(account) }
	reading := recipientsInsertParams{RunID: task.Run.ID, PlanID: task.ID}
	return s.blame("recipients", s.storeRecipients(ctx, tx, task.Run, reading, wanted, s.recipients()))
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
