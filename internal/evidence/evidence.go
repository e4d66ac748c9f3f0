// Package evidence is the form in which a job shows that the results of a period are true.
//
// A report is complete only if it has no gap. Its sections are tables, so that the same figures can be printed,
// exported as CSV or given as JSON. Making a report changes nothing.
package evidence

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// Job is a job that can give evidence.
type Job interface {
	Evidence(ctx context.Context, pool *postgres.Pool, request Request) (*Report, error)
}

// Request is a period of whole local dates. An account narrows it.
type Request struct {
	From, To schedule.Date
	Account  string
}

const maxDays = 1000

// Validate refuses a period that is empty or too long.
func (r Request) Validate() error {
	if r.To < r.From || r.From.Add(maxDays) <= r.To {
		return failure.Usage.Errorf("the first date must not be after the last, nor %d days or more before it", maxDays)
	}
	return nil
}

// Gap is a reason why a date's result cannot be vouched for.
type Gap struct {
	Date    schedule.Date `json:"date"`
	Account string        `json:"account,omitempty"`
	Why     string        `json:"why"`
	// Command closes the gap, once its cause is gone.
	Command string `json:"command,omitempty"`
}

// Report is the evidence for one job and period. Its JSON form is a contract.
type Report struct {
	Job      string
	Request  Request
	MadeAt   time.Time
	Gaps     []Gap
	Sections []Section
}

// Complete reports whether the period has no gap.
func (r *Report) Complete() bool { return len(r.Gaps) == 0 }

// Tables returns the gaps and then the other sections.
func (r *Report) Tables() []Section {
	return append([]Section{NewSection("gaps", "Gaps", r.Gaps)}, r.Sections...)
}

// MarshalJSON gives one object, with a field for each section.
func (r *Report) MarshalJSON() ([]byte, error) {
	head, err := json.Marshal(struct {
		Job      string        `json:"job"`
		From     schedule.Date `json:"from"`
		To       schedule.Date `json:"to"`
		Account  string        `json:"account,omitempty"`
		MadeAt   time.Time     `json:"made_at"`
		Complete bool          `json:"complete"`
	}{r.Job, r.Request.From, r.Request.To, r.Request.Account, r.MadeAt.UTC(), r.Complete()})
	if err != nil {
		return nil, err
	}
	object := bytes.TrimSuffix(head, []byte("}"))
	for _, s := range r.Tables() {
		rows, err := s.marshal()
		if err != nil {
			return nil, err
		}
		object = fmt.Appendf(object, ",%q:%s", s.Name, rows)
	}
	return append(object, '}'), nil
}

// Section is one table of a report.
type Section struct {
	// Name is its field in JSON, and Title its heading.
	Name, Title string
	Columns     []string
	Rows        [][]string

	marshal func() ([]byte, error)
}

// NewSection makes a table of structs. Each field is a column, under the name that it has in JSON.
func NewSection[Row any](name, title string, rows []Row) Section {
	s := Section{Name: name, Title: title}
	s.marshal = func() ([]byte, error) { return json.Marshal(append([]Row{}, rows...)) }
	for field := range reflect.TypeFor[Row]().Fields() {
		column, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		s.Columns = append(s.Columns, column)
	}
	for _, row := range rows {
		var cells []string
		for _, value := range reflect.ValueOf(row).Fields() {
			cells = append(cells, cellOf(value))
		}
		s.Rows = append(s.Rows, cells)
	}
	return s
}

func cellOf(value reflect.Value) string {
	if value.Kind() == reflect.Pointer && value.IsNil() {
		return ""
	}
	value = reflect.Indirect(value)
	if t, isTime := reflect.TypeAssert[time.Time](value); isTime {
		return t.UTC().Format(time.RFC3339)
	}
	return fmt.Sprint(value)
}
