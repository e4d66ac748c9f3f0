// Package report renders mails from templates. Rendering is a pure function of the template and the data, so a retry
// gives the same bytes, and whatever is in the data stays text in the HTML.
package report

import (
	"embed"
	htmltemplate "html/template"
	"regexp"
	"strings"
	"text/template"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Kind is who a mail is for and what it tells.
type Kind string

// The kinds.
const (
	KindReport  Kind = "report"  // A cleanup, for one account.
	KindSummary Kind = "summary" // A cleanup, for operators.
	KindDigest  Kind = "digest"  // A reconciliation, for operators.
)

// Template is the source of a mail's three parts.
type Template struct {
	Subject string `json:"subject" toml:"subject"`
	Text    string `json:"text"    toml:"text"`
	HTML    string `json:"html"    toml:"html"`
}

//go:embed templates
var files embed.FS

// Default returns the built-in template of a kind.
func Default(kind Kind) Template { return builtIn(string(kind)) }

// Shared returns the built-in template of a report or a summary that several jobs share.
func Shared(kind Kind) Template { return builtIn("shared_" + string(kind)) }

func builtIn(name string) Template {
	subject, text, _ := strings.Cut(withParts(readTemplate(name+".txt")), "\n\n")
	html := strings.Replace(readTemplate("layout.html"), "<!--body-->\n", withParts(readTemplate(name+".html")), 1)
	return Template{Subject: subject, Text: text, HTML: html}
}

var part = regexp.MustCompile(`<<\w+\.\w+>>\n`)

// withParts replaces each line's ending such as <<rows.txt>> with that file, since a stored template must be whole.
func withParts(text string) string {
	return part.ReplaceAllStringFunc(text, func(name string) string {
		return withParts(readTemplate(strings.Trim(name, "<>\n")))
	})
}

func readTemplate(name string) string {
	text, _ := files.ReadFile("templates/" + name) // It is embedded.
	return string(text)
}

// Or fills in what t leaves out. A text of the user's own never goes beside the built-in HTML, which mail clients
// would show in its place.
func (t Template) Or(builtIn Template) Template {
	if t.Subject == "" {
		t.Subject = builtIn.Subject
	}
	if t.Text == "" {
		t.Text = builtIn.Text
		if t.HTML == "" {
			t.HTML = builtIn.HTML
		}
	}
	return t
}

// WithStranded adds a paragraph on stranded rows to each body that does not speak of them itself. Their owner must
// hear that the things they stood for are gone, whoever wrote the template.
func (t Template) WithStranded() Template {
	return t.with("stranded", Data{Kept: 1}, Data{Kept: 1, Stranded: 1, StrandedLabels: []string{"label"}})
}

// WithWarning adds a paragraph on expiring rows to each body that does not speak of them itself, since a mail that
// left them out would count as a warning all the same.
func (t Template) WithWarning() Template {
	const date = "2027-01-05"
	return t.with("warning", Data{}, Data{
		Expiring: 1, ExpiringLabels: []string{"label"}, ExpiringDates: []schedule.Date{date},
		RemovalDate: date, LastRemovalDate: date,
	})
}

// with ends a body with the named paragraph if it reads the same with some news as it does without.
func (t Template) with(paragraph string, without, news Data) Template {
	silent := t.sample(without)
	told := t.sample(news)
	if told.Text == silent.Text {
		t.Text += withParts(readTemplate(paragraph + ".txt"))
	}
	if t.HTML == "" || told.HTML != silent.HTML {
		return t
	}
	end := strings.LastIndex(t.HTML, "</body>")
	if end < 0 {
		end = len(t.HTML)
	}
	t.HTML = t.HTML[:end] + withParts(readTemplate(paragraph+".html")) + t.HTML[end:]
	return t
}

// sample renders a report of one section. The mail is empty if the template fails on it.
func (t Template) sample(data Data) (m mail.Message) {
	data.Date = "2027-01-02"
	data.Sections = []Data{data}
	if r, err := Compile(t); err == nil {
		_ = r.Render(&data, &m)
	}
	return m
}

// Names reports whether the template may use one of the recipient's columns.
func (t Template) Names(column string) bool {
	return regexp.MustCompile(`[."]` + regexp.QuoteMeta(column) + `(\W|$)`).MatchString(t.Subject + t.Text + t.HTML)
}

// Renderer is a compiled Template. It is safe for concurrent use.
type Renderer struct {
	subject, text *template.Template
	html          *htmltemplate.Template
}

// Compile parses t. A column that a recipient lacks reads as empty.
func Compile(t Template) (*Renderer, error) { return compile(t, "missingkey=zero") }

func compile(t Template, option string) (r *Renderer, err error) {
	r = new(Renderer)
	r.subject, err = template.New("subject").Option(option).Funcs(funcs).Parse(t.Subject)
	if err != nil {
		return nil, err
	}
	r.text, err = template.New("text").Option(option).Funcs(funcs).Parse(t.Text)
	if err != nil {
		return nil, err
	}
	if t.HTML != "" {
		r.html, err = htmltemplate.New("html").Option(option).Funcs(funcs).Parse(t.HTML)
	}
	return r, err
}

// Render fills in m's subject and bodies.
func (r *Renderer) Render(data *Data, m *mail.Message) error {
	data.derive()
	var b strings.Builder
	b.Grow(2 << 10)
	if err := r.subject.Execute(&b, data); err != nil {
		return err
	}
	textAt := b.Len()
	if err := r.text.Execute(&b, data); err != nil {
		return err
	}
	htmlAt := b.Len()
	if r.html != nil {
		if err := r.html.Execute(&b, data); err != nil {
			return err
		}
	}
	all := b.String()
	m.Subject = all[:textAt]
	m.Text = all[textAt:htmlAt]
	m.HTML = all[htmlAt:]
	m.Unsubscribe = data.UnsubscribeURL
	m.Data = data
	return nil
}

// Check renders a user's template on the emptiest and the fullest report, so that a mistake shows at start-up. If the
// recipient's columns are known, the template may name no other.
func Check(setting string, t Template, columns []string) error {
	empty := Data{Job: "job", Date: "2027-01-02", Verb: "removed", Account: "1", Recipient: map[string]string{}}
	option := "missingkey=zero"
	for _, name := range columns {
		empty.Recipient[name] = ""
		option = "missingkey=error"
	}
	one := empty
	one.Removed, one.Labels = 1, []string{"label"}
	full := one
	full.Name = "Name"
	full.Removed = MaxLabels + 1
	full.Kept = 1
	full.Expiring = MaxLabels + 1
	full.ExpiringLabels = one.Labels
	full.ExpiringDates = []schedule.Date{"2027-01-05"}
	full.RemovalDate = "2027-01-05"
	full.LastRemovalDate = "2027-01-06"
	full.Stranded, full.StrandedLabels = 1, one.Labels
	r, err := compile(t, option)
	for _, data := range []*Data{&empty, &one, &full} {
		data.Sections = []Data{*data}
		if err == nil {
			err = r.Render(data, new(mail.Message))
		}
	}
	if err != nil {
		return failure.InSetting(setting, "%w; docs/reports.md lists the fields", err)
	}
	return nil
}
