package monitor

import (
	"context"
	"slices"

	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Day is all of a frequent job's runs on its last date. Its JSON form is a contract.
type Day struct {
	Date schedule.Date `json:"date"`
	// Runs leaves out the entries for skipped occurrences.
	Runs   int64      `json:"runs"`
	Counts run.Counts `json:"counts"`
	Result string     `json:"-"`

	// unlisted is the date's runs that are not in JobStatus.Runs, as one, and unlistedStates counts them.
	unlisted       run.Run
	unlistedStates []unlistedStatesRow
}

func (j *JobStatus) sumUpDay(ctx context.Context, q *querySet) (err error) {
	latest := j.LatestRuns()
	if !j.Frequent() || len(latest) == 0 {
		return nil
	}
	day := &Day{Date: latest[0].Date, unlisted: run.Run{Counts: run.Counts{}}}
	rest := unlistedCountsParams{Job: j.Name, Date: day.Date, Listed: run.IDs(j.latestStored())}
	counts, err := q.unlistedCounts(ctx, rest)
	if err != nil {
		return err
	}
	for _, row := range counts {
		day.unlisted.Counts[run.Counter(row.Counter)] = row.Total
	}
	day.unlistedStates, err = q.unlistedStates(ctx, unlistedStatesParams(rest))
	j.Day = day
	for state, runs := range j.latestStates() {
		if state != run.Skipped {
			day.Runs += runs
		}
	}
	day.Counts = j.latestCounts()
	day.Result = latest[0].kind.Summarize(run.Run{Counts: day.Counts, Wording: latest[0].stored.Wording}).Result
	return err
}

func (j *JobStatus) findUntold(ctx context.Context, q *querySet) error {
	if len(j.Runs) < 2 {
		return nil
	}
	latest := j.Runs[0]
	found, err := q.lastRunWithUntold(ctx, lastRunWithUntoldParams{Job: j.Job, Date: latest.Date, OtherThan: latest.ID})
	if len(found) > 0 {
		j.untoldBefore = &found[0]
	}
	return err
}

// LatestRuns returns the job's listed runs on its last date, without those that have been replaced.
func (j JobStatus) LatestRuns() []RunStatus {
	return slices.DeleteFunc(slices.Clone(j.Runs), func(r RunStatus) bool {
		return r.Date != j.Runs[0].Date || r.Replaced
	})
}

func (j JobStatus) latestStored() (runs []run.Run) {
	for _, r := range j.LatestRuns() {
		runs = append(runs, r.stored)
	}
	if j.Day != nil {
		runs = append(runs, j.Day.unlisted)
	}
	return runs
}

func (j JobStatus) latestStates() map[run.State]int64 {
	states := map[run.State]int64{}
	for _, r := range j.LatestRuns() {
		states[r.State]++
	}
	if j.Day != nil {
		for _, row := range j.Day.unlistedStates {
			states[row.State] += row.Runs
		}
	}
	return states
}

// latestCounts returns what the runs of the job's last date have done together.
func (j JobStatus) latestCounts() run.Counts {
	if !j.Kind.PerAccount {
		return run.Total(j.latestStored())
	}
	counts := run.Counts{}
	for _, r := range j.LatestRuns() {
		counts.Add(r.Counts)
	}
	return counts
}

// Figures gives the headline of the job's last date.
func (j JobStatus) Figures() []run.Figure {
	if len(j.Runs) == 0 {
		return nil
	}
	return j.Runs[0].kind.SummarizeDate(j.latestStored())
}

// Occurrences groups the job's runs by occurrence, newest first. It leaves out a finished run that has been run again,
// since the further run says how that occurrence stands.
func (j JobStatus) Occurrences() (groups [][]RunStatus) {
	for i, r := range j.Runs {
		if i == 0 || r.Date != j.Runs[i-1].Date || j.Frequent() && !r.ScheduledAt.Equal(j.Runs[i-1].ScheduledAt) {
			groups = append(groups, []RunStatus{r})
			continue
		}
		ranAgain := r.Replaced || !r.Traits.PerAccount && r.Revision < j.Runs[i-1].Revision
		if !ranAgain || r.FinishedAt == nil {
			groups[len(groups)-1] = append(groups[len(groups)-1], r)
		}
	}
	return groups
}

// LatestMail returns the runs whose reports are the job's latest. A frequent job's are from its last whole day.
func (j JobStatus) LatestMail() []RunStatus {
	at := slices.IndexFunc(j.Runs, func(r RunStatus) bool { return r.Reports.Expected > 0 })
	if j.Frequent() && at >= 0 {
		return slices.DeleteFunc(slices.Clone(j.Runs), func(r RunStatus) bool { return r.Date != j.Runs[at].Date })
	}
	return j.LatestRuns()
}
