// Package telemetry tells an operator what a worker does: logs, Prometheus and
// StatsD metrics, traces, and the report of why it is stuck.
package telemetry

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/firehose/firehose/internal/delivery"
)

// Options are what telemetry needs to know of a worker.
type Options struct {
	// StatsD is nil if no StatsD metrics are sent.
	StatsD  *StatsDOptions
	Version string
	Log     *slog.Logger
	// State is called in parallel, and not before New has returned.
	State func() State
}

// Telemetry is safe in parallel, once every route has its observer.
type Telemetry struct {
	options Options
	*metrics
	*tracing
	// statsD is nil if it is off.
	statsD   *statsD
	journals []*journal
	history  history
}

// New needs no network to succeed. Even with an error, the result can be used.
func New(options Options) (*Telemetry, error) {
	t := &Telemetry{options: options, metrics: newMetrics(options)}
	if options.StatsD != nil {
		t.statsD = newStatsD(*options.StatsD)
	}
	var err error
	t.tracing, err = newTracing(options)
	return t, err
}

// Report describes the worker as it is now.
func (t *Telemetry) Report() Report {
	report := explain(t.options.State(), time.Now())
	report.Version, report.History = t.options.Version, t.history.list()
	return report
}

// Observer returns the observer for a route's engine.
func (t *Telemetry) Observer(route string) delivery.Observer {
	j := newJournal(t.options.Log, route)
	t.journals = append(t.journals, j)
	all := observers{j, t.observer(route)}
	if t.statsD != nil {
		all = append(all, t.statsD)
	}
	return all
}

type observers []delivery.Observer

func (all observers) Attempted(attempt delivery.Attempt) {
	for _, o := range all {
		o.Attempted(attempt)
	}
}

func (all observers) Noted(event delivery.Event) {
	for _, o := range all {
		o.Noted(event)
	}
}

// Run does the periodic work until ctx ends, and then sends what is left.
func (t *Telemetry) Run(ctx context.Context) {
	var others sync.WaitGroup
	defer others.Wait()
	defer t.flush()
	if t.statsD != nil {
		others.Go(func() { t.statsD.run(ctx, t.options.State) })
	}
	sums := summary{log: t.options.Log, last: time.Now()}
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	for now := time.Now(); ; {
		report := explain(t.options.State(), now)
		t.history.add(report, now)
		sums.logIfDue(report, now)
		for _, j := range t.journals {
			j.review(now)
		}
		select {
		case <-ctx.Done():
			return
		case now = <-ticker.C:
		}
	}
}
