package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/broker"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Doctor is `nightjar doctor`.
type Doctor struct {
	SendTest mail.Address `help:"Also send one test mail to this address." placeholder:"ADDRESS"`
	Rehearse bool         `help:"Also remove one row of each cleanup job and roll that back. Its triggers run."`
}

// checkup prints findings as they come, and counts those that stop a night.
type checkup struct {
	*app.App
	rehearse bool
	problems int64
}

func (c *checkup) say(severity run.Severity, subject, text, fix string) {
	fmt.Printf("%-5s %s: %s\n", severity, subject, text)
	if fix != "" {
		fmt.Printf("      %s\n", fix)
	}
	if severity == run.Blocker {
		c.problems++
	}
}

// check says that all is well, or what err is, and reports which.
func (c *checkup) check(subject string, err error, well, fix string) bool {
	if err != nil {
		c.say(run.Blocker, subject, err.Error(), fix)
	} else {
		c.say(run.Fine, subject, well, "")
	}
	return err == nil
}

// Run changes nothing in the database.
func (d *Doctor) Run(ctx context.Context, a *app.App) error {
	if err := a.Load(); err != nil {
		return err
	}
	c := &checkup{App: a, rehearse: d.Rehearse}
	if jobs := int64(len(a.Config.Jobs)); jobs == 0 {
		c.say(run.Warning, "config", a.ConfigPath+" has no job", "`nightjar init --table TABLE` drafts one.")
	} else {
		c.say(run.Fine, "config", a.ConfigPath+" has "+report.Count(jobs, "job"), "")
	}
	if c.check("database", a.Connect(ctx), "connected", "") {
		if c.schema(ctx) {
			c.retiredJobs(ctx)
		}
		for _, job := range a.Config.Jobs {
			c.job(ctx, job)
		}
	}
	if a.Broker == nil {
		c.say(run.Fine, "broker", broker.URLSetting+" is not set, so runners send their own reports", "")
	} else {
		c.check("broker", a.Broker.Check(ctx), "connected, and "+broker.Queue+" is declared",
			"Check the URL, that its virtual host exists, and that its user may write and read names that start "+
				"with nightjar. To create the queue, it must also be allowed to configure them.")
	}
	c.mail(ctx, d.SendTest)
	if c.problems > 0 {
		return failure.Hold.Errorf("%s to fix", report.Count(c.problems, "problem"))
	}
	return nil
}

// schema reports whether Nightjar's tables can be used.
func (c *checkup) schema(ctx context.Context) bool {
	installation, err := postgres.DescribeInstallation(ctx, c.Pool)
	if installation.ReadOnly != "" {
		c.say(run.Blocker, "database", "nothing can be written, because "+installation.ReadOnly,
			"Point "+postgres.URLSetting+" at the primary, with a role that may write.")
	}
	for _, name := range installation.Publications {
		c.say(run.Warning, "schema",
			"the publication "+name+" carries Nightjar's tables, which hold addresses and labels",
			"Have its subscribers leave out the schema nightjar, or publish a list of tables.")
	}
	if installation.Grants != "" {
		c.say(run.Blocker, "schema", "this role cannot use the nightjar schema", installation.Grants)
		return false
	}
	if err == nil {
		err = postgres.CheckSchema(ctx, c.Pool)
	}
	return c.check("schema", err, fmt.Sprint("version ", postgres.SchemaVersion()), "")
}

func (c *checkup) retiredJobs(ctx context.Context) {
	store := run.In(c.Pool)
	jobs, _ := store.JobsUnfinished(ctx, run.Names(c.Config.Jobs)...) // The schema has just been checked.
	for _, job := range jobs {
		runs, _ := store.Unfinalized(ctx, job)
		if len(runs) > 0 {
			c.say(run.Blocker, job, runs[0].Key+" cannot go on, because its job is no longer in the config",
				"`nightjar runs cancel "+runs[0].Key+"` reports what it has done.")
		}
	}
}

func (c *checkup) job(ctx context.Context, job run.Job) {
	spec := job.Spec()
	now, err := postgres.Now(ctx, c.Pool)
	if err != nil {
		c.say(run.Blocker, spec.Name, err.Error(), "")
		return
	}
	problemsBefore := c.problems
	stop := showActivity(ctx, "Checking "+spec.Name)
	findings, err := job.Check(ctx, c.Pool, run.Checkup{Now: now, Rehearse: c.rehearse})
	stop()
	for _, finding := range findings {
		c.say(finding.Severity, spec.Name, finding.Text, finding.Fix)
	}
	next := "; it next runs at " + moment(new(spec.Next(now).At), spec.Zone)
	switch {
	case c.problems > problemsBefore:
	case failure.Is(err, failure.Wait):
		c.say(run.Warning, spec.Name, err.Error()+next, "")
	default:
		c.check(spec.Name, err, "its SQL works"+next, "")
	}
}

func (c *checkup) mail(ctx context.Context, to mail.Address) {
	switch {
	case c.Config.Mail == nil && to.Email != "":
		c.say(run.Blocker, "mail", "the config has no [mail] table, so a test mail has no sender", "")
	case c.Config.Mail == nil:
		c.say(run.Fine, "mail", "the config has no [mail] table, so nothing is emailed", "")
	case c.Transport == nil && c.Broker != nil && to.Email == "":
		c.say(
			run.Warning, "mail", mail.URLSetting+" is not set here",
			"Each delivery-worker needs it; run doctor beside one.",
		)
	case c.Transport == nil:
		c.check("mail", mail.ErrNoTransport, "", "")
	case to.Email != "":
		reply, err := mail.SendOne(ctx, c.Transport, &mail.Message{
			Key: rand.Text(), From: c.Config.Mail.From, ReplyTo: c.Config.Mail.ReplyTo, To: to, Date: time.Now(),
			Subject: "Nightjar test", Text: "This is the test mail that `nightjar doctor` was asked to send.\n",
		})
		fix := "Check " + mail.URLSetting + ", and that the provider lets you send as mail.from."
		c.check("mail", withWords(err), "the provider accepted the test mail"+saying(reply), fix)
	default:
		conn, err := c.Transport.Dial(ctx)
		fix := "Check the host, port and login in " + mail.URLSetting + "."
		c.check("mail", withWords(err), "no fault in connecting; only --send-test ADDRESS proves sending", fix)
		if err == nil {
			conn.Close()
		}
	}
}

// withWords adds the provider's own words to a refusal. Logs leave them out, since they may quote an address.
func withWords(err error) error {
	if refusal, ok := errors.AsType[mail.Refusal](err); ok {
		return fmt.Errorf("%w%s", err, saying(refusal.Words))
	}
	return err
}

func saying(words string) string {
	if words == "" {
		return ""
	}
	return `, saying "` + mail.OneLine(words, 1000) + `"`
}
