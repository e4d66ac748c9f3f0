package dashboard

import (
	"cmp"
	"context"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/nightjar-run/nightjar/internal/cleanup"
	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/monitor"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile"
)

type searchData struct {
	Text    string
	Reports paged[delivery.Entry]
	Untold  paged[cleanup.Untold]
	// Runs are those of a provider's account.
	Runs        paged[monitor.RunStatus]
	Differences paged[reconcile.Difference]
	Records     reconcile.Found
	// FurtherBack is a link to the next stretch of records.
	FurtherBack string
	KeptFor     string
}

// IsEmpty reports whether nothing was found.
func (d searchData) IsEmpty() bool {
	return d.Reports.Total+d.Untold.Total+d.Runs.Total+d.Differences.Total == 0 && len(d.Records.Records) == 0
}

// searchPage takes its text for an account, an address and a payment reference, all at once.
func (s *Dashboard) searchPage(ctx context.Context, v *visit) (d searchData, err error) {
	v.Title, v.Refresh = "Search", never
	d.Text = cmp.Or(v.text("q"), v.text("account"))
	d.KeptFor = s.reportsKeptFor()
	if d.Text == "" {
		return d, nil
	}
	var searches errgroup.Group
	searches.Go(func() error { return s.searchAccounts(ctx, v, &d) })
	searches.Go(func() error { return s.searchPayments(ctx, v, &d) })
	err = searches.Wait()
	return d, err
}

func (s *Dashboard) searchAccounts(ctx context.Context, v *visit, d *searchData) (err error) {
	pool := s.Pool
	d.Reports, err = readPage(v, "reports", func(part postgres.Part) ([]delivery.Entry, int64, error) {
		address, _ := mail.ParseAddress(d.Text) // It may be pasted with a name, or be no address.
		return delivery.Search(ctx, pool, d.Text, address.Email, part)
	})
	if err != nil {
		return err
	}
	d.Untold, err = readPage(v, "untold", func(part postgres.Part) ([]cleanup.Untold, int64, error) {
		return cleanup.FindUntold(ctx, pool, cleanup.UntoldFilter{Account: d.Text}, part)
	})
	if err != nil {
		return err
	}
	d.Runs, err = v.listRuns(ctx, "runs", monitor.RunFilter{Account: d.Text})
	if err != nil {
		return err
	}
	wanted := reconcile.Filter{Reference: d.Text}
	if d.Runs.Total > 0 {
		wanted = reconcile.Filter{Account: d.Text}
	}
	tallies, err := reconcile.Tally(ctx, pool, wanted)
	if err != nil {
		return err
	}
	d.Differences, err = s.listDifferences(ctx, v, wanted, tallies.Of("", "").Count)
	return err
}

func (s *Dashboard) searchPayments(ctx context.Context, v *visit, d *searchData) (err error) {
	stretch, _ := strconv.ParseUint(v.FormValue("stretch"), 10, 16) // Anything else is the first.
	d.Records, err = reconcile.FindRecords(ctx, s.Pool, reconcile.Filter{Reference: d.Text}, int(stretch))
	d.FurtherBack = v.with("stretch", strconv.Itoa(int(stretch)+1))
	return err
}
