package delivery

import (
	"context"

	"github.com/google/uuid"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Progress is how far a run's mailings have got.
type Progress struct {
	Mailings                []uuid.UUID
	Expected, Pending, Sent int64
}

// ProgressOf returns the progress of each of the runs that has a mailing.
func ProgressOf(ctx context.Context, db postgres.DB, runs []int64) (map[int64]Progress, error) {
	rows, err := queries(db).mailingProgress(ctx, runs)
	byRun := map[int64]Progress{}
	for _, row := range rows {
		p := byRun[row.RunID]
		p.Mailings = append(p.Mailings, row.ID)
		p.Expected += row.Expected
		p.Pending += row.Pending
		p.Sent += row.Sent
		byRun[row.RunID] = p
	}
	return byRun, err
}

// RunsOf returns the runs that the mailings belong to.
func RunsOf(ctx context.Context, db postgres.DB, mailings []uuid.UUID) ([]int64, error) {
	return queries(db).mailingRuns(ctx, mailings)
}

// MailedDates returns those of the dates for which the job has a mailing of this kind.
func MailedDates(
	ctx context.Context, db postgres.DB, job string, kind report.Kind, dates []schedule.Date,
) ([]schedule.Date, error) {
	return queries(db).mailingDates(ctx, mailingDatesParams{Job: job, Kind: kind, Dates: dates})
}
