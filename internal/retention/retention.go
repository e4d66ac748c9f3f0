// Package retention keeps Nightjar's tables small, in three tiers and in short statements.
//
// It touches only finished runs, and undo copies whose time is up. Runs and mailings stay for good, so pruning can
// never lead to a second run or a second send.
package retention

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/nightjar-run/nightjar/internal/cleanup"
	"github.com/nightjar-run/nightjar/internal/cleanup/undo"
	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/mailing"
	"github.com/nightjar-run/nightjar/internal/postgres"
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
	s.Bytes, err = humanize.ParseBytes(string(text))
	if err != nil {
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
		return failure.InSetting(
			"retention", "detail must not be kept longer than outcomes, nor outcomes longer than evidence",
		)
	}
	return nil
}

// Prune removes whatever has outlived its tier.
func (c Config) Prune(ctx context.Context, pool *postgres.Pool) error {
	if err := undo.Purge(ctx, pool); err != nil {
		return err
	}
	runs := run.In(pool)
	tiers := []struct {
		keep  time.Duration
		prune func(runID int64) error
	}{
		{c.Detail.Keep.Duration, func(id int64) error { return delivery.PruneDetail(ctx, pool, id) }},
		{c.Outcomes.Keep.Duration, func(id int64) error {
			if err := cleanup.PruneOutcomes(ctx, pool, id); err != nil {
				return err
			}
			if err := delivery.PruneOutcomes(ctx, pool, id); err != nil {
				return err
			}
			return runs.PrunePages(ctx, id)
		}},
		{c.Evidence.Keep.Duration, func(id int64) error { return reconcile.PruneRecords(ctx, pool, id) }},
	}
	for i, tier := range tiers {
		level := int16(i + 1)
		ids, err := runs.ToPrune(ctx, level, tier.keep)
		if err != nil {
			return err
		}
		for _, id := range ids {
			if err := tier.prune(id); err != nil {
				return err
			}
			if err := runs.MarkPruned(ctx, id, level); err != nil {
				return err
			}
		}
	}
	if err := run.Fold(ctx, pool, delivery.RunsWithMailings, mailing.Unmailed, undo.RunsWithCopies); err != nil {
		return err
	}
	return reconcile.PruneDifferences(ctx, pool, c.Evidence.Keep.Duration)
}

// HasLostOutcomes reports whether a run has been through the tier outcomes, which is the second.
func HasLostOutcomes(r run.Run) bool { return r.Pruned >= 2 }

// Usage is the room that each tier takes, and how long pages have been taking.
type Usage struct {
	Tiers []TierUsage       `json:"tiers"`
	Pages []run.PageLatency `json:"pages"`
	// Copies are in no tier, and have no budget.
	Copies []undo.Stock `json:"undo_copies"`
}

// TierUsage counts a tier's tables with their indexes and any room that awaits reuse.
type TierUsage struct {
	Name        string  `json:"name"`
	KeepSeconds float64 `json:"keep_seconds"`
	Bytes       uint64  `json:"bytes"`
	Budget      uint64  `json:"budget"`
}

//go:embed sql/tier_sizes.sql
var tierSizesSQL string

// Usage measures the tiers. Every table of the schema but that of the undo copies is in one of them.
func (c Config) Usage(ctx context.Context, pool *postgres.Pool) (u Usage, err error) {
	usage := func(name string, t Tier) TierUsage { return TierUsage{name, t.Keep.Seconds(), 0, t.Budget.Bytes} }
	u.Tiers = []TierUsage{usage("detail", c.Detail), usage("outcomes", c.Outcomes), usage("evidence", c.Evidence)}
	err = pool.QueryRow(ctx, tierSizesSQL).Scan(&u.Tiers[0].Bytes, &u.Tiers[1].Bytes, &u.Tiers[2].Bytes)
	if err != nil {
		return u, failure.While("measuring the tables", err)
	}
	u.Copies, err = undo.InStock(ctx, pool, "")
	if err != nil {
		return u, err
	}
	u.Pages, err = run.In(pool).PageLatencies(ctx)
	return u, err
}
