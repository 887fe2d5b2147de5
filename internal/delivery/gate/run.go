package gate

import (
	"math"
	"time"

	"github.com/firehose/firehose/record"
)

// Evidence decides who is at fault, and not the status. A failure is the record's fault if the destination has
// accepted a request since that record was first sent. The other failures make a run, which any success ends.

const (
	// runLength is how many failures in a row start the probing, and how many different records show an outage.
	runLength = 10
	// mostBlamed is how many different records may be blamed without evidence. It is the most that an outage costs.
	mostBlamed = 20
	// The wait between probes grows from firstProbeWait to probeWait within about two seconds.
	// A working destination sometimes gets ten bad records in a row, and that must not cost a whole second.
	firstProbeWait = time.Millisecond
	probeGrowth    = 1.5
	probeWait      = time.Second
	// A destination that may be abandoned waits a tenth of the time for which it has been down, and at most rarestProbe.
	downtimeDivisor = 10
	rarestProbe     = 5 * time.Minute
	// freeRefusals is how many refusals of a record use no attempt while the worker's other requests may be their cause.
	// Without a limit, a record that always gets 503 would never use up its attempts under load.
	freeRefusals = 5
)

// run is the failures since the destination last accepted a record, leaving out those of records that are known to be bad.
type run struct {
	// number tells one run from the next.
	number int64
	// first is the number of the newest request at the first failure.
	first int64
	// records counts the different records that have failed themselves.
	failures, records, probes int
	since, nextProbe          time.Duration
	// changedAt is when the destination's settings last changed. isGone is set by the status 410.
	changedAt time.Duration
	isGone    bool
	last      *record.Failure
}

// History is what is known of the earlier requests for a record, or for a batch.
type History struct {
	// Tries counts the failed requests, and Attempts those that count toward the policy's limit.
	Tries, Attempts int
	// firstRequest is the number of the first request, or 0. countedIn is one more than the number of the last run that has counted the records.
	firstRequest, countedIn int64
	// wasAnswered reports whether the last request is known to have got an answer.
	wasAnswered bool
	// refusals counts the failures that may have been due to overload.
	refusals int
}

// Resumed returns the history of a record that has left memory after a failure, and has been fetched again.
func Resumed(attempts int, wasAnswered, hasEvidence bool) History {
	h := History{Tries: max(1, attempts), Attempts: attempts, wasAnswered: wasAnswered, refusals: freeRefusals}
	if hasEvidence {
		h.firstRequest = -1
	}
	return h
}

// MayHang reports whether the last request for the records got no answer.
func (h *History) MayHang() bool { return h.Tries > 0 && !h.wasAnswered }

// HasEvidence reports whether the destination has accepted a request that was not sent before the records' first one.
func (g *Gate) HasEvidence(h *History) bool {
	return h.firstRequest != 0 && g.newestAccepted >= h.firstRequest
}

// HasAcceptedAfter reports whether the destination has accepted a request after that time.
func (g *Gate) HasAcceptedAfter(at time.Duration) bool { return g.acceptedAt > at }

func (r *run) isProbing() bool { return r.failures >= runLength }

// end follows the success of a request. If that was sent before the run began, it may be the last of
// many that were in flight when an outage started. Each of those must not let more records be blamed.
func (r *run) end(request int64) {
	if request > r.first {
		*r = run{number: r.number + 1}
	} else {
		*r = run{number: r.number, first: r.first, records: r.records}
	}
}

func (r *run) add(now time.Duration, started int64, h *History, a Answer) {
	if r.failures == 0 {
		r.since = now
	}
	if r.first == 0 {
		r.first = started
	}
	r.failures += max(1, a.Records)
	r.last = a.Failure
	if h.countedIn != r.number+1 {
		h.countedIn = r.number + 1
		r.records += a.Records
	}
}

func (r *run) startProbe(now time.Duration, mayBeAbandoned bool) {
	wait := time.Duration(min(float64(firstProbeWait)*math.Pow(probeGrowth, float64(r.probes)), float64(probeWait)))
	if mayBeAbandoned {
		wait = max(wait, min((now-max(r.since, r.changedAt))/downtimeDivisor, rarestProbe))
	}
	r.nextProbe = now + wait
	r.probes++
}

// noteGone follows an answer which says that the destination will not come back. That needs no run of failures to be believed.
func (r *run) noteGone(now time.Duration) {
	r.failures, r.isGone, r.nextProbe = max(r.failures, runLength), true, now+rarestProbe
}

// ProbeNow lets the next probe go at once, and those after it at the rate of a new outage.
func (g *Gate) ProbeNow(now time.Duration) { g.run.nextProbe, g.run.changedAt = 0, now }

// PrefersNewest reports whether the next probe should be the newest waiting record. Bad records often come in a
// run, so probes take turns between the two ends of the queue.
func (g *Gate) PrefersNewest() bool { return g.run.isProbing() && g.run.probes%2 == 0 }

// IsDown reports whether so many different records have failed in a row that the destination is blamed for them.
func (g *Gate) IsDown() bool {
	return g.run.isProbing() && (g.run.records >= runLength || g.run.isGone)
}

// IsRefusing reports whether a probing destination still answers, with a status that may be about a record's content.
func (g *Gate) IsRefusing() bool {
	return g.run.isProbing() && !g.run.isGone && isAboutContent(g.run.last)
}

func isAboutContent(failure *record.Failure) bool {
	return failure.Status != 0 && failure.Status < 500 && !failure.Overload
}

// BelievesAtOnce reports whether a failure that is not retried always counts against its records, as in Java Firehose.
func (g *Gate) BelievesAtOnce() bool { return g.settings.Hold == 0 }

// Doubt is what the caller knows of a failure that may not be the record's fault.
type Doubt struct {
	Failure *record.Failure
	// IsFinal reports whether the failure is one that is not retried, and Loses whether giving up would lose the record.
	IsFinal, Loses bool
	// HasUntried reports whether a record that has not been tried waits for the destination.
	HasUntried bool
}

// Counts reports whether the failure of a finished request uses up an attempt of its records, or ends them if it is final.
func (g *Gate) Counts(now time.Duration, r Request, h *History, d Doubt) bool {
	switch {
	case d.IsFinal && g.BelievesAtOnce():
		return true
	case g.run.records > mostBlamed && (g.run.isProbing() || !g.HasEvidence(h)):
		// With nothing to compare the records with, the hold decides. Otherwise a run of bad records would never end.
		return g.run.isProbing() && now-g.run.since >= g.settings.Hold && !d.Loses && (isAboutContent(d.Failure) || !d.HasUntried)
	}
	return !g.settings.Adaptive || d.IsFinal || !g.mayBeExcess(r, h, d.Failure)
}

// MayGiveUp returns how many records that have no attempts left may be given up now. If an outage stops for a moment, that
// looks like evidence against every record that it has failed. So one success lets only a few of those be given up, and each further one adds one.
func (g *Gate) MayGiveUp(now time.Duration, h *History, d Doubt) int {
	isFromOutage := g.outageEnd > 0 && h.firstRequest <= g.outageEnd && g.HasEvidence(h)
	if !isFromOutage || d.IsFinal && g.BelievesAtOnce() || now-g.acceptedAt >= g.settings.Hold && !d.Loses {
		return math.MaxInt
	}
	return int(max(0, g.allowance))
}

// NoteGivenUp counts records that are dead-lettered or dropped.
func (g *Gate) NoteGivenUp(records int) { g.allowance -= int64(records) }

// mayBeExcess reports whether a refusal may be due to the worker's other requests. It then uses no attempt.
func (g *Gate) mayBeExcess(r Request, h *History, failure *record.Failure) bool {
	return failure.Overload && failure.Status != 0 && r.overlaps(g.started) > 0 && h.refusals <= freeRefusals
}
