package delivery

import (
	"time"

	"github.com/firehose/firehose/record"
)

// gate decides when one destination may be sent a request. It joins the destination's
// breaker, Retry-After pause, rate limit and connection limit. It does no I/O and reads no clock.
type gate struct {
	settings *Destinations
	breaker  breaker
	limit    limit
	pacer    pacer
	// unknown reports whether the settings lack this destination.
	unknown       bool
	operatorPause operatorPause

	// The pause that the destination asked for with Retry-After, and the failure that carried it.
	pausedAt, pausedUntil instant
	pausedBy              *record.Failure

	// inFlight counts all requests. Of them, retrying counts the retries, and
	// hanging counts the retries of requests that got no answer.
	inFlight, retrying, hanging int

	// hasAnswered reports whether the destination has ever answered. sinceAnswer counts
	// the requests started since then, and silences the first attempts that got no answer.
	hasAnswered           bool
	sinceAnswer, silences int
	// refusals counts the 429s and 503s since the destination last accepted a record.
	refusals int
}

// attemptKind says what is known of a request's records.
type attemptKind uint8

const (
	firstAttempt attemptKind = iota
	retryAfterAnswer
	retryAfterSilence
)

// ticket is what a gate needs to remember about a request in flight.
type ticket struct {
	kind    attemptKind
	sent    instant
	isProbe bool
	// concurrent counts the requests in flight with this one, and successes those that had succeeded before it.
	concurrent int
	successes  int64
	// showedExcess is set when the request ends, if it was a retry whose refusal counted against the limit.
	showedExcess bool
}

// answer is what a request tells about its destination.
type answer struct {
	// accepted reports whether the destination accepted any record.
	accepted bool
	// failure is a failure that may be about the destination, or nil.
	failure *record.Failure
	// isFinal reports whether the policy would give up on the records at that failure.
	isFinal bool
	// mayBeExcess reports whether the failure may be due to the worker's other requests.
	mayBeExcess bool
	records     int
}

// excessRun is the number of refusals in a row from which a refused retry also lowers the limit.
// After a sudden loss of capacity, every waiting record may already have been tried. Without this
// rule the limit would then stay too high, and good records would use up their attempts.
const excessRun = 5

// maxFreeze limits how long a connection limit stays fixed after a pause.
const maxFreeze = time.Minute

func (g *gate) setLimits(limits Limits, senders int) {
	g.unknown, g.limit.most = limits.Unknown, float64(senders)
	if limits.Connections > 0 {
		g.limit.most = float64(min(senders, limits.Connections))
	}
	g.pacer.setRate(limits.Rate)
}

// isBlocked reports whether the destination takes no ordinary requests now.
func (g *gate) isBlocked(now instant) bool { return g.operatorPause.isOn || g.isFailing(now) }

// isFailing reports whether the destination would be blocked without an operator's pause.
func (g *gate) isFailing(now instant) bool { return g.breaker.open || g.unknown || now < g.pausedUntil }

// opensAt returns the earliest time for a first attempt or a retry. It returns
// never if a request must end first, or the settings must change.
func (g *gate) opensAt(isRetry bool) instant {
	b, at := &g.breaker, max(g.pausedUntil, g.pacer.next)
	switch {
	case g.unknown || g.operatorPause.isOn || g.inFlight >= int(g.limit.most):
		return never
	case b.open && isRetry && g.inFlight == 0:
		return max(at, b.nextProbe, b.nextRetry)
	case b.open && !isRetry && !b.probing:
		return max(at, b.nextProbe)
	case b.open:
		return never
	case isRetry && g.inFlight < g.limit.requests():
		return at
	// A few keys that always time out must not use up a limit that they have lowered themselves.
	case !isRetry && g.inFlight-g.hanging < g.limit.requests():
		return at
	}
	return never
}

func (g *gate) start(now instant, kind attemptKind) ticket {
	g.count(kind, 1)
	g.sinceAnswer++
	g.pacer.take(now)
	if b := &g.breaker; b.open {
		b.nextProbe, b.probing = now+probeInterval, b.probing || kind == firstAttempt
	}
	return ticket{kind: kind, sent: now, isProbe: g.breaker.open, concurrent: g.inFlight, successes: g.limit.successes}
}

func (g *gate) count(kind attemptKind, change int) {
	g.inFlight += change
	if kind != firstAttempt {
		g.retrying += change
	}
	if kind == retryAfterSilence {
		g.hanging += change
	}
}

// cancel ends a request that says nothing about the destination.
func (g *gate) cancel(t *ticket) {
	t.concurrent = max(t.concurrent, g.inFlight)
	g.count(t.kind, -1)
	if t.isProbe && t.kind == firstAttempt {
		g.breaker.probing = false
	}
}

// finish ends a request. Only a first attempt counts against the destination: a record that
// is known to fail says nothing new about it. excessRun describes the one exception.
func (g *gate) finish(now instant, t *ticket, a answer) {
	g.cancel(t)
	g.operatorPause.awaitsResult = false
	failure, isFirst := a.failure, t.kind == firstAttempt
	if a.accepted || failure == nil || failure.Status != 0 {
		g.hasAnswered, g.sinceAnswer, g.silences = true, 0, 0
	} else if isFirst {
		g.silences++
	}
	if a.accepted {
		g.refusals = 0
	}
	if failure != nil && failure.Overload {
		g.overloaded(now, t, a)
	}
	switch {
	case a.accepted:
		g.succeeded(now, *t, failure == nil)
	case failure == nil:
		g.breaker.refusedRecord(now)
	case g.settings.Breaker && (isFirst || g.breaker.open):
		weight := 1
		if a.isFinal {
			weight = a.records // or nine refused batches would put thousands of records in the DLQ
		}
		g.breaker.failed(now, failure, weight, a.isFinal, g.settings.Hold)
	}
}

// overloaded handles a 429, a 503 or a timeout.
func (g *gate) overloaded(now instant, t *ticket, a answer) {
	isRefusal := a.failure.Status != 0 && !a.accepted
	if isRefusal {
		g.refusals++
	}
	if t.kind == firstAttempt {
		if g.settings.Adaptive {
			g.limit.overloaded(now, *t, a.failure.Status != 0)
		}
		g.pauseFor(now, a.failure)
	} else if a.mayBeExcess && g.refusals >= excessRun {
		t.showedExcess = true
		g.limit.lowerForRetry(now, *t)
	}
	if isRefusal && g.inFlight == 0 {
		g.limit.refusedWhileIdle()
	}
}

// pauseFor starts or extends the pause that a failure asks for with Retry-After.
func (g *gate) pauseFor(now instant, failure *record.Failure) {
	if until := now + failure.RetryAfter; until > max(now, g.pausedUntil) {
		if now >= g.pausedUntil {
			g.pausedAt = now
		}
		g.pausedUntil, g.pausedBy = until, failure
	}
}

func (g *gate) succeeded(now instant, t ticket, isWhole bool) {
	if t.isProbe && g.breaker.open {
		g.limit.lowered = false // an outage says nothing about the destination's capacity
	}
	g.breaker.succeeded()
	if now < g.pausedUntil && g.settings.Adaptive {
		// The destination serves some requests and makes us pause for the rest. Trying
		// for more only after five times the pause limits what the pauses cost.
		g.limit.frozenUntil = g.pausedUntil + min(5*(g.pausedUntil-g.pausedAt), maxFreeze)
	}
	if isWhole {
		g.limit.succeeded(now, t)
	}
}

// standing is how far a destination is trusted with the worker's connections.
type standing uint8

const (
	// answering destinations have answered since all but their last request.
	answering standing = iota
	// unproven destinations are new, or have not yet answered their latest requests.
	unproven
	// silent destinations have let a first attempt time out, or could not be reached.
	silent
)

func (g *gate) standing() standing {
	switch {
	case g.settings.Routing == OneDestination:
		return answering // there is nobody to share with
	case g.silences > 0:
		return silent
	case g.hasAnswered && g.sinceAnswer < 2:
		return answering
	}
	return unproven
}
