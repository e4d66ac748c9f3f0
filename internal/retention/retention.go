// Package retention keeps Nightjar's tables small, in three tiers and in short statements.
//
// It touches only finished runs, and within them nothing that still needs an operator. Runs and mailings stay for
// good, so pruning can never lead to a second run or a second send.
package retention

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/reconcile"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Config is the [retention] table.
type Config struct {
	Detail   Tier `toml:"detail"`
	Outcomes Tier `toml:"outcomes"`
	Evidence Tier `toml:"evidence"`
}

// Tier is how long some data is kept, and how much room it is expected to take. A budget is reported against; it
// never causes pruning.
type Tier struct {
	Keep   schedule.Duration `toml:"keep"`
	Budget Size              `toml:"budget"`
}

// Size is a number of bytes, written as "500MB".
type Size struct{ Bytes uint64 }

// UnmarshalText parses a size.
func (s *Size) UnmarshalText(text []byte) (err error) {
	if s.Bytes, err = humanize.ParseBytes(string(text)); err != nil {
		return fmt.Errorf(`%q is not a size; write it as "500MB" or "2GB"`, text)
	}
	return nil
}

// DefaultConfig returns the settings that a file may leave out.
func DefaultConfig() Config {
	return Config{
		Detail:   Tier{schedule.For(7 * schedule.Day), Size{humanize.GByte}},
		Outcomes: Tier{schedule.For(42 * schedule.Day), Size{2 * humanize.GByte}},
		Evidence: Tier{schedule.For(400 * schedule.Day), Size{20 * humanize.GByte}},
	}
}

// Validate names the first setting that is wrong.
func (c Config) Validate() error {
	if c.Detail.Keep.Duration > c.Outcomes.Keep.Duration || c.Outcomes.Keep.Duration > c.Evidence.Keep.Duration {
		return exit.Setting("retention", "detail must not be kept longer than outcomes, nor outcomes longer than evidence")
	}
	return nil
}

// Prune removes whatever has outlived its tier.
func (c Config) Prune(ctx context.Context, pool *pgxpool.Pool) error {
	runs, evidence := run.New(pool), reconcile.New(pool)
	tiers := []struct {
		keep  time.Duration
		prune func(runID int64) error
	}{
		{c.Detail.Keep.Duration, func(id int64) error { return delivery.PruneDetail(ctx, pool, id) }},
		{c.Outcomes.Keep.Duration, func(id int64) error {
			if err := delivery.PruneOutcomes(ctx, pool, id); err != nil {
				return err
			}
			return exhaust(func() (int64, error) { return runs.PrunePages(ctx, id) })
		}},
		{c.Evidence.Keep.Duration, func(id int64) error {
			return exhaust(func() (int64, error) { return evidence.PruneRecords(ctx, id) })
		}},
	}
	for i, tier := range tiers {
		level := int16(i + 1)
		ids, err := runs.RunsToPrune(ctx, run.RunsToPruneParams{Tier: level, Age: tier.keep})
		if err != nil {
			return err
		}
		for _, id := range ids {
			if err := tier.prune(id); err != nil {
				return err
			}
			if err := runs.MarkPruned(ctx, run.MarkPrunedParams{ID: id, Tier: level}); err != nil {
				return err
			}
		}
	}
	return exhaust(func() (int64, error) { return evidence.PruneDifferences(ctx, c.Evidence.Keep.Duration) })
}

func exhaust(batch func() (int64, error)) error {
	for {
		if n, err := batch(); n == 0 || err != nil {
			return err
		}
	}
}

// Usage is the room that each tier takes, and how long pages have been taking.
type Usage struct {
	Tiers []TierUsage   `json:"tiers"`
	Pages []PageLatency `json:"pages"`
}

// TierUsage counts a tier's tables with their indexes and any room that awaits reuse.
type TierUsage struct {
	Name        string  `json:"name"`
	KeepSeconds float64 `json:"keep_seconds"`
	Bytes       uint64  `json:"bytes"`
	Budget      uint64  `json:"budget"`
}

// PageLatency is the seconds that one kind of a job's pages took, over the last week.
type PageLatency struct {
	Job   string  `json:"job"`
	Kind  string  `json:"kind"`
	Pages int64   `json:"pages"`
	P50   float64 `json:"p50"`
	P95   float64 `json:"p95"`
	P99   float64 `json:"p99"`
	Max   float64 `json:"max"`
}

// Usage measures the tiers. Every table of the schema is in one of them.
func (c Config) Usage(ctx context.Context, pool *pgxpool.Pool) (u Usage, err error) {
	usage := func(name string, t Tier) TierUsage { return TierUsage{name, t.Keep.Seconds(), 0, t.Budget.Bytes} }
	u.Tiers = []TierUsage{usage("detail", c.Detail), usage("outcomes", c.Outcomes), usage("evidence", c.Evidence)}
	err = pool.QueryRow(ctx, `
		SELECT sum(bytes) FILTER (WHERE tier = 1), sum(bytes) FILTER (WHERE tier = 2), sum(bytes) FILTER (WHERE tier = 3)
		FROM (SELECT pg_total_relation_size(oid) AS bytes, CASE
		          WHEN relname IN ('reports', 'attempts', 'recipients', 'page_results', 'outbox') THEN 1
		          WHEN relname IN ('records', 'totals', 'differences') THEN 3 ELSE 2 END AS tier
		      FROM pg_class WHERE relnamespace = 'nightjar'::regnamespace AND relkind = 'r') tables`).
		Scan(&u.Tiers[0].Bytes, &u.Tiers[1].Bytes, &u.Tiers[2].Bytes)
	if err != nil {
		return u, err
	}
	rows, _ := pool.Query(ctx, `
		SELECT job, kind, pages, took[1], took[2], took[3], took[4] FROM (
			SELECT r.job, p.kind, count(*) AS pages, percentile_disc(ARRAY[0.5, 0.95, 0.99, 1])
				WITHIN GROUP (ORDER BY date_part('epoch', p.ended_at - p.started_at)) AS took
			FROM nightjar.pages p JOIN nightjar.runs r ON r.id = p.run_id
			WHERE p.state = 'done' AND r.opened_at > now() - interval '7 days' GROUP BY 1, 2) measured
		ORDER BY 1, 2`)
	u.Pages, err = pgx.CollectRows(rows, pgx.RowToStructByPos[PageLatency])
	return u, err
}
