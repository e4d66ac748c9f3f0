package operator

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/broker"
	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Doctor is `nightjar doctor`.
type Doctor struct {
	SendTest mail.Address `help:"Also send one test mail to this address." placeholder:"ADDRESS"`
}

// checkup prints findings as they come, and counts those that stop a night.
type checkup struct {
	*app.App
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
	c := &checkup{App: a}
	if jobs := int64(len(a.Config.Jobs)); jobs == 0 {
		c.say("warn", "config", a.ConfigPath+" has no job", "`nightjar init --table TABLE` drafts one.")
	} else {
		c.say("ok", "config", a.ConfigPath+" has "+report.Count(jobs, "job"), "")
	}
	if c.check("database", a.Connect(ctx), "connected", "") {
		c.schema(ctx)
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

func (c *checkup) schema(ctx context.Context) {
	var grants string
	err := c.Pool.QueryRow(ctx, `
		SELECT CASE
			WHEN n.oid IS NULL AND NOT has_database_privilege(current_database(), 'CREATE')
				THEN format('CREATE SCHEMA nightjar AUTHORIZATION %I;', current_user)
			WHEN NOT has_schema_privilege(n.oid, 'USAGE') OR EXISTS (
				SELECT FROM pg_class t, unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) p
				WHERE t.relnamespace = n.oid AND t.relkind = 'r' AND NOT has_table_privilege(t.oid, p))
				THEN format('GRANT USAGE ON SCHEMA nightjar TO %I; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA nightjar TO %1$I; '
					'GRANT USAGE ON ALL SEQUENCES IN SCHEMA nightjar TO %1$I;', current_user)
			ELSE '' END
		FROM (SELECT to_regnamespace('nightjar')::oid AS oid) n`).Scan(&grants)
	if grants != "" {
		c.say("FAIL", "schema", "this role cannot use the nightjar schema", grants)
		return
	}
	if err == nil {
		err = postgres.CheckSchema(ctx, c.Pool)
	}
	c.check("schema", err, fmt.Sprint("version ", postgres.SchemaVersion()), "")
}

func (c *checkup) job(ctx context.Context, spec run.Spec) {
	now, err := c.Now(ctx)
	if job := c.Config.Cleanups[spec.Name]; job != nil && err == nil {
		before := c.problems
		findings, _ := job.Examine(ctx, c.Pool) // Bind words the same faults.
		for _, f := range findings {
			c.say(map[bool]string{true: "FAIL", false: "warn"}[f.Blocks], spec.Name, f.Problem, f.Fix)
		}
		if c.problems > before {
			return
		}
		_, err = job.Bind(ctx, c.Pool)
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
