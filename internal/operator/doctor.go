package operator

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/broker"
	"github.com/nightjar-run/nightjar/internal/cleanup"
	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Doctor is `nightjar doctor`.
type Doctor struct {
	SendTest mail.Address `help:"Also send one test mail to this address." placeholder:"ADDRESS"`
	Rehearse bool         `help:"Also remove one matching row of each cleanup job and roll that back. Its triggers run."`
}

// checkup prints findings as they come, and counts those that stop a night.
type checkup struct {
	*app.App
	rehearse bool
	problems int64
}

func (c *checkup) say(verdict, subject, text, fix string) {
	if fmt.Printf("%-5s %s: %s\n", verdict, subject, text); fix != "" {
		fmt.Printf("      %s\n", fix)
	}
	if verdict == "FAIL" {
		c.problems++
	}
}

// check says that all is well, or what err is, and reports which.
func (c *checkup) check(subject string, err error, well, fix string) bool {
	if err != nil {
		c.say("FAIL", subject, err.Error(), fix)
	} else {
		c.say("ok", subject, well, "")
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
		c.say("warn", "config", a.ConfigPath+" has no job", "`nightjar init --table TABLE` drafts one.")
	} else {
		c.say("ok", "config", a.ConfigPath+" has "+report.Count(jobs, "job"), "")
	}
	if c.check("database", a.Connect(ctx), "connected", "") {
		if c.schema(ctx) {
			c.retiredJobs(ctx)
		}
		for _, job := range a.Config.Jobs {
			c.job(ctx, job.Spec())
		}
	}
	if a.Broker == nil {
		c.say("ok", "broker", broker.URLSetting+" is not set, so runners send their own reports", "")
	} else {
		c.check("broker", a.Broker.Check(ctx), "connected, and "+broker.Queue+" is declared",
			"Check the URL, that its virtual host exists, and that its user may configure, write and read names that start with nightjar.")
	}
	c.mail(ctx, d.SendTest)
	if c.problems > 0 {
		return exit.NeedsOperator.Errorf("%s to fix", report.Count(c.problems, "problem"))
	}
	return nil
}

// schema reports whether Nightjar's tables can be used.
func (c *checkup) schema(ctx context.Context) bool {
	installation, err := postgres.DescribeInstallation(ctx, c.Pool)
	if installation.ReadOnly != "" {
		c.say("FAIL", "database", "nothing can be written, because "+installation.ReadOnly,
			"Point "+postgres.URLSetting+" at the primary, with a role that may write.")
	}
	for _, name := range installation.Publications {
		c.say("warn", "schema", "the publication "+name+" carries Nightjar's tables, which hold addresses and labels",
			"Have its subscribers leave out the schema nightjar, or publish a list of tables.")
	}
	if installation.Grants != "" {
		c.say("FAIL", "schema", "this role cannot use the nightjar schema", installation.Grants)
		return false
	}
	if err == nil {
		err = postgres.CheckSchema(ctx, c.Pool)
	}
	return c.check("schema", err, fmt.Sprint("version ", postgres.SchemaVersion()), "")
}

func (c *checkup) retiredJobs(ctx context.Context) {
	jobs, _ := run.New(c.Pool).JobsUnfinished(ctx) // The schema has just been checked.
	for _, job := range jobs {
		if slices.Contains(c.Config.Names(), job) {
			continue
		}
		runs, _ := run.New(c.Pool).RunsUnfinalized(ctx, job)
		if len(runs) > 0 {
			c.say("FAIL", job, runs[0].Key+" cannot go on, because its job is no longer in the config",
				"`nightjar runs cancel "+runs[0].Key+"` reports what it has done.")
		}
	}
}

func (c *checkup) finding(job string, f cleanup.Finding) {
	verdict := "warn"
	if f.Blocks {
		verdict = "FAIL"
	}
	c.say(verdict, job, f.Problem, f.Fix)
}

func (c *checkup) rehearseRemoval(ctx context.Context, job *cleanup.Job, now time.Time) error {
	name := job.Spec().Name
	finding, err := job.Rehearse(ctx, c.Pool, now)
	if finding != nil {
		c.finding(name, *finding)
	} else if err == nil {
		c.say("ok", name, "one row was removed, and that was rolled back", "")
	}
	return err
}

func (c *checkup) job(ctx context.Context, spec run.Spec) {
	now, err := c.Now(ctx)
	if job := c.Config.Cleanups[spec.Name]; job != nil && err == nil {
		before := c.problems
		findings, _ := job.Examine(ctx, c.Pool) // Bind words the same faults.
		for _, f := range findings {
			c.finding(spec.Name, f)
		}
		if c.problems > before {
			return
		}
		if c.rehearse {
			err = c.rehearseRemoval(ctx, job, now)
		} else {
			_, err = job.Bind(ctx, c.Pool)
		}
		if c.problems > before {
			return
		}
	} else if err == nil {
		err = c.Config.Reconciles[spec.Name].Rehearse(ctx, c.Pool, now)
	}
	next := "; it next runs at " + moment(new(spec.At(spec.Next(now))), spec.Zone)
	if exit.CodeOf(err) == exit.Unfinished {
		c.say("warn", spec.Name, err.Error()+next, "")
		return
	}
	c.check(spec.Name, err, "its SQL works"+next, "")
}

func (c *checkup) mail(ctx context.Context, to mail.Address) {
	switch {
	case c.Config.Mail == nil && to.Email != "":
		c.say("FAIL", "mail", "the config has no [mail] table, so a test mail has no sender", "")
	case c.Config.Mail == nil:
		c.say("ok", "mail", "the config has no [mail] table, so nothing is emailed", "")
	case c.Transport == nil && c.Broker != nil && to.Email == "":
		c.say("warn", "mail", mail.URLSetting+" is not set here", "Each delivery-worker needs it; run doctor beside one.")
	case c.Transport == nil:
		c.check("mail", c.NeedTransport(), "", "")
	case to.Email != "":
		c.check("mail", mail.SendOne(ctx, c.Transport, &mail.Message{
			Key: rand.Text(), From: c.Config.Mail.From, To: to, Date: time.Now(),
			Subject: "Nightjar test", Text: "This is the test mail that `nightjar doctor` was asked to send.\n",
		}), "the provider accepted the test mail", "Check "+mail.URLSetting+", and that the provider lets you send as mail.from.")
	default:
		conn, err := c.Transport.Dial(ctx)
		if c.check("mail", err, "no fault in connecting; only --send-test ADDRESS proves sending", "Check the host, port and login in "+mail.URLSetting+".") {
			conn.Close()
		}
	}
}
