package delivery

import (
	"math"
	"time"
)

// destination is a receiver of requests, with the jobs that wait for it.
type destination struct {
	gate
	name string
	// ready is ranked by arrival. filling and backingOff are ranked by the time at which a job may go.
	ready, filling, backingOff heap[job]
	lastWasRetry               bool

	// queue is the heap of the sharing that holds the destination, or nil.
	queue *heap[destination]
	slot  int
	// counted is what the destination adds to the sharing's count for that standing.
	counted   int
	countedAs standing

	// users counts the records in memory and the shares that refer to the destination.
	users int
	// bytes is the memory of its records, and failedBytes that of those which have failed.
	bytes, failedBytes int
	// usedAt is when a record last came or went, and sentAt when a request last started.
	usedAt, sentAt instant
	// unknownSince is when the settings were first found to lack the destination.
	unknownSince instant
}

// untriedAt returns the earliest time at which a job that has not been tried may go.
func (d *destination) untriedAt() instant {
	if len(d.ready) > 0 {
		return d.opensAt(false)
	}
	return max(d.filling.earliest(), d.opensAt(false))
}

func (d *destination) retryAt() instant { return max(d.backingOff.earliest(), d.opensAt(true)) }

// lacksProbe reports whether the breaker is open, and every job has been tried.
func (d *destination) lacksProbe() bool {
	return d.breaker.open && !d.breaker.probing && len(d.ready)+len(d.filling) == 0
}

// oldestArrival returns the arrival of the oldest job that may go now.
func (d *destination) oldestArrival(now instant) int64 {
	oldest := int64(math.MaxInt64)
	if len(d.ready) > 0 {
		oldest = d.ready[0].first
	}
	for _, timed := range [...]heap[job]{d.filling, d.backingOff} {
		if timed.earliest() <= now {
			oldest = min(oldest, timed.top().arrival)
		}
	}
	return oldest
}

// sharing divides the connections between the destinations.
//
// Of the destinations that have a job to send, the one with the fewest requests in
// flight goes first. Destinations that are not answering get at most three quarters of
// the connections together, so ones that hang cannot take them all. Silent ones are sure
// of a sixteenth, so that their recovery is noticed, and get up to half if no other has
// needed them lately.
type sharing struct {
	total  int
	byName map[string]*destination
	// waiting holds, for each standing, the destinations that may be sent a request now.
	// later holds those that wait only for a time.
	waiting [3]heap[destination]
	later   heap[destination]
	// inFlight counts the requests of the destinations in each standing.
	inFlight [3]int
	// lendsAt is when silent destinations may again use more than their sure share. now is the time of the last advance.
	lendsAt, now instant
}

// lendAfter is how long connections must have been spare before silent destinations may use them.
// Such a request takes a whole timeout, so a short gap in the healthy traffic must not start one.
const lendAfter = 10 * time.Second

// review puts a destination in the right queue. It must follow each change of its gate or its jobs.
func (s *sharing) review(d *destination, now instant) {
	standing := d.standing()
	s.inFlight[d.countedAs] -= d.counted
	d.counted, d.countedAs = d.inFlight, standing
	if s.inFlight[standing] += d.counted; s.isFull() {
		s.lendsAt = now + lendAfter
	}
	if d.queue != nil {
		d.queue.remove(d.slot)
	}
	var r rank
	switch at := min(d.untriedAt(), d.retryAt()); {
	case at == never:
		d.queue = nil
		return
	case at > now:
		d.queue, r = &s.later, rank{first: int64(at)}
	case standing == silent:
		// A destination that missed one answer should not wait behind many that are dead.
		d.queue, r = &s.waiting[silent], rank{int64(d.inFlight*4 + min(d.silences, 3)), int64(d.sentAt)}
	default:
		d.queue, r = &s.waiting[standing], rank{int64(d.inFlight), d.oldestArrival(now)}
	}
	d.queue.push(d, &d.slot, r)
}

// advance reviews the destinations whose time has come.
func (s *sharing) advance(now instant) {
	for s.now = now; s.later.earliest() <= now; {
		s.review(s.later.top(), now)
	}
}

func (s *sharing) isFull() bool {
	return s.inFlight[answering]+s.inFlight[unproven]+s.inFlight[silent] >= s.total
}

// lendable returns how many connections the silent destinations may have while no other has a job.
func (s *sharing) lendable() int {
	if s.now < s.lendsAt {
		return 1
	}
	return max(1, s.total/2)
}

// choose returns the destination that gets the next connection, or nil.
func (s *sharing) choose() *destination {
	if len(s.waiting[silent]) > 0 && s.inFlight[silent] < min((s.total+15)/16, s.total-1) {
		return s.waiting[silent].top()
	}
	best, doubtful := s.waiting[answering], s.waiting[unproven]
	reserved := min((s.total+3)/4, s.total-1)
	switch {
	case s.inFlight[unproven]+s.inFlight[silent] >= s.total-reserved:
	case len(doubtful) > 0 && (len(best) == 0 || doubtful[0].less(best[0].rank)):
		best = doubtful
	case len(best) == 0 && s.inFlight[silent] < s.lendable():
		best = s.waiting[silent]
	}
	return best.top()
}

const (
	// A destination without records is forgotten after forgetHealthyAfter, or after forgetFailingAfter if it was failing.
	forgetHealthyAfter = 5 * time.Minute
	forgetFailingAfter = time.Hour
	// maxIdleDestinations limits the memory of destinations that have no records.
	maxIdleDestinations = 25_000
)

// forgetIdle removes the destinations that have had no records for a while.
func (s *sharing) forgetIdle(now instant) {
	kept := 0
	for name, d := range s.byName {
		if d.users > 0 || d.inFlight > 0 {
			continue
		}
		after := forgetHealthyAfter
		if d.breaker.failures > 0 {
			after = forgetFailingAfter
		}
		if kept++; kept > maxIdleDestinations || now >= max(d.usedAt+after, d.pausedUntil, d.pacer.next) {
			kept--
			delete(s.byName, name)
		}
	}
}
