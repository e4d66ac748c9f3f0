package reconcile

import (
	"context"
	_ "embed"
	"fmt"
	"hash/maphash"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile/money"
	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

//go:embed sql/ledger_records.sql
var ledgerRecordsSQL string

type vanishedLine struct {
	Date      schedule.Date `json:"date"`
	Account   string        `json:"account"`
	Kind      string        `json:"kind"`
	Reference string        `json:"reference"`
	Currency  string        `json:"currency"`
	Amount    string        `json:"amount"`
}

// ledgerEntry is a record of the ledger as it is stored.
type ledgerEntry struct {
	key    string
	amount money.Amount
	at     int64
}

// checkLedger adds a gap if a day of the ledger is no longer what is stored of it, and lists the records that are gone.
func (d accountDays) checkLedger(ctx context.Context, s source) error {
	if d.Internal.Empty() {
		return nil
	}
	digest, err := d.digestLedger(ctx, d.tx, s.day())
	if err != nil || digest == s.Hash && s.Vanished == 0 {
		return err
	}
	date := min(max(s.Date, d.From), d.To)
	added, gone, err := d.compareLedger(ctx, s)
	switch {
	case failure.Is(err, failure.Hold):
		d.addGap(date, "the ledger has changed since it was read: "+err.Error(), d.command(s.Date, " --again"))
		return nil
	case err == nil && added+gone > 0:
		why := fmt.Sprintf("the ledger has changed since it was read: %s new, %d vanished",
			report.Count(added, "record"), gone)
		d.addGap(date, why, d.command(s.Date, " --again"))
	}
	return err
}

// compareLedger counts the records that only the ledger has now, and those that only the source has. A record that was
// corrected is one of each.
func (d accountDays) compareLedger(ctx context.Context, s source) (added, gone int64, err error) {
	seed := maphash.MakeSeed()
	current := map[uint64]int32{}
	_, err = d.scanLedger(ctx, d.tx, s.day(), func(r provider.Record) error {
		current[maphash.Comparable(seed, ledgerEntry{keyOf(r), r.Amount, r.At.UnixMicro()})]++
		added++
		return nil
	})
	if err != nil {
		return 0, 0, err
	}
	readStored := func(rows pgx.Rows) error {
		var entry ledgerEntry
		var at time.Time
		if err := rows.Scan(&entry.key, &entry.amount, &at); err != nil {
			return err
		}
		entry.at = at.UnixMicro()
		if hash := maphash.Comparable(seed, entry); current[hash] > 0 {
			current[hash]--
			added--
			return nil
		}
		gone++
		d.listVanished(s, entry)
		return nil
	}
	err = postgres.Stream(ctx, d.tx, ledgerRecordsSQL, []any{s.ID}, chunkSize, readStored, nil)
	return added, gone, err
}

func (a *audit) listVanished(s source, entry ledgerEntry) {
	if len(a.vanished) < mostListed {
		key := strings.SplitN(entry.key, " ", 3)
		amount := entry.amount.In(money.Currency(key[1]))
		a.vanished = append(a.vanished, vanishedLine{s.Date, s.Account, key[0], key[2], key[1], amount})
	}
}
