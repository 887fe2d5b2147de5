package delivery

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/firehose/firehose/record"
)

// gateModel keeps a destination's rules in a simple way: as the history of what has happened.
type gateModel struct {
	limits Limits
	starts []instant
	// failures counts the first attempts that have failed since the last sign of life.
	failures    int
	isOpen      bool
	pausedUntil instant
	lastProbe   instant
}

func TestGateAgreesWithItsRules(t *testing.T) {
	pausing := *overloaded
	pausing.RetryAfter = 3 * time.Second
	rapid.Check(t, func(t *rapid.T) {
		m := gateModel{limits: Limits{Rate: rapid.SampledFrom([]float64{0, 0, 5}).Draw(t, "rate"), Connections: rapid.IntRange(0, 12).Draw(t, "connections")}}
		g := &gate{settings: &Destinations{Routing: OrderAcrossDestinations, Breaker: true, Adaptive: true, Hold: 24 * time.Hour}, limit: limit{value: 1}}
		g.setLimits(m.limits, 8)
		answers := rapid.SampledFrom(rapid.SampledFrom([][]*record.Failure{
			{nil}, {nil, nil, overloaded, &pausing, conflict}, {unavailable, timedOut, notFound},
			append(slices.Repeat([]*record.Failure{unavailable, notFound}, 8), nil, conflict, &pausing),
		}).Draw(t, "answers"))
		var now instant
		var inFlight []ticket
		for range 300 {
			switch step := rapid.IntRange(0, 9).Draw(t, "step"); {
			case step < 5:
				kind := attemptKind(rapid.SampledFrom([]uint8{0, 0, 0, 1, 2}).Draw(t, "kind"))
				mayStart := g.opensAt(kind != firstAttempt) <= now
				if m.check(t, now, len(inFlight), mayStart); mayStart {
					inFlight = append(inFlight, g.start(now, kind))
				}
			case step < 8 && len(inFlight) > 0:
				i := rapid.IntRange(0, len(inFlight)-1).Draw(t, "request")
				ticket, failure, before := inFlight[i], answers.Draw(t, "answer"), g.limit.value
				inFlight = slices.Delete(inFlight, i, i+1)
				a := answer{accepted: failure == nil, records: 1}
				if failure != nil && !failure.AboutRecord {
					a.failure, a.isFinal = failure, failure == notFound
				}
				g.finish(now, &ticket, a)
				m.finish(now, ticket.kind == firstAttempt, failure)
				if g.limit.value < before && (failure == nil || !failure.Overload || ticket.kind != firstAttempt) || g.limit.value > before && failure != nil {
					t.Fatalf("the limit went from %v to %v after %v", before, g.limit.value, failure)
				}
			default:
				now += time.Duration(rapid.IntRange(1, 700).Draw(t, "ms")) * ms
			}
			if g.breaker.open != m.isOpen || g.limit.requests() < 1 {
				t.Fatalf("the gate is %+v, and the model %+v", g, m)
			}
		}
	})
}

func (m *gateModel) check(t *rapid.T, now instant, inFlight int, mayStart bool) {
	isSoon := len(m.starts) > 0 && m.limits.Rate > 0 && now-m.starts[len(m.starts)-1] < time.Second/time.Duration(m.limits.Rate)
	isFull := inFlight >= 8 || m.limits.Connections > 0 && inFlight >= m.limits.Connections
	if mayStart && (isSoon || isFull || now < m.pausedUntil || m.isOpen && now < m.lastProbe+quickProbeInterval) {
		t.Fatalf("a request may start at %v with %d in flight: %+v", now, inFlight, m)
	}
	if !mayStart && inFlight == 0 && !isSoon && now >= m.pausedUntil && !m.isOpen {
		t.Fatalf("an idle destination takes no request at %v: %+v", now, m)
	}
	if mayStart {
		if m.starts = append(m.starts, now); m.isOpen {
			m.lastProbe = now
		}
	}
}

func (m *gateModel) finish(now instant, isFirst bool, failure *record.Failure) {
	switch {
	case failure == nil:
		m.failures, m.isOpen = 0, false
	case failure.AboutRecord:
		m.failures = 0
	case isFirst:
		if m.failures++; m.failures >= 10 && !m.isOpen {
			m.isOpen, m.lastProbe = true, now
		}
		if failure.RetryAfter > 0 {
			m.pausedUntil = max(m.pausedUntil, now+failure.RetryAfter)
		}
	}
}
