package cleanup

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
)

// rehearse removes one matching row as a run would, without any teardown call, and rolls that back.
func (s statements) rehearse(ctx context.Context) (run.Finding, error) {
	s.promise.waived = true
	var one rows
	err := s.read(ctx, func(tx pgx.Tx) (err error) {
		sel := selection{addressing: s.planAddressing()}
		one, err = s.collect(ctx, tx, s.from(s.name(sel.addressing), s.where())+" LIMIT 1", sel)
		return err
	})
	if err != nil {
		return run.Finding{}, s.blame("where", err)
	}
	if len(one) == 0 {
		return warning("no row matches now, so no removal could be rehearsed"), nil
	}

	f := newFate()
	var grant string
	err = postgres.Tx(ctx, s.pool, s.pageLimits(), func(tx pgx.Tx) error {
		err := postgres.Trial(ctx, tx, func(tx pgx.Tx) error {
			return s.removeRows(ctx, tx, nil, batch{rows: one}, true, f)
		})
		grant = missingGrant(ctx, tx, err)
		return err
	})
	switch {
	case grant != "":
		return run.Finding{Severity: run.Blocker, Text: "removing a row fails: " + err.Error(), Fix: grant}, nil
	case culprit(err) != "":
		return warning(fmt.Sprintf("the rehearsed row would be kept as %s: %v", culprit(err), err)), nil
	case err != nil:
		return run.Finding{}, s.blame(s.changeSetting(), err)
	case f.removed == 0:
		return warning("the rehearsed row would stay, because it is locked or a trigger keeps it"), nil
	}
	return run.Finding{Severity: run.Fine, Text: "one row was removed, and that was rolled back"}, nil
}

func warning(text string) run.Finding { return run.Finding{Severity: run.Warning, Text: text} }
