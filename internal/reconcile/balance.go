package reconcile

import (
	"cmp"
	"context"
	_ "embed"
	"hash/maphash"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
)

var (
	//go:embed sql/amounts.sql
	amountsSQL string
	//go:embed sql/hashes.sql
	hashesSQL string
)

// balance finds, in a fixed amount of memory, the groups whose amounts do not add up to nothing.
//
// Groups share buckets. Each amount is multiplied by a random 64-bit number that stands for its group and currency, so
// two groups' errors cancel out with a chance of about one in 10^18. A group that shares its bucket with an uneven one
// is taken for uneven too, which costs only a closer look.
type balance struct {
	seed    maphash.Seed
	buckets []uint64
}

const mostBuckets = 1 << 20

func newBalance(records int64) balance {
	size := min(1<<bits.Len64(uint64(records)+1000), mostBuckets) //nolint:gosec // A count is not negative.
	return balance{maphash.MakeSeed(), make([]uint64, size)}
}

func (b balance) bucket(hash int32) *uint64 { return &b.buckets[int(hash)&(len(b.buckets)-1)] }

func (b balance) add(hash int32, key string, amount int64) {
	*b.bucket(hash) += uint64(amount) * (maphash.String(b.seed, key) | 1) //nolint:gosec // It is meant to wrap.
}

func (b balance) isUneven(hash int32) bool { return *b.bucket(hash) != 0 }

// weighing sets the records of some of an account's sources against those of others.
type weighing struct {
	tx           pgx.Tx
	job, account string
	plus, minus  sources
	// If start and end are set, only the records between them count.
	start, end *time.Time
}

// unsettled returns the hashes of the groups that these records do not settle by themselves. Only charges can be judged
// by their sum, since no other kind is sure to be signed alike on both sides. A group that has an unmatched record is
// unsettled whatever its sum.
func (w weighing) unsettled(ctx context.Context) (hashes []int32, err error) {
	unmatched, err := queries(w.tx).unmatchedHashes(ctx, unmatchedHashesParams{Job: w.job, Account: w.account})
	if err != nil {
		return nil, err
	}
	slices.Sort(unmatched)
	var records int64
	for _, s := range slices.Concat(w.plus, w.minus) {
		records += s.Records
	}
	b := newBalance(records)
	err = w.eachRecord(ctx, func(hash int32, key string, amount int64) {
		_, hasUnmatched := slices.BinarySearch(unmatched, hash)
		if hasUnmatched || !strings.HasPrefix(key, string(provider.Charge)+" ") {
			hashes = append(hashes, hash)
		} else {
			b.add(hash, key, amount)
		}
	})
	if err != nil || !slices.ContainsFunc(b.buckets, func(sum uint64) bool { return sum != 0 }) {
		return hashes, err
	}
	var ofChunk []int32
	rows, _ := w.tx.Query(ctx, hashesSQL, slices.Concat(w.plus, w.minus).ids(), w.start, w.end)
	_, err = pgx.ForEachRow(rows, []any{&ofChunk}, func() error {
		for _, hash := range ofChunk {
			if b.isUneven(hash) {
				hashes = append(hashes, hash)
			}
		}
		return nil
	})
	return hashes, err
}

// eachRecord gives the compared records that count, with the amounts of the sources in minus turned.
func (w weighing) eachRecord(ctx context.Context, each func(hash int32, key string, amount int64)) error {
	all := slices.Concat(w.plus, w.minus)
	byID := all.byID()
	minus := w.minus.byID()
	var c chunk
	var hidden []bool
	rows, _ := w.tx.Query(ctx, amountsSQL, all.ids(), w.start, w.end)
	_, err := pgx.ForEachRow(rows, []any{&c.SourceID, &c.Hashes, &c.Keys, &c.Amounts, &hidden, &c.Times}, func() error {
		sign := int64(1)
		if minus[c.SourceID] != nil {
			sign = -1
		}
		for i, key := range c.Keys {
			if key == "" || hidden != nil && hidden[i] {
				continue
			}
			if w.start == nil || w.covers(cmp.Or(c.Times[i].Time, byID[c.SourceID].WindowStart)) {
				each(c.Hashes[i], key, sign*c.Amounts[i])
			}
		}
		return nil
	})
	return err
}

func (w weighing) covers(t time.Time) bool { return !t.Before(*w.start) && t.Before(*w.end) }
