package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/operator"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
)

// picked is the reports that an action is about.
type picked struct {
	delivery.Filter
	// which words them, and back is their page.
	which, back string
	// state is that of the one report, or of the first in a list's filter.
	state delivery.State
	shown map[string]string
}

// pickReports reads the one report or the list that an action is about. It refuses reports in the given states. Once
// the action is confirmed, it leaves out any report that has been settled or retried since it was shown.
func pickReports(ctx context.Context, v *visit, db postgres.DB, refused ...delivery.State) (picked, error) {
	pick := pickOne
	if v.FormValue("id") == "" {
		pick = pickList
	}
	p, err := pick(ctx, v, db, refused)
	if err != nil {
		return p, err
	}
	if v.Method == http.MethodPost {
		p.AsOf = new(time.UnixMicro(v.shown("at")))
	}
	p.shown["at"] = fmt.Sprint(v.Now.UnixMicro())
	return p, nil
}

func pickOne(ctx context.Context, v *visit, db postgres.DB, refused []delivery.State) (picked, error) {
	id, err := parseID(v.FormValue("id"), "report")
	if err != nil {
		return picked{}, err
	}
	story, err := delivery.Tell(ctx, db, id)
	if err == nil && slices.Contains(refused, story.State) {
		err = failure.Usage.Errorf("report %d has already been %s", id, story.State)
	}
	return picked{
		Filter: delivery.Filter{IDs: []int64{id}, Job: story.Job},
		which:  fmt.Sprintf("report %d to %s", id, story.Recipient), back: reportLink(id),
		state: story.State, shown: map[string]string{},
	}, err
}

func pickList(ctx context.Context, v *visit, db postgres.DB, refused []delivery.State) (p picked, err error) {
	var state string
	p.Filter, state, err = reportFilter(v)
	if err != nil {
		return p, err
	}
	_, total, err := delivery.List(ctx, db, p.Filter, postgres.Part{})
	if err != nil {
		return p, err
	}
	if total == 0 || slices.Contains(refused, p.States[0]) {
		return p, failure.Usage.Errorf("there are no such reports to settle")
	}
	p.state = p.States[0]
	p.shown = map[string]string{"reports": fmt.Sprint(total)}
	p.which = report.Count(total, state+" report")
	if p.Job != "" {
		p.which += " of " + p.Job
	}
	if p.Date != "" {
		p.which += " from " + string(p.Date)
	}
	p.back = link("/reports", "state", state, "job", p.Job, "date", string(p.Date))
	if v.Method == http.MethodPost {
		err = p.keepToShown(v, total)
		return p, err
	}
	newest, err := delivery.Find(ctx, db, delivery.Filter{}, 1)
	if len(newest) > 0 {
		p.shown["newest"] = fmt.Sprint(newest[0].ID)
	}
	return p, err
}

// keepToShown lets a list have shrunk since its confirmation was shown, as a pending one does all the time. It leaves
// out any report that was written since.
func (p *picked) keepToShown(v *visit, total int64) error {
	if total > v.shown("reports") {
		return failure.Usage.Errorf("there are now %s, more than were shown, so nothing was changed", p.which)
	}
	newest, err := parseID(v.PostFormValue("newest"), "report")
	p.Before = newest + 1
	return err
}

// tellCount shows how many reports an action has changed, and fails if that is none.
func tellCount(show progress, changed int, did string, err error) error {
	show(func(a *activity) { a.Outcome = report.Count(int64(changed), "report") + " " + did })
	if err == nil && changed == 0 {
		return failure.Usage.Errorf("no report was %s: each is being sent or has changed since it was shown", did)
	}
	return err
}

func proposeRetry(ctx context.Context, v *visit, desk operator.Desk) (proposal, error) {
	p, err := pickReports(ctx, v, desk.Pool, delivery.Sent)
	send := func(ctx context.Context) error {
		if err := desk.SendReports(ctx, p.Job); !failure.Is(err, failure.Wait) {
			return err
		}
		return nil // The reports that still wait may well be others, and each one's page says how it stands.
	}
	retry := proposal{
		What: "Retry " + p.which, Button: "Retry", Back: p.back, Shown: p.shown,
		Consequences: []string{
			"The same mail is queued again for the same address, with fresh attempts. The cleanup is not repeated.",
			"If a report is uncertain, it may have arrived already, and its recipient then gets a second copy.",
		},
		decide: func(ctx context.Context, by run.Signature, show progress) (operator.Work, error) {
			queued, err := desk.RetryReports(ctx, p.Filter, false, by)
			return send, tellCount(show, queued, "queued again", err)
		},
	}
	if p.state == delivery.Pending {
		retry.What = "Send " + p.which + " now"
		retry.Button = "Send now"
		retry.Consequences = []string{"The mail goes at once. It no longer waits for send_at or for its next try."}
	}
	return retry, err
}

func proposeGivingUp(ctx context.Context, v *visit, desk operator.Desk) (proposal, error) {
	p, err := pickReports(ctx, v, desk.Pool, delivery.Sent, delivery.Cancelled)
	return proposal{
		What: "Cancel " + p.which, Button: "Give up on sending", Back: p.back, Shown: p.shown,
		Consequences: []string{
			"Nothing more is sent, so the recipient is not told. A report that is being sent just now is left alone.",
			"If a report warns of a removal, the rows still go when the warning is old enough.",
		},
		decide: func(ctx context.Context, by run.Signature, show progress) (operator.Work, error) {
			cancelled, err := desk.CancelReports(ctx, p.Filter, by)
			return nil, tellCount(show, cancelled, "cancelled", err)
		},
	}, err
}
