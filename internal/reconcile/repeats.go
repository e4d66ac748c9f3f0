package reconcile

import (
	"context"
	_ "embed"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/nightjar-run/nightjar/internal/postgres"
)

//go:embed sql/copies.sql
var copiesSQL string

// hashesAtOnce bounds the hashes that one statement looks for.
const hashesAtOnce = 1 << 20

// hideRepeats makes each of the provider's records count once, in its true version. Versions of a record have the same
// time, so it looks only at the stretch of time that the change covers.
func (m *matching) hideRepeats(ctx context.Context) error {
	q := queries(m.tx)
	spans, err := q.chunksSpan(ctx, slices.Concat(m.incoming, m.outgoing).where(source.isProvider).ids())
	if err != nil || len(spans) == 0 {
		return err
	}
	all := m.after().where(source.isProvider)
	span := spans[0]
	chunks, err := q.chunksWithin(
		ctx, chunksWithinParams{Sources: all.ids(), FirstAt: span.FirstAt, LastAt: span.LastAt},
	)
	if err != nil {
		return err
	}
	repeated, err := q.idsRepeated(ctx, chunks)
	if err != nil || len(repeated) == 0 {
		return err
	}
	ranks := rank(all)
	staying := m.staying.byID()
	recounted := map[int64]source{}
	flips := map[int64][]int32{}
	decide := func(versions []*version) {
		counted := ranks.counted(versions)
		for _, v := range versions {
			// Outside the span, some of a record's versions may not have been read.
			inSpan := !v.earliest().Before(span.FirstAt) && !v.earliest().After(span.LastAt)
			if !inSpan || v.source.isFrozen() || v.hidden != counted[v] {
				continue
			}
			flips[v.chunk] = append(flips[v.chunk], int32(v.position)) //nolint:gosec // It is within a chunk.
			if staying[v.source.ID] != nil {
				recounted[v.source.ID] = *v.source
				m.unsettled = append(m.unsettled, v.hash)
			}
		}
	}
	for some := range slices.Chunk(repeated, hashesAtOnce) {
		if err := readVersions(ctx, m.tx, all.byID(), chunks, some, decide); err != nil {
			return err
		}
	}
	m.recounted = slices.Collect(maps.Values(recounted))
	return flipHidden(ctx, m.tx, flips)
}

// readVersions gives, one id at a time, the chunks' records whose ids have the hashes.
func readVersions(
	ctx context.Context, tx pgx.Tx, sources map[int64]*source, chunks, hashes []int64, each func([]*version),
) error {
	var versions []*version
	var lastID string
	readRow := func(rows pgx.Rows) error {
		v := new(version)
		var id string
		var sourceID int64
		var at pgtype.Timestamptz
		c := &v.content
		err := rows.Scan(
			&id, &v.chunk, &v.position, &sourceID, &at, &v.hidden, &v.hash, &c.key, &c.amount, &c.line, &c.gross,
			&c.fee)
		v.source = sources[sourceID]
		v.at = at.Time
		if id != lastID {
			each(versions)
			versions = nil
		}
		lastID = id
		versions = append(versions, v)
		return err
	}
	err := postgres.Stream(ctx, tx, copiesSQL, []any{chunks, hashes}, chunkSize, readRow, nil)
	if err == nil {
		each(versions)
	}
	return err
}

// flipHidden hides or shows the records at some positions of each chunk.
func flipHidden(ctx context.Context, tx pgx.Tx, flips map[int64][]int32) error {
	for id, positions := range flips {
		stored, err := queries(tx).chunkHidden(ctx, id)
		if err != nil {
			return err
		}
		hidden := make([]bool, stored.Records)
		copy(hidden, stored.Hidden)
		for _, position := range positions {
			hidden[position-1] = !hidden[position-1]
		}
		if err := queries(tx).chunkSetHidden(ctx, chunkSetHiddenParams{ID: id, Hidden: hidden}); err != nil {
			return err
		}
	}
	return nil
}
