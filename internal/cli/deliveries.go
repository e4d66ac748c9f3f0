package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Deliveries is `nightjar deliveries`.
type Deliveries struct {
	List   deliveriesList   `cmd:"" default:"withargs" help:"List the newest reports."`
	Show   deliveriesShow   `cmd:"" help:"Tell one report's story."`
	Retry  deliveriesRetry  `cmd:"" help:"Send failed and uncertain reports again. The cleanup is not repeated."`
	Cancel deliveriesCancel `cmd:"" help:"Give up on reports that are not sent."`
}

type deliveryFilter struct {
	Job     string           `help:"Only this job's."`
	Date    schedule.Date    `help:"Only this date's." placeholder:"YYYY-MM-DD"`
	Account string           `help:"Only this account's."`
	State   []delivery.State `enum:"pending,sent,failed,uncertain,cancelled" help:"Only these states: ${enum}."`
}

func (f deliveryFilter) with(ids []int64) delivery.Filter {
	return delivery.Filter{IDs: ids, Job: f.Job, Date: f.Date, Account: f.Account, States: f.State}
}

type deliveriesList struct {
	deliveryFilter
	Limit uint32 `default:"100" help:"The most to list."`
	Format
}

func (c *deliveriesList) Run(ctx context.Context, a *app.App) error {
	if err := a.StartFor(ctx, c.Job); err != nil {
		return err
	}
	entries, err := delivery.Find(ctx, a.Pool, c.with(nil), int(c.Limit))
	if err != nil {
		return err
	}
	return show(c.Format, entries, func(s *screen) {
		s.row("ID", "JOB", "DATE", "KIND", "ACCOUNT", "RECIPIENT", "STATE", "TRIES", "LAST TRY")
		for _, d := range entries {
			s.row(d.ID, d.Job, d.Date, d.Kind, d.Account, d.Recipient, d.State, d.Tries, d.Class)
		}
		if len(entries) == int(c.Limit) {
			s.line("There may be more; raise --limit.")
		}
	})
}

type deliveriesShow struct {
	ID int64 `arg:"" help:"The delivery's id."`
	Format
}

func (c *deliveriesShow) Run(ctx context.Context, a *app.App) error {
	if err := a.Start(ctx); err != nil {
		return err
	}
	d, err := delivery.Tell(ctx, a.Pool, c.ID)
	if err != nil {
		return err
	}
	at := func(t *time.Time) string { return moment(t, schedule.Zone{}) }
	return show(c.Format, d, func(s *screen) {
		s.row("Delivery", fmt.Sprintf("%d, the %s of %s for %s", d.ID, d.Kind, d.Job, d.Date))
		s.row("Account", d.Account)
		s.row("Recipient", d.Recipient)
		s.row(
			"State",
			fmt.Sprintf(
				"%s, with %s spent and %d resent", d.State, report.Count(int64(d.Attempts), "attempt"), d.Resent,
			),
		)
		s.line("")
		for _, try := range d.History {
			s.row(at(&try.At), try.Class, try.Reply, try.Holder)
		}
		switch {
		case d.Claimed:
			s.row("now", "being sent", "")
		case d.State == delivery.Pending:
			s.row(at(&d.DueAt), "due", "")
		default:
			s.row(at(d.SettledAt), d.State, d.Receipt)
		}
		if d.Mail == nil {
			s.line("\nThe mail cannot be shown: %s.", d.NoMail)
		} else {
			s.mail(*d.Mail)
		}
	})
}

// selection is which deliveries a change means. It must say something, so that a bare command changes nothing.
type selection struct {
	IDs []int64 `arg:"" help:"The deliveries' ids." name:"id" optional:""`
	deliveryFilter
	Signed
}

func (c selection) change(
	ctx context.Context, a *app.App, did, hint string, apply func(delivery.Filter) (int, error),
) error {
	if len(c.IDs)+len(c.State) == 0 && c.Job+c.Account+string(c.Date) == "" {
		return failure.Usage.Errorf("name the deliveries by id, or with --job, --date, --account or --state")
	}
	if err := a.StartFor(ctx, c.Job); err != nil {
		return err
	}
	stop := showActivity(ctx, "Changing the reports")
	n, err := apply(c.with(c.IDs))
	stop()
	if err != nil {
		return err
	}
	fmt.Printf("%s %s.\n", report.Count(int64(n), "report"), did)
	missedSome := n < len(c.IDs) || n == 0 && slices.Contains(c.State, delivery.Sent)
	if !missedSome {
		return nil
	}
	return failure.Usage.Errorf("not all were %s: check the ids with `nightjar deliveries show`; %s", did, hint)
}

type deliveriesRetry struct {
	selection
	Resend bool `help:"Also take reports that were sent, whose recipients then get a second copy."`
}

func (c *deliveriesRetry) Run(ctx context.Context, a *app.App) error {
	err := c.change(ctx, a, "queued again",
		"a sent report needs --resend, and one that is pruned or being sent cannot be retried",
		func(f delivery.Filter) (int, error) { return a.Desk().RetryReports(ctx, f, c.Resend, c.signature()) })
	if err == nil && a.Broker == nil {
		fmt.Println("Without a broker, the next `clock` tick or launch of the job sends what is queued.")
	}
	return err
}

type deliveriesCancel struct{ selection }

func (c *deliveriesCancel) Run(ctx context.Context, a *app.App) error {
	return c.change(ctx, a, "cancelled", "a report that is sent or being sent cannot be cancelled",
		func(f delivery.Filter) (int, error) { return a.Desk().CancelReports(ctx, f, c.signature()) })
}
