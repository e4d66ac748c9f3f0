package reconcile

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
	"github.com/nightjar-run/nightjar/internal/run"
)

// ExternalJobs picks, by name, the jobs whose pages are read by outside workers.
func ExternalJobs(jobs []run.Job) map[string]*Job {
	external := map[string]*Job{}
	for _, job := range jobs {
		if j, ok := job.(*Job); ok && j.provider.Traits().External {
			external[j.spec.Name] = j
		}
	}
	return external
}

// Submit completes an external page, and adds the next one or, after the last, the reading of the internal side.
func (j *Job) Submit(ctx context.Context, task *run.Task, s *provider.Submission) error {
	if s.Records != nil && !s.Counted() && j.Internal.Empty() {
		return failure.InArgument("records", "the job has no `internal` query to compare them with; give counts")
	}
	page, err := s.Read(task, j.Amounts)
	if err != nil {
		return err
	}
	if s.Counted() {
		return task.Commit(ctx, j.spec.ScanLimits(), func(tx pgx.Tx) (run.Result, error) {
			if err := task.Add(ctx, tx, page.Next...); err != nil {
				return run.Result{}, err
			}
			return storeCounts(ctx, tx, task, s)
		})
	}
	if s.NextCursor == "" {
		page.Next = append(page.Next, ledgerPages()...)
	}
	return j.storePage(ctx, task, page)
}

// storeCounts lists what a worker found missing as one difference per page and type, so that it alerts and can be
// resolved like any other.
func storeCounts(ctx context.Context, tx pgx.Tx, task *run.Task, s *provider.Submission) (run.Result, error) {
	given := map[run.Counter]*uint32{
		run.Matched: s.Matched, "missing_internal": s.MissingInternal, "missing_provider": s.MissingProvider,
	}
	counts := run.Counts{}
	for counter, n := range given {
		if n == nil || *n == 0 {
			continue
		}
		counts[counter] = int64(*n)
		if counter == run.Matched {
			continue
		}
		err := queries(tx).countedInsert(ctx, countedInsertParams{
			RunID: task.Run.ID, Job: task.Run.Job, Account: task.Run.Account,
			Date: task.Run.Date, OccurredAt: task.Run.WindowStart,
			Type: string(counter), Reference: fmt.Sprintf("%d counted by the worker on page %d", *n, task.ID),
		})
		if err != nil {
			return run.Result{}, err
		}
	}
	return run.Result{Counts: counts}, nil
}
