package evidence

import (
	"encoding/csv"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// WriteCSV writes all sections as one table, whose first column says which section a row is of.
func (r *Report) WriteCSV(w io.Writer) error {
	period := Section{
		Name: "period", Columns: []string{"job", "from", "to", "complete"},
		Rows: [][]string{{r.Job, string(r.Request.From), string(r.Request.To), strconv.FormatBool(r.Complete())}},
	}
	sections := append([]Section{period}, r.Tables()...)
	header := []string{"section"}
	for _, s := range sections {
		for _, column := range s.Columns {
			if !slices.Contains(header, column) {
				header = append(header, column)
			}
		}
	}
	out := csv.NewWriter(w)
	_ = out.Write(header) // Error reports any failed write.
	for _, s := range sections {
		for _, row := range s.Rows {
			cells := make([]string, len(header))
			cells[0] = s.Name
			for i, cell := range row {
				cells[slices.Index(header, s.Columns[i])] = inertUnlessNumber(cell)
			}
			_ = out.Write(cells)
		}
	}
	out.Flush()
	return out.Error()
}

var negativeNumber = regexp.MustCompile(`^-[0-9]+(\.[0-9]+)?$`)

func inertUnlessNumber(cell string) string {
	if negativeNumber.MatchString(cell) {
		return cell
	}
	return Inert(cell)
}

// Inert keeps a spreadsheet from running a cell's text as a formula.
func Inert(text string) string {
	if strings.IndexAny(strings.TrimLeft(text, " \n"), "=+-@\t\r＝＋－＠") == 0 {
		return "'" + text
	}
	return text
}
