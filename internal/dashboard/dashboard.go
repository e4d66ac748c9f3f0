// Package dashboard shows the jobs in a browser. It only reads, and uses no script and no outside asset.
package dashboard

import (
	"bytes"
	"context"
	"embed"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/httpserver"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/monitor"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

//go:embed templates
var files embed.FS

// listed is the most rows in one of the dashboard's tables.
const listed = 100

// view is what a page's template sees.
type view[Data any] struct {
	Title, QueueURL string
	Refresh         bool
	Now             time.Time
	Data            Data
}

// Dashboard is the pages, all of them behind the token.
type Dashboard struct {
	Monitor *monitor.Monitor
	Log     *zap.Logger
	Token   httpserver.Token
	// QueueURL is the work queue's page in RabbitMQ's management UI, if known.
	QueueURL string
}

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"clock":  monitor.Clock,
	"count":  report.Count,
	"path":   url.PathEscape,
	"code":   code,
	"dates":  recentDates,
	"glance": glance,
	"took":   schedule.BriefSeconds,
}).ParseFS(files, "templates/*"))

// Route adds the pages to a mux.
func (s *Dashboard) Route(mux *http.ServeMux) {
	mux.Handle("GET /{$}", page(s, "tonight", func(r *http.Request) (*monitor.Status, error) {
		return s.Monitor.Status(r.Context())
	}))
	mux.Handle("GET /jobs/{job}", page(s, "job", func(r *http.Request) ([]monitor.RunStatus, error) {
		return s.Monitor.Runs(r.Context(), mail.OneLine(r.PathValue("job"), 100), "", listed)
	}))
	mux.Handle("GET /runs/{key...}", page(s, "run", s.runPage))
	mux.Handle("GET /differences", page(s, "differences", func(r *http.Request) ([]reconcile.Difference, error) {
		return s.differences(r.Context(), "")
	}))
	mux.Handle("GET /search", page(s, "search", s.searchPage))
}

const contentPolicy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; " +
	"frame-ancestors 'none'"

// page serves the template of this name, with the data that read gives.
func page[Data any](s *Dashboard, name string, read func(*http.Request) (Data, error)) http.HandlerFunc {
	return s.Token.Guard(func(w http.ResponseWriter, r *http.Request) {
		v := view[Data]{Title: name, QueueURL: s.QueueURL, Refresh: name != "search"}
		var html bytes.Buffer
		var err error
		v.Now, err = postgres.Now(r.Context(), s.Monitor.Pool)
		if err == nil {
			v.Data, err = read(r)
		}
		if err == nil {
			err = templates.ExecuteTemplate(&html, name+".html", v)
		}
		switch {
		case failure.Is(err, failure.NotFound):
			http.NotFound(w, r)
		case err != nil:
			s.Log.Warn("request_failed", zap.String("class", postgres.Class(err)), zap.Error(err))
			w.Header().Set("Refresh", "5")
			http.Error(
				w, "The database cannot be read. This page tries again by itself.", http.StatusServiceUnavailable,
			)
		default:
			w.Header().Set("Content-Type", "text/html; charset=utf-8")
			w.Header().Set("Content-Security-Policy", contentPolicy)
			w.Header().Set("Cache-Control", "no-store")
			w.Header().Set("Referrer-Policy", "no-referrer")
			_, _ = html.WriteTo(w) // The browser has gone.
		}
	})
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

type runData struct {
	monitor.RunStatus
	Timeline timeline
	BurnDown *burnDown
	Pages    []run.PageStatus
	Totals   []report.Total
	Troubled []delivery.Entry
}

func (s *Dashboard) runPage(r *http.Request) (d runData, err error) {
	ctx := r.Context()
	pool := s.Monitor.Pool
	d.RunStatus, err = s.Monitor.Run(ctx, mail.OneLine(r.PathValue("key"), 300))
	if err != nil {
		return d, err
	}
	now, err := postgres.Now(ctx, pool)
	if err != nil {
		return d, err
	}
	settled, err := s.Monitor.BurnDown(ctx, d.ID)
	if err != nil {
		return d, err
	}
	d.Timeline = newTimeline(d.RunStatus, now)
	d.BurnDown = newBurnDown(d.RunStatus, settled, now)
	d.Pages, err = run.In(pool).Pages(ctx, d.ID, 12)
	if err != nil {
		return d, err
	}
	if d.Reports.Failed+d.Reports.Uncertain > 0 {
		troubled := delivery.Filter{
			Job: d.Job, Date: d.Date, States: []delivery.State{delivery.Failed, delivery.Uncertain},
		}
		d.Troubled, err = delivery.Find(ctx, pool, troubled, listed)
		if err != nil {
			return d, err
		}
	}
	d.Totals, err = reconcile.Totals(ctx, pool, d.ID)
	return d, err
}

func (s *Dashboard) differences(ctx context.Context, account string) (list []reconcile.Difference, err error) {
	open := reconcile.Filter{Status: reconcile.Open, Account: account}
	for d, err := range reconcile.Differences(ctx, s.Monitor.Pool, open) {
		if err != nil || len(list) == listed {
			return list, err
		}
		list = append(list, d)
	}
	return list, nil
}

type searchData struct {
	Account     string
	Deliveries  []delivery.Entry
	Runs        []monitor.RunStatus
	Differences []reconcile.Difference
}

func (s *Dashboard) searchPage(r *http.Request) (d searchData, err error) {
	d.Account = mail.OneLine(r.FormValue("account"), 300)
	if d.Account == "" {
		return d, nil
	}
	d.Deliveries, err = delivery.Find(r.Context(), s.Monitor.Pool, delivery.Filter{Account: d.Account}, listed)
	if err != nil {
		return d, err
	}
	d.Runs, err = s.Monitor.Runs(r.Context(), "", d.Account, 14)
	if err != nil {
		return d, err
	}
	d.Differences, err = s.differences(r.Context(), d.Account)
	return d, err
}
