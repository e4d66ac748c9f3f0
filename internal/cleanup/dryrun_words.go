package cleanup

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Facts words the preview, for a terminal or a page. A fact without a name goes on from the one before.
func (p *Preview) Facts() (facts []run.Figure) {
	add := func(applies bool, name, format string, args ...any) {
		if applies {
			facts = append(facts, run.Figure{Name: name, Value: fmt.Sprintf(format, args...)})
		}
	}
	add(true, "Rows", "%d of %d in %s would be %s", p.Candidates, p.Rows, p.Table, p.Verb)
	add(len(p.Zones) > 0, "Time zone",
		"the rule may read a time that has no zone, so a row goes only once it matches in UTC and in %s",
		strings.Join(p.Zones, " and "))
	add(p.Backlog > 0, "Backlog", "%d more match, beyond max_rows", p.Backlog)
	add(
		p.AwaitingWarning > 0, "Waiting", "%d more match, and wait until their warning is old enough",
		p.AwaitingWarning,
	)
	add(
		p.Expiring > 0, "Warnings", "%s would be announced, to go from %s", report.Count(p.Expiring, "row"),
		p.RemovalDate,
	)
	add(true, "Guard", "%s", cmp.Or(p.Hold, "passes"))
	add(p.Hold != "", "", "the run needs an operator's approval")
	for _, c := range p.Cascades {
		add(true, "Foreign key", "%s in %s %s (%s)", c.rows(), c.Table, c.Effect, c.Constraint)
	}
	add(p.Children != "", "", "to remove such rows with their parents, write %s", p.Children)
	add(len(p.Partitions) > 0, "Partitions", "%s would be dropped", strings.Join(p.Partitions, ", "))
	add(len(p.Labels) > 0, "Labels", "%s", strings.Join(p.Labels, ", "))
	largest := make([]string, len(p.Largest))
	for i, account := range p.Largest {
		largest[i] = fmt.Sprintf("%s (%s)", account.Name, report.Count(account.Count, "row"))
	}
	add(len(largest) > 0, "Accounts", "%d; the largest are %s", p.Accounts, strings.Join(largest, ", "))
	u := p.Unreachable
	add(u.Count > 0, "No recipient", "%s: %s",
		report.Count(u.Count, "account"), strings.Join(u.First[:min(len(u.First), report.MaxLabels)], ", "))
	add(p.TooSlow != "", "Too slow", "%s", p.TooSlow)
	return facts
}

func (c Cascade) rows() string {
	if c.Rows == nil {
		return "an unknown number of rows (this role may not read them)"
	}
	return report.Count(*c.Rows, "row")
}
