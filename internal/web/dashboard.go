package web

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
	"github.com/nightjar-run/nightjar/internal/exit"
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

func (s *Site) routeDashboard(mux *http.ServeMux) {
	templates := template.Must(template.New("").Funcs(template.FuncMap{
		"clock": monitor.Clock, "count": report.Count, "path": url.PathEscape, "code": code, "nights": nights, "glance": glance,
		"took": func(seconds float64) string { return schedule.Brief(time.Duration(seconds * float64(time.Second))) },
	}).ParseFS(files, "templates/*"))
	mux.Handle("GET /{$}", page(s, templates, "tonight", func(r *http.Request) (*monitor.Status, error) { return s.Monitor.Status(r.Context()) }))
	mux.Handle("GET /jobs/{job}", page(s, templates, "job", func(r *http.Request) ([]monitor.RunStatus, error) {
		return s.Monitor.Runs(r.Context(), mail.OneLine(r.PathValue("job"), 100), "", listed)
	}))
	mux.Handle("GET /runs/{key...}", page(s, templates, "run", s.runPage))
	mux.Handle("GET /differences", page(s, templates, "differences", func(r *http.Request) ([]reconcile.Difference, error) {
		return s.differences(r.Context(), "")
	}))
	mux.Handle("GET /search", page(s, templates, "search", s.searchPage))
}

func page[Data any](s *Site, templates *template.Template, name string, read func(*http.Request) (Data, error)) http.HandlerFunc {
	return s.private(func(w http.ResponseWriter, r *http.Request) {
		v := view[Data]{Title: name, QueueURL: s.QueueURL, Refresh: name != "search"}
		var html bytes.Buffer
		var err error
		if v.Now, err = postgres.New(s.Monitor.Pool).Now(r.Context()); err == nil {
			v.Data, err = read(r)
		}
		if err == nil {
			err = templates.ExecuteTemplate(&html, name+".html", v)
		}
		switch {
		case exit.CodeOf(err) == exit.BadUsage:
			http.NotFound(w, r)
		case err != nil:
			s.Log.Warn("request_failed", zap.String("class", postgres.Class(err)), zap.Error(err))
			w.Header().Set("Refresh", "5")
			http.Error(w, "The database cannot be read. This page tries again by itself.", http.StatusServiceUnavailable)
		default:
			w.Header().Set("Content-Type", "text/html; charset=utf-8")
			w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'")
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
	Pages    []run.PagesOfRunRow
	Totals   []report.Total
	Troubled []delivery.Entry
}

func (s *Site) runPage(r *http.Request) (d runData, err error) {
	ctx, pool := r.Context(), s.Monitor.Pool
	if d.RunStatus, err = s.Monitor.Run(ctx, mail.OneLine(r.PathValue("key"), 300)); err != nil {
		return d, err
	}
	now, err := postgres.New(pool).Now(ctx)
	if err != nil {
		return d, err
	}
	settled, err := monitor.New(pool).BurnDown(ctx, d.ID)
	if err != nil {
		return d, err
	}
	d.Timeline, d.BurnDown = newTimeline(d.RunStatus, now), newBurnDown(d.RunStatus, settled, now)
	if d.Pages, err = run.New(pool).PagesOfRun(ctx, run.PagesOfRunParams{RunID: d.ID, Most: 12}); err != nil {
		return d, err
	}
	if d.Reports.Failed+d.Reports.Uncertain > 0 {
		troubled := delivery.Filter{Job: d.Job, Date: d.Date, States: []delivery.State{delivery.Failed, delivery.Uncertain}}
		if d.Troubled, err = delivery.Find(ctx, pool, troubled, listed); err != nil {
			return d, err
		}
	}
	d.Totals, err = reconcile.Totals(ctx, pool, d.ID)
	return d, err
}

func (s *Site) differences(ctx context.Context, account string) (list []reconcile.Difference, err error) {
	for d, err := range reconcile.Differences(ctx, s.Monitor.Pool, reconcile.Filter{Status: reconcile.Open, Account: account}) {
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

func (s *Site) searchPage(r *http.Request) (d searchData, err error) {
	if d.Account = mail.OneLine(r.FormValue("account"), 300); d.Account == "" {
		return d, nil
	}
	if d.Deliveries, err = delivery.Find(r.Context(), s.Monitor.Pool, delivery.Filter{Account: d.Account}, listed); err != nil {
		return d, err
	}
	if d.Runs, err = s.Monitor.Runs(r.Context(), "", d.Account, 14); err != nil {
		return d, err
	}
	d.Differences, err = s.differences(r.Context(), d.Account)
	return d, err
}
