package main

import (
	"fmt"
	"html"
	"strings"
)

// drawChart draws the two sending comparisons as bars, each to its own scale.
func drawChart(results []*result) string {
	var body strings.Builder
	y := 8
	for _, work := range []string{loopbackWork, distantWork} {
		var most float64
		for _, r := range results {
			if r.work == work {
				most = max(most, r.median())
			}
		}
		y += 24
		fmt.Fprintf(&body, `<text x="16" y="%d" font-weight="600">%s, in mails a second</text>`+"\n", y, work)
		for _, r := range results {
			if r.work != work {
				continue
			}
			y += 24
			width := 420 * r.median() / most
			colour := "#b4bacb"
			if r.contender == nightjar {
				colour = "#4a53d8"
			}
			fmt.Fprintf(&body,
				`<text x="16" y="%d">%s</text><rect x="240" y="%d" width="%.0f" height="16" rx="3" fill="%s"/><text `+
					`x="%.0f" y="%[1]d">%[7]s</text>`+"\n",
				y, html.EscapeString(r.contender), y-13, width, colour, 248+width, figure(r.median()))
		}
		y += 16
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 730 %d" width="730" `+
		`font-family="sans-serif" font-size="14" fill="#1a1e2c">`+
		"\n"+`<rect width="100%%" height="100%%" rx="8" fill="#fff"/>`+"\n%s</svg>\n", y+4, body.String())
}
