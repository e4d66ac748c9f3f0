// Package web serves the dashboard, the probes and the page API.
//
// Everything but the probes and the metrics is behind the token. The dashboard only reads, and uses no script and no
// outside asset. The API takes no SQL and bounds every body.
package web

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/monitor"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Server is a bound port.
type Server struct {
	listener net.Listener
	log      *zap.Logger
}

// Listen binds the address that --listen gave.
func Listen(address string, log *zap.Logger) (*Server, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, exit.Setting("--listen", "%w", err)
	}
	return &Server{listener, log}, nil
}

// URL returns the server's address.
func (s *Server) URL() string { return "http://" + s.listener.Addr().String() }

// Start serves until stop is called, which lets the requests under way finish.
func (s *Server) Start(handler http.Handler) (stop func()) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: time.Minute}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("serve_failed", zap.Error(err))
		}
	}()
	return func() {
		ctx, cancel := postgres.Afterwards(context.Background())
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
		<-ended
	}
}

// Probes serves /metrics, /healthz and /readyz, none of which says anything private.
func Probes(m *monitor.Monitor, own ...prometheus.Collector) *http.ServeMux {
	registry := prometheus.NewRegistry()
	registry.MustRegister(append(own, m, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))...)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("ok\n")) })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 3*time.Second)
		defer cancel()
		if postgres.CheckSchema(ctx, m.Pool) != nil {
			http.Error(w, "the database is away, or its schema is not this build's", http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write([]byte("ok\n"))
	})
	return mux
}

// Site is everything that `nightjar serve` serves.
type Site struct {
	Monitor *monitor.Monitor
	Log     *zap.Logger
	Token   string
	// QueueURL is the work queue's page in RabbitMQ's management UI, if known.
	QueueURL string
	// External holds the jobs whose pages the API hands out.
	External map[string]*reconcile.Job
	// Advance starts working a run's own pages, and closes the channel when it has done what it can.
	Advance func(run.Run) <-chan struct{}
}

// Handler routes the site.
func (s *Site) Handler() http.Handler {
	mux := Probes(s.Monitor)
	s.routeAPI(mux)
	s.routeDashboard(mux)
	return mux
}
