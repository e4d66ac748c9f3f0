package cleanup

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/cleanup/undo"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
)

// outcome is what a page's result says of its rows.
type outcome string

const (
	outcomeRemoved outcome = "removed"
	outcomeKept    outcome = "kept"
	// outcomeStranded is a row that stayed after its teardown was called.
	outcomeStranded outcome = "stranded"
)

var (
	//go:embed sql/record.sql
	recordSQL string
	//go:embed sql/record_by_account.sql
	recordByAccountSQL string
)

// destination is where a page's results go. A rehearsal has none, and stores nothing.
type destination struct {
	task *run.Task
	rank int64
	// byAccount asks for entries that stand for several rows, as there may be millions.
	byAccount bool
	// capture is set for a job that keeps copies.
	capture *undo.Capture
}

func (to *destination) captures() bool { return to != nil && to.capture != nil }

// recordedRows is the name under which statements alongside a record see its rows.
const recordedRows = "nightjar_rows"

// keyedBy is the fingerprint of the expression that a result's accounts come from.
func (j *Job) keyedBy() string { return run.Fingerprint(j.Account.String()) }

// record runs a statement that gives the (account, label, link) of some rows, stores those as a result, and returns
// their number. It fails with unknownOwners if one was removed from an account whose recipients have not been read.
func (s statements) record(
	ctx context.Context, tx pgx.Tx, to *destination, what outcome, statement string, args []any, alongside ...string,
) (count int64, err error) {
	with := "WITH " + recordedRows + " (account, label, link) AS (" + statement + ") "
	for i, further := range alongside {
		with += fmt.Sprintf(", nightjar_alongside%d AS (%s) ", i, further)
	}
	if s.Account.Empty() || to == nil {
		err = tx.QueryRow(ctx, with+"SELECT count(*) FROM "+recordedRows, args...).Scan(&count)
		return count, err
	}
	// An entry for each row is quicker, but a huge account would then bring all its labels to the finalizer.
	entries := recordSQL
	if to.byAccount || s.mailsAccounts() && s.audience.mayHaveHugeAccount() {
		entries = fmt.Sprintf(recordByAccountSQL, report.MaxLabels)
	}
	tellsOwners := what == outcomeRemoved && s.mailsAccounts()
	store := fmt.Sprintf(`, nightjar_stored AS (
		INSERT INTO nightjar.page_results (run_id, page_id, outcome, keyed_by, accounts, labels, links, sizes)
		SELECT %d, %d, '%s', '%s', * FROM (%s) AS entries
		RETURNING CASE WHEN %t THEN accounts END AS accounts,
			coalesce((SELECT sum(size) FROM unnest(sizes) AS size), cardinality(accounts))::bigint AS size)
		SELECT size, accounts FROM nightjar_stored`, to.task.Run.ID, to.rank, what, s.keyedBy(), entries, tellsOwners)
	var size int64
	var accounts []string
	var unknown unknownOwners
	stored, _ := tx.Query(ctx, with+store, args...)
	_, err = pgx.ForEachRow(stored, []any{&size, &accounts}, func() error {
		count += size
		unknown = append(unknown, s.audience.unknownAmong(accounts)...)
		return nil
	})
	if err == nil && len(unknown) > 0 {
		return 0, unknown
	}
	return count, err
}
