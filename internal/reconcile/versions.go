package reconcile

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
)

// version is one appearance of a provider's record in a source.
type version struct {
	source   *source
	chunk    int64
	position int
	// at is zero if the record has no time.
	at      time.Time
	content content
	hash    int32
	hidden  bool
}

// content is what a version says, beside its id and time.
type content struct {
	key, line          string
	amount, gross, fee int64
}

func (c content) kind() string { return c.line[len("EUR "):] }

// earliest is the earliest time at which another copy of the record is looked for.
func (v *version) earliest() time.Time {
	if v.at.IsZero() {
		return v.source.WindowStart.Add(-undatedOverlap)
	}
	return v.at
}

// ranking orders a provider's sources. Where they disagree, the highest wins.
type ranking map[int64]int

// rank goes by date and then by name. A batch has no date. A file with the same content as an earlier one has that
// one's rank, so that a stray copy takes back no correction.
func rank(all sources) ranking {
	keys := make(map[int64]string, len(all))
	for _, s := range all {
		keys[s.ID] = sortKey(s)
	}
	sorted := slices.SortedFunc(slices.Values(all), func(a, b source) int {
		return cmp.Or(strings.Compare(keys[a.ID], keys[b.ID]), cmp.Compare(a.ID, b.ID))
	})
	ranks := ranking{}
	firstWithHash := map[string]int{}
	for i, s := range sorted {
		first, seen := firstWithHash[s.Hash]
		if !seen || !s.isFile() {
			first = i
			firstWithHash[s.Hash] = i
		}
		ranks[s.ID] = first
	}
	return ranks
}

var number = regexp.MustCompile(`[0-9]+`)

// sortKey puts part 9 before part 10, and a name before any that adds to it, whatever their extensions.
func sortKey(s source) string {
	name := number.ReplaceAllStringFunc(strings.TrimSuffix(s.Name, path.Ext(s.Name)), func(digits string) string {
		return strings.Repeat("0", max(0, 20-len(digits))) + digits
	})
	if s.Batch {
		return "batch " + name
	}
	return s.WindowStart.UTC().Format(time.RFC3339) + " " + name
}

// counted returns those of one id's versions that count. It sorts the versions, which must be in the order in which
// each source has them.
func (ranks ranking) counted(versions []*version) map[*version]bool {
	slices.SortStableFunc(versions, func(a, b *version) int {
		return cmp.Or(cmp.Compare(ranks[a.source.ID], ranks[b.source.ID]), cmp.Compare(a.source.ID, b.source.ID))
	})
	counted := map[*version]bool{}
	for _, ofOneRecord := range recordsAmong(versions) {
		counted[choose(ofOneRecord)] = true
	}
	// A record with no time is known by its content, and is a repeat for a week after it was last seen.
	lastSeen := map[content]time.Time{}
	for _, v := range versions {
		if !v.at.IsZero() {
			continue
		}
		c := v.content
		c.fee = 0
		seen, known := lastSeen[c]
		counted[v] = !known || v.source.WindowStart.Sub(seen).Abs() > undatedOverlap
		lastSeen[c] = v.source.WindowStart
	}
	return counted
}

// recordsAmong sorts the versions that have a time into records. A record is its kind, its time, and its position among
// such equals in its source. The pages of an API may overlap, so there an exact repeat has no position of its own.
func recordsAmong(versions []*version) map[identity][]*version {
	type inSource struct {
		identity
		source  int64
		content content
	}
	records := map[identity][]*version{}
	equals := map[inSource]int{}
	positions := map[inSource]int{}
	for _, v := range versions {
		if v.at.IsZero() || v.hidden && v.source.isFrozen() { // A frozen repeat can never come to count.
			continue
		}
		id := identity{kind: v.content.kind(), at: v.at.UnixMicro()}
		alike := inSource{identity: id, source: v.source.ID}
		exact := inSource{id, v.source.ID, v.content}
		if v.source.isFile() || positions[exact] == 0 {
			equals[alike]++
			positions[exact] = equals[alike]
		}
		id.position = positions[exact]
		records[id] = append(records[id], v)
	}
	return records
}

// identity is a record that has a time, among those that share its id.
type identity struct {
	kind     string
	at       int64
	position int
}

// choose returns the version of a record that counts. What the last one says is true, and it counts in the first source
// that says so. A frozen source's version stands, since its partner is not stored.
func choose(versions []*version) *version {
	if at := slices.IndexFunc(versions, func(v *version) bool { return v.source.isFrozen() }); at >= 0 {
		return versions[at]
	}
	last := versions[len(versions)-1]
	return versions[slices.IndexFunc(versions, func(v *version) bool { return v.content == last.content })]
}
