package cleanup

import (
	"cmp"
	"context"
	"slices"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/mailing"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
)

type (
	entry  = mailing.Entry[terms]
	period = mailing.Period[terms]
)

// terms is all that a mail needs to know of a run's job. It is stored, so fields may be added but never renamed.
type terms struct {
	wording
	Envelope delivery.Envelope `json:"envelope"`
	Report   string            `json:"report"`
	// Shared says that other jobs name the same report. Teardown says that one of them all may strand rows, and Warns
	// that one has warn_before.
	Shared   bool `json:"shared,omitempty"`
	Teardown bool `json:"teardown,omitempty"`
	Warns    bool `json:"warns,omitempty"`
	// ByAccount says that the results are kept by account, TellsAccounts that accounts are to hear of them, and
	// TellsEveryone that those with no news are too.
	ByAccount     bool `json:"by_account,omitempty"`
	TellsAccounts bool `json:"tells_accounts,omitempty"`
	TellsEveryone bool `json:"tells_everyone,omitempty"`
	Wait          wait `json:"wait"`
}

// wording is what every run keeps of its job's settings, so that it can be cancelled and reported without them.
type wording struct {
	Verb  string      `json:"verb,omitempty"`
	Title string      `json:"title,omitempty"`
	Noun  report.Noun `json:"noun,omitzero"`
	Links bool        `json:"links,omitempty"`
	// Template has only the parts that the user wrote.
	Template report.Template `json:"template,omitzero"`
}

// terms returns the terms that do not depend on the run.
func (j *Job) terms() terms {
	t := terms{
		wording: j.wording, Report: j.Report, Shared: len(j.sharers) > 1, Teardown: j.retired,
		ByAccount: !j.Account.Empty() || j.retired,
	}
	for _, sharer := range j.sharers {
		t.Template = cmp.Or(t.Template, sharer.wording.Template)
		t.Warns = t.Warns || sharer.warns()
		t.Teardown = t.Teardown || sharer.Teardown != nil
	}
	if j.mail != nil {
		t.Envelope = j.mail.Envelope()
	}
	return t
}

func (j *Job) termsOf(ctx context.Context, db postgres.DB, r run.Run) (terms, error) {
	t := j.terms()
	t.TellsAccounts = j.mailsAccounts() && !r.Quiet
	speaks, err := j.speaksForDay(ctx, db, r)
	t.TellsEveryone = speaks && t.TellsAccounts && j.Empty == SendEmpty && !r.Cancelling
	return t, err
}

// template returns the whole template of the accounts' reports.
func (t terms) template() report.Template {
	builtIn := report.Default(report.KindReport)
	if t.Shared {
		builtIn = report.Shared(report.KindReport)
	}
	template := t.Template.Or(builtIn)
	if t.Warns {
		template = template.WithWarning()
	}
	if t.Teardown {
		return template.WithStranded()
	}
	return template
}

// section returns the wording of a job's part in a mail.
func (t terms) section(r run.Run) report.Data {
	return report.Data{Job: r.Job, Date: r.Date, Verb: t.Verb}
}

func (j *Job) isLastOfDay(r run.Run) bool {
	return !j.Frequent() || !r.ScheduledAt.Before(j.At(r.Date))
}

// speaksForDay reports whether it falls to this run to say that an account has no news. That is the day's last run,
// unless it repeats one that has said the same.
func (j *Job) speaksForDay(ctx context.Context, db postgres.DB, r run.Run) (bool, error) {
	if r.Revision == 1 || !j.isLastOfDay(r) {
		return j.isLastOfDay(r), nil
	}
	revisions, err := run.In(db).Revisions(ctx, r.FirstKey())
	said := slices.ContainsFunc(revisions, func(earlier run.Run) bool {
		completed := earlier.FinalizedAt != nil && !earlier.Cancelling
		return completed && earlier.Revision < r.Revision && earlier.Rule == r.Rule && !earlier.Quiet
	})
	return !said, err
}
