package dashboard

import (
	"maps"
	"net/url"
	"strconv"

	"github.com/nightjar-run/nightjar/internal/postgres"
)

// listed is the most rows in one of the dashboard's tables.
const listed = 50

// maxPage is far beyond any list's last page, and keeps the arithmetic in range.
const maxPage = 10_000_000

// paged is one page of a long list.
type paged[Row any] struct {
	Rows  []Row
	Total int64
	// From and To number the rows that are shown, from 1.
	From, To int64
	// Previous and Next are links, and are empty at the ends of the list.
	Previous, Next string
}

// readPage reads the page of a list whose number is in the named field of the query. Beyond the list's end, as when
// rows have been settled meanwhile, that is its last page.
func readPage[Row any](
	v *visit, field string, read func(postgres.Part) ([]Row, int64, error),
) (p paged[Row], err error) {
	number, _ := strconv.Atoi(v.FormValue(field)) // Anything else is the first page.
	number = min(max(number, 1), maxPage)
	part := func() postgres.Part { return postgres.Part{Skip: (number - 1) * listed, Most: listed} }
	p.Rows, p.Total, err = read(part())
	if last := int((p.Total + listed - 1) / listed); err == nil && last > 0 && number > last {
		number = last
		p.Rows, p.Total, err = read(part())
	}
	p.From = int64(part().Skip + 1)
	p.To = p.From + int64(len(p.Rows)) - 1
	if number > 1 {
		p.Previous = v.with(field, strconv.Itoa(number-1))
	}
	if int64(number*listed) < p.Total {
		p.Next = v.with(field, strconv.Itoa(number+1))
	}
	return p, err
}

// with returns a link to the same page, with one field of its query changed.
func (v *visit) with(field, value string) string {
	query := url.Values{}
	maps.Copy(query, v.URL.Query())
	query.Set(field, value)
	return v.URL.EscapedPath() + "?" + query.Encode()
}
