package cleanup

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/cleanup/family"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

//go:embed sql/missing_privileges.sql
var missingPrivilegesSQL string

//go:embed sql/triggers_fired.sql
var triggersFiredSQL string

// Check returns what would stop, slow or surprise the job.
func (j *Job) Check(ctx context.Context, pool *postgres.Pool, checkup run.Checkup) ([]run.Finding, error) {
	findings, _ := j.examine(ctx, pool) // Binding words the same faults.
	if slices.ContainsFunc(findings, func(f run.Finding) bool { return f.Severity == run.Blocker }) {
		return findings, nil
	}
	bound, err := j.bindTo(ctx, pool)
	if grant := missingGrant(ctx, pool, err); grant != "" {
		return append(findings, run.Finding{Severity: run.Blocker, Text: err.Error(), Fix: grant}), nil
	}
	if err != nil || !checkup.Rehearse {
		return findings, err
	}
	rehearsed, err := bound.at(checkup.Now).rehearse(ctx)
	if err != nil {
		return findings, err
	}
	return append(findings, rehearsed), nil
}

func (j *Job) examine(ctx context.Context, pool *postgres.Pool) (findings []run.Finding, err error) {
	err = postgres.Tx(ctx, pool, j.spec.ReadLimits(), func(tx pgx.Tx) error {
		t, err := j.inspect(ctx, tx)
		if err != nil {
			return err
		}
		for _, examine := range []func(context.Context, pgx.Tx, *family.Table) ([]run.Finding, error){
			j.examinePrivileges, j.examineTriggers, j.examineZones, j.examineIndexes, j.examinePartitions,
		} {
			found, err := examine(ctx, tx, t)
			if err != nil {
				return err
			}
			findings = append(findings, found...)
		}
		return nil
	})
	return findings, err
}

func (j *Job) examinePrivileges(ctx context.Context, tx pgx.Tx, t *family.Table) ([]run.Finding, error) {
	var keyColumn string
	if len(t.Key) > 0 {
		keyColumn = t.Key[0].Bare
	}
	rows, _ := tx.Query(ctx, missingPrivilegesSQL,
		t.OID, j.Set.Empty(), !j.Account.Empty(), j.MaxReplicaLag.Duration > 0, assignedColumns(j.Set), keyColumn,
		j.keepsCopies())
	findings, err := pgx.CollectRows(rows, pgx.RowToStructByPos[run.Finding])
	if err != nil {
		return findings, err
	}
	var deleted, locked []string
	for _, r := range t.BottomUp() {
		deleted = append(deleted, strings.TrimPrefix(r.From, "ONLY "))
	}
	for _, r := range t.AboveListed() {
		locked = append(locked, strings.TrimPrefix(r.From, "ONLY "))
	}
	if j.keepsCopies() && j.Set.Empty() {
		for _, r := range t.Where((*family.Reference).Touches) {
			locked = append(locked, strings.TrimPrefix(r.From, "ONLY "))
		}
	}
	var read []uint32
	if j.keepsCopies() && !t.Partitioned || j.DropPartitions { // These read each of the members by itself.
		read = slices.DeleteFunc(slices.Clone(t.Members), func(member uint32) bool { return member == t.OID })
	}
	rows, _ = tx.Query(ctx, missingChildPrivilegesSQL, deleted, locked, read)
	return pgx.AppendRows(findings, rows, pgx.RowToStructByPos[run.Finding])
}

//go:embed sql/missing_child_privileges.sql
var missingChildPrivilegesSQL string

func (j *Job) examinePartitions(ctx context.Context, tx pgx.Tx, t *family.Table) ([]run.Finding, error) {
	if j.DropPartitions || len(j.settingsAgainstDrops()) > 0 {
		return nil, nil
	}
	readsOnlyItsRow, err := j.ruleReadsOnlyItsRow(ctx, tx)
	if err != nil || !readsOnlyItsRow {
		return nil, err
	}
	gains, err := wouldGainByDrops(ctx, tx, t, j.Where.Tokens())
	if err != nil || !gains {
		return nil, err
	}
	return []run.Finding{{
		Severity: run.Warning,
		Text:     t.Name + " is partitioned by a column that `where` reads, and its rows are deleted one by one",
		Fix:      "To drop each partition that has expired as a whole, write drop_partitions = true",
	}}, nil
}

// assignedColumns returns the words that stand to the left of the assignments in a SET clause.
func assignedColumns(set postgres.Fragment) []string {
	var columns []string
	depth := 0
	onTheLeft := true
	for _, token := range set.Tokens() {
		switch {
		case token == "(" || token == "[":
			depth++
		case token == ")" || token == "]":
			depth--
		case token == "=":
			onTheLeft = false
		case token == ",":
			onTheLeft = onTheLeft || depth == 0
		case onTheLeft:
			columns = append(columns, token)
		}
	}
	return columns
}

func (j *Job) examineTriggers(ctx context.Context, tx pgx.Tx, t *family.Table) ([]run.Finding, error) {
	deleted, updated := []uint32{}, []uint32{t.OID}
	if j.Set.Empty() {
		deleted, updated = updated, deleted
		for _, r := range t.References {
			if r.Takes() {
				deleted = append(deleted, r.ChildOID)
			} else if r.Changes {
				updated = append(updated, r.ChildOID)
			}
		}
	}
	rows, _ := tx.Query(ctx, triggersFiredSQL, deleted, updated)
	triggers, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil || len(triggers) == 0 {
		return nil, err
	}
	return []run.Finding{{
		Severity: run.Warning,
		Text: "removing a row runs " + strings.Join(triggers, ", ") +
			"; their effects are not counted, and their grants cannot be checked without running them",
		Fix: "`nightjar doctor --rehearse` removes one row and rolls that back. " +
			"A rollback cannot undo what a trigger does outside the database.",
	}}, nil
}

func (j *Job) examineZones(ctx context.Context, tx pgx.Tx, t *family.Table) ([]run.Finding, error) {
	zones, err := otherZones(ctx, tx, t, j.Where)
	if err != nil || len(zones) == 0 {
		return nil, err
	}
	return []run.Finding{{
		Severity: run.Warning,
		Text: "`where` may read a time that has no zone, so a row goes only once it matches in UTC and in " +
			strings.Join(zones, " and "),
		Fix: fmt.Sprintf("To have rows go on time, name the column's zone: expires_at AT TIME ZONE %s < @cutoff",
			postgres.Literal(zones[0])),
	}}, nil
}

func (j *Job) examineIndexes(_ context.Context, _ pgx.Tx, t *family.Table) ([]run.Finding, error) {
	if !j.Set.Empty() {
		return nil, nil
	}
	var findings []run.Finding
	for _, r := range slices.DeleteFunc(slices.Clone(t.References), func(r *family.Reference) bool {
		return r.Indexed
	}) {
		create := "CREATE INDEX CONCURRENTLY"
		if len(r.Members) > 1 { // A partitioned table cannot be indexed in that way.
			create = "CREATE INDEX"
		}
		findings = append(findings, run.Finding{
			Severity: run.Warning,
			Text: fmt.Sprintf(
				"the foreign key %s has no index, so each deleted row scans all of %s", r.Constraint, r.Child,
			),
			Fix: fmt.Sprintf("%s ON %s (%s);", create, r.Child, strings.Join(r.Columns, ", ")),
		})
	}
	return findings, nil
}
