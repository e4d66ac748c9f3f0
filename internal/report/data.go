package report

import (
	"cmp"
	"strconv"

	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// MaxLabels is how many rows or accounts a mail names before it says "and N more".
const MaxLabels = 10

// Data is what a template sees. It is stored with each report and users' templates name its fields, so fields may be
// added but never renamed.
type Data struct {
	Job  string        `json:"job,omitempty"`
	Date schedule.Date `json:"date,omitempty"`
	// Title is the job's name as a heading, and Noun what a row is called. Render fills in any that is not set.
	Title string `json:"title,omitempty"`
	Noun  Noun   `json:"noun,omitzero"`
	// Verb says what happened to the rows, such as "removed" or "archived".
	Verb    string `json:"verb,omitempty"`
	Account string `json:"account,omitempty"`
	// Name is the recipient's name, if known.
	Name string `json:"name,omitempty"`
	// Recipient has the recipient's columns that the template names, as text.
	Recipient map[string]string `json:"recipient,omitempty"`
	Removed   int64             `json:"removed"`
	Labels    []string          `json:"labels,omitempty"`
	// Links has one entry for each label, if the job has links.
	Links []mail.Link `json:"links,omitempty"`
	Kept  int64       `json:"kept"`
	// Expiring rows will go from RemovalDate to LastRemovalDate, unless their owner acts. Within words the time until
	// the later of these.
	Expiring        int64           `json:"expiring,omitempty"`
	ExpiringLabels  []string        `json:"expiring_labels,omitempty"`
	ExpiringLinks   []mail.Link     `json:"expiring_links,omitempty"`
	ExpiringDates   []schedule.Date `json:"expiring_dates,omitempty"`
	RemovalDate     schedule.Date   `json:"removal_date,omitempty"`
	LastRemovalDate schedule.Date   `json:"last_removal_date,omitempty"`
	Within          string          `json:"within,omitempty"`
	// Stranded counts those of the kept rows whose teardown was called, so that what they stood for is gone.
	Stranded       int64    `json:"stranded,omitempty"`
	StrandedLabels []string `json:"stranded_labels,omitempty"`

	// Sections has the same fields for each job that the mail tells of. The fields above are then their totals.
	Sections []Data `json:"sections,omitempty"`

	Summary *Summary `json:"summary,omitempty"`
	Digest  *Digest  `json:"digest,omitempty"`

	// Render derives the rest. They are no methods, since a template pays far more for a call than for a field.

	// Day is the date in words. Outcome words the removed rows, Warning the expiring ones, and Headline what the
	// report is about.
	Day, Outcome, Warning, Headline string `json:"-"`
	// Items and ExpiringItems have each label with its link. More and ExpiringMore are how many rows they leave out.
	Items, ExpiringItems []Item `json:"-"`
	More, ExpiringMore   int64  `json:"-"`

	UnsubscribeURL mail.Link `json:"-"`
}

// Item is a row that a report names.
type Item struct {
	Label string
	Link  mail.Link
	// Date is when an expiring row will go. The built-in lists show it as day, if the report has several dates.
	Date schedule.Date
	day  string
}

// Noun is what one row is called, and what several are.
type Noun [2]string

// Count words a number of rows.
func (n Noun) Count(rows int64) string {
	return strconv.FormatInt(rows, 10) + " " + plural(rows, cmp.Or(n[0], "item"), cmp.Or(n[1], "items"))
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
