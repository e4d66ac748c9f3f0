package undo

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/nightjar-run/nightjar/internal/postgres"
)

var (
	//go:embed sql/page_parts.sql
	pagePartsSQL string
	//go:embed sql/drop_entries.sql
	dropEntriesSQL string
)

// page restores what one page of a run has removed, in one transaction.
type page struct {
	tx     pgx.Tx
	pieces []*piece
	// families has each family's rows, by piece.
	families map[familyID][][]entry
	leftOut  map[familyID]error
	result   Result
}

// restorePage returns the rows of one account, or of all if that is nil.
func restorePage(ctx context.Context, tx pgx.Tx, which pageID, account *string) (Result, error) {
	p := &page{tx: tx, families: map[familyID][][]entry{}, leftOut: map[familyID]error{}}
	if err := p.load(ctx, which, account); err != nil {
		return Result{}, err
	}
	// A family may refer to another that was tried after it, so those that lack a parent are tried while any returns.
	for waiting := slices.Sorted(maps.Keys(p.families)); len(waiting) > 0; {
		if err := p.restoreSome(ctx, waiting); err != nil {
			return Result{}, err
		}
		tried := len(waiting)
		waiting = slices.DeleteFunc(waiting, func(f familyID) bool { return !postgres.Is(p.leftOut[f], "23503") })
		if len(waiting) == tried {
			break
		}
	}
	if err := p.listLeftOut(ctx); err != nil {
		return Result{}, err
	}
	return p.result, p.dropRestored(ctx)
}

func (p *page) load(ctx context.Context, which pageID, account *string) error {
	type stored struct {
		ID int64
		shape
	}
	found, _ := p.tx.Query(ctx, pagePartsSQL, which.Run, which.Page)
	parts, err := pgx.CollectRows(found, pgx.RowToStructByPos[stored])
	if err != nil {
		return err
	}
	for i, part := range parts {
		one := &piece{id: part.ID}
		one.mapping, err = part.fit(ctx, p.tx)
		if err != nil {
			return err
		}
		if err := one.load(ctx, p.tx, account); err != nil {
			return err
		}
		p.pieces = append(p.pieces, one)
		for _, e := range one.entries {
			if p.families[e.family] == nil {
				p.families[e.family] = make([][]entry, len(parts))
			}
			p.families[e.family][i] = append(p.families[e.family][i], e)
		}
	}
	return nil
}

// entriesOf returns the rows of some families, by piece.
func (p *page) entriesOf(some []familyID) [][]entry {
	byPiece := make([][]entry, len(p.pieces))
	for _, f := range some {
		for i, entries := range p.families[f] {
			byPiece[i] = append(byPiece[i], entries...)
		}
	}
	return byPiece
}

// refusal is a family's fault that the server does not raise.
type refusal string

func (r refusal) Error() string { return string(r) }

func isFamilysFault(err error) bool {
	_, refused := errors.AsType[refusal](err)
	return refused || postgres.Is(err, "22", "23") || postgres.Raised(err)
}

// restoreSome tries the families together, and halves them until those that cannot return are alone.
func (p *page) restoreSome(ctx context.Context, some []familyID) error {
	var done Result
	err := pgx.BeginFunc(ctx, p.tx, func(tx pgx.Tx) (err error) {
		done, err = p.writeWatched(ctx, p.entriesOf(some))
		return err
	})
	switch {
	case err == nil:
		p.result.add(done)
		for _, f := range some {
			delete(p.leftOut, f)
		}
		return nil
	case !isFamilysFault(err):
		return err
	case len(some) == 1:
		p.leftOut[some[0]] = err
		return nil
	}
	half := len(some) / 2
	if err := p.restoreSome(ctx, some[:half]); err != nil {
		return err
	}
	return p.restoreSome(ctx, some[half:])
}

// eachKey runs a query of piece.keys, and gives each row's index in the source with its key.
func eachKey(ctx context.Context, tx pgx.Tx, query string, args []any, each func(n int, key string)) error {
	var n int
	var key string
	found, _ := tx.Query(ctx, query, args...)
	_, err := pgx.ForEachRow(found, []any{&n, &key}, func() error {
		each(n-1, key)
		return nil
	})
	return err
}

// listLeftOut names each family that has not returned by the job's own row, which comes first.
func (p *page) listLeftOut(ctx context.Context) error {
	for _, f := range slices.Sorted(maps.Keys(p.leftOut)) {
		at := slices.IndexFunc(p.families[f], func(entries []entry) bool { return len(entries) > 0 })
		head := p.families[f][at][:1]
		note := Note{Table: p.pieces[at].Table, Account: head[0].account, Reason: p.reasonFor(p.leftOut[f])}
		if !p.result.LeftOut.isFull() {
			from, args := p.pieces[at].source(head, nil)
			err := postgres.Trial(ctx, p.tx, func(tx pgx.Tx) error {
				return eachKey(ctx, tx, p.pieces[at].keys(from, "true"), args, func(_ int, key string) {
					note.Key = key
				})
			})
			if err != nil && !isFamilysFault(err) { // A copy that cannot be read is listed without its key.
				return err
			}
		}
		p.result.LeftOut.add(note)
	}
	return nil
}

// reasonFor words a family's fault. It is shown to the operator and never logged, so it may quote a value.
func (p *page) reasonFor(err error) string {
	e, fromServer := errors.AsType[*pgconn.PgError](err)
	switch {
	case !fromServer:
		return err.Error()
	case postgres.Raised(err):
		return "a trigger has blocked it: " + e.Message
	case e.Code == "23505", e.Code == "23P01":
		return fmt.Sprintf("a key or a unique value in %s has been taken since (%s)", e.TableName, e.ConstraintName)
	case e.Code == "23503" && p.hasTriggers():
		return fmt.Sprintf("a row that %s refers to has gone or was blocked (%s)", e.TableName, e.ConstraintName)
	case e.Code == "23503":
		return fmt.Sprintf("a row that %s refers to has gone (%s)", e.TableName, e.ConstraintName)
	}
	return e.Message
}

// dropRestored keeps the reference of a row that is not there, since another copy may yet bring that row back.
func (p *page) dropRestored(ctx context.Context) error {
	for _, one := range p.pieces {
		absent, err := one.absent(ctx, p.tx)
		if err != nil {
			return err
		}
		var restored []int64
		for _, e := range one.entries {
			if p.leftOut[e.family] == nil && !absent[e.n] {
				restored = append(restored, e.n)
			}
		}
		if len(restored) == 0 {
			continue
		}
		if _, err := p.tx.Exec(ctx, dropEntriesSQL, one.id, restored, nil); err != nil {
			return err
		}
	}
	return nil
}
