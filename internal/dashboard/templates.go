package dashboard

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/monitor"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

var (
	//go:embed templates
	files embed.FS
	//go:embed live.js
	script string
)

var (
	scriptHash    = sha256.Sum256([]byte(script))
	contentPolicy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'; " +
		"form-action 'self'; frame-ancestors 'none'; " +
		"script-src 'sha256-" + base64.StdEncoding.EncodeToString(scriptHash[:]) + "'"
)

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"script":   func() template.JS { return template.JS(script) }, //nolint:gosec // It is our own.
	"clock":    monitor.Clock,
	"moment":   moment,
	"count":    report.Count,
	"capital":  report.Capitalized,
	"sentence": sentence,
	"words":    words[string],
	"path":     url.PathEscape,
	"code":     code,
	"dates":    recentDates,
	"glance":   glance,
	"took":     schedule.BriefSeconds,
	"join":     strings.Join,
}).ParseFS(files, "templates/*"))

func moment(t time.Time) string { return t.UTC().Format("2 Jan 2006 15:04:05 MST") }

// words turns a name such as missing_internal into words.
func words[Name ~string](name Name) string { return strings.ReplaceAll(string(name), "_", " ") }

// sentence gives a message a capital, unless it starts with a name such as a setting's or a run's.
func sentence(message string) string {
	first, _, _ := strings.Cut(message, " ")
	if strings.ContainsAny(first, ".:_/") {
		return message
	}
	return report.Capitalized(message)
}

type phrase struct {
	Text string
	Code bool
}

// code cuts text at its backquotes, so that the commands in it can be set as code.
func code(text string) (phrases []phrase) {
	for i, part := range strings.Split(text, "`") {
		phrases = append(phrases, phrase{part, i%2 == 1})
	}
	return phrases
}

// link returns a path with a query of names and values. It leaves out those whose value is empty.
func link(path string, namesAndValues ...string) string {
	query := url.Values{}
	for pair := range slices.Chunk(namesAndValues, 2) {
		if pair[1] != "" {
			query.Add(pair[0], pair[1])
		}
	}
	return strings.TrimSuffix(path+"?"+query.Encode(), "?")
}

func runLink(key string) string { return "/runs/" + url.PathEscape(key) }

func jobLink(name string) string { return "/jobs/" + url.PathEscape(name) }

func reportLink(id int64) string { return fmt.Sprint("/reports/", id) }
