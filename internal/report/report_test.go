package report_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/report"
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
		Name: markup, Removed: 12, Labels: labels, Expiring: 1, ExpiringLabels: labels, Stranded: 1,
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
		err := report.Check("cleanup.a.template", report.Template{Text: text})
		if !failure.Is(err, failure.Setting) || !strings.HasPrefix(err.Error(), "cleanup.a.template: ") {
			t.Errorf("%s gives %v", text, err)
		}
	}
}

func TestASpanIsRoundedUp(t *testing.T) {
	for span, want := range map[time.Duration]string{72 * time.Hour: "3 days", 61 * time.Minute: "2 hours"} {
		if got := report.Span(span); got != want {
			t.Errorf("%s is %q, want %q", span, got, want)
		}
	}
}
