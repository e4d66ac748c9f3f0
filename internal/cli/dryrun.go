package cli

import (
	"bytes"
	"context"
	"errors"
	"os"

	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/cleanup"
	"github.com/nightjar-run/nightjar/internal/config"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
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
	stop := showActivity(ctx, "Reading the rows that match")
	p, err := job.DryRun(ctx, a.Pool, trial)
	stop()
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
	for _, fact := range p.Facts() {
		s.row(fact.Name, fact.Value)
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
