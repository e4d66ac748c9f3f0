package cleanup

import (
	"slices"
	"testing"
	"time"
)

func TestStepsSettleNearTheirTime(t *testing.T) {
	for name, c := range map[string]struct {
		fixed, perRow time.Duration
		least, most   int
	}{
		"cheap rows reach the ceiling":      {time.Millisecond, time.Microsecond, 25_000, 25_000},
		"dear rows":                         {time.Millisecond, 5 * time.Millisecond, 15, 21},
		"rows that are too slow alone":      {0, time.Second, 1, 1},
		"a cost that does not go with rows": {time.Second, 100 * time.Microsecond, 8_000, 12_000},
	} {
		var p pacer
		for range 12 {
			rows := p.size(25_000)
			p.observe(step{rows, c.fixed + time.Duration(rows)*c.perRow})
		}
		if got := p.size(25_000); got < c.least || got > c.most {
			t.Errorf("%s: steps have %d rows, want %d to %d", name, got, c.least, c.most)
		}
	}
}

func TestPositionsArePackedWithoutLoss(t *testing.T) {
	want := rows{
		{table: 1<<32 - 1, block: 1<<32 - 2, offset: 1}, {table: 7, block: 9, offset: 291},
		{table: 7, block: 9, offset: 2},
		{table: 7, block: 9, offset: 3}, {table: 7, block: 0, offset: 1<<16 - 1},
	}
	packed := want.pack()
	if got, err := unpack(packed); err != nil || !slices.Equal(got, want) {
		t.Errorf("unpacking gives %v and %v", got, err)
	}
	if _, err := unpack(packed[:len(packed)-1]); err == nil {
		t.Error("positions that were cut short are accepted")
	}
}
