package report

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nightjar-run/nightjar/internal/schedule"
)

// MaxLabels is how many rows or accounts a mail names before it says "and N more".
const MaxLabels = 10

// Data is what a template sees. It is stored with each report and users' templates name its fields, so fields may be
// added but never renamed.
type Data struct {
	Job  string        `json:"job,omitempty"`
	Date schedule.Date `json:"date,omitempty"`
	// Verb says what happened to the rows, such as "removed" or "archived".
	Verb    string `json:"verb,omitempty"`
	Account string `json:"account,omitempty"`
	// Name is the recipient's name, if known.
	Name    string   `json:"name,omitempty"`
	Removed int64    `json:"removed"`
	Labels  []string `json:"labels,omitempty"`
	Kept    int64    `json:"kept"`
	// Expiring rows will go within the time that Within words, unless their owner acts.
	Expiring       int64    `json:"expiring,omitempty"`
	ExpiringLabels []string `json:"expiring_labels,omitempty"`
	Within         string   `json:"within,omitempty"`

	// Stranded counts those of the kept rows whose teardown was called, so that what they stood for is gone.
	Stranded       int64    `json:"stranded,omitempty"`
	StrandedLabels []string `json:"stranded_labels,omitempty"`

	// Sections has the same fields for each job that the mail tells of. The fields above are then their totals.
	Sections []Data `json:"sections,omitempty"`

	Summary *Summary `json:"summary,omitempty"`
	Digest  *Digest  `json:"digest,omitempty"`

	// Render derives the rest. They are no methods, since a template pays far more for a call than for a field.

	// Title is the job's name as a heading, Day the date in words, and Headline what the report is about.
	Title, Day, Headline string `json:"-"`
	// More and ExpiringMore are how many rows Labels and ExpiringLabels leave out.
	More, ExpiringMore int64 `json:"-"`
}

// FillSections turns a mailing's sections, which only name its jobs and their wording, into those of one report. A
// mailing of one job has one section, which says what the report says. Otherwise own has the report's figures.
func (d *Data) FillSections(own []Data) {
	jobs := d.Sections
	d.Sections = nil
	if len(jobs) == 1 {
		own = []Data{*d}
		own[0].Job = jobs[0].Job
	}
	for i := range own {
		at := slices.IndexFunc(jobs, func(job Data) bool { return job.Job == own[i].Job })
		if at >= 0 {
			own[i].Date = d.Date
			own[i].Verb = jobs[at].Verb
			own[i].Within = jobs[at].Within
		}
	}
	if len(jobs) > 1 && len(own) > 0 {
		d.takeFrom(own)
	}
	d.Sections = own
}

// takeFrom gives the totals their labels and their wording.
func (d *Data) takeFrom(sections []Data) {
	for _, s := range sections {
		d.Labels = append(d.Labels, s.Labels...)
		d.ExpiringLabels = append(d.ExpiringLabels, s.ExpiringLabels...)
		d.StrandedLabels = append(d.StrandedLabels, s.StrandedLabels...)
	}
	for _, labels := range []*[]string{&d.Labels, &d.ExpiringLabels, &d.StrandedLabels} {
		*labels = (*labels)[:min(len(*labels), MaxLabels)]
	}
	d.Verb = CommonVerb(sections)
}

// CommonVerb returns a verb that is true of the rows of all the sections.
func CommonVerb(sections []Data) string {
	if slices.ContainsFunc(sections, func(s Data) bool { return s.Verb != sections[0].Verb }) {
		return "cleaned up"
	}
	return sections[0].Verb
}

var spaces = strings.NewReplacer("_", " ", "-", " ")

func (d *Data) derive() {
	for i := range d.Sections {
		d.Sections[i].derive()
	}
	first, size := utf8.DecodeRuneInString(d.Job)
	d.Title = string(unicode.ToUpper(first)) + spaces.Replace(d.Job[size:])
	d.Day = d.Date.Time().Format("2 January 2006")
	d.Headline = Count(d.Removed, "item") + " " + d.Verb
	if d.Removed == 0 && d.Expiring > 0 {
		d.Headline = Count(d.Expiring, "item") + " expiring soon"
	}
	if d.Removed == 0 && d.Stranded > 0 {
		d.Headline = Count(d.Stranded, "item") + " shut down"
	}
	d.More = d.Removed - int64(len(d.Labels))
	d.ExpiringMore = d.Expiring - int64(len(d.ExpiringLabels))
}

// Summary is what operators hear of a cleanup.
type Summary struct {
	Run       string `json:"run"`
	Cancelled bool   `json:"cancelled"`
	// The next four are for a summary that several jobs share. Late says why a job has not ended its day. Trouble says
	// that a job needs an operator, and Quiet that it has nothing to tell. Troubled counts the jobs in trouble.
	Late     string `json:"late,omitempty"`
	Trouble  bool   `json:"trouble,omitempty"`
	Quiet    bool   `json:"quiet,omitempty"`
	Troubled int64  `json:"troubled,omitempty"`
	// Stranded counts the rows that stayed after their teardown was called.
	Stranded int64 `json:"stranded,omitempty"`
	// Figures are the run's counts that are not zero, in words.
	Figures []Figure `json:"figures"`
	// Largest are the accounts that lost the most rows.
	Largest []Figure `json:"largest"`
	// Unreachable accounts had a report and no usable recipient; Unusable ones are the others
	// that have a recipient which is no address.
	Unreachable Accounts `json:"unreachable"`
	Unusable    Accounts `json:"unusable"`
}

// Figure is a named count.
type Figure struct {
	Name  string `json:"name"`
	Count int64  `json:"count"`
}

// Accounts counts some accounts and names the first of them.
type Accounts struct {
	Count int64    `json:"count"`
	First []string `json:"first"`
}

// More is how many accounts First leaves out.
func (a Accounts) More() int64 { return a.Count - int64(len(a.First)) }

// Digest is what operators hear of a night's reconciliation, over all its accounts.
type Digest struct {
	// Further says that the date has had a digest before. This one's figures are of the runs that have ended since.
	Further    bool     `json:"further,omitempty"`
	Accounts   int64    `json:"accounts"`
	Unfinished []string `json:"unfinished"`
	Matched    int64    `json:"matched"`
	// LeftOut counts the files' rows that are no records, and Missing says whose files have stopped coming.
	LeftOut int64    `json:"left_out,omitempty"`
	Missing []string `json:"missing,omitempty"`
	// Changed has the earlier dates whose records have changed since they were read.
	Changed []schedule.Date `json:"changed,omitempty"`
	// Waiting records have no partner yet, and are within their grace or wait for a file.
	Waiting int64 `json:"waiting"`
	// Open counts the job's unresolved differences, which ByType breaks down.
	Open   int64    `json:"open"`
	ByType []Figure `json:"by_type"`
	Totals []Total  `json:"totals"`
	// Largest has the open differences with the most money at stake.
	Largest []Difference `json:"largest,omitempty"`
}

// Difference is one that a digest names. Each side is an amount with its currency, or is empty.
type Difference struct {
	ID        int64         `json:"id"`
	Type      string        `json:"type"`
	Date      schedule.Date `json:"date"`
	Kind      string        `json:"kind"`
	Reference string        `json:"reference"`
	Provider  string        `json:"provider"`
	Internal  string        `json:"internal"`
}

// Total sums the provider's records of one kind in one currency.
type Total struct {
	Currency string `json:"currency"`
	Kind     string `json:"kind"`
	Records  int64  `json:"records"`
	Gross    string `json:"gross"`
	Fees     string `json:"fees"`
	Net      string `json:"net"`
}
