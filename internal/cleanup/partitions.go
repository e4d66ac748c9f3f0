package cleanup

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/cleanup/family"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// settingsAgainstDrops names the job's settings that act on each row, which a drop would skip.
func (j *Job) settingsAgainstDrops() (names []string) {
	for name, isSet := range map[string]bool{
		"before": len(j.Before) > 0, "set": !j.Set.Empty(), "teardown": j.Teardown != nil,
		"warn_before": j.warns(), "children": len(j.Children) > 0, "undo": j.keepsCopies(),
	} {
		if isSet {
			names = append(names, "`"+name+"`")
		}
	}
	slices.Sort(names)
	return names
}

// checkDrops refuses drop_partitions wherever a drop would not do all that a delete does.
func (s statements) checkDrops(ctx context.Context, tx pgx.Tx, mayWrite bool) error {
	if !s.DropPartitions {
		return nil
	}
	const setting = "drop_partitions"
	ranges, err := s.table.RangeColumns(ctx, tx)
	if err != nil {
		return err
	}
	if len(ranges) == 0 {
		return s.spec.Wrong(setting, "%s is not partitioned by range", s.table.Name)
	}
	if !s.readsOnlyItsRow {
		return s.spec.Wrong(setting, "`where` reads other rows or calls a function of yours, so no partition's bounds "+
			"can show that it has expired")
	}
	if _, err := tx.Prepare(ctx, "", s.fromPartition(s.reported()+", "+s.where(), s.table.Name)); err != nil {
		return s.spec.Wrong(setting, "reads each partition under the table's bare name, so name no schema before the "+
			"columns in `where`, `account`, `label` and `link`")
	}
	if err := s.checkDropObstacles(ctx, tx); err != nil || !mayWrite {
		return err
	}
	partitions, err := s.table.RangePartitions(ctx, tx)
	if at := slices.IndexFunc(partitions, func(p family.Partition) bool { return !p.Owned }); at >= 0 {
		return s.spec.Wrong(setting,
			"only the owner of %s and of its parent may drop it; make this role a member of theirs",
			partitions[at].Name)
	}
	return err
}

func (s statements) checkDropObstacles(ctx context.Context, tx pgx.Tx) error {
	obstacles, err := s.table.DropObstacles(ctx, tx)
	if len(obstacles) > 0 {
		return s.spec.Wrong("drop_partitions", "a drop would skip %s", strings.Join(obstacles, " and "))
	}
	return err
}

// wouldGainByDrops reports whether a job that does not drop partitions could, and would be quicker for it.
func wouldGainByDrops(ctx context.Context, tx pgx.Tx, t *family.Table, ruleWords []string) (bool, error) {
	ranges, err := t.RangeColumns(ctx, tx)
	if err != nil || !slices.ContainsFunc(ranges, func(column string) bool {
		return slices.Contains(ruleWords, column)
	}) {
		return false, err
	}
	obstacles, err := t.DropObstacles(ctx, tx)
	return len(obstacles) == 0, err
}

// expiredPartition is a partition whose rows all match, with their number.
type expiredPartition struct {
	family.Partition
	rows int64
}

// expiredPartitions returns the partitions that have expired as a whole, as far as their rows are within the limit.
func (s statements) expiredPartitions(ctx context.Context, tx pgx.Tx, limit int64) ([]expiredPartition, error) {
	if !s.DropPartitions {
		return nil, nil
	}
	partitions, err := s.table.RangePartitions(ctx, tx)
	if err != nil {
		return nil, err
	}
	isProven, err := s.boundsProveRule(ctx, tx)
	if err != nil {
		return nil, err
	}
	var expired []expiredPartition
	for _, p := range partitions {
		if len(p.Leaves) == 0 || slices.ContainsFunc(p.Leaves, func(leaf []string) bool { return !isProven(leaf) }) {
			continue
		}
		// The bounds show that the rule is false of no row. It could still be NULL.
		var rows, matching int64
		if err := tx.QueryRow(ctx, s.countPartition(p.Name)).Scan(&rows, &matching); err != nil {
			return nil, err
		}
		if rows == matching && rows <= limit {
			expired = append(expired, expiredPartition{p, rows})
			limit -= rows
		}
	}
	return expired, nil
}

// countPartition counts a partition's rows, and those of them that match.
func (s statements) countPartition(partition string) string {
	return s.fromPartition("count(*), count(*) FILTER (WHERE "+s.where()+")", partition)
}

// fromPartition selects from one partition, under the table's name, so that the user's expressions mean the same.
func (s statements) fromPartition(columns, partition string) string {
	return "SELECT " + columns + " FROM " + partition + " AS " + s.table.Alias
}

// boundsProveRule asks the planner which partitions can hold no row that the rule is false of, in any of the zones. A
// rule that compares with NULL is false of no row at all, so the partition must also be one that could match.
func (s statements) boundsProveRule(ctx context.Context, tx pgx.Tx) (func(leaf []string) bool, error) {
	rule := "(" + s.bind(s.Where) + ")"
	couldMatch, err := s.scannedFor(ctx, tx, rule, "UTC")
	if err != nil {
		return nil, err
	}
	var couldFail [][]string
	for _, zone := range append([]string{"UTC"}, s.zones...) {
		scanned, err := s.scannedFor(ctx, tx, "NOT "+rule, zone)
		if err != nil {
			return nil, err
		}
		couldFail = append(couldFail, scanned...)
	}
	return func(leaf []string) bool {
		isLeaf := func(other []string) bool { return slices.Equal(leaf, other) }
		return slices.ContainsFunc(couldMatch, isLeaf) && !slices.ContainsFunc(couldFail, isLeaf)
	}, nil
}

// planNode is what is read of EXPLAIN's output.
type planNode struct {
	Schema   string
	Relation string `json:"Relation Name"`
	Plans    []planNode
}

func (n planNode) relations() [][]string {
	all := [][]string{{n.Schema, n.Relation}}
	for _, child := range n.Plans {
		all = append(all, child.relations()...)
	}
	return all
}

// scannedFor returns the schema and the name of each table that the planner would read for a condition.
func (s statements) scannedFor(ctx context.Context, tx pgx.Tx, condition, zone string) ([][]string, error) {
	var explained []struct{ Plan planNode }
	err := postgres.Trial(ctx, tx, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT set_config('TimeZone', $1, true)", zone); err != nil {
			return err
		}
		return tx.QueryRow(ctx, "EXPLAIN (VERBOSE, FORMAT JSON) "+s.from("", condition)).Scan(&explained)
	})
	if err != nil {
		return nil, err
	}
	return explained[0].Plan.relations(), nil
}

// scanPartitions adds a page for each partition that can be dropped. It returns what narrows a condition to the others.
func (s statements) scanPartitions(ctx context.Context, tx pgx.Tx, p *plan, limit int64) (elsewhere string, err error) {
	expired, err := s.expiredPartitions(ctx, tx, limit)
	for _, e := range expired {
		if s.mailsAccounts() {
			if err := s.noteAccounts(ctx, tx, p.accounts, e.Condition); err != nil {
				return "", err
			}
		}
		input, _ := json.Marshal(partitionInput{ // Numbers and text always marshal.
			OID: e.OID, Parent: e.Parent, Bounds: e.Bounds, Rows: e.rows, Rank: p.rank + p.candidates,
			Rule: s.spec.Rule,
		})
		p.pages = append(p.pages, run.NewPage{Kind: detachPage, Stage: dropStage, Input: input})
		p.candidates += e.rows
		p.due += e.rows
		elsewhere += " AND NOT (" + e.Condition + ")"
	}
	return elsewhere, err
}
