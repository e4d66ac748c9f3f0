package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"strings"

	"github.com/nightjar-run/nightjar/internal/app"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// shownDifferences is how many are printed as text. The exports have all.
const shownDifferences = 1000

// Differences is `nightjar differences`.
type Differences struct {
	List    differencesList    `cmd:"" default:"withargs" help:"List the unresolved differences."`
	Resolve differencesResolve `cmd:"" help:"Close differences, with who and why."`
}

type differencesList struct {
	Job     string        `help:"Only this job's."`
	Account string        `help:"Only this provider account's."`
	Date    schedule.Date `help:"Only this date's." placeholder:"YYYY-MM-DD" xor:"from,to"`
	From    schedule.Date `help:"Only from this date on." placeholder:"YYYY-MM-DD" xor:"from"`
	To      schedule.Date `help:"Only up to this date." placeholder:"YYYY-MM-DD" xor:"to"`

	Type reconcile.Type `help:"Only missing_internal, missing_provider, duplicate, amount or currency."`

	Status reconcile.Status `default:"open" enum:"open,waiting,resolved" help:"open, waiting (in grace) or resolved."`
	CSV    bool             `help:"Print CSV that is safe to open in a spreadsheet." xor:"format"`
	JSON   bool             `help:"Print JSON." xor:"format"`
}

func (c *differencesList) Run(ctx context.Context, a *app.App) (err error) {
	filter := reconcile.Filter{
		Status: c.Status, Job: c.Job, Account: c.Account, Type: c.Type,
		From: cmp.Or(c.Date, c.From), To: cmp.Or(c.Date, c.To),
	}
	if filter.To != "" && filter.From > filter.To {
		return failure.InArgument("--from", "must not be after --to")
	}
	if err := a.StartFor(ctx, c.Job); err != nil {
		return err
	}
	all := reconcile.Differences(ctx, a.Pool, filter)
	if c.CSV || c.JSON {
		stop := showExport(ctx)
		defer stop()
	}
	if c.CSV {
		return reconcile.WriteCSV(os.Stdout, all)
	} else if c.JSON {
		return streamJSON(all)
	}
	shown, err := reconcile.List(ctx, a.Pool, filter, postgres.Part{Most: shownDifferences})
	if err != nil {
		return err
	}
	tallies, err := reconcile.Tally(ctx, a.Pool, filter)
	if err != nil {
		return err
	}
	return show(Format{}, shown, func(s *screen) {
		if len(shown) == 0 {
			s.line("No %s differences.", c.Status)
		} else {
			s.row("ID", "TYPE", "ACCOUNT", "DATE", "KIND", "REFERENCE", "PROVIDER", "INTERNAL", "")
		}
		for _, d := range shown {
			s.row(d.ID, d.Type, d.Account, d.Date, d.Kind, d.Reference, d.Provider(), d.Internal(),
				strings.TrimPrefix(d.ResolvedBy+": "+d.Resolution, ": "))
		}
		if len(shown) == shownDifferences {
			s.line(
				"These are the oldest %d of %d; --csv and --json print all.", len(shown),
				tallies.Of(c.Status, "").Count,
			)
		}
		if waiting := tallies.Of(reconcile.Waiting, ""); waiting.Count > 0 && c.Status == reconcile.Open {
			s.line("%s; --status waiting lists them.", waiting.AsWaiting())
		}
	})
}

// streamJSON prints an array without holding it.
func streamJSON(all iter.Seq2[reconcile.Difference, error]) error {
	out := bufio.NewWriter(os.Stdout)
	separator := ""
	fmt.Fprint(out, "[")
	for d, err := range all {
		if err != nil {
			return err
		}
		encoded, err := json.Marshal(d)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s%s", separator, encoded)
		separator = ",\n"
	}
	fmt.Fprintln(out, "]")
	return out.Flush()
}

type differencesResolve struct {
	IDs []int64 `arg:"" help:"The differences' ids." name:"id"`
	By  string  `help:"Who resolves them." placeholder:"NAME" required:""`
	Why string  `help:"Why they need no more attention." placeholder:"TEXT" required:""`
}

func (c *differencesResolve) Run(ctx context.Context, a *app.App) error {
	if strings.TrimSpace(c.By) == "" || strings.TrimSpace(c.Why) == "" {
		return failure.Usage.Errorf("--by and --why must not be blank")
	}
	if err := a.Start(ctx); err != nil {
		return err
	}
	if err := reconcile.Resolve(ctx, a.Pool, c.IDs, nil, run.Signature{By: c.By, Why: c.Why}); err != nil {
		return err
	}
	fmt.Printf("%s resolved.\n", report.Count(int64(len(c.IDs)), "difference"))
	return nil
}
