package postgres

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/nightjar-run/nightjar/internal/failure"
)

// ErrGaveWay means that a transaction was rolled back because someone was waiting for one of its locks.
var ErrGaveWay = failure.Retry.Errorf("it gave way to another session that was waiting for it")

// LockedTable means that a transaction ended while it waited for a lock on a whole table.
type LockedTable struct{ Name string }

func (e LockedTable) Error() string {
	return fmt.Sprintf("%s is locked, as by a migration; the next launch goes on", e.Name)
}

const (
	// patience is how long a transaction may keep someone waiting before it is first looked at. Most end sooner.
	patience = 140 * time.Millisecond
	// lookEvery is how often it is looked at after that.
	lookEvery = 50 * time.Millisecond
)

//go:embed sql/give_way.sql
var giveWaySQL string

// givingWay runs work, and cancels its statements once another process waits for it. The watch ends before the
// transaction does, so a cancel can reach neither its commit nor the connection's next user.
func (p *Pool) givingWay(ctx context.Context, tx pgx.Tx, work func(pgx.Tx) error) error {
	var backend int32
	if err := tx.QueryRow(ctx, "SELECT pg_backend_pid()").Scan(&backend); err != nil { // A pooler gives out false ones.
		return err
	}
	var gaveWay bool
	var awaited string
	stop := make(chan struct{})
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for wait := patience; ; wait = lookEvery {
			select {
			case <-stop:
				return
			case <-time.After(wait):
			}
			var cancelled bool
			var table pgtype.Text
			look, cancel := Uncancelled(ctx)
			// If a look fails, the transaction's own limits still hold.
			if p.conns.QueryRow(look, giveWaySQL, backend).Scan(&cancelled, &table) == nil && !gaveWay {
				gaveWay = cancelled
				// A look may come just after a wait has timed out, and must not forget what that wait was for.
				if table.Valid || cancelled {
					awaited = table.String
				}
			}
			cancel()
		}
	}()
	err := work(tx)
	close(stop)
	<-stopped
	switch {
	case awaited != "" && (gaveWay || Is(err, "55P03")):
		return failure.Wait.Wrap(LockedTable{awaited})
	case gaveWay && (err == nil || Is(err, "57014", "25P02") || errors.Is(err, ErrGaveWay)):
		return ErrGaveWay
	}
	return err
}
