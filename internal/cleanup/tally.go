package cleanup

import (
	"cmp"
	"slices"

	"github.com/nightjar-run/nightjar/internal/report"
)

const (
	// maxNamed is how many accounts a list names.
	maxNamed = 50
	// maxLargest is how many of the largest accounts are shown.
	maxLargest = 5
	// noAccount stands for the rows whose account is NULL or blank.
	noAccount = "(no account)"
)

// accountResult is what a run has done, or would do, in one account.
type accountResult struct {
	account string
	removed int64
	// hasNews says that the account has rows that were removed or stranded, or are expiring.
	hasNews bool
	// usable counts the account's recipients that are addresses, and unusable says that it has one that is not.
	usable   int64
	unusable bool
	// muted says that it has a recipient who wants no mail, and who counts as neither.
	muted bool
}

// tally sums up accounts for operators, in constant memory. The dry run and the finalizer both count with it, so that
// they agree.
type tally struct {
	// hasRecipients says that accounts are meant to be told, and tellsEveryone that those with no news are too.
	hasRecipients, tellsEveryone bool

	// accounts counts those that lost rows.
	accounts int64
	reports  int64
	// muted counts the accounts that have news and want no mail.
	muted   int64
	largest []report.Figure
	// unreachable accounts have news and no usable recipient. Unusable ones are the others that get a report and have
	// a recipient which is no address.
	unreachable, unusable report.Accounts
}

func (t *tally) add(result accountResult) {
	name := cmp.Or(result.account, noAccount)
	if result.removed > 0 {
		if result.account != "" {
			t.accounts++
		}
		t.largest = keepFirst(t.largest, report.Figure{Name: name, Count: result.removed}, maxLargest, byCountAndName)
	}
	if result.hasNews || t.tellsEveryone {
		t.reports += result.usable
	}
	switch {
	case !t.hasRecipients:
	case result.hasNews && result.usable == 0 && result.muted:
		t.muted++
	case result.hasNews && result.usable == 0:
		list(&t.unreachable, name)
	case result.unusable && (result.hasNews || t.tellsEveryone):
		list(&t.unusable, name)
	}
}

func list(accounts *report.Accounts, name string) {
	accounts.Count++
	accounts.First = keepFirst(accounts.First, name, maxNamed, byNumberOrName)
}

// keepFirst adds an item to a sorted list, and keeps only the first so many.
func keepFirst[Item any](sorted []Item, item Item, most int, compare func(a, b Item) int) []Item {
	if len(sorted) == most && compare(item, sorted[most-1]) >= 0 {
		return sorted
	}
	at, _ := slices.BinarySearchFunc(sorted, item, compare)
	sorted = slices.Insert(sorted, at, item)
	return sorted[:min(len(sorted), most)]
}

func byCountAndName(a, b report.Figure) int {
	return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Name, b.Name))
}

// byNumberOrName puts shorter names first, which sorts numbers by their value.
func byNumberOrName(a, b string) int {
	length := func(name string) int {
		if name == noAccount {
			return 0
		}
		return len(name)
	}
	return cmp.Or(cmp.Compare(length(a), length(b)), cmp.Compare(a, b))
}
