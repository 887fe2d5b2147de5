package telemetry

import (
	"net/http"
	"strconv"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/firehose/firehose/internal/delivery"
)

// metrics are the Prometheus series that count events as they happen. The
// others are read from the worker's state at each scrape.
type metrics struct {
	registry                           *prometheus.Registry
	responses, failures, inbound       *prometheus.CounterVec
	tokens                             *prometheus.CounterVec
	requestSeconds, endToEnd, requests *prometheus.HistogramVec
}

func newMetrics(options Options) *metrics {
	m := &metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), stateCollector{options})
	add := promauto.With(m.registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return add.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets ...float64) *prometheus.HistogramVec {
		return add.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, []string{"route"})
	}
	m.responses = counter("firehose_responses_total", "Attempts by HTTP status: none without an answer, ok for other sinks' successes.", "route", "status")
	m.failures = counter("firehose_records_failed_total", "Records that were dropped or dead-lettered, by error type.", "route", "type")
	m.inbound = counter("firehose_inbound_requests_total", "Answers of the webhook listener, by status.", "route", "status")
	m.tokens = counter("firehose_token_fetches_total", "Requests for an OAuth2 token.", "result")
	m.tokens.WithLabelValues("success")
	m.tokens.WithLabelValues("failure")
	m.requestSeconds = histogram("firehose_request_duration_seconds", "How long an attempt takes.", .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30)
	m.endToEnd = histogram("firehose_end_to_end_latency_seconds", "From a record's timestamp to its delivery.", .005, .02, .05, .1, .25, 1, 5, 15, 60, 300, 1800, 7200)
	m.requests = histogram("firehose_request_records", "Records in an attempt.", 1, 10, 50, 100, 250, 500, 1000)
	return m
}

// Metrics serves the Prometheus metrics.
func (m *metrics) Metrics() http.Handler {
	// Compression would use more memory than all the series together.
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true})
}

// TokenFetched counts a request for an OAuth2 token.
func (m *metrics) TokenFetched(err error) {
	result := "success"
	if err != nil {
		result = "failure"
	}
	m.tokens.WithLabelValues(result).Inc()
}

// Answered counts an answer to an inbound request.
func (m *metrics) Answered(route string, status int) {
	m.inbound.WithLabelValues(route, statusLabel(status)).Inc()
}

func statusLabel(status int) string {
	if status == http.StatusOK {
		return "200" // the usual status needs no allocation
	}
	return strconv.Itoa(status)
}

type routeMetrics struct {
	*metrics
	route                     string
	seconds, latency, records prometheus.Observer
	// lastStatus saves the lookup of a series for each request.
	lastStatus atomic.Pointer[statusSeries]
}

type statusSeries struct {
	status string
	prometheus.Counter
}

func (m *metrics) observer(route string) delivery.Observer {
	m.responses.WithLabelValues(route, "none")
	return &routeMetrics{
		metrics: m, route: route,
		seconds: m.requestSeconds.WithLabelValues(route), latency: m.endToEnd.WithLabelValues(route), records: m.requests.WithLabelValues(route),
	}
}

func (m *routeMetrics) Attempted(attempt delivery.Attempt) {
	status := "none"
	if attempt.Status != 0 {
		status = statusLabel(attempt.Status)
	} else if attempt.Failure == nil {
		status = "ok"
	}
	series := m.lastStatus.Load()
	if series == nil || series.status != status {
		series = &statusSeries{status, m.responses.WithLabelValues(m.route, status)}
		m.lastStatus.Store(series)
	}
	series.Inc()
	m.seconds.Observe(attempt.Ended.Sub(attempt.Started).Seconds())
	m.records.Observe(float64(len(attempt.Batch)))
	ended := attempt.Ended.UnixMicro()
	for i, r := range attempt.Batch {
		if produced := r.Timestamp.UnixMicro(); produced > 0 && attempt.Failure.Item(i) == nil {
			m.latency.Observe(float64(max(0, ended-produced)) / 1e6)
		}
	}
}

func (m *routeMetrics) Noted(e delivery.Event) {
	if e.Kind == delivery.Dropped || e.Kind == delivery.DeadLettered {
		m.failures.WithLabelValues(m.route, string(e.Failure.Type)).Inc()
	}
}
