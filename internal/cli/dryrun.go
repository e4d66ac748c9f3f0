package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/cleanup"
	"github.com/nightjar-run/nightjar/internal/config"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

func (c *Cleanup) dryRun(ctx context.Context, a *app.App) error {
	if err := a.Load(); err != nil {
		return err
	}
	job, err := config.JobOf[*cleanup.Job](a.Config, c.Job)
	if err != nil {
		return err
	}
	if err := a.Connect(ctx); err != nil {
		return err
	}
	now, err := postgres.Now(ctx, a.Pool)
	if err != nil {
		return err
	}
	// A dry run may look ahead to a date that is not due yet.
	if c.Date != "" && job.At(c.Date).After(now) {
		now = job.At(c.Date)
	}
	occurrence, err := job.OccurrenceFor(c.Date, now)
	if err != nil {
		return err
	}
	trial := cleanup.Trial{Occurrence: occurrence, NoReports: c.NoReports, NoWarnings: c.NoWarnings, MailOf: c.Account}
	p, err := job.DryRun(ctx, a.Pool, trial)
	if p == nil {
		return err
	}
	printErr := show(c.Format, p, func(s *screen) { printPreview(s, p, job.Zone, a.Config.Mail != nil) })
	return errors.Join(err, printErr, c.writeEML(p))
}

func (c *Cleanup) writeEML(p *cleanup.Preview) error {
	switch {
	case c.EML == "":
		return nil
	case p.Email == nil:
		return failure.InArgument("--eml", "there is no mail to write")
	case p.Email.From == "":
		return failure.InArgument("--eml", "the config has no [mail] table, so the mail has no sender")
	}
	var eml bytes.Buffer
	p.Email.Message.WriteMIME(&eml)
	if err := os.WriteFile(c.EML, eml.Bytes(), 0o600); err != nil {
		return failure.InArgument("--eml", "%w", err)
	}
	return nil
}

func printPreview(s *screen, p *cleanup.Preview, zone schedule.Zone, mails bool) {
	s.line("Dry run of %s, with the cutoff %s. Nothing was changed.\n", p.Key, moment(&p.Cutoff, zone))
	s.row("Rows", fmt.Sprintf("%d of %d in %s would be %s", p.Candidates, p.Rows, p.Table, p.Verb))
	if len(p.Zones) > 0 {
		s.row("Time zone",
			"the rule may read a time that has no zone, so a row goes only once it matches in UTC and in "+
				strings.Join(p.Zones, " and "))
	}
	if p.Backlog > 0 {
		s.row("Backlog", fmt.Sprintf("%d more match, beyond max_rows", p.Backlog))
	}
	if p.AwaitingWarning > 0 {
		s.row("Waiting", fmt.Sprintf("%d more match, and wait until their warning is old enough", p.AwaitingWarning))
	}
	if p.Expiring > 0 {
		s.row(
			"Warnings",
			fmt.Sprintf("%s would be announced, to go from %s", report.Count(p.Expiring, "row"), p.RemovalDate),
		)
	}
	s.row("Guard", cmp.Or(p.Hold, "passes"))
	if p.Hold != "" {
		s.row("", "the run would be held until `nightjar runs resume`")
	}
	for _, c := range p.Cascades {
		rows := "an unknown number of rows (this role may not read them)"
		if c.Rows != nil {
			rows = report.Count(*c.Rows, "row")
		}
		s.row("Foreign key", fmt.Sprintf("%s in %s %s (%s)", rows, c.Table, c.Effect, c.Constraint))
	}
	if p.Children != "" {
		s.row("", "to remove such rows with their parents, write "+p.Children)
	}
	if len(p.Partitions) > 0 {
		s.row("Partitions", strings.Join(p.Partitions, ", ")+" would be dropped")
	}
	if len(p.Labels) > 0 {
		s.row("Labels", strings.Join(p.Labels, ", "))
	}
	if len(p.Largest) > 0 {
		largest := make([]string, len(p.Largest))
		for i, account := range p.Largest {
			largest[i] = fmt.Sprintf("%s (%s)", account.Name, report.Count(account.Count, "row"))
		}
		s.row("Accounts", fmt.Sprintf("%d; the largest are %s", p.Accounts, strings.Join(largest, ", ")))
	}
	if u := p.Unreachable; u.Count > 0 {
		first := u.First[:min(len(u.First), report.MaxLabels)]
		s.row("No recipient", report.Count(u.Count, "account")+": "+strings.Join(first, ", "))
	}
	if p.TooSlow != "" {
		s.row("Too slow", p.TooSlow)
	}
	if p.NoEmail != "" {
		s.line("\nThe account would get no email: %s.", p.NoEmail)
	}
	if p.Email != nil {
		s.line("")
		if !mails {
			s.line("Nothing is emailed until the config has [mail].")
		}
		s.row("The email for account " + p.Email.Account + ", to " + p.Email.To + ":")
		s.mail(p.Email.Content)
	}
}
