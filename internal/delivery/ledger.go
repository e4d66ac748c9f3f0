package delivery

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/outbox"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

// Ledger is the deliveries in one database, as one process sees them.
type Ledger struct {
	Pool   *postgres.Pool
	Config *Config
	// Holder names this process in what it records.
	Holder string

	mailings mailingCache
}

// WorkerID names one lease of one worker, under which all of that worker's claims are held.
type WorkerID int64

// Register starts a worker's lease.
func (l *Ledger) Register(ctx context.Context, worker WorkerID) error {
	row := workerRegisterParams{ID: int64(worker), Holder: l.Holder, Term: l.Config.Lease.Duration}
	return failure.While("registering the worker", queries(l.Pool).workerRegister(ctx, row))
}

// Renew extends a worker's lease. It reports false if the sweep has retired that worker.
func (l *Ledger) Renew(ctx context.Context, worker WorkerID) (bool, error) {
	renewed, err := queries(l.Pool).workerRenew(
		ctx, workerRenewParams{ID: int64(worker), Term: l.Config.Lease.Duration},
	)
	return renewed > 0, failure.While("renewing the worker's lease", err)
}

// Leave ends the lease of a worker that holds no claim.
func (l *Ledger) Leave(ctx context.Context, worker WorkerID) error {
	return queries(l.Pool).workerLeave(ctx, int64(worker))
}

// ClaimsOf returns those of the longest due deliveries that the ledger says a worker holds.
func (l *Ledger) ClaimsOf(ctx context.Context, worker WorkerID) ([]int64, error) {
	claims, err := queries(l.Pool).deliveryOldestClaims(ctx)
	var ids []int64
	for _, claim := range claims {
		if WorkerID(claim.Worker) == worker {
			ids = append(ids, claim.ID)
		}
	}
	return ids, err
}

// Generations has the generation of each delivery that was claimed. An operator's resend starts a new one.
type Generations map[int64]int

// RecordAndClaim commits the outcomes of a worker's tries, and claims for it those of the wanted deliveries that are
// due and free. While every try succeeds, that takes one statement. It may be repeated when its reply was lost.
func (l *Ledger) RecordAndClaim(
	ctx context.Context, worker WorkerID, outcomes []Outcome, wanted []outbox.Message,
) (claimed Generations, err error) {
	err = postgres.StoreText(func(fit func(string) string) error {
		params := recordAndClaimParams{Worker: int64(worker)}
		var unsent []Outcome
		for _, outcome := range outcomes {
			outcome.Result.Reply = fit(mail.OneLine(cmp.Or(outcome.Result.Reply, outcome.Result.Code), 500))
			if outcome.Result.Class != mail.Sent {
				unsent = append(unsent, outcome)
				continue
			}
			params.Sent = append(params.Sent, outcome.Message.Delivery)
			params.SentMailings = append(params.SentMailings, outcome.Message.Mailing)
			params.Receipts = append(params.Receipts, outcome.Result.Reply)
		}
		for _, message := range wanted {
			params.Wanted = append(params.Wanted, message.Delivery)
			params.WantedMailings = append(params.WantedMailings, message.Mailing)
		}
		if len(unsent) > 0 {
			err := l.tx(ctx, func(tx pgx.Tx) error { return l.recordUnsent(ctx, tx, worker, l.Holder, unsent) })
			if err != nil {
				return err
			}
		}
		rows, err := queries(l.Pool).recordAndClaim(ctx, params)
		claimed = make(Generations, len(rows))
		for _, row := range rows {
			claimed[row.ID] = row.Generation
		}
		return err
	})
	return claimed, failure.While("recording and claiming reports", err)
}

// AnyDue reports whether a delivery of the job, or of any job if that is empty, is due within the given time.
func (l *Ledger) AnyDue(ctx context.Context, job string, within time.Duration) (bool, error) {
	due, err := queries(l.Pool).anyDue(ctx, anyDueParams{Job: job, Within: within})
	return due, failure.While("looking for reports to send", err)
}

// tx runs a short transaction that a frozen process cannot keep open past half a lease.
func (l *Ledger) tx(ctx context.Context, work func(pgx.Tx) error) error {
	return postgres.Tx(ctx, l.Pool, postgres.Limits{Silence: l.Config.Lease.Duration / 2}, work)
}

// recordUnsent judges the tries on deliveries that the worker still holds, and ignores the rest. So repeating it
// changes nothing.
func (l *Ledger) recordUnsent(
	ctx context.Context, tx pgx.Tx, worker WorkerID, holder string, outcomes []Outcome,
) error {
	byID := make(map[int64]Outcome, len(outcomes))
	held := deliveryLockClaimedParams{Worker: int64(worker)}
	for _, outcome := range outcomes {
		byID[outcome.Message.Delivery] = outcome
		held.Ids = append(held.Ids, outcome.Message.Delivery)
	}
	rows, err := queries(tx).deliveryLockClaimed(ctx, held)
	if err != nil {
		return err
	}
	var update deliveryUnsentParams
	history := historyInsertParams{Holder: holder}
	for _, row := range rows {
		outcome := byID[row.ID]
		update.add(row.ID, outcome.Result.Class, l.Config.judge(row, outcome))
		if outcome.Result.Class != Untried {
			history.add(row.ID, outcome.Result.Class, outcome.Result.Reply)
		}
	}
	changed, err := queries(tx).deliveryUnsent(ctx, update)
	if err != nil {
		return err
	}
	if err := queries(tx).historyInsert(ctx, history); err != nil {
		return err
	}
	return publish(ctx, tx, changed)
}

func (p *deliveryUnsentParams) add(id int64, class mail.Class, v verdict) {
	p.Ids = append(p.Ids, id)
	p.Classes = append(p.Classes, string(class))
	p.States = append(p.States, string(v.state))
	p.Delays = append(p.Delays, v.delay)
	p.Attempts = append(p.Attempts, v.attemptsSpent)
	p.Resent = append(p.Resent, v.resent)
}

func (p *historyInsertParams) add(id int64, class mail.Class, reply string) {
	p.Ids = append(p.Ids, id)
	p.Classes = append(p.Classes, string(class))
	p.Replies = append(p.Replies, reply)
}

// change is a delivery as a statement has just left it.
type change = deliveryUnsentRow

// changeRow is any statement's row of that shape.
type changeRow interface {
	change | deliverySweepRow | deliveryReviveRow | deliveryCancelRow
}

// publish writes outbox rows for the deliveries that are pending.
func publish[Row changeRow](ctx context.Context, tx pgx.Tx, rows []Row) error {
	slices.SortFunc(rows, func(a, b Row) int { return cmp.Compare(change(a).ID, change(b).ID) })
	var entries []outbox.Entry
	var last *outbox.Entry
	for _, row := range rows {
		d := change(row)
		if d.State != Pending {
			continue
		}
		if last == nil || last.Mailing != d.MailingID || !last.Due.Equal(d.DueAt) {
			entries = append(entries, outbox.Entry{Mailing: d.MailingID, Due: d.DueAt})
			last = &entries[len(entries)-1]
		}
		last.Deliveries = append(last.Deliveries, d.ID)
	}
	return outbox.Write(ctx, tx, entries)
}
