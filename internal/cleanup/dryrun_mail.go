package cleanup

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Email is a rendered report.
type Email struct {
	Account string `json:"account"`
	mail.Content
	Message *mail.Message `json:"-"`
}

func (v *previewing) previewAccounts(ctx context.Context) error {
	if v.Account.Empty() {
		return nil
	}
	known, err := v.readReach(ctx)
	if err != nil {
		return v.blame("recipients", err)
	}
	t := tally{hasRecipients: !v.Recipients.Empty()}
	query := fmt.Sprintf(
		"SELECT account, sum(removed) FROM (%s) AS news (account, removed) GROUP BY 1 ORDER BY 2 DESC, 1", v.news())
	err = postgres.Stream(ctx, v.tx, query, nil, chunk, func(rows pgx.Rows) error {
		result := accountResult{hasNews: true}
		if err := rows.Scan(&result.account, &result.removed); err != nil {
			return err
		}
		reach := known[maphash.String(accountSeed, result.account)]
		result.usable = int64(reach.usable)
		result.muted = reach.muted
		if result.usable > 0 {
			v.MailOf = cmp.Or(v.MailOf, result.account)
		}
		t.add(result)
		return nil
	}, nil)
	v.p.Accounts = t.accounts
	v.p.Largest = t.largest
	v.p.Unreachable = t.unreachable
	if v.Empty == SendEmpty {
		t.reports = 0
		for _, reach := range known {
			t.reports += int64(reach.usable)
		}
	}
	if !v.NoReports {
		v.p.Reports = t.reports
		v.p.TooSlow = v.judgeRate(t.reports)
	}
	return err
}

func (j *Job) judgeRate(reports int64) string {
	if j.mail == nil {
		return ""
	}
	takes := time.Duration(reports) * j.mail.Rate.Gap
	if takes <= j.Deadline.Duration {
		return ""
	}
	return fmt.Sprintf("at mail.rate, %s take %s to send, and the deadline is %s; raise one of the two",
		report.Count(reports, "report"), schedule.Brief(takes), schedule.Brief(j.Deadline.Duration))
}

// news selects the account of each row that a report would speak of, with 1 if the row would go and 0 otherwise.
func (v *previewing) news() string {
	selects := []string{v.from(v.account()+", 1", v.planned())}
	for _, a := range v.announced {
		selects = append(selects, v.from(v.account()+", 0", a.condition))
	}
	return strings.Join(selects, " UNION ALL ")
}

// reach is what an account's recipients are like.
type reach struct {
	usable int32
	muted  bool
}

// readReach returns the reach of each account that would be told, by a hash of the account.
func (v *previewing) readReach(ctx context.Context) (map[uint64]reach, error) {
	known := map[uint64]reach{}
	if v.Recipients.Empty() {
		return known, nil
	}
	query := v.recipientsAmong("IN (SELECT account FROM (" + v.news() + ") AS news (account))")
	if v.Empty == SendEmpty || v.warns() { // To find the rows of a job that warns takes longer than to read them all.
		query = v.recipientsQuery()
	}
	return known, postgres.Stream(ctx, v.tx, query, nil, chunk, func(rows pgx.Rows) error {
		values := rows.RawValues()
		if len(values[accountColumn]) == 0 {
			return nil
		}
		hash := maphash.Bytes(accountSeed, values[accountColumn])
		r := known[hash]
		if isMuted(values) {
			r.muted = true
		} else if recipient(values).Email != "" {
			r.usable++
		}
		known[hash] = r
		return nil
	}, nil)
}

// previewEmail renders one account's report, or says why it would get none.
func (v *previewing) previewEmail(ctx context.Context) error {
	switch {
	case v.MailOf == "":
		return nil
	case v.Recipients.Empty():
		v.p.NoEmail = "the job has no `recipients`"
		return nil
	case v.NoReports:
		v.p.NoEmail = "no account is emailed with --no-reports"
		return nil
	}
	data := sharedData(period{{Run: v.p.run(), Terms: v.terms()}})
	data.Account = v.MailOf
	m := &mail.Message{Key: rand.Text(), Date: time.Now()}
	if v.mail != nil {
		m.From = v.mail.From
		m.ReplyTo = v.mail.ReplyTo
	}
	if err := v.address(ctx, m, &data); err != nil || v.p.NoEmail != "" {
		return v.blame("recipients", err)
	}
	if err := v.fill(ctx, &data); err != nil {
		return err
	}
	if data.Removed+data.Expiring == 0 && v.Empty != SendEmpty {
		v.p.NoEmail = "it has no row that would be " + v.Verb + " or announced"
		return nil
	}
	data.FillSections(nil)
	renderer, err := report.Compile(v.terms().template())
	if err != nil {
		return err
	}
	if err := renderer.Render(&data, m); err != nil {
		return v.spec.Wrong("template", "%w", err)
	}
	v.p.Email = &Email{Account: v.MailOf, Content: m.Content(), Message: m}
	return nil
}

// address fills in the account's first usable recipient.
func (v *previewing) address(ctx context.Context, m *mail.Message, data *report.Data) error {
	v.p.NoEmail = "`recipients` has no usable address for it"
	return postgres.Stream(ctx, v.tx, v.recipientsAmong("= $1"), []any{v.MailOf}, chunk, func(rows pgx.Rows) error {
		values := rows.RawValues()
		switch to := recipient(values); {
		case m.To.Email != "":
		case isMuted(values):
			v.p.NoEmail = "its recipient is muted"
		case to.Email != "":
			v.p.NoEmail = ""
			m.To = to
			data.Name = to.Name
			data.Recipient = v.extras(values)
		}
		return nil
	}, nil)
}

// fill gives a report the account's rows.
func (v *previewing) fill(ctx context.Context, data *report.Data) (err error) {
	data.Removed, data.Labels, data.Links, err = v.rowsOf(ctx, v.order(v.planAddressing()), v.planned())
	if err != nil {
		return err
	}
	for _, a := range v.announced {
		count, labels, links, err := v.rowsOf(ctx, v.soonestFirst(), a.condition)
		if err != nil {
			return err
		}
		if count == 0 {
			continue
		}
		data.Expiring += count
		data.ExpiringLabels = append(data.ExpiringLabels, labels...)
		data.ExpiringLinks = append(data.ExpiringLinks, links...)
		data.ExpiringDates = append(data.ExpiringDates, slices.Repeat([]schedule.Date{a.date}, len(labels))...)
		data.RemovalDate = cmp.Or(data.RemovalDate, a.date)
		data.LastRemovalDate = a.date
	}
	return nil
}

// rowsOf counts the account's rows that meet a condition, and returns their first labels and links.
func (v *previewing) rowsOf(
	ctx context.Context, order, condition string,
) (count int64, labels []string, links []mail.Link, err error) {
	condition += " AND " + v.account() + " = $1"
	if err := v.tx.QueryRow(ctx, v.from("count(*)", condition), v.MailOf).Scan(&count); err != nil {
		return 0, nil, nil, err
	}
	labels, links, err = v.firstLabels(ctx, order, condition, v.MailOf)
	return count, labels, links, err
}
