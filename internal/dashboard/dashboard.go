// Package dashboard is where people look at a night and settle it, in a browser.
//
// Its figures come from the same functions as those of the commands, and its actions go through package operator. Pages
// are rendered on the server and load nothing else. Their one script only keeps them up to date. Every action needs the
// admin token, a confirmation and a name.
package dashboard

import (
	"context"
	"net/http"

	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/cleanup"
	"github.com/nightjar-run/nightjar/internal/evidence"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/httpserver"
	"github.com/nightjar-run/nightjar/internal/monitor"
	"github.com/nightjar-run/nightjar/internal/operator"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/retention"
)

// Dashboard is the pages, all of them behind the keys.
type Dashboard struct {
	Pool *postgres.Pool
	Log  *zap.Logger
	Keys httpserver.Keys
	// Monitor returns a monitor that goes by the config as it is now. With an error, it goes by the one from start-up.
	Monitor func() (*monitor.Monitor, error)
	// Desk returns a desk that goes by the config in the same way.
	Desk      func() (operator.Desk, error)
	Retention retention.Config
	// QueueURL is the work queue's page in RabbitMQ's management UI, if known.
	QueueURL string

	work     *tasks
	previews slow[*cleanup.Preview]
	evidence slow[*evidence.Report]
}

// Route adds the pages to a mux. What they start in the background goes on until ctx ends or end is called, which also
// waits for it.
func (s *Dashboard) Route(ctx context.Context, mux *http.ServeMux) (end func()) {
	s.work = newTasks(ctx)
	// The pages have a mux of their own, since the pattern for every other path would clash with those of the page API.
	pages := http.NewServeMux()
	mux.Handle("/", pages)
	guard := http.NewCrossOriginProtection()
	for pattern, handler := range map[string]http.Handler{
		"GET /{$}":                     page(s, "tonight", s.frontPage),
		"GET /jobs/{job}":              page(s, "job", s.jobPage),
		"GET /jobs/{job}/evidence":     page(s, "evidence", s.evidencePage),
		"GET /jobs/{job}/evidence.csv": s.download(s.evidenceCSV),
		"GET /runs/{key...}":           page(s, "run", s.runPage),
		"GET /reports":                 page(s, "reports", s.reportsPage),
		"GET /reports/{id}":            page(s, "report", s.reportPage),
		"GET /differences":             page(s, "differences", s.differencesPage),
		"GET /differences.csv":         s.download(s.differencesCSV),
		"GET /differences/{id}":        page(s, "difference", s.differencePage),
		"GET /search":                  page(s, "search", s.searchPage),
		"GET /actions/{action}":        page(s, "confirm", s.confirmPage),
		"POST /actions/{action}":       s.timed(s.act),
		"GET /":                        s.timed(noSuchPage),
	} {
		pages.Handle(pattern, s.Keys.Guard(guard.Handler(handler)))
	}
	return s.work.end
}

func noSuchPage(http.ResponseWriter, *visit) error {
	return failure.NotFound.Errorf("there is no such page")
}
