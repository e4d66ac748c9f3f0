package reconcile

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
)

// recordsOf reads amounts such as "10 -5 3USD".
func recordsOf(s side, amounts string) (records []*record) {
	for text := range strings.FieldsSeq(amounts) {
		r := &record{side: s, currency: "EUR"}
		_, _ = fmt.Sscanf(text, "%d%s", &r.amount, &r.currency) // The currency may be left out.
		records = append(records, r)
	}
	return records
}

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		kind                   provider.Kind
		provider, ledger, want string
	}{
		{"charge", "70 30", "100", ""},
		{"charge", "70", "100 -30", ""},
		{"charge", "", "10 -10", ""},
		{"charge", "10", "-10", "amount 10 -10;"},
		{"refund", "10", "-10", ""},
		{"refund", "5 5", "5 -5", ""},
		{"charge", "70 20 5", "100 5", "amount 90 100;"},
		{"charge", "10 10 3", "10", "duplicate 10 0;missing_internal 3 0;"},
		{"charge", "", "10 10", "missing_provider 0 10;missing_provider 0 10;"},
		{"charge", "10USD 4", "10 4", "currency 10 10;"},
	} {
		got := ""
		for _, f := range match(
			c.kind, append(recordsOf(providerSide, c.provider), recordsOf(internalSide, c.ledger)...),
		) {
			d := describe(c.kind, f)
			got += fmt.Sprintf("%s %d %d;", d.Type, d.ProviderSum, d.InternalSum)
		}
		if got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestWhichVersionCounts(t *testing.T) {
	start := time.Date(2025, 12, 1, 0, 0, 0, 0, time.UTC)
	all := sources{
		{ID: 0, Name: "a.csv", Hash: "a", WindowStart: start},
		{ID: 1, Name: "a-corrected.csv", Hash: "b", WindowStart: start},
		{ID: 2, WindowStart: start.AddDate(0, 0, 7)},
		{ID: 3, WindowStart: start.AddDate(0, 0, 15)},
		{ID: 4, WindowStart: start.AddDate(0, 0, -1), State: frozen},
	}
	// Each version is its source and its amount, and one that counts has a star.
	for _, c := range []struct {
		dated    bool
		versions string
	}{
		{true, "0:1 1:2*"},
		{true, "0:1* 1:1"},
		{true, "0:1* 0:1* 1:1"},
		{true, "2:1* 2:1 2:2*"},
		{true, "4:1* 1:2"},
		{false, "0:1* 0:1 0:2* 2:1 3:1*"},
	} {
		var versions []*version
		for text := range strings.FieldsSeq(c.versions) {
			v := &version{source: &all[text[0]-'0'], content: content{line: "EUR charge", amount: int64(text[2])}}
			if c.dated {
				v.at = start
			}
			versions = append(versions, v)
		}
		counted := rank(all).counted(slices.Clone(versions))
		for i, text := range strings.Fields(c.versions) {
			if counted[versions[i]] != strings.HasSuffix(text, "*") {
				t.Errorf("%+v: version %d is judged wrongly", c, i+1)
			}
		}
	}
}

func TestABalanceTellsGroupsApartThatShareAHash(t *testing.T) {
	b := newBalance(4)
	b.add(-7, "charge EUR a", 100)
	b.add(-7, "charge EUR b", -100)
	b.add(8, "charge EUR c", 70)
	b.add(8, "charge EUR c", 30)
	b.add(8, "charge EUR c", -100)
	if !b.isUneven(-7) || b.isUneven(8) {
		t.Errorf("uneven: %t and %t", b.isUneven(-7), b.isUneven(8))
	}
}

// The migration to schema 4 computes the same in SQL, and stored chunks depend on it.
func TestTheHashOfAGroupNeverChanges(t *testing.T) {
	if got := hashOf("charge", "ch_1"); got != -1953064355 {
		t.Errorf("got %d", got)
	}
}
