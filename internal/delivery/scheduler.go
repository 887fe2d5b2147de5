package delivery

import (
	"bytes"
	"cmp"
	"time"

	"github.com/firehose/firehose/internal/delivery/gate"
	"github.com/firehose/firehose/record"
)

// scheduler decides what is sent next. It does no I/O and reads no clock. The engine
// calls it under one lock, and tells it the time.
//
// A record waits in its stream until a sender wants work. It is then released: into a
// job if its lane is free, or else into the lane's queue. Releasing late keeps the
// lanes few and the batches full, and sends records in nearly the order of their offsets.
type scheduler struct {
	options               Options
	errUnknownDestination *record.Failure
	// directory is nil if the destinations are not listed. mayHaveUnwanted is set from its change until the records in memory agree with it.
	directory       *Directory
	mayHaveUnwanted bool
	// removed has the former entries of tenants that now have none, so that their parked records can still be found.
	removed *Directory
	// events wait here until the engine has released its lock and tells the observer.
	events []Event
	// clock is the latest time that the scheduler was told, and now is its distance from epoch.
	epoch, clock time.Time
	now          instant
	// upkeepAt is when upkeep next has something to do. It is never before restsUntil.
	upkeepAt, restsUntil instant

	streams, draining map[*Stream]struct{}
	// partitions holds the resumable streams.
	partitions []*Stream
	// releasable holds the streams that may have a record to release. They take turns.
	releasable []*Stream
	arrivals   int64

	sharing sharing
	// only is the destination of all records, or nil if they name their own.
	only  *destination
	pacer gate.Pacer
	// rateShare is this worker's part of each rate limit. See Engine.SetRateShare.
	rateShare float64
	// leaseEnds is when requests may no longer start. See Engine.AllowUntil.
	leaseEnds instant
	pauses    pauses
	// forgetAt is when idle destinations are next forgotten, unless there are forgetAbove before that.
	forgetAt    instant
	forgetAbove int

	// byTarget holds the batches that are filling, and lingering those of them that may still wait for more records.
	byTarget  map[targetID]*job
	lingering map[*job]struct{}
	// storing holds the jobs whose responses are being stored.
	storing          map[*job]struct{}
	letters, expired heap[job]
	writing          letterWrite
	spareJobs        freeList[job]
	spareLanes       freeList[lane]

	buffer buffer
	// As of the last upkeep, parkedGroups counts the groups of all partitions, and sweeping the partitions that have any.
	// isParkingFull reports whether records wait that could be parked if there were no limit on keys.
	parkedGroups, sweeping int
	// isShort reports whether a reader lacks memory.
	isParkingFull, isShort bool
	// invitesAt is the earliest time for inviteProbes to look at the groups again.
	invitesAt instant
	// lastItemSize stands for the size of a parked record.
	lastItemSize int
	// drainsChanged is set when a record of a draining stream may have to be abandoned.
	drainsChanged bool
	counts        Counts
	stop          *StopError

	trial Trial
	// keepsRecords is set while no record may be given up. See Engine.KeepRecords.
	keepsRecords bool
}

// targetID is equal for records that may share a request.
type targetID struct {
	destination *destination
	target      string
}

func newScheduler(options Options, now time.Time) *scheduler {
	s := &scheduler{
		options: options, epoch: now, clock: now, upkeepAt: never, leaseEnds: never, pauses: pauses{}, rateShare: 1, removed: &Directory{},
		streams: map[*Stream]struct{}{}, draining: map[*Stream]struct{}{},
		sharing:  sharing{total: options.Senders, byName: map[string]*destination{}, byID: map[uint32]*destination{}, isShared: options.Destinations.Routing != OneDestination},
		byTarget: map[targetID]*job{}, lingering: map[*job]struct{}{}, storing: map[*job]struct{}{},
		buffer: buffer{limit: options.BufferBytes, paused: map[*Stream]struct{}{}},
	}
	s.errUnknownDestination, s.directory = unknownDestination(options.Names), options.Destinations.Directory
	s.options.Destinations.Directory = nil // so that its memory is freed when it is replaced
	s.pacer.SetRate(options.RateLimit)
	if settings := options.Destinations; settings.Routing == OneDestination {
		s.only = s.addDestination(settings.Name, nil, cmp.Or(settings.InitialConnections, options.Senders))
	}
	return s
}

func (s *scheduler) note(event Event) { s.events = append(s.events, event) }

func (s *scheduler) instantOf(t time.Time) instant { return t.Sub(s.epoch) }

func (s *scheduler) timeOf(at instant) time.Time { return s.epoch.Add(at) }

// advance moves the scheduler's time forward, and does what has become due.
func (s *scheduler) advance(now time.Time) {
	if at := s.instantOf(now); at > s.now {
		s.clock, s.now = now, at
	}
	s.sharing.advance(s.now)
	if s.now >= s.upkeepAt {
		s.upkeep()
	}
}

const (
	// busyUpkeep is the time between upkeeps while something may be waiting for one.
	busyUpkeep = 100 * time.Millisecond
	// sweepUpkeep is that while records are parked or may expire.
	sweepUpkeep = 250 * time.Millisecond
	// forgetInterval is the time between searches for idle destinations.
	forgetInterval = time.Minute
)

func (s *scheduler) upkeepWithin(wait time.Duration) {
	s.upkeepAt = min(s.upkeepAt, max(s.now+wait, s.restsUntil))
}

// restAfterUpkeep limits upkeep to a fifth of the time. Under a low CPU limit one upkeep can take longer than
// busyUpkeep, and would otherwise follow every request. The rest is short even if the process was frozen meanwhile.
func (s *scheduler) restAfterUpkeep(took time.Duration) {
	s.restsUntil = s.now + took + min(4*took, time.Second)
	s.upkeepAt = max(s.upkeepAt, s.restsUntil)
}

// upkeep does the work that needs a walk over many records or destinations, and so
// cannot be done for each request. Each part asks for the next upkeep that it needs.
func (s *scheduler) upkeep() {
	s.upkeepAt = never
	s.limitDrains()
	s.filterUnwanted()
	s.expireWaiting()
	s.tidy()
	s.makeRoom()
	for st := range s.buffer.paused {
		if s.room(st) > 0 {
			s.unpause(st)
		}
	}
	if s.only == nil && len(s.sharing.byName) > 0 {
		if s.now >= s.forgetAt {
			s.forgetIdle()
		}
		s.upkeepWithin(s.forgetAt - s.now)
	}
	s.tidy()
}

// tidy ends each change of the scheduler. It does the work that would not have been
// safe in the middle of that change.
func (s *scheduler) tidy() {
	for len(s.expired) > 0 || s.drainsChanged {
		if s.drainsChanged {
			s.drainsChanged = false
			for st := range s.draining {
				s.shed(st)
			}
		} else {
			s.giveUpExpired(s.expired.top())
		}
	}
	s.resumeReading()
}

func (s *scheduler) forgetIdle() {
	s.sharing.forgetIdle(s.now)
	s.forgetAt, s.forgetAbove = s.now+forgetInterval, len(s.sharing.byName)+maxIdleDestinations/4
}

// destinationOf returns nil for a record that could not be rendered as far as its destination.
func (s *scheduler) destinationOf(it *Item) *destination {
	if s.only != nil || it.isUnrouted() {
		return s.only
	}
	if d := s.sharing.byName[string(it.rendered.Destination)]; d != nil {
		return d
	}
	if len(s.sharing.byName) >= s.forgetAbove {
		s.forgetIdle()
		s.upkeepWithin(forgetInterval)
	}
	d := s.addDestination(string(it.rendered.Destination), bytes.Clone(it.rendered.Tenant), 1)
	s.sharing.setID(d, uint32(it.destinationHash))
	return d
}

func (s *scheduler) addDestination(name string, tenant []byte, connections int) *destination {
	d := &destination{name: name, tenant: tenant, Gate: gate.New(&s.options.Destinations.Settings, connections), batchSize: max(1, s.options.Batch.Records), usedAt: s.now}
	s.sharing.byName[name] = d
	d.SetPaused(s.now, s.pauses.covers(name))
	s.refreshLimits(d)
	return d
}

func (s *scheduler) refreshLimits(d *destination) {
	var limits gate.Limits
	if s.directory != nil {
		limits = gate.Limits{Hold: gate.Unknown}
		if entry := s.directory.entry([]byte(d.name)); entry != nil {
			limits = entry.Limits
		}
	}
	if limits.Hold != gate.NotHeld {
		s.noteBlocked()
	}
	limits.Rate *= s.rateShare
	d.SetLimits(s.now, limits, s.options.Senders)
	s.sharing.review(d, s.now)
}

// noteBlocked follows a change after which a destination takes no ordinary requests.
func (s *scheduler) noteBlocked() {
	s.drainsChanged = len(s.draining) > 0
	if s.options.Policy.MaxAge > 0 {
		s.upkeepWithin(busyUpkeep)
	}
}

// sendsAt returns the earliest time at which the worker's own limits allow a request.
func (s *scheduler) sendsAt() instant {
	if s.sharing.isFull() || s.now >= s.leaseEnds {
		return never
	}
	return s.pacer.Next()
}

// hasWork reports whether a free sender could send a request or release a record.
func (s *scheduler) hasWork() bool { return s.shouldRelease() || s.sharing.choose() != nil }

// mayHaveWork reports whether waking a sender can be of use.
func (s *scheduler) mayHaveWork() bool { return s.sendsAt() <= s.now && s.hasWork() }

// wakeAt returns the next time at which advance may have something to do.
func (s *scheduler) wakeAt() instant {
	at := min(s.upkeepAt, s.sharing.later.earliest())
	if limited := s.sendsAt(); limited > s.now && limited < at && s.hasWork() {
		return limited
	}
	return at
}

// next returns a request to send now, or nil.
func (s *scheduler) next() *job {
	if s.sendsAt() > s.now {
		return nil
	}
	s.releaseAll()
	d := s.sharing.choose()
	if d == nil {
		return nil
	}
	isNewest := d.PrefersNewest()
	j := s.nextOf(d)
	s.dequeue(j)
	s.cutForRequest(j)
	if j.Tries > 0 {
		s.counts.Retries++
		d.wantsParkedRetry = true
	}
	j.state, j.sent, j.request, d.sentAt = inFlight, s.now, d.Start(s.now, &j.History, j.hasOwnFailures), s.now
	for _, it := range j.items {
		it.firstSent = cmp.Or(it.firstSent, s.now)
	}
	s.pacer.Take(s.now)
	s.sharing.review(d, s.now)
	// A drain finishes the records before the highest one sent. A probe from the end
	// of the buffer must not make that all of them.
	if !isNewest {
		j.noteSent()
	}
	return j
}

func (j *job) noteSent() {
	for _, it := range j.items {
		it.stream.highestSent = max(it.stream.highestSent, it.position)
	}
}

// nextOf chooses between the jobs of a destination that may be sent a request.
func (s *scheduler) nextOf(d *destination) *job {
	if retry := d.backingOff.top(); d.retryAt() <= s.now {
		hasRoomToHang := !retry.MayHang() || s.only != nil || s.sharing.isSilentsTurn()
		if d.untriedAt() > s.now || d.PrefersRetry() && hasRoomToHang {
			return retry
		}
	}
	// A probe prefers a record that has been in no request.
	hasNew := len(d.ready) > 0 || d.filling.earliest() <= s.now
	if d.failedBatches.earliest() <= s.now && (!hasNew || d.State(s.now) == gate.Open) {
		return d.failedBatches.top()
	}
	// A batch for a rare target must not wait for ever behind full ones.
	if d.filling.earliest() <= s.now && (len(d.ready) == 0 || d.filling.top().arrival < d.ready[0].first || d.PrefersNewest()) {
		d.filling.top().sortItems()
		return d.filling.top()
	}
	j := d.ready.top()
	if d.PrefersNewest() {
		// A record that was parked arrives late, but is not new.
		for _, entry := range d.ready {
			if other := entry.value; !other.items[0].rendered.WasParked && (other.arrival > j.arrival || j.items[0].rendered.WasParked) {
				j = other
			}
		}
	}
	return j
}

// queueOf returns the heap that a job's state puts it in, or nil.
func (s *scheduler) queueOf(j *job) *heap[job] {
	switch j.state {
	case filling:
		return &j.destination.filling
	case ready:
		return &j.destination.ready
	case backingOff:
		if !j.hasOwnFailures {
			return &j.destination.failedBatches
		}
		return &j.destination.backingOff
	case expired:
		return &s.expired
	case letterQueued:
		return &s.letters
	default:
		return nil
	}
}

// enqueue puts a job that is in no queue into one. A job that is ready has no use for a time.
func (s *scheduler) enqueue(j *job, state jobState, at instant) {
	if (state == ready || state == backingOff) && s.hasExpired(j) {
		state = expired
	}
	r := rank{int64(at), j.arrival}
	j.state = state
	switch state {
	case ready:
		r = rank{first: j.arrival}
	case filling:
		s.byTarget[targetID{j.destination, j.target}] = j
		if at > s.now {
			s.lingering[j] = struct{}{}
		}
	default:
	}
	s.queueOf(j).push(j, &j.slot, r)
	if d := j.destination; d != nil {
		s.sharing.review(d, s.now)
		s.drainsChanged = s.drainsChanged || len(s.draining) > 0 && s.waits(j)
	}
}

// dequeue takes a job out of its queue. The caller must see to it that the job's destination is reviewed.
func (s *scheduler) dequeue(j *job) {
	if j.state == filling {
		delete(s.byTarget, targetID{j.destination, j.target})
		delete(s.lingering, j)
	}
	if queue := s.queueOf(j); queue != nil {
		queue.remove(j.slot)
	}
	j.state = deciding
}

func (s *scheduler) newJob(d *destination, arrival int64) *job {
	j := s.spareJobs.get()
	j.destination, j.arrival = d, arrival
	return j
}

func (s *scheduler) recycle(j *job) {
	clear(j.items)
	*j = job{items: j.items[:0]}
	s.spareJobs.put(j, 2*s.options.Senders)
}
