package delivery

import (
	"context"
	"maps"
	"slices"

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
		for _, id := range row.RunIds {
			p := byRun[id]
			p.add(row)
			byRun[id] = p
		}
	}
	// A shared mailing also names runs that were not asked for, whose other mailings were not read.
	asked := make(map[int64]Progress, len(runs))
	for _, id := range runs {
		if p, ok := byRun[id]; ok {
			asked[id] = p
		}
	}
	return asked, err
}

// TotalProgress returns the progress of all the runs' mailings together, counting once any that they share.
func TotalProgress(ctx context.Context, db postgres.DB, runs []int64) (total Progress, err error) {
	rows, err := queries(db).mailingProgress(ctx, runs)
	for _, row := range rows {
		total.add(row)
	}
	return total, err
}

func (p *Progress) add(row mailingProgressRow) {
	p.Mailings = append(p.Mailings, row.ID)
	p.Expected += row.Expected
	p.Pending += row.Pending
	p.Sent += row.Sent
}

// RunsOf returns the runs that the mailings belong to.
func RunsOf(ctx context.Context, db postgres.DB, mailings []uuid.UUID) ([]int64, error) {
	return queries(db).mailingRuns(ctx, mailings)
}

// RunsWithMailings returns those of the runs that a mailing belongs to.
func RunsWithMailings(ctx context.Context, db postgres.DB, runs []int64) ([]int64, error) {
	progress, err := ProgressOf(ctx, db, runs)
	return slices.Collect(maps.Keys(progress)), err
}

// Mailed reports whether the job has a mailing of this kind for the date.
func Mailed(ctx context.Context, db postgres.DB, job string, kind report.Kind, date schedule.Date) (bool, error) {
	return queries(db).mailingExists(ctx, mailingExistsParams{Job: job, Kind: kind, Date: date})
}
