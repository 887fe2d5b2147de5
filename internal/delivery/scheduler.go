package delivery

import (
	"cmp"
	"math"
	"slices"
	"time"

	"golang.org/x/time/rate"
)

const (
	// window is how many records a stream may run past its oldest unsettled one.
	window = 100_000
	// maxFilling bounds the batches that fill at once, each for its own target.
	maxFilling = 256
	// maxLetters bounds one write to the DLQ.
	maxLetters = 500
)

// scheduler decides what is sent next. It does no I/O and reads no clock; the
// engine calls it under one lock.
//
// A record waits in its stream until a sender wants work. It is then released:
// into a job if its lane is free, or else queued in the lane. Releasing late
// keeps the lanes few, and lets the lanes that lag go first.
type scheduler struct {
	options Options
	// events wait here until the engine has released its lock, and tells the observer.
	events []Event
	// epoch makes ranks of times, on the monotonic clock.
	epoch time.Time

	streams map[*Stream]struct{}
	// releasable holds the streams that may have a record to release, in turn.
	releasable []*Stream
	arrivals   int64

	byTarget                            map[string]*job
	filling, ready, backingOff, letters queue
	spareJobs                           freeList[job]
	spareLanes                          freeList[lane]

	// retrying counts the retries under way.
	retrying     int
	lastWasRetry bool

	buffer  buffer
	breaker breaker
	limiter *rate.Limiter
	// pace is how long requests have lately taken.
	pace   time.Duration
	counts Counts
	stop   *StopError
}

func newScheduler(options Options, now time.Time) *scheduler {
	s := &scheduler{
		options: options, epoch: now,
		streams:  map[*Stream]struct{}{},
		byTarget: map[string]*job{},
		buffer:   buffer{limit: options.BufferBytes, paused: map[*Stream]struct{}{}},
		breaker:  breaker{enabled: options.Breaker, streak: 1},
	}
	if options.RateLimit > 0 {
		// The burst covers a timer that fires late, and no more.
		s.limiter = rate.NewLimiter(rate.Limit(options.RateLimit), 1+int(options.RateLimit/50))
	}
	return s
}

func (s *scheduler) note(event Event) { s.events = append(s.events, event) }

func (s *scheduler) rank(t time.Time) int64 { return int64(t.Sub(s.epoch)) }

func (s *scheduler) timeOf(rank int64) time.Time { return s.epoch.Add(time.Duration(rank)) }

// next returns a request to send now, or nil.
func (s *scheduler) next(now time.Time) *job {
	if !s.breaker.admits(now) || s.limiter != nil && s.limiter.TokensAt(now) < 1 {
		return nil
	}
	// While other records wait, retries get every other turn and half the senders:
	// a few keys that time out would otherwise take them all.
	retriesTurn := !s.lastWasRetry && 2*s.retrying < s.options.Senders && s.backingOff.due(s.rank(now))
	var j *job
	// A probe prefers an untried key: those that have failed may be bad records.
	if !retriesTurn || s.breaker.open {
		j = s.untried(now)
	}
	if j == nil && s.backingOff.due(s.rank(now)) {
		j = s.backingOff.pop()
	}
	if j == nil {
		return nil
	}
	if s.limiter != nil {
		s.limiter.AllowN(now, 1)
	}
	if j.probe = s.breaker.open; j.probe {
		s.breaker.probing = true
	}
	if s.lastWasRetry = j.tries > 0; s.lastWasRetry {
		s.retrying++
		s.counts.Retries++
	}
	s.dispatch(j, inFlight, now)
	return j
}

func (s *scheduler) dispatch(j *job, state jobState, now time.Time) {
	j.state, j.sent = state, now
	for _, it := range j.items {
		it.stream.highestSent = max(it.stream.highestSent, it.index)
	}
}

func (s *scheduler) untried(now time.Time) *job {
	for len(s.ready) == 0 && len(s.releasable) > 0 {
		st := s.releasable[0]
		more := true
		for more && len(s.ready) == 0 {
			more = s.release(st)
		}
		if more && len(s.releasable) == 1 {
			break
		}
		s.releasable[0] = nil
		if s.releasable = s.releasable[1:]; more {
			s.releasable = append(s.releasable, st)
		} else {
			st.inTurn = false
		}
	}
	// A batch for a rare target must not wait for ever behind full ones.
	if s.filling.due(s.rank(now)) && (len(s.ready) == 0 || s.filling[0].items[0].arrival < s.ready[0].rank) {
		s.seal(s.filling[0])
	}
	if len(s.ready) == 0 {
		return nil
	}
	return s.ready.pop()
}

// mayHaveWork reports whether waking another sender can be of use.
func (s *scheduler) mayHaveWork(now time.Time) bool {
	rank := s.rank(now)
	return len(s.ready) > 0 || len(s.releasable) > 0 || s.filling.due(rank) || s.backingOff.due(rank)
}

// wakeAt returns when time alone may let next return a job.
func (s *scheduler) wakeAt(now time.Time) (at time.Time, ok bool) {
	rank := int64(math.MaxInt64)
	if len(s.ready) > 0 || len(s.releasable) > 0 {
		rank = s.rank(now)
	}
	for _, q := range [...]queue{s.filling, s.backingOff} {
		if len(q) > 0 {
			rank = min(rank, q[0].rank)
		}
	}
	if rank == math.MaxInt64 || s.breaker.open && s.breaker.probing {
		return time.Time{}, false
	}
	if s.breaker.open {
		rank = max(rank, s.rank(s.breaker.nextProbe))
	}
	if s.limiter != nil {
		missing := max(0, 1-s.limiter.TokensAt(now))
		rank = max(rank, s.rank(now)+int64(math.Ceil(missing/s.options.RateLimit*float64(time.Second))))
	}
	return s.timeOf(rank), true
}

// giveTurn has the stream looked at again, after something changed for it.
func (s *scheduler) giveTurn(st *Stream) {
	if !st.inTurn && st.unreleased != nil {
		st.inTurn = true
		s.releasable = append(s.releasable, st)
	}
}

// release moves the stream's next record into a job or a lane, if it may go.
func (s *scheduler) release(st *Stream) bool {
	it := st.unreleased
	if it == nil || it.index-st.oldest.index >= window {
		return false
	}
	if it.verdict == halt || it.verdict == haltAsListed {
		// All that came before is settled first, and nothing after it is sent.
		switch {
		case it != st.oldest:
			s.sealAll()
		case it.verdict == halt && st.returnable:
			st.refuse(it.failure)
			s.shed(nil, st)
		default:
			st.refusal = it.failure
			s.halt(it, it.failure, s.options.Policy.remedy(it.failure.Type))
		}
		return false
	}
	var l *lane
	if st.ordering != Unordered {
		l = st.lanes[it.key]
	}
	switch {
	case l == nil:
		if st.ordering != Unordered {
			it.lane = s.spareLanes.get()
			st.lanes[it.key] = it.lane
		}
		s.place(it)
	case l.queued == 0 && s.fits(l.job, it):
		it.lane = l
		s.add(l.job, it)
	case s.tooDeep(l):
		return false
	default:
		it.lane = l
		l.pushBack(it)
		s.sealIfFilling(l.job)
	}
	st.unreleased = it.newer
	return true
}

// tooDeep reports whether a healthy lane has all the backlog that a drain
// could make up. Its stream then waits, so that no other key runs further
// ahead of it. A failing lane has no such limit, as a drain abandons it.
func (s *scheduler) tooDeep(l *lane) bool {
	if l.job.tries > 0 {
		return false
	}
	pace := max(cmp.Or(l.pace, s.pace), time.Microsecond)
	if s.limiter != nil {
		pace = max(pace, time.Duration(float64(time.Second)/s.options.RateLimit))
	}
	requests := max(1, int(s.options.DrainBudget/pace))
	if l.pace == 0 {
		// This key may be far slower than the others.
		requests = min(requests, max(16, s.options.Senders))
	}
	return l.queued >= requests*l.inJob
}

// place finds a job for a record whose lane is free.
func (s *scheduler) place(it *Item) {
	if it.verdict == deadLetter {
		j := s.spareJobs.get()
		j.state = letterQueued
		s.letters.push(j, s.rank(it.rendered.Received))
		s.add(j, it)
		return
	}
	if it.rendered.Alone || s.options.Batch.Records <= 1 {
		j := s.spareJobs.get()
		j.state = ready
		s.ready.push(j, it.arrival)
		s.add(j, it)
		return
	}
	j := s.byTarget[string(it.rendered.Target)]
	if j != nil && !s.fits(j, it) {
		s.seal(j)
		j = nil
	}
	if j == nil {
		if len(s.filling) >= maxFilling {
			s.seal(s.filling[0])
		}
		j = s.spareJobs.get()
		j.state, j.target = filling, string(it.rendered.Target)
		s.byTarget[j.target] = j
		s.filling.push(j, s.rank(it.rendered.Received.Add(s.options.Batch.Linger)))
	}
	s.add(j, it)
}

func (s *scheduler) fits(j *job, it *Item) bool {
	if it.verdict == deadLetter {
		return j.state == letterQueued && j.tries == 0 && len(j.items) < maxLetters
	}
	return j.state == filling && !it.rendered.Alone && j.target == string(it.rendered.Target) &&
		s.options.Batch.HasRoom(j.bytes, &it.rendered)
}

func (s *scheduler) add(j *job, it *Item) {
	j.items = append(j.items, it)
	j.bytes += len(it.rendered.Body) + 1 // and its separator
	it.job = j
	if l := it.lane; l != nil {
		l.job = j
		l.inJob++
	}
	if j.state != filling {
		return
	}
	switch {
	case len(j.items) >= s.options.Batch.Records || it.rendered.PreambleBytes+j.bytes >= s.options.Batch.Bytes || it.lastOfHalf:
		it.lastOfHalf = false
		s.seal(j)
	case j.rank > 0 && (it.stream.paused || it.stream.draining):
		// No more is coming from this stream until the batch has gone.
		s.filling.remove(j)
		s.filling.push(j, 0)
	}
}

// seal ends the filling of a batch.
func (s *scheduler) seal(j *job) {
	delete(s.byTarget, j.target)
	s.filling.remove(j)
	slices.SortFunc(j.items, func(a, b *Item) int { return cmp.Compare(a.arrival, b.arrival) })
	j.state = ready
	s.ready.push(j, j.items[0].arrival)
}

func (s *scheduler) sealIfFilling(j *job) {
	if j.state == filling {
		s.seal(j)
	}
}

// sealAll ends the wait of batches that linger for more records.
func (s *scheduler) sealAll() {
	for s.options.Batch.Linger > 0 && len(s.filling) > 0 {
		s.seal(s.filling[0])
	}
}

// advance gives a lane that its job has let go of to the lane's queued records.
func (s *scheduler) advance(st *Stream, key uint64, l *lane) {
	if l.queued == 0 {
		delete(st.lanes, key)
		*l = lane{}
		s.spareLanes.put(l, 8192)
		return
	}
	s.place(l.popFront())
	for l.queued > 0 && s.fits(l.job, l.first) {
		s.add(l.job, l.popFront())
	}
	if l.queued > 0 {
		s.sealIfFilling(l.job)
	}
}

// nextLetters returns the jobs to write to the DLQ now, in one write. A job
// that has failed goes alone, since its letters may be what the DLQ refuses.
func (s *scheduler) nextLetters(jobs []*job, now time.Time) []*job {
	for count := 0; count < maxLetters && s.letters.due(s.rank(now)); {
		alone := s.letters[0].tries > 0
		if alone && count > 0 {
			break
		}
		j := s.letters.pop()
		s.dispatch(j, letterInFlight, now)
		jobs = append(jobs, j)
		if count += len(j.items); alone {
			break
		}
	}
	return jobs
}

func (s *scheduler) recycle(j *job) {
	clear(j.items)
	*j = job{items: j.items[:0]}
	s.spareJobs.put(j, 2*s.options.Senders)
}
