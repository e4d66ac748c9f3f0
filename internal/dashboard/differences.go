package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/monitor"
	"github.com/nightjar-run/nightjar/internal/operator"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
)

var statuses = []reconcile.Status{reconcile.Open, reconcile.Waiting, reconcile.Resolved}

func differenceFilter(v *visit) (f reconcile.Filter, err error) {
	f = reconcile.Filter{
		Status: cmp.Or(reconcile.Status(v.text("status")), reconcile.Open), Job: v.text("job"),
		Account: v.text("account"),
	}
	if !slices.Contains(statuses, f.Status) {
		return f, failure.Usage.Errorf("differences are open, waiting or resolved")
	}
	if text := v.text("type"); text != "" {
		err = failure.Usage.Wrap(f.Type.UnmarshalText([]byte(text)))
	}
	var fromErr, toErr error
	f.From, fromErr = v.date("from")
	f.To, toErr = v.date("to")
	if f.To != "" && f.From > f.To {
		return f, failure.Usage.Errorf("the first date must not be after the last")
	}
	return f, cmp.Or(err, fromErr, toErr)
}

func differencesLink(path string, f reconcile.Filter) string {
	return link(path, "status", string(f.Status), "job", f.Job, "account", f.Account, "type", string(f.Type),
		"from", string(f.From), "to", string(f.To))
}

type differencesData struct {
	reconcile.Filter
	Tabs         []tab
	Jobs         []string
	Types        []reconcile.Type
	Sum, Waiting reconcile.Sum
	Differences  paged[reconcile.Difference]
	CSV          string
}

func (s *Dashboard) differencesPage(ctx context.Context, v *visit) (d differencesData, err error) {
	v.Title = "Differences"
	d.Filter, d.Jobs, err = v.knownFilter(ctx)
	if err != nil {
		return d, err
	}
	tallies, err := reconcile.Tally(ctx, s.Pool, d.Filter)
	if err != nil {
		return d, err
	}
	for _, status := range statuses {
		f := d.Filter
		f.Status = status
		name := fmt.Sprintf("%s (%d)", status, tallies.Of(status, "").Count)
		d.Tabs = append(d.Tabs, tab{name, differencesLink("/differences", f), status == d.Status})
	}
	d.Types = reconcile.Types
	d.Sum = tallies.Of(d.Status, "")
	d.Waiting = tallies.Of(reconcile.Waiting, "")
	d.CSV = differencesLink("/differences.csv", d.Filter)
	d.Differences, err = s.listDifferences(ctx, v, d.Filter, d.Sum.Count)
	return d, err
}

// knownFilter reads a filter whose job and account must exist. It also returns the jobs to choose from.
func (v *visit) knownFilter(ctx context.Context) (f reconcile.Filter, jobs []string, err error) {
	f, err = differenceFilter(v)
	if err != nil {
		return f, nil, err
	}
	jobs, err = v.jobsBeside(ctx, f.Job)
	if err != nil {
		return f, nil, err
	}
	return f, jobs, v.checkAccount(ctx, f)
}

// checkAccount refuses an account that has had no run, since an empty list would read as good news.
func (v *visit) checkAccount(ctx context.Context, f reconcile.Filter) error {
	if f.Account == "" {
		return nil
	}
	_, runs, err := v.monitor.Runs(ctx, monitor.RunFilter{Job: f.Job, Account: f.Account}, postgres.Part{})
	if err == nil && runs == 0 {
		return failure.NotFound.Errorf("no account %q has been reconciled. Upper and lower case count", f.Account)
	}
	return err
}

func (s *Dashboard) listDifferences(
	ctx context.Context, v *visit, f reconcile.Filter, total int64,
) (paged[reconcile.Difference], error) {
	return readPage(v, "page", func(part postgres.Part) ([]reconcile.Difference, int64, error) {
		if int64(part.Skip) >= total {
			return nil, total, nil
		}
		list, err := reconcile.List(ctx, s.Pool, f, part)
		return list, total, err
	})
}

func (s *Dashboard) differencesCSV(w http.ResponseWriter, v *visit) error {
	ctx, cancel := context.WithTimeout(v.Context(), patience)
	defer cancel()
	f, _, err := v.knownFilter(ctx)
	if err != nil {
		return err
	}
	// Once the file has begun, no error page can take its place. So its first line is read beforehand.
	if _, err := reconcile.List(ctx, s.Pool, f, postgres.Part{Most: 1}); err != nil {
		return err
	}
	asCSV(w, "differences-"+string(f.Status))
	if reconcile.WriteCSV(w, reconcile.Differences(v.Context(), s.Pool, f)) != nil {
		panic(http.ErrAbortHandler) // The browser must not take half a file for a whole one.
	}
	return nil
}

func findDifference(ctx context.Context, pool *postgres.Pool, text string) (reconcile.Difference, error) {
	id, err := parseID(text, "difference")
	if err != nil {
		return reconcile.Difference{}, err
	}
	found, err := reconcile.List(ctx, pool, reconcile.Filter{ID: id}, postgres.Part{Most: 1})
	if err != nil || len(found) == 0 {
		return reconcile.Difference{}, cmp.Or(err, failure.NotFound.Errorf(
			"difference %d is not stored. A difference goes when its records have matched or changed, "+
				"and a resolved one is pruned at the end of retention.evidence", id))
	}
	return found[0], nil
}

type differenceData struct {
	reconcile.Difference
	Records []reconcile.Record
	// Nearby has all the records with its reference from around its date, whether they are matched or not.
	Nearby reconcile.Found
}

// nearbyDays is how many days after a difference the search for its reference begins.
const nearbyDays = 3

func (s *Dashboard) differencePage(ctx context.Context, v *visit) (d differenceData, err error) {
	pool := s.Pool
	d.Difference, err = findDifference(ctx, pool, v.PathValue("id"))
	if err != nil {
		return d, err
	}
	v.Title = fmt.Sprint("Difference ", d.ID)
	d.Records, err = reconcile.RecordsOf(ctx, pool, d.Difference)
	if err != nil {
		return d, err
	}
	around := reconcile.Filter{Job: d.Job, Account: d.Account, Reference: d.Reference, To: d.Date.Add(nearbyDays)}
	d.Nearby, err = reconcile.FindRecords(ctx, pool, around, 0)
	return d, err
}

func proposeResolution(ctx context.Context, v *visit, desk operator.Desk) (p proposal, err error) {
	texts := slices.Compact(slices.Sorted(slices.Values(v.URL.Query()["id"])))
	if len(texts) == 0 || len(texts) > listed {
		return p, failure.Usage.Errorf("tick from 1 to %d differences to resolve", listed)
	}
	var ids []int64
	for _, text := range texts {
		d, err := findDifference(ctx, desk.Pool, text)
		if err != nil {
			return p, err
		}
		if d.Status == reconcile.Resolved {
			return p, failure.Usage.Errorf("difference %d has already been resolved, by %s", d.ID, d.ResolvedBy)
		}
		ids = append(ids, d.ID)
		p.Differences = append(p.Differences, d)
	}
	p.What = "Resolve " + report.Count(int64(len(ids)), "difference")
	p.Button = "Resolve"
	p.NeedsWhy = true
	p.Back = link("/differences", "job", p.Differences[0].Job)
	p.Consequences = []string{
		"Their records leave matching, and your name and reason go into the evidence. No payment is changed.",
		"This cannot be taken back. If one of the records changes later, it comes up as a new difference.",
	}
	if slices.ContainsFunc(p.Differences, func(d reconcile.Difference) bool { return d.Status == reconcile.Waiting }) {
		p.Consequences = append(p.Consequences,
			"A waiting payment can then no longer be matched. If its partner arrives, that is a new difference.")
	}
	p.Shown = map[string]string{"seen": string(reconcile.SeenOf(p.Differences))}
	seen := reconcile.Seen(v.PostFormValue("seen"))
	p.decide = func(ctx context.Context, by run.Signature, _ progress) (operator.Work, error) {
		return nil, reconcile.Resolve(ctx, desk.Pool, ids, &seen, by)
	}
	return p, nil
}
