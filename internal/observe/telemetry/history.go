package telemetry

import (
	"slices"
	"sync"
	"time"
)

const (
	sampleInterval = 2 * time.Second
	// maxSamples covers ten minutes.
	maxSamples = 300
)

// Sample is one point of the status page's plots.
type Sample struct {
	Time time.Time `json:"time"`
	// PerSecond is the rate of delivered records since the previous sample.
	PerSecond float64 `json:"delivered_per_second"`
	Lag       int64   `json:"lag"`
}

type history struct {
	mu        sync.Mutex
	samples   []Sample
	delivered int64
}

func (h *history) add(report Report, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	sample := Sample{Time: now, Lag: report.Lag}
	if n := len(h.samples); n > 0 {
		sample.PerSecond = float64(report.Balance.Delivered-h.delivered) / now.Sub(h.samples[n-1].Time).Seconds()
	}
	h.delivered = report.Balance.Delivered
	h.samples = append(h.samples[max(0, len(h.samples)-maxSamples+1):], sample)
}

func (h *history) list() []Sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.samples)
}
