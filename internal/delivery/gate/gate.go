// Package gate decides when a destination may be sent a request, and whether a failure is the fault
// of the record or of the destination. It does no I/O and reads no clock: times are distances from any start.
package gate

import (
	"math"
	"net/http"
	"time"

	"github.com/firehose/firehose/record"
)

// Never is the time of something that waits for an event, and not for the clock.
const Never time.Duration = math.MaxInt64

// Settings are the same for all of a worker's gates.
type Settings struct {
	// Breaker lets a run of failures put a destination into probing.
	Breaker bool
	// Hold is how long the destination is blamed for such a run. After that, its records are.
	Hold time.Duration
	// Adaptive lowers a destination's limit on requests in flight when it is overloaded.
	Adaptive bool
	// TriesEachRecord is for records that cannot wait for their turn as a probe, because their callers give up. While
	// a destination only refuses content, each gets its first attempt. Otherwise one bad caller would shut out the others.
	TriesEachRecord bool
}

// Limits are one destination's own settings. Zero means no limit.
type Limits struct {
	Hold Hold
	// MayBeAbandoned makes probes rarer the longer the destination is down. Of many customers' endpoints, some never come back.
	MayBeAbandoned bool
	// Rate is in requests a second.
	Rate        float64
	Connections int
}

// Hold says why the settings let a destination have no requests.
type Hold uint8

// The holds.
const (
	NotHeld Hold = iota
	// Unknown is for a destination that the settings lack.
	Unknown
	Paused
	// Disabled is for a destination whose records are given up.
	Disabled
)

// State says which requests a destination gets.
type State uint8

// The states.
const (
	Open State = iota
	// Probing destinations have failed many requests in a row. They get single records, about one a second.
	Probing
	// Held destinations get nothing, because of Retry-After, an operator's pause or a Hold.
	Held
)

// Gate is the state of one destination.
type Gate struct {
	settings *Settings
	run      run
	limit    limit
	pacer    Pacer

	hold                     Hold
	isPaused, mayBeAbandoned bool
	// heldSince is when the destination was last held. retryAfter is the failure that holds it until heldUntil.
	heldSince, heldUntil time.Duration
	retryAfter           *record.Failure

	// started numbers the requests. newestAccepted is the highest number that the destination has accepted, and acceptedAt when it last accepted one.
	started, newestAccepted int64
	acceptedAt              time.Duration
	// outageEnd is the number of the newest request at the last failure of an outage, or 0. allowance says how many of its records may be given up.
	outageEnd, allowance int64
	// inFlight counts all requests. Of them, retrying counts the retries, and hanging those of records that may not be answered.
	inFlight, retrying, hanging int
	// retryCredit is earned by first attempts, and spent by retries that fail.
	retryCredit int
	// unanswered counts the requests since the last answer. isSilent is set if a first attempt among them got none,
	// and the destination has accepted nothing else meanwhile.
	unanswered            int
	hasAnswered, isSilent bool
}

// New returns an open gate whose limit on requests in flight starts at initial. SetLimits must follow.
func New(settings *Settings, initial int) Gate {
	return Gate{settings: settings, limit: limit{value: float64(initial)}}
}

// SetLimits applies the destination's own settings. senders is the worker's limit on requests in flight.
func (g *Gate) SetLimits(now time.Duration, limits Limits, senders int) {
	g.noteHeld(now)
	g.hold, g.mayBeAbandoned, g.limit.most = limits.Hold, limits.MayBeAbandoned, float64(senders)
	if limits.Connections > 0 {
		g.limit.most = float64(min(senders, limits.Connections))
	}
	g.pacer.SetRate(limits.Rate)
}

// SetPaused starts or ends an operator's pause. The operator may have repaired the destination, so its failures are forgotten at the end.
func (g *Gate) SetPaused(now time.Duration, isPaused bool) {
	g.noteHeld(now)
	if g.isPaused && !isPaused {
		g.run = run{number: g.run.number + 1}
	}
	g.isPaused = isPaused
}

// IsDisabled reports whether the destination's records are given up.
func (g *Gate) IsDisabled() bool { return g.hold == Disabled }

// noteHeld must come before any change that may hold the destination.
func (g *Gate) noteHeld(now time.Duration) {
	if g.State(now) != Held {
		g.heldSince = now
	}
}

// State returns the destination's state.
func (g *Gate) State(now time.Duration) State {
	switch {
	case g.hold != NotHeld || g.isPaused || now < g.heldUntil:
		return Held
	case g.run.isProbing():
		return Probing
	}
	return Open
}

// BlockedSince returns the start of the trouble of a destination that is not open.
func (g *Gate) BlockedSince() time.Duration {
	if g.run.isProbing() {
		return g.run.since
	}
	return g.heldSince
}

// InFlight counts the destination's requests.
func (g *Gate) InFlight() int { return g.inFlight }

// Hanging counts those of them that are retries of requests which got no answer.
func (g *Gate) Hanging() int { return g.hanging }

// OpensAt returns the earliest time for a first attempt or for a retry. It returns Never if a
// request must end first, or the settings must change.
//
// Retries may take half of the limit. Those that may hang do not count against first attempts, or a few
// records that always time out would use up a limit that they have lowered themselves.
func (g *Gate) OpensAt(isRetry bool) time.Duration {
	limit := g.limit.requests()
	switch {
	case g.hold != NotHeld || g.isPaused || g.inFlight >= int(g.limit.most):
		return Never
	case g.inFlight-g.hanging >= limit || isRetry && (g.inFlight >= limit || g.retrying >= max(1, limit/2)):
		return Never
	case !isRetry && g.settings.TriesEachRecord && g.IsRefusing():
		return max(g.heldUntil, g.pacer.next)
	}
	return max(g.heldUntil, g.pacer.next, g.run.nextProbe)
}

// retryCost is how many first attempts pay for one retry that fails. Bad records then take at most
// a tenth of the requests while others wait. Retries that succeed are free.
const retryCost = 9

// PrefersRetry reports whether a retry should go before a first attempt, if both may go.
// A probe prefers a record that has not been tried, because those that have failed may be bad.
func (g *Gate) PrefersRetry() bool { return g.retryCredit > 0 && !g.run.isProbing() }

// Request is what a gate remembers of a request in flight.
type Request struct {
	// successes counts those that the destination had before it.
	number, successes int64
	// concurrent counts the requests that were in flight at its start, with this one.
	concurrent                         int
	isRetry, mayHang, isProbe, isTrial bool
}

// overlaps counts the other requests that have been in flight at some time during this one. Even one that started
// later may have reached the destination first. newest is the number of the last request that has started.
func (r Request) overlaps(newest int64) int64 { return int64(r.concurrent-1) + newest - r.number }

// Start counts a request for records with that history. isRetry says that they have failed themselves, and not only in a batch.
func (g *Gate) Start(now time.Duration, h *History, isRetry bool) Request {
	g.started++
	g.inFlight++
	g.unanswered++
	g.pacer.Take(now)
	r := Request{number: g.started, successes: g.limit.successes, concurrent: g.inFlight, isRetry: isRetry, isProbe: g.run.isProbing(), isTrial: g.limit.measures()}
	if h.firstRequest == 0 {
		h.firstRequest = r.number
	}
	if isRetry && h.MayHang() {
		r.mayHang = true
		g.hanging++
	}
	if r.isRetry {
		g.retrying++
		g.addCredit(-retryCost)
	} else {
		g.addCredit(1)
	}
	if r.isProbe {
		g.run.startProbe(now, g.mayBeAbandoned)
	}
	return r
}

// addCredit keeps the credit within what one round of retries costs, so that the past soon stops to matter.
func (g *Gate) addCredit(credit int) {
	most := retryCost * g.limit.requests()
	g.retryCredit = min(max(g.retryCredit+credit, -most), most)
}

// Cancel ends a request that says nothing about the destination.
func (g *Gate) Cancel(r Request) {
	g.inFlight--
	if r.isRetry {
		g.retrying--
	}
	if r.mayHang {
		g.hanging--
	}
}

// Answer is the result of a request.
type Answer struct {
	// Accepted reports whether the destination has accepted any record. Failure is nil if it has accepted all.
	Accepted bool
	Failure  *record.Failure
	// IsFinal reports whether the failure is one that is not retried.
	IsFinal bool
	// WasTried reports whether the records have been in an earlier request.
	WasTried bool
	// Records counts those that have failed themselves. It is 0 if the bad one has yet to be found in the batch.
	Records int
}

// Finish ends a request for records with that history.
func (g *Gate) Finish(now time.Duration, r Request, h *History, a Answer) {
	g.Cancel(r)
	h.wasAnswered = a.Accepted || a.Failure.Status != 0
	if h.wasAnswered {
		g.unanswered, g.hasAnswered, g.isSilent = 0, true, false
	} else if !r.isRetry && !g.HasEvidence(h) {
		g.isSilent = true
	}
	if a.Accepted {
		g.newestAccepted, g.acceptedAt, g.allowance = max(g.newestAccepted, r.number), now, max(g.allowance+1, runLength)
		if r.isProbe && g.run.isProbing() && now >= g.limit.frozenUntil {
			g.limit.restore()
		}
		g.run.end(r.number)
	}
	if a.Failure == nil {
		g.limit.accepted(now, r, g.started)
		if r.isRetry {
			g.addCredit(retryCost)
		}
		return
	}
	hasEvidence := g.HasEvidence(h)
	// A record that hangs makes requests time out whatever the load, and so does the search for it in a batch. So a timeout
	// shows overload only at a first attempt, and if no later request has been accepted.
	if a.Failure.Overload && (a.Failure.Status != 0 || !a.WasTried && !hasEvidence) {
		h.refusals++
		// A record that is known to be bad says little about the load, and its Retry-After delays only that record.
		// But after a sudden loss of capacity, only retries may be left to find that out with.
		isSuspect := r.isRetry && hasEvidence
		if g.settings.Adaptive && (!isSuspect || g.inFlight == g.retrying && g.mayBeExcess(r, h, a.Failure)) {
			g.limit.refused(r, g.started, a.Failure.RetryAfter > 0 || g.run.isProbing())
		}
		if !isSuspect {
			g.holdFor(now, a.Failure)
		}
	}
	if g.settings.Breaker && !hasEvidence && (!a.IsFinal || !g.BelievesAtOnce()) {
		g.run.add(now, g.started, h, a)
		if g.mayBeAbandoned && a.Failure.Status == http.StatusGone {
			g.run.noteGone(now)
		}
		if g.run.records > mostBlamed {
			g.outageEnd, g.allowance = g.started, 0
		}
	}
}

// holdFor starts or extends the wait that a failure asks for with Retry-After.
func (g *Gate) holdFor(now time.Duration, failure *record.Failure) {
	if until := now + failure.RetryAfter; until > max(now, g.heldUntil) {
		g.noteHeld(now)
		g.heldUntil, g.retryAfter = until, failure
		g.limit.freeze(now, failure.RetryAfter)
	}
}

// Standing is how far a destination is trusted with the worker's connections.
type Standing uint8

// The standings.
const (
	// Answering destinations have answered since all but their last request.
	Answering Standing = iota
	// Unproven destinations are new, or have not yet answered their latest requests.
	Unproven
	// Silent destinations have let a first attempt time out while they accepted nothing else, or could not be reached.
	Silent
)

// Unanswered counts the requests that have started since the destination's last answer.
func (g *Gate) Unanswered() int { return g.unanswered }

// Standing returns the destination's standing.
func (g *Gate) Standing() Standing {
	switch {
	case g.isSilent:
		return Silent
	case !g.hasAnswered || g.unanswered > 1:
		return Unproven
	}
	return Answering
}

// Status describes a gate to an operator.
type Status struct {
	Hold                Hold
	IsPaused, IsProbing bool
	// Failures counts the failures in a row, and Records the different records that were alone in them.
	Failures, Records int
	// Failure is why the destination is probing, or has asked to wait. It is nil if neither is so.
	Failure *record.Failure
	// NextTry is the earliest time for a request. HoldEnds is when failures count against their records again.
	NextTry, HoldEnds           time.Duration
	IsThrottled, IsOverloaded   bool
	Connections, MaxConnections int
}

// Status returns the gate's state at one moment.
func (g *Gate) Status(now time.Duration) Status {
	s := Status{
		Hold: g.hold, IsPaused: g.isPaused, IsProbing: g.run.isProbing(), Failures: g.run.failures, Records: g.run.records,
		NextTry: max(g.heldUntil, g.pacer.next, g.run.nextProbe), HoldEnds: g.run.since + g.settings.Hold,
		IsThrottled: g.pacer.IsLimiting(now), Connections: int(min(g.limit.value, g.limit.most)), MaxConnections: int(g.limit.most),
	}
	s.IsOverloaded = g.limit.isLowered && s.Connections < s.MaxConnections
	if s.IsProbing {
		s.Failure = g.run.last
	} else if now < g.heldUntil {
		s.Failure = g.retryAfter
	}
	return s
}
