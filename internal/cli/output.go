// Package cli holds the commands that people read the output of. Results go to stdout, as text or as JSON; the
// JSON forms are a contract.
package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Format is the flag of commands whose result is data.
type Format struct {
	JSON bool `help:"Print JSON."`
}

// show prints data as JSON, or else has text write it.
func show[Data any](f Format, data Data, text func(*screen)) error {
	if f.JSON {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(data)
	}
	s := &screen{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	text(s)
	return s.out.Flush()
}

// screen lines up rows that follow one another.
type screen struct{ out *tabwriter.Writer }

// row writes values as cells.
func (s *screen) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = fmt.Sprint(cell)
	}
	s.texts(texts)
}

// texts writes a row of cells. They may hold users' text, so none can move the cursor or start a line.
func (s *screen) texts(cells []string) {
	safe := make([]string, len(cells))
	for i, cell := range cells {
		safe[i] = mail.OneLine(cell, 1000)
	}
	fmt.Fprintln(s.out, strings.Join(safe, "\t"))
}

func (s *screen) line(format string, args ...any) { fmt.Fprintf(s.out, format+"\n", args...) }

func moment(t *time.Time, zone schedule.Zone) string {
	if t == nil {
		return "-"
	}
	return t.In(zone.Location()).Format("2006-01-02 15:04:05 MST")
}

// mail writes a mail's subject and its text.
func (s *screen) mail(m mail.Content) {
	s.line("\nSubject: %s\n\n%s", m.Subject, strings.TrimSpace(m.Text))
}

// note prints a remark on a result. It goes to stderr if the result is JSON.
func (f Format) note(text string) {
	if f.JSON {
		fmt.Fprintln(os.Stderr, text)
	} else {
		fmt.Println(text)
	}
}
