package dashboard

import (
	"context"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/cleanup/undo"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/httpserver"
	"github.com/nightjar-run/nightjar/internal/operator"
	"github.com/nightjar-run/nightjar/internal/reconcile"
	"github.com/nightjar-run/nightjar/internal/run"
)

// proposal is an action that has been asked for. The confirmation shows it, and posting that form carries it out.
type proposal struct {
	// What names the action, as in "Pause previews", and Button confirms it.
	What, Button string
	// Consequences are sentences that say what will happen.
	Consequences []string
	// Back is the page of the action's subject.
	Back     string
	NeedsWhy bool
	// Shown is hidden in the form, so that the decision can be held to what was on the screen.
	Shown map[string]string

	// At most one of these is set, to show what the action is about.
	Plan        *heldPlan
	Restores    *undo.Result
	Differences []reconcile.Difference

	// decide records the decision, and returns any work that follows from it.
	decide func(context.Context, run.Signature, progress) (operator.Work, error)
}

func (s *Dashboard) propose(ctx context.Context, v *visit) (proposal, error) {
	action := v.PathValue("action")
	propose := map[string]func(context.Context, *visit, operator.Desk) (proposal, error){
		"approve":        s.proposeApproval,
		"cancel":         s.proposeCancel,
		"restore":        s.proposeRestore,
		"pause":          proposePause,
		"resume":         proposeResume,
		"retry-reports":  proposeRetry,
		"cancel-reports": proposeGivingUp,
		"resolve":        proposeResolution,
	}[action]
	if propose == nil {
		return proposal{}, failure.NotFound.Errorf("there is no such action")
	}
	desk, err := s.Desk()
	// Only these two depend on the jobs' present rules. A mistake in the file must not keep anyone from stopping a job.
	if err != nil && (action == "approve" || action == "restore") {
		return proposal{}, err
	}
	return propose(ctx, v, desk)
}

type confirmData struct {
	proposal
	// Target is where the form goes. AsksForToken says that the visitor has shown no admin token so far.
	Target       string
	AsksForToken bool
}

func (s *Dashboard) confirmPage(ctx context.Context, v *visit) (d confirmData, err error) {
	d.proposal, err = s.propose(ctx, v)
	d.Target = v.URL.RequestURI()
	d.AsksForToken = !s.Keys.MayAct(v.Request)
	v.Title = d.What
	// What is confirmed must stay as it was read.
	if d.Plan == nil || !d.Plan.Pending {
		v.Refresh = never
	}
	return d, err
}

// decisionWait is how long a request waits to see whether its decision is refused.
const decisionWait = 2 * time.Second

// act carries out a confirmed action.
func (s *Dashboard) act(w http.ResponseWriter, v *visit) error {
	if !s.Keys.MayAct(v.Request) {
		v.Title = "That needs the admin token"
		v.Refresh = never
		return render(w, http.StatusForbidden, "problem", view[string]{
			v.frame, "nothing was changed. Go back, and give the value of `" + httpserver.AdminTokenSetting + "`",
		})
	}
	d, err := s.propose(v.Context(), v)
	if err != nil {
		return err
	}
	by, err := run.Sign(v.PostFormValue("by"), v.PostFormValue("why"))
	switch {
	case err != nil:
		return err
	case by.By == "":
		return failure.Usage.Errorf("your name is needed for the record, so nothing was changed")
	case by.Why == "" && d.NeedsWhy:
		return failure.Usage.Errorf("a reason is needed for the record, so nothing was changed")
	}
	select {
	case err := <-s.carryOut(d, by):
		if err != nil {
			return err
		}
	case <-time.After(decisionWait):
	}
	http.Redirect(w, v.Request, d.Back, http.StatusSeeOther)
	return nil
}

// carryOut decides and works in the background. The channel tells how the deciding went.
func (s *Dashboard) carryOut(p proposal, by run.Signature) <-chan error {
	decided := make(chan error, 1)
	show := s.work.add(activity{What: p.What, By: by.By, Link: p.Back})
	end := func(err error) {
		show(func(a *activity) {
			a.EndedAt = time.Now()
			if err != nil {
				a.Problem = err.Error()
				a.Waits = failure.Is(err, failure.Wait)
			}
		})
		if failure.Is(err, failure.Unexpected, failure.Outage, failure.Setting) {
			s.Log.Warn("action_failed", zap.Error(err))
		}
	}
	s.work.start(func(ctx context.Context) {
		work, err := p.decide(ctx, by, show)
		if err != nil || work == nil {
			end(err)
			decided <- err
			return
		}
		decided <- nil
		end(work(ctx))
	})
	return decided
}
