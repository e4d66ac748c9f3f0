package report

import (
	"fmt"
	"html"
	htmltemplate "html/template"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/goodsign/monday"
)

// funcs are part of the contract, since stored templates call them. A list costs a fraction of a range over its labels.
var funcs = template.FuncMap{
	"count":     Count,
	"plural":    plural,
	"date":      formatDate,
	"textItems": textItems,
	"htmlItems": htmlItems,
	"textList":  func(labels []string) string { return textItems(itemsOf(labels, nil, nil)) },
	"htmlList":  func(labels []string) htmltemplate.HTML { return htmlItems(itemsOf(labels, nil, nil)) },
}

// Count words a number of things, as in "1 item" and "2 items".
func Count(n int64, noun string) string {
	return strconv.FormatInt(n, 10) + " " + plural(n, noun, noun+"s")
}

// Capitalized returns text with its first letter in upper case.
func Capitalized(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[size:]
}

func plural(n int64, one, several string) string {
	if n == 1 {
		return one
	}
	return several
}

// formatDate writes a date in one of Go's layouts, with the names of months and days in a locale such as de_DE. The
// date is one of the report's, or a recipient's column that starts with one. If it is empty, so is the result.
func formatDate(layout string, date reflect.Value, locale ...string) (string, error) {
	names := monday.Locale(append(locale, "en_US")[0])
	if !slices.Contains(locales, names) {
		return "", fmt.Errorf("there is no locale %q; there are %s", names, locales)
	}
	if date.Kind() != reflect.String {
		return "", fmt.Errorf("it takes a layout and then a date, as in date %q .Date", "2 January 2006")
	}
	text := date.String()
	day, err := time.Parse(time.DateOnly, text[:min(len(text), len(time.DateOnly))])
	if err != nil {
		return "", nil //nolint:nilerr // One recipient's odd value must not cost them their mail.
	}
	return monday.Format(day, layout, names), nil
}

var locales = slices.Sorted(slices.Values(monday.ListLocales()))

func textItems(items []Item) string {
	var b strings.Builder
	b.Grow(48 * len(items))
	for _, item := range items {
		b.WriteString("  - ")
		b.WriteString(item.Label)
		if item.day != "" {
			b.WriteString(" (" + item.day + ")")
		}
		if item.Link != "" {
			b.WriteString("\n    " + string(item.Link))
		}
		b.WriteByte('\n')
	}
	return b.String()
}

func htmlItems(items []Item) htmltemplate.HTML {
	var b strings.Builder
	b.Grow(48 * len(items))
	for _, item := range items {
		label := html.EscapeString(item.Label)
		if item.Link != "" {
			label = `<a href="` + html.EscapeString(string(item.Link)) + `">` + label + "</a>"
		}
		b.WriteString("<li>")
		b.WriteString(label)
		if item.day != "" {
			b.WriteString(" (" + item.day + ")")
		}
		b.WriteString("</li>\n")
	}
	return htmltemplate.HTML(b.String()) //nolint:gosec // Each label and each link is escaped.
}
