package report_test

import (
	"strings"
	"testing"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

func render(t *testing.T, template report.Template, data report.Data) mail.Message {
	t.Helper()
	renderer, err := report.Compile(template)
	if err != nil {
		t.Fatal(err)
	}
	data.Job = "old_previews"
	data.Date = "2027-01-02"
	data.Verb = "removed"
	var m mail.Message
	if err := renderer.Render(&data, &m); err != nil {
		t.Fatal(err)
	}
	return m
}

func TestTheHeadlineSaysWhatTheReportIsAbout(t *testing.T) {
	cases := map[string]report.Data{
		"0 items removed":       {},
		"1 item removed":        {Removed: 1, Expiring: 5},
		"2 items expiring soon": {Expiring: 2},
		"1 item shut down":      {Expiring: 2, Stranded: 1},
		"3 previews will be removed on 11 January": {
			Removed: 1, Expiring: 3, RemovalDate: "2027-01-11", LastRemovalDate: "2027-01-11",
			Noun: report.Noun{"preview", "previews"},
		},
		"2 items will be removed, the first on 1 January 2028": {
			Expiring: 2, RemovalDate: "2028-01-01", LastRemovalDate: "2028-01-02",
		},
	}
	for want, data := range cases {
		got := render(t, report.Template{Subject: "{{.Title}}, {{.Day}}: {{.Headline}}"}, data).Subject
		if got != "Old previews, 2 January 2027: "+want {
			t.Errorf("the subject is %q, want the headline %q", got, want)
		}
	}
}

func TestUsersTextStaysTextInTheHTML(t *testing.T) {
	const markup = "<script>"
	labels := []string{markup}
	data := report.Data{
		Name: markup, Removed: 12, Kept: 1, Labels: labels, Expiring: 1, ExpiringLabels: labels, Stranded: 1,
		StrandedLabels: labels,
	}
	m := render(t, report.Default(report.KindReport).WithStranded(), data)
	if strings.Contains(m.HTML, markup) || strings.Count(m.HTML, "&lt;script&gt;") != 4 {
		t.Errorf("the HTML is\n%s", m.HTML)
	}
	if strings.Count(m.Text, markup) != 4 || !strings.Contains(m.Text, "11 more") {
		t.Errorf("the text is\n%s", m.Text)
	}
}

func TestAUsersTextNeverGoesBesideTheBuiltInHTML(t *testing.T) {
	builtIn := report.Default(report.KindReport)
	if got := (report.Template{Text: "Mine"}).Or(builtIn); got.HTML != "" || got.Subject != builtIn.Subject {
		t.Errorf("with a text of its own the template is %+v", got)
	}
	if got := (report.Template{Subject: "Mine"}).Or(builtIn); got.HTML != builtIn.HTML {
		t.Errorf("with a subject of its own the template is %+v", got)
	}
}

func TestAnyTemplateTellsOfStrandedRows(t *testing.T) {
	template := report.Template{Text: "Mine\n", HTML: "<body>Mine</body>"}.WithStranded()
	m := render(t, template, report.Data{Stranded: 1, StrandedLabels: []string{"shop"}})
	if !strings.Contains(m.Text, "shop") || !strings.Contains(m.HTML, "shop") || !strings.HasSuffix(m.HTML, "</body>") {
		t.Errorf("the mail is\n%s\n%s", m.Text, m.HTML)
	}
}

func TestCheckFindsAMistakeThatOnlySomeReportsReach(t *testing.T) {
	for _, text := range []string{"{{", "{{if .Expiring}}{{.Missing}}{{end}}", "{{index .Labels 0}}"} {
		err := report.Check("cleanup.a.template", report.Template{Text: text}, nil)
		if !failure.Is(err, failure.Setting) || !strings.HasPrefix(err.Error(), "cleanup.a.template: ") {
			t.Errorf("%s gives %v", text, err)
		}
	}
}

func TestAnyTemplateWarns(t *testing.T) {
	template := report.Template{Text: "{{if .Removed}}{{.Expiring}}{{end}}", HTML: "<body>Mine</body>"}.WithWarning()
	m := render(t, template, report.Data{
		Expiring: 1, ExpiringLabels: []string{"shop"}, RemovalDate: "2027-01-11", LastRemovalDate: "2027-01-11",
	})
	for _, body := range []string{m.Text, m.HTML} {
		if !strings.Contains(body, "1 item will be removed on 11 January") || !strings.Contains(body, "shop") {
			t.Errorf("the body is\n%s", body)
		}
	}
}

func TestTheSoonestComeFirstAndOnlyWebLinksAreLinks(t *testing.T) {
	m := render(t, report.Default(report.KindReport), report.Data{
		Expiring: 3, RemovalDate: "2027-01-11", LastRemovalDate: "2027-01-12",
		ExpiringLabels: []string{"late", "<soon>", "plain"},
		ExpiringLinks:  []mail.Link{"javascript:alert(1)", `https://example.com/a b?c="d"&e`, ""},
		ExpiringDates:  []schedule.Date{"2027-01-12", "2027-01-11", "2027-01-12"},
	})
	const text = "  - <soon> (11 January)\n    https://example.com/a%20b?c=%22d%22&e\n" +
		"  - late (12 January)\n  - plain (12 January)\n"
	const html = `<li><a href="https://example.com/a%20b?c=%22d%22&amp;e">&lt;soon&gt;</a> (11 January)</li>` +
		"\n<li>late (12 January)</li>"
	if !strings.Contains(m.Text, text) || !strings.Contains(m.HTML, html) {
		t.Errorf("the mail is\n%s\n%s", m.Text, m.HTML)
	}
}

func TestDatesAndPluralsInOtherLanguages(t *testing.T) {
	data := report.Data{Removed: 1, Kept: 2, RemovalDate: "2027-03-01", Recipient: map[string]string{
		"since": "2020-12-24 10:00:00+00",
	}}
	for text, want := range map[string]string{
		`{{date "Monday, 2. January 2006" .RemovalDate "de_DE"}}`:        "Montag, 1. März 2027",
		`{{date "2006年1月2日（Mon）" .RemovalDate "ja_JP"}}`:                 "2027年3月1日（月）",
		`{{date "Jan 2006" .Recipient.since}}{{date "2" .Recipient.no}}`: "Dec 2020",
		`{{plural .Removed "a" "b"}} {{plural .Kept "a" "b"}}`:           "a b",
	} {
		if got := render(t, report.Template{Text: text}, data).Text; got != want {
			t.Errorf("%s gives %q, want %q", text, got, want)
		}
	}
}

func TestCheckKnowsTheLocalesAndTheRecipientsColumns(t *testing.T) {
	for text, want := range map[string]string{
		`{{date "2" .Date "german"}}`: "de_DE", `{{.Recipient.langauge}}`: "langauge", `{{date .Date 2}}`: "string",
	} {
		err := report.Check("template", report.Template{Text: text}, []string{"language"})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", text, err)
		}
	}
}
