package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// recipientsQuery gives the user's query these columns, all of them text. Those for the mail's own use follow.
const (
	accountColumn = iota
	emailColumn
	nameColumn
	timezoneColumn
	mutedColumn
	firstExtraColumn
)

// maxExtra is the most characters in one of the columns for the mail's own use.
const maxExtra = 2 * mail.MaxLink

func (s statements) recipientsQuery() string {
	columns := []string{"account", "email", "name", "timezone", "muted"}
	for i, name := range columns {
		switch {
		case !s.recipientColumns[name]:
			columns[i] = "''::text"
		case i == mutedColumn:
			columns[i] = "(muted::boolean IS TRUE)::text"
		default:
			columns[i] = "coalesce(" + name + "::text, '')"
		}
	}
	for _, name := range s.extraColumns {
		// False is given as empty, so that a template's `if` takes it for false.
		columns = append(columns, fmt.Sprintf(
			"nullif(%[1]s::text, CASE pg_typeof(%[1]s) WHEN 'boolean'::regtype THEN 'false' END)",
			pgx.Identifier{name}.Sanitize()))
	}
	return "SELECT " + strings.Join(columns, ", ") + " FROM (" + s.bind(s.Recipients) + ") nightjar_recipients"
}

// recipientsAmong narrows recipientsQuery by a test of the account, such as "= $1".
func (s statements) recipientsAmong(test string) string {
	return "SELECT * FROM (" + s.recipientsQuery() + ") AS listed (nightjar_account) WHERE nightjar_account " + test
}

// readRecipientColumns also picks the columns that the mail uses. No others are stored, since a query may well be
// SELECT * over a table with passwords.
func (b *Bound) readRecipientColumns(ctx context.Context, tx pgx.Tx, s statements) (err error) {
	if b.Recipients.Empty() {
		return nil
	}
	b.recipientColumns, err = postgres.Columns(ctx, tx, s.bind(b.Recipients))
	if err != nil {
		return postgres.BlameUnrun(b.spec.Setting("recipients"), err)
	}
	if !b.recipientColumns["account"] || !b.recipientColumns["email"] {
		return b.spec.Wrong("recipients",
			`must return columns named account and email, as in "SELECT id AS account, email FROM accounts"`)
	}
	names := slices.Sorted(maps.Keys(b.recipientColumns))
	own := b.terms().Template
	b.extraColumns = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return name != report.UnsubscribeColumn && !own.Names(name)
	})
	if own == (report.Template{}) {
		return nil
	}
	return report.Check(b.spec.Setting("template"), b.terms().template(), names)
}

// extras returns the columns of a row of recipientsQuery that are for the mail's own use.
func (s statements) extras(values [][]byte) map[string]string {
	byName := make(map[string]string, len(s.extraColumns))
	for i, name := range s.extraColumns {
		byName[name] = mail.OneLine(string(values[firstExtraColumn+i]), maxExtra)
	}
	return byName
}

func isMuted(values [][]byte) bool { return string(values[mutedColumn]) == "true" }

// freezeRecipients stores the recipients of the plan's accounts before anything is removed, since they may go with
// the rows.
func (s statements) freezeRecipients(ctx context.Context, tx pgx.Tx, task *run.Task, accounts accountSet) error {
	everyone := s.Empty == SendEmpty && s.isLastOfDay(task.Run)
	if !s.mailsAccounts() || !everyone && len(accounts) == 0 {
		return nil
	}
	wanted := func(account []byte) bool { return everyone || accounts.has(account) }
	reading := recipientsInsertParams{RunID: task.Run.ID, PlanID: task.ID}
	return s.blame("recipients", s.storeRecipients(ctx, tx, task.Run, reading, wanted, s.recipientsQuery()))
}

// storeRecipients stores the wanted rows of a query that has the columns of recipientsQuery. A recipient that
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
			if account := values[accountColumn]; len(account) == 0 || len(account) > maxAccount || !wanted(account) {
				return nil
			}
			if s.SendAt != nil {
				frozen.SendAt = append(frozen.SendAt, sendAt(string(values[timezoneColumn])))
			}
			return s.addRecipient(&frozen, values)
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

func (s statements) addRecipient(frozen *recipientsInsertParams, values [][]byte) error {
	to := recipient(values)
	frozen.Accounts = append(frozen.Accounts, string(values[accountColumn]))
	frozen.Addresses = append(frozen.Addresses, to.Email)
	frozen.Names = append(frozen.Names, to.Name)
	if s.recipientColumns["muted"] {
		frozen.Muted = append(frozen.Muted, isMuted(values))
	}
	if len(s.extraColumns) == 0 {
		return nil
	}
	extras, err := postgres.PortableJSON(s.extras(values))
	frozen.Extras = append(frozen.Extras, extras)
	return err
}

// recipient reads a row of recipientsQuery. The address is blank if it is unusable.
func recipient(values [][]byte) mail.Address {
	to, _ := mail.ParseAddress(string(values[emailColumn]))
	to.Name = cmp.Or(mail.OneLine(string(values[nameColumn]), 100), to.Name)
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
