// Package report renders mails from templates. Rendering is a pure function of the template and the data, so a retry
// gives the same bytes, and whatever is in the data stays text in the HTML.
package report

import (
	"embed"
	"html"
	htmltemplate "html/template"
	"regexp"
	"strconv"
	"strings"
	"text/template"
	"time"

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
	return part.ReplaceAllStringFunc(text, func(name string) string { return readTemplate(strings.Trim(name, "<>\n")) })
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
	if !strings.Contains(t.Text, ".Stranded") {
		t.Text += readTemplate("stranded.txt")
	}
	if t.HTML == "" || strings.Contains(t.HTML, ".Stranded") {
		return t
	}
	end := strings.LastIndex(t.HTML, "</td></tr></table>\n</body>")
	if end < 0 {
		end = strings.LastIndex(t.HTML, "</body>")
	}
	if end < 0 {
		end = len(t.HTML)
	}
	t.HTML = t.HTML[:end] + readTemplate("stranded.html") + t.HTML[end:]
	return t
}

// Renderer is a compiled Template. It is safe for concurrent use.
type Renderer struct {
	subject, text *template.Template
	html          *htmltemplate.Template
}

// funcs are part of the contract, since stored templates call them. A list costs a fraction of a range over its labels.
var funcs = template.FuncMap{
	"count": Count,
	"textList": func(labels []string) string {
		return list("  - ", labels, "\n", func(label string) string { return label })
	},
	"htmlList": func(labels []string) htmltemplate.HTML {
		//nolint:gosec // Each label is escaped.
		return htmltemplate.HTML(list("<li>", labels, "</li>\n", html.EscapeString))
	},
}

func list(before string, labels []string, after string, escape func(string) string) string {
	var b strings.Builder
	b.Grow(48 * len(labels))
	for _, label := range labels {
		b.WriteString(before)
		b.WriteString(escape(label))
		b.WriteString(after)
	}
	return b.String()
}

// Count words a number of things, as in "1 item" and "2 items".
func Count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.FormatInt(n, 10) + " " + noun
}

// Span words a length of time in days or hours, rounded up.
func Span(d time.Duration) string {
	if d%schedule.Day == 0 {
		return Count(int64(d/schedule.Day), "day")
	}
	return Count(int64((d+time.Hour-1)/time.Hour), "hour")
}

// Compile parses t.
func Compile(t Template) (r *Renderer, err error) {
	r = new(Renderer)
	r.subject, err = template.New("subject").Funcs(funcs).Parse(t.Subject)
	if err != nil {
		return nil, err
	}
	r.text, err = template.New("text").Funcs(funcs).Parse(t.Text)
	if err != nil {
		return nil, err
	}
	if t.HTML != "" {
		r.html, err = htmltemplate.New("html").Funcs(funcs).Parse(t.HTML)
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
	m.Data = data
	return nil
}

// Check renders a user's template on the emptiest and the fullest report, so that a mistake shows at start-up.
func Check(setting string, t Template) error {
	empty := Data{Job: "job", Date: "2027-01-02", Verb: "removed", Account: "1"}
	one := empty
	one.Removed, one.Labels = 1, []string{"label"}
	full := one
	full.Name = "Name"
	full.Removed = MaxLabels + 1
	full.Kept = 1
	full.Expiring = MaxLabels + 1
	full.ExpiringLabels = one.Labels
	full.Within = "3 days"
	full.Stranded, full.StrandedLabels = 1, one.Labels
	r, err := Compile(t)
	for _, data := range []*Data{&empty, &one, &full} {
		data.Sections = []Data{*data}
		if err == nil {
			err = r.Render(data, new(mail.Message))
		}
	}
	if err != nil {
		return failure.InSetting(setting, "%w; docs/cleanup.md lists the fields", err)
	}
	return nil
}
