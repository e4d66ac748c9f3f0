package undo

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// writeWatched refuses families whose triggers would delete something to make room for them.
func (p *page) writeWatched(ctx context.Context, byPiece [][]entry) (Result, error) {
	if !p.hasTriggers() {
		return p.write(ctx, byPiece)
	}
	w, err := startWatch(ctx, p.tx)
	if err != nil {
		return Result{}, err
	}
	for _, one := range p.pieces {
		w.updated[one.oid] = w.updated[one.oid] || one.Change != deleted
	}
	done, err := p.write(ctx, byPiece)
	if err != nil {
		return done, err
	}
	table, err := w.uncopied(ctx, p.tx)
	if table != "" {
		return done, refusal("a trigger would have deleted rows of " + table)
	}
	return done, err
}

func (p *page) write(ctx context.Context, byPiece [][]entry) (done Result, err error) {
	placed, err := p.insert(ctx, byPiece)
	if err != nil {
		return done, err
	}
	for i, one := range p.pieces {
		written := int64(len(byPiece[i]))
		if one.Change != deleted && written > 0 {
			written, err = p.update(ctx, one, byPiece[i])
		}
		if err != nil {
			return done, err
		}
		done.count(one.mapping, written)
	}
	for i, one := range p.pieces {
		if len(byPiece[i]) == 0 || one.Change != unlinked && !p.hasTriggers() {
			continue
		}
		reason := "a trigger has changed it"
		if one.Change == unlinked {
			reason = "its reference was left as it is, because it has been changed since or is not there"
		}
		query, args := one.differing(byPiece[i], placed[i])
		err := eachKey(ctx, p.tx, query, args, func(n int, key string) {
			done.Differing.add(Note{Table: one.Table, Account: byPiece[i][n].account, Key: key, Reason: reason})
		})
		if err != nil {
			return done, err
		}
	}
	return done, nil
}

func (p *page) hasTriggers() bool {
	return slices.ContainsFunc(p.pieces, func(one *piece) bool { return len(one.triggers) > 0 })
}

// insert puts all the deleted rows back in one statement, parents first. Foreign keys are checked at its end, so rows
// may refer to each other in any way.
func (p *page) insert(ctx context.Context, byPiece [][]entry) (map[int]placement, error) {
	places := "'', ''"
	if p.hasTriggers() {
		places = "coalesce(array_agg(tableoid), '{}')::text, coalesce(array_agg(ctid), '{}')::text"
	}
	var inserts, results []string
	var args []any
	for i, one := range p.pieces {
		if one.Change == deleted && len(byPiece[i]) > 0 {
			var from string
			from, args = one.source(byPiece[i], args)
			inserts = append(inserts, fmt.Sprintf("inserted%d AS (%s)", i, one.insert(from)))
			results = append(results, fmt.Sprintf("SELECT %d, count(*), %s FROM inserted%[1]d", i, places))
		}
	}
	placed := map[int]placement{}
	if len(inserts) == 0 {
		return placed, nil
	}
	var i, count int
	var at placement
	found, _ := p.tx.Query(ctx, "WITH "+strings.Join(inserts, ", ")+" "+strings.Join(results, " UNION ALL "), args...)
	_, err := pgx.ForEachRow(found, []any{&i, &count, &at.members, &at.places}, func() error {
		placed[i] = at
		if count < len(byPiece[i]) {
			return refusal("a trigger on " + p.pieces[i].name + " has blocked it")
		}
		return nil
	})
	return placed, cmp.Or(found.Err(), err)
}

// update returns how many rows it has taken back. A reference that has been changed since holds no family back.
func (p *page) update(ctx context.Context, one *piece, some []entry) (int64, error) {
	var count int64
	if len(one.assigned) > 0 {
		from, args := one.source(some, nil)
		tag, err := p.tx.Exec(ctx, one.update(from), args...)
		if err != nil {
			return 0, err
		}
		count = tag.RowsAffected()
	}
	if one.Change == updated && count < int64(len(some)) {
		return 0, refusal("it has been edited or deleted since, or a trigger has blocked it")
	}
	return count, nil
}
