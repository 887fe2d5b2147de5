package delivery

import (
	"math"
	"time"

	"github.com/firehose/firehose/internal/delivery/gate"
)

// destination is a receiver of requests, with the jobs that wait for it.
type destination struct {
	gate.Gate
	name string
	// tenant is nil without a directory.
	tenant []byte
	// id is the hash that parking has of the destination.
	id uint32
	// ready is ranked by arrival. The others are ranked by the time at which a job may go. failedBatches are backing off too, but
	// most of their records are good. So they count as untried, and do not wait behind the retries of bad records.
	ready, filling, failedBatches, backingOff heap[job]
	// batchSize is the most records in a new batch. It shrinks while batches fail.
	batchSize int
	// wantsParkedRetry lets a probing destination have one parked retry for each retry that it is sent.
	wantsParkedRetry bool
	isReportedDown   bool

	// queue is the heap of the sharing that holds the destination, or nil.
	queue *heap[destination]
	slot  int
	// counted is what the destination adds to the sharing's counts of requests in flight.
	counted [3]int
	// records counts those in memory, and refetchedBytes is the memory of that kind.
	records, refetchedBytes int
	// usedAt is when a record last came or went, sentAt when a request last started, and invitedAt when a probe was last fetched.
	usedAt, sentAt, invitedAt instant
}

// untriedAt returns the earliest time at which a job that has not been tried may go.
func (d *destination) untriedAt() instant {
	if len(d.ready) > 0 {
		return d.OpensAt(false)
	}
	return max(min(d.filling.earliest(), d.failedBatches.earliest()), d.OpensAt(false))
}

func (d *destination) retryAt() instant { return max(d.backingOff.earliest(), d.OpensAt(true)) }

func (d *destination) hasUntried() bool { return len(d.ready)+len(d.filling) > 0 }

// oldestArrival returns the arrival of the oldest job that may go now.
func (d *destination) oldestArrival(now instant) int64 {
	oldest := int64(math.MaxInt64)
	if len(d.ready) > 0 {
		oldest = d.ready[0].first
	}
	for _, timed := range [...]heap[job]{d.filling, d.failedBatches, d.backingOff} {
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
// of a few, so that their recovery is noticed, and get up to half if no other has
// needed them lately.
type sharing struct {
	total  int
	byName map[string]*destination
	byID   map[uint32]*destination
	// isShared is false if there is only one destination.
	isShared bool
	// waiting holds, for each standing, the destinations that may be sent a request now.
	// later holds those that wait only for a time.
	waiting [3]heap[destination]
	later   heap[destination]
	// inFlight counts the requests of the destinations in each standing.
	inFlight [3]int
	// lendsAt is when silent destinations may again use more than their sure share. now is the time of the last advance.
	lendsAt, now instant
	// silentEndedAt is when the last request to a silent destination ended.
	silentEndedAt instant
}

// silentDivisor gives the silent destinations their sure share of the connections.
const silentDivisor = 32

// lendAfter is how long connections must have been spare before silent destinations may use them.
// Such a request takes a whole timeout, so a short gap in the healthy traffic must not start one.
const lendAfter = 10 * time.Second

// review puts a destination in the right queue. It must follow each change of its gate or its jobs.
func (s *sharing) review(d *destination, now instant) {
	// A retry of a request that got no answer is treated like a request to a silent destination.
	var counted [3]int
	standing := gate.Answering
	if s.isShared {
		standing, counted[gate.Silent] = d.Standing(), d.Hanging()
	}
	counted[standing] += d.InFlight() - counted[gate.Silent]
	if counted[gate.Silent] < d.counted[gate.Silent] {
		s.silentEndedAt = now
	}
	for i := range counted {
		s.inFlight[i] += counted[i] - d.counted[i]
	}
	d.counted = counted
	if s.isFull() {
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
	case standing == gate.Silent || s.isShared && d.untriedAt() > now && d.backingOff.top().MayHang():
		// A destination that missed one answer should not wait behind many that are dead.
		d.queue, r = &s.waiting[gate.Silent], rank{int64(d.InFlight()*4 + min(d.Unanswered(), 3)), int64(d.sentAt)}
	default:
		d.queue, r = &s.waiting[standing], rank{int64(d.InFlight()), d.oldestArrival(now)}
	}
	d.queue.push(d, &d.slot, r)
}

func (s *sharing) setID(d *destination, id uint32) {
	if s.byID[d.id] == d {
		delete(s.byID, d.id)
	}
	d.id, s.byID[id] = id, d
}

// advance reviews the destinations whose time has come.
func (s *sharing) advance(now instant) {
	for s.now = now; s.later.earliest() <= now; {
		s.review(s.later.top(), now)
	}
}

func (s *sharing) isFull() bool {
	return s.inFlight[gate.Answering]+s.inFlight[gate.Unproven]+s.inFlight[gate.Silent] >= s.total
}

// lendable returns how many connections the silent destinations may have while no other has a job.
func (s *sharing) lendable() int {
	if s.now < s.lendsAt {
		return 1
	}
	return max(1, s.total/2)
}

// isSilentsTurn reports whether the silent destinations lack some of their sure share. They get a single connection only now and then.
func (s *sharing) isSilentsTurn() bool {
	return s.inFlight[gate.Silent]*silentDivisor < s.total && (s.total > 1 || s.now >= s.silentEndedAt+lendAfter)
}

// choose returns the destination that gets the next connection, or nil.
func (s *sharing) choose() *destination {
	if len(s.waiting[gate.Silent]) > 0 && s.isSilentsTurn() {
		return s.waiting[gate.Silent].top()
	}
	best, doubtful := s.waiting[gate.Answering], s.waiting[gate.Unproven]
	reserved := min((s.total+3)/4, s.total-1)
	switch {
	case s.inFlight[gate.Unproven]+s.inFlight[gate.Silent] >= s.total-reserved:
	case len(doubtful) > 0 && (len(best) == 0 || doubtful[0].less(best[0].rank)):
		best = doubtful
	case len(best) == 0 && s.inFlight[gate.Silent] < s.lendable():
		best = s.waiting[gate.Silent]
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
		if d.records > 0 || d.InFlight() > 0 {
			continue
		}
		after, status := forgetHealthyAfter, d.Status(now)
		if status.Failures > 0 || d.State(now) != gate.Open {
			after = forgetFailingAfter
		}
		if kept < maxIdleDestinations && now < max(d.usedAt+after, status.NextTry) {
			kept++
			continue
		}
		delete(s.byName, name)
		delete(s.byID, d.id)
	}
}
