package dashboard

import (
	"context"
	"fmt"
	"slices"

	"github.com/nightjar-run/nightjar/internal/operator"
	"github.com/nightjar-run/nightjar/internal/run"
)

func proposePause(_ context.Context, v *visit, desk operator.Desk) (proposal, error) {
	job := v.text("job")
	return proposal{
		What: "Pause " + job, Button: "Pause the job", Back: jobLink(job),
		Consequences: []string{
			"A run that is under way stops after its current page, and no further run starts until the job is resumed.",
			"Reports that are queued still go out.",
		},
		decide: func(ctx context.Context, by run.Signature, _ progress) (operator.Work, error) {
			return nil, desk.Pause(ctx, job, by)
		},
	}, desk.CheckJob(job)
}

func proposeResume(ctx context.Context, v *visit, desk operator.Desk) (proposal, error) {
	job := v.text("job")
	if err := desk.CheckJob(job); err != nil {
		return proposal{}, err
	}
	pause, err := run.In(desk.Pool).LastPause(ctx, job)
	says := []string{
		"The job goes on at the clock's next tick. If a run is due, it starts then.",
		"A run takes whatever the rule matches, even rows that were restored. A held run stays held.",
	}
	if pause.ID != 0 {
		who := fmt.Sprintf("It was last paused on %s, by %s.", moment(pause.At), pause.Signature)
		says = slices.Insert(says, 0, who)
	}
	seen := run.EntryID(v.shown("pause"))
	return proposal{
		What: "Resume " + job, Button: "Resume the job", Back: jobLink(job), Consequences: says,
		Shown: map[string]string{"pause": fmt.Sprint(pause.ID)},
		decide: func(ctx context.Context, by run.Signature, _ progress) (operator.Work, error) {
			return nil, desk.Resume(ctx, job, &seen, by)
		},
	}, err
}
