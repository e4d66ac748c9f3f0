package dashboard

import (
	"bytes"
	"context"
	"net/http"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/monitor"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

// patience is how long a page waits for the database.
const patience = 4 * time.Second

// These are the seconds after which a page updates itself.
const (
	never   = 0
	soon    = 1
	usually = 10
)

// maxForm is the most bytes that an action takes.
const maxForm = 64 << 10

// frame is what every page has around its own content.
type frame struct {
	Title, QueueURL string
	Refresh         int
	Now             time.Time
	// CanAct says that there is an admin token, so that actions are offered.
	CanAct   bool
	Activity []activity
	// ConfigProblem says why the config file does not load just now.
	ConfigProblem string
}

// view is what a page's template sees.
type view[Data any] struct {
	frame
	Data Data
}

// visit is a request, with the frame of its page.
type visit struct {
	*http.Request
	frame
	monitor *monitor.Monitor
}

// maxText is the most characters in a field of a request.
const maxText = 500

// text returns a field of the query or the form, fit to be given to the database.
func (v *visit) text(name string) string { return mail.OneLine(v.FormValue(name), maxText) }

func (v *visit) pathText(name string) string { return mail.OneLine(v.PathValue(name), maxText) }

// date returns a field that is a date, or is empty.
func (v *visit) date(name string) (date schedule.Date, err error) {
	if text := v.text(name); text != "" {
		err = failure.Usage.Wrap(date.UnmarshalText([]byte(text)))
	}
	return date, err
}

// shown returns a number that a confirmation has hidden in its form, or 0 if there is none.
func (v *visit) shown(name string) int64 {
	number, _ := strconv.ParseInt(v.PostFormValue(name), 10, 64)
	return number
}

func parseID(text, what string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id < 1 {
		return 0, failure.NotFound.Errorf("there is no %s %q", what, mail.OneLine(text, 100))
	}
	return id, nil
}

// handler answers a visit, or returns an error before it has written anything.
type handler func(http.ResponseWriter, *visit) error

// page serves the template of this name, with the data that read gives.
func page[Data any](s *Dashboard, name string, read func(context.Context, *visit) (Data, error)) http.Handler {
	return s.timed(func(w http.ResponseWriter, v *visit) error {
		data, err := read(v.Context(), v)
		if err != nil {
			return err
		}
		v.Activity = s.work.recent()
		if v.Refresh == usually && s.work.isBusy() {
			v.Refresh = soon
		}
		return render(w, http.StatusOK, name, view[Data]{v.frame, data})
	})
}

func render[Data any](w http.ResponseWriter, status int, name string, v view[Data]) error {
	var html bytes.Buffer
	if err := templates.ExecuteTemplate(&html, name+".html", v); err != nil {
		return err
	}
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // The browser has gone.
	return nil
}

// timed answers with an error page if the handler has not answered in time, whatever it is waiting for.
func (s *Dashboard) timed(handle handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var late bytes.Buffer
		problem := outage(r, frame{Title: "The database does not answer", QueueURL: s.QueueURL})
		_ = templates.ExecuteTemplate(&late, "problem.html", problem) // A test reads this page.
		limited := http.TimeoutHandler(s.serve(handle), patience, late.String())
		setHeaders(w.Header())
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		limited.ServeHTTP(w, r)
	})
}

// download serves a file, which may take long once the database has shown that it answers.
func (s *Dashboard) download(handle handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		setHeaders(w.Header())
		s.serve(handle)(w, r)
	})
}

func setHeaders(h http.Header) {
	h.Set("Content-Type", "text/html; charset=utf-8")
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("Cache-Control", "no-store")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin") // With no referrer at all, a browser would not name its origin in a POST.
}

func asCSV(w http.ResponseWriter, name string) {
	w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	w.Header().Set("Content-Disposition", `attachment; filename="`+name+`.csv"`)
}

// outage is the page for a request that the database has failed. A page is tried again, and an action never is.
func outage(r *http.Request, f frame) view[string] {
	if r.Method == http.MethodPost {
		f.Refresh = never
		return view[string]{f, "the action may not have been carried out. Look at its page before you confirm it again"}
	}
	f.Refresh = soon
	return view[string]{f, "nothing can be shown just now. This page tries again by itself"}
}

// serve reads the database's time for the handler, and turns its error into a page.
func (s *Dashboard) serve(handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Request: r, frame: frame{QueueURL: s.QueueURL, Refresh: usually, CanAct: s.Keys.Admin != ""}}
		ctx, cancel := context.WithTimeout(r.Context(), patience)
		defer cancel()
		var err error
		v.monitor, err = s.Monitor()
		if err != nil {
			v.ConfigProblem = err.Error()
		}
		v.Now, err = postgres.Now(ctx, s.Pool)
		if err == nil { // The config may have gained a job.
			err = run.In(s.Pool).RegisterJobs(ctx, run.Names(v.monitor.Jobs))
		}
		if err == nil {
			err = handle(w, v)
		}
		if err != nil {
			s.explain(w, v, err)
		}
	}
}

func (s *Dashboard) explain(w http.ResponseWriter, v *visit, err error) {
	problem := view[string]{v.frame, err.Error()}
	problem.Refresh = never
	status := http.StatusConflict
	switch {
	case failure.Is(err, failure.NotFound):
		status = http.StatusNotFound
		problem.Title = "Not found"
	case failure.Is(err, failure.Usage) && v.Method == http.MethodGet, postgres.BadValue(err):
		status = http.StatusBadRequest
		problem.Title = "That cannot be done"
	case failure.Is(err, failure.Usage, failure.Setting, failure.Hold, failure.Wait):
		problem.Title = "That cannot be done"
	default:
		s.Log.Warn("request_failed", zap.String("class", postgres.Class(err)), zap.Error(err))
		status = http.StatusServiceUnavailable
		problem.Title = "The database cannot be read"
		problem = outage(v.Request, problem.frame)
	}
	_ = render(w, status, "problem", problem) // A test reads this page.
}
