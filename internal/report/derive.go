package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// UnsubscribeColumn is the recipient's column with the link to opt out.
const UnsubscribeColumn = "unsubscribe_url"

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
			own[i].Title = jobs[at].Title
			own[i].Noun = jobs[at].Noun
			own[i].Verb = jobs[at].Verb
			own[i].Within = jobs[at].Within
		}
	}
	if len(jobs) > 1 && len(own) > 0 {
		d.takeFrom(own)
	}
	d.Sections = own
}

// takeFrom gives the totals their labels and their wording. A warning leads, so if there is one, the wording is that of
// the sections that warn.
func (d *Data) takeFrom(sections []Data) {
	for _, s := range sections {
		d.Links = append(d.Links, padded(s.Links, len(s.Labels))...)
		d.Labels = append(d.Labels, s.Labels...)
		d.ExpiringLinks = append(d.ExpiringLinks, padded(s.ExpiringLinks, len(s.ExpiringLabels))...)
		d.ExpiringDates = append(d.ExpiringDates, s.ExpiringDates...)
		d.ExpiringLabels = append(d.ExpiringLabels, s.ExpiringLabels...)
		d.StrandedLabels = append(d.StrandedLabels, s.StrandedLabels...)
		if s.RemovalDate != "" {
			d.RemovalDate = min(cmp.Or(d.RemovalDate, s.RemovalDate), s.RemovalDate)
			d.LastRemovalDate = max(d.LastRemovalDate, s.LastRemovalDate)
		}
	}
	d.Verb, d.Noun = CommonWording(sections)
	warning := slices.DeleteFunc(slices.Clone(sections), func(s Data) bool { return s.RemovalDate == "" })
	if len(warning) > 0 {
		d.Warning = d.wordWarning(CommonWording(warning))
	}
}

// padded returns a list of so many entries. Any that it adds are empty.
func padded[Entry ~string](list []Entry, size int) []Entry {
	return append(slices.Clip(list), make([]Entry, max(0, size-len(list)))...)
}

// CommonWording returns a verb and a noun that are true of the rows of all the sections.
func CommonWording(sections []Data) (verb string, noun Noun) {
	verb, noun = sections[0].Verb, sections[0].Noun
	if slices.ContainsFunc(sections, func(s Data) bool { return s.Verb != verb }) {
		verb = "cleaned up"
	}
	if slices.ContainsFunc(sections, func(s Data) bool { return s.Noun != noun }) {
		noun = Noun{}
	}
	return verb, noun
}

var spaces = strings.NewReplacer("_", " ", "-", " ")

// derive makes what came from the application safe to show, and fills in the fields that follow from the others.
func (d *Data) derive() {
	for i := range d.Sections {
		d.Sections[i].derive()
	}
	if d.Title == "" {
		d.Title = Capitalized(spaces.Replace(d.Job))
	}
	d.Day = d.Date.Time().Format("2 January 2006")
	d.UnsubscribeURL = mail.ParseLink(d.Recipient[UnsubscribeColumn])
	d.deriveLists()
	d.Outcome = d.Noun.Count(d.Removed) + " " + d.Verb
	d.Headline = d.Outcome
	switch {
	case d.RemovalDate != "":
		d.Warning = cmp.Or(d.Warning, d.wordWarning(d.Verb, d.Noun))
		d.Headline = d.Warning
		d.Within = Count(int64(d.LastRemovalDate.Time().Sub(d.Date.Time())/schedule.Day), "day")
	case d.Removed == 0 && d.Stranded > 0:
		d.Headline = d.Noun.Count(d.Stranded) + " shut down"
	case d.Removed == 0 && d.Expiring > 0: // A report that was stored by schema 6 or before has no dates.
		d.Headline = d.Noun.Count(d.Expiring) + " expiring soon"
	}
}

func (d *Data) wordWarning(verb string, noun Noun) string {
	when := " on "
	if d.LastRemovalDate != d.RemovalDate {
		when = ", the first on "
	}
	return noun.Count(d.Expiring) + " will be " + verb + when + d.dayOf(d.RemovalDate)
}

// dayOf leaves out the year if it is the report's own.
func (d *Data) dayOf(date schedule.Date) string {
	if date.Time().Year() == d.Date.Time().Year() {
		return date.Time().Format("2 January")
	}
	return date.Time().Format("2 January 2006")
}

func (d *Data) deriveLists() {
	d.Items = itemsOf(d.Labels, d.Links, nil)
	d.ExpiringItems = itemsOf(d.ExpiringLabels, d.ExpiringLinks, d.ExpiringDates)
	d.StrandedLabels, _, _ = columnsOf(itemsOf(d.StrandedLabels, nil, nil))
	d.Labels, d.Links, _ = columnsOf(d.Items)
	d.ExpiringLabels, d.ExpiringLinks, d.ExpiringDates = columnsOf(d.ExpiringItems)
	if d.LastRemovalDate != d.RemovalDate {
		for i, item := range d.ExpiringItems {
			d.ExpiringItems[i].day = d.dayOf(item.Date)
		}
	}
	d.More = d.Removed - int64(len(d.Labels))
	d.ExpiringMore = d.Expiring - int64(len(d.ExpiringLabels))
}

// itemsOf puts parallel lists together, soonest first. There may be no links, and no dates.
func itemsOf(labels []string, links []mail.Link, dates []schedule.Date) []Item {
	items := make([]Item, len(labels))
	for i, label := range labels {
		items[i].Label = mail.OneLine(label, 200)
		if i < len(links) {
			items[i].Link = mail.ParseLink(string(links[i]))
		}
		if i < len(dates) {
			items[i].Date = dates[i]
		}
	}
	if len(dates) > 0 {
		slices.SortStableFunc(items, func(a, b Item) int { return cmp.Compare(a.Date, b.Date) })
	}
	return items[:min(len(items), MaxLabels)]
}

// columnsOf takes items apart again. A list is nil if all its entries would be empty.
func columnsOf(items []Item) (labels []string, links []mail.Link, dates []schedule.Date) {
	labels = column(items, func(item Item) string { return item.Label })
	links = column(items, func(item Item) mail.Link { return item.Link })
	dates = column(items, func(item Item) schedule.Date { return item.Date })
	return padded(labels, len(items)), links, dates
}

func column[Entry ~string](items []Item, of func(Item) Entry) (entries []Entry) {
	for i, item := range items {
		if entry := of(item); entry != "" {
			entries = padded(entries, len(items))
			entries[i] = entry
		}
	}
	return entries
}
