// Package httpserver holds what Nightjar's HTTP endpoints share: the port, the probes and the token.
//
// Everything but the probes and the metrics is behind the token.
package httpserver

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

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/monitor"
	"github.com/nightjar-run/nightjar/internal/postgres"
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
		return nil, failure.InArgument("--listen", "%w", err)
	}
	return &Server{listener, log}, nil
}

// Entrance returns the tokens to serve under, and the address to print. If neither token is set and a person is
// watching, it makes an admin token, and the address carries it.
func (s *Server) Entrance(set Keys, watched bool) (keys Keys, address string) {
	address = "http://" + s.listener.Addr().String()
	switch {
	case set != Keys{}:
		return set, address
	case watched:
		keys.Admin = NewToken()
		return keys, keys.Admin.Link(address)
	}
	return keys, address + " (only probes and metrics, until " + TokenSetting + " is set)"
}

// Start serves until stop is called, which lets the requests under way finish.
func (s *Server) Start(handler http.Handler) (stop func()) {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: time.Minute,
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("serve_failed", zap.Error(err))
		}
	}()
	return func() {
		ctx, cancel := postgres.Uncancelled(context.Background())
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
