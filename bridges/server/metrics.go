package server

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"connectrpc.com/connect"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/rpc"
)

type metrics struct {
	registry *prometheus.Registry
	calls    *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
}

func newMetrics(f *fleet.Fleet) *metrics {
	m := &metrics{
		registry: prometheus.NewRegistry(),
		calls: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "tiffin_calls_total", Help: "Calls that have ended, by procedure and Connect's code.",
		}, []string{"procedure", "code"}),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "tiffin_call_duration_seconds", Help: "How long calls took.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 10),
		}, []string{"procedure"}),
	}
	m.registry.MustRegister(m.calls, m.seconds,
		prometheus.NewGaugeFunc(
			prometheus.GaugeOpts{Name: "tiffin_sandboxes", Help: "Sandboxes that run, are paused or are being made."},
			func() float64 { return float64(f.Count()) }),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

func (m *metrics) handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// observe counts and logs a call.
func (s *Server) observe(ctx context.Context, procedure string, took time.Duration, err *connect.Error) {
	code, level := "ok", slog.LevelDebug
	attrs := []slog.Attr{
		slog.String("procedure", procedure), slog.String("key", fleet.From(ctx).Name()), slog.Duration("took", took),
	}
	if err != nil {
		code, attrs = err.Code().String(), append(attrs, slog.String("error", err.Error()))
		if err.Code() == connect.CodeInternal || err.Code() == connect.CodeDataLoss {
			level = slog.LevelError
		}
	}
	s.metrics.calls.WithLabelValues(procedure, code).Inc()
	s.metrics.seconds.WithLabelValues(procedure).Observe(took.Seconds())
	s.logger.LogAttrs(ctx, level, "call", attrs...)
}

// observeRemote is observe for a call of the remote backend.
func (s *Server) observeRemote(ctx context.Context, procedure string, took time.Duration, err error) {
	var converted *connect.Error
	if err != nil {
		converted = rpc.Error(ctx, err)
	}
	s.observe(ctx, procedure, took, converted)
}
