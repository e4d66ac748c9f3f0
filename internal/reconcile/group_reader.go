package reconcile

import (
	"cmp"
	"context"
	_ "embed"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/nightjar-run/nightjar/internal/postgres"
)

//go:embed sql/groups.sql
var groupsSQL string

// groupReader reads whole groups from one account's sources.
type groupReader struct {
	tx           pgx.Tx
	job, account string
	sources      sources
}

// read gives each group that has one of the hashes. It calls flush now and then and at the end, and only flush may use
// the transaction.
func (gr groupReader) read(ctx context.Context, hashes []int32, each func(*group), flush func() error) error {
	slices.Sort(hashes)
	for some := range slices.Chunk(slices.Compact(hashes), hashesAtOnce) {
		if err := gr.readSome(ctx, some, each, flush); err != nil {
			return err
		}
	}
	return flush()
}

func (gr groupReader) readSome(ctx context.Context, hashes []int32, each func(*group), flush func() error) error {
	byID := gr.sources.byID()
	var current *group
	readRow := func(rows pgx.Rows) error {
		row, err := scanRow(rows)
		if err != nil {
			return err
		}
		if current != nil && (current.reference != row.Reference || current.kind != row.Kind) {
			each(current)
			current = nil
		}
		if current == nil {
			current = &group{kind: row.Kind, reference: row.Reference}
		}
		current.add(row, byID[row.SourceID])
		return nil
	}
	args := []any{hashes, gr.sources.where(source.isLive).ids(), gr.job, gr.account}
	err := postgres.Stream(ctx, gr.tx, groupsSQL, args, chunkSize, readRow, flush)
	if err == nil && current != nil {
		each(current)
	}
	return err
}

// scanRow reads a row of groups.sql. One that stands for a record in a chunk has no id.
func scanRow(rows pgx.Rows) (*unmatched, error) {
	u := new(unmatched)
	targets := []any{
		(*string)(&u.Kind), &u.Reference, (*string)(&u.Currency), &u.SourceID, (*int64)(&u.Amount),
		(*zeronull.Timestamptz)(&u.OccurredAt), &u.ID,
		&u.Date, &u.Hash, (*string)(&u.Side), &u.Position, &u.GraceEnds, (*string)(&u.Type), &u.PartnerID,
		(*int64)(&u.ProviderSum), (*int64)(&u.InternalSum), (*string)(&u.InternalCurrency),
		(*zeronull.Timestamptz)(&u.ListedAt), (*zeronull.Timestamptz)(&u.ClearedAt), &u.Resolved,
	}
	const afterID = 7
	if rows.RawValues()[afterID] == nil {
		clear(targets[afterID:])
	}
	err := rows.Scan(targets...)
	for _, t := range []*time.Time{&u.OccurredAt, &u.GraceEnds, &u.ListedAt, &u.ClearedAt} {
		*t = t.UTC() // Rows are compared whole.
	}
	return u, err
}

// add takes a row of groups.sql with its source. A stored row has none if its source has just been replaced.
func (g *group) add(row *unmatched, s *source) {
	r := row.record()
	r.source = s
	if row.ID == 0 {
		r.side = s.Side
		r.at = cmp.Or(r.at, s.WindowStart.UTC())
		g.records = append(g.records, r)
		return
	}
	g.rows = append(g.rows, row)
	if s != nil && s.isFrozen() {
		row.isFrozen = true
		r.row = row
		g.records = append(g.records, r)
	}
}
