package dashboard

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/nightjar-run/nightjar/internal/cleanup/undo"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/operator"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
)

func (s *Dashboard) proposeApproval(ctx context.Context, v *visit, desk operator.Desk) (p proposal, err error) {
	r, err := run.In(desk.Pool).Find(ctx, v.text("run"))
	if err != nil {
		return p, err
	}
	if r.State != run.Held {
		return p, failure.Usage.Errorf("%s is not held; it is %s", r.Key, r.State)
	}
	p = proposal{What: "Approve " + r.Key, Button: "Approve and run", Back: runLink(r.Key)}
	if v.Method == http.MethodPost { // The form has what was on the screen.
		seen := run.Seen{Plan: run.PlanID(v.PostFormValue("plan")), Rows: v.shown("rows")}
		p.decide = func(ctx context.Context, by run.Signature, _ progress) (operator.Work, error) {
			return desk.Approve(ctx, r.Key, &seen, by)
		}
		return p, nil
	}
	p.Plan, err = s.readHeldPlan(ctx, v, desk, r)
	if err != nil {
		return p, err
	}
	p.Consequences = approvalConsequences(p.Plan)
	state, err := run.In(desk.Pool).Job(ctx, r.Job)
	if state.Paused {
		p.Consequences = append(p.Consequences, r.Job+" is paused, so the run goes on only when the job is resumed.")
	}
	return p, err
}

func approvalConsequences(plan *heldPlan) []string {
	preview := plan.Preview
	if preview == nil {
		return []string{"The run goes on under the rule below, and its failed pages are tried again."}
	}
	says := []string{
		fmt.Sprintf("%s in %s will be %s.", report.Count(preview.Candidates, "row"), preview.Table, preview.Verb),
	}
	if preview.Backlog > 0 {
		says = append(says, fmt.Sprintf("This also approves %s beyond max_rows, which later runs take without asking.",
			report.Count(preview.Backlog, "further row")))
	}
	if preview.Expiring > 0 {
		says = append(says, report.Count(preview.Expiring, "row")+" will be announced to their owners.")
	}
	says = append(says, fmt.Sprintf(
		"The run counts again first. If it finds more than %d and is still over max_percent, it is held again.",
		preview.Judged))
	if keptFor := plan.Rule["undo"]; keptFor != "" {
		return append(says, "The rows can be restored for "+keptFor+".")
	}
	return append(says, "This job keeps no copies, so this cannot be undone.")
}

func (s *Dashboard) proposeCancel(ctx context.Context, v *visit, desk operator.Desk) (proposal, error) {
	r, err := v.monitor.Run(ctx, v.text("run"))
	if err == nil && !r.Stored().Unfinalized() {
		err = failure.Usage.Errorf("%s has already ended", r.Key)
	}
	return proposal{
		What: "Cancel " + r.Key, Button: "Cancel the run", Back: runLink(r.Key),
		Consequences: []string{
			"The run ends where it is. What it has done so far stays done and is reported: " + r.Result() + ".",
			"The job's later runs go ahead as scheduled. To stop those too, pause the job.",
		},
		decide: func(ctx context.Context, by run.Signature, _ progress) (operator.Work, error) {
			return desk.Cancel(ctx, r.Key, by)
		},
	}, err
}

func (s *Dashboard) proposeRestore(ctx context.Context, v *visit, desk operator.Desk) (p proposal, err error) {
	r, err := run.In(desk.Pool).Find(ctx, v.text("run"))
	if err != nil {
		return p, err
	}
	request := undo.Request{Runs: []run.Run{r}}
	p = proposal{What: "Restore " + r.Key, Button: "Restore", Back: runLink(r.Key)}
	if v.Form.Has("account") { // An empty one must not widen into all.
		request.Account = new(v.text("account"))
		p.What = fmt.Sprintf("Restore account %s from %s", *request.Account, r.Key)
	}
	restore, err := desk.PlanRestore(ctx, request)
	if err != nil {
		return p, err
	}
	expected := restore.Expected.Rows()
	if expected == 0 {
		return p, failure.Usage.Errorf("nothing of %s is left to restore", r.Key)
	}
	p.Restores = &restore.Expected
	p.Consequences = []string{
		report.Count(expected, "row") + " will be put back. Any that cannot return is left as it is now, and listed.",
		"First this pauses " + strings.Join(restore.Pauses, " and ") + ", whose next run could take the rows again. " +
			"Mend the rule or the data before you resume.",
	}
	p.decide = func(_ context.Context, by run.Signature, show progress) (operator.Work, error) {
		return func(ctx context.Context) error { return restoreInTurn(ctx, restore, by, show) }, nil
	}
	return p, nil
}

// restoreInTurn waits for any other restore to end, since nobody is there to repeat this one.
func restoreInTurn(ctx context.Context, restore *operator.Restore, by run.Signature, show progress) error {
	tell := func(rows int64) {
		show(func(a *activity) {
			a.Outcome = fmt.Sprintf("%d of %s put back", rows, report.Count(restore.Expected.Rows(), "row"))
		})
	}
	result, err := restore.Do(ctx, by, tell)
	for errors.Is(err, undo.ErrAnotherRestore) {
		show(func(a *activity) { a.Outcome = "waiting for another restore to end" })
		result, err = restore.Do(ctx, by, tell)
	}
	if err == nil && result.Rows() == 0 {
		show(func(a *activity) { a.Outcome = "nothing was left to restore" })
		return nil
	}
	show(func(a *activity) { a.Restored = &result })
	if failure.Is(err, failure.Wait) { // No later launch goes on with a restore.
		return failure.Hold.Wrap(err)
	}
	return err
}
