package delivery

import (
	"time"

	"github.com/firehose/firehose/internal/delivery/gate"
	"github.com/firehose/firehose/internal/delivery/parking"
)

// One rule frees memory. When a reader lacks room, the records that wait for anything but a connection are parked:
// those of a key that fails, of a destination that is not open, and of a key or destination that is slow.

const (
	// parkAfter is how long a key or destination must have been failing. A failure that one retry mends is not worth a second fetch.
	parkAfter = 500 * time.Millisecond
	// slowAfter is how long a record must have waited, if nothing has failed and connections are idle.
	slowAfter = 2 * time.Second

	// MaxParkedKeys limits the memory of parked keys to about 100 MB. Keys that have not failed themselves
	// have a lower limit, so that an outage cannot take that much.
	MaxParkedKeys  = 2_000_000
	maxUntriedKeys = 250_000
)

// makeRoom parks records if memory is short, and signals the second readers.
func (s *scheduler) makeRoom() {
	b := &s.buffer
	// From a third of the refetched part on, one key or destination may have used up its amount. See roomFor.
	s.isShort = b.free(probe) <= 0 || 2*b.byKind[refetched] > b.free(refetched)
	s.parkedGroups, s.isParkingFull = 0, false
	for _, st := range s.partitions {
		s.isShort = s.isShort || st.paused || !s.hasRoomToCatchUp(st, false, 2) || !s.hasRoomToRetry(st)
		s.parkedGroups += st.parking.Len()
	}
	if s.isShort {
		s.upkeepWithin(busyUpkeep)
		if s.wouldParkingHelp() {
			e := eviction{scheduler: s, isIdle: s.isIdle()}
			for _, st := range s.partitions {
				e.evict(st)
			}
		}
	}
	s.inviteProbes()
	s.sweeping = 0
	for _, st := range s.partitions {
		if st.parking.Len() > 0 {
			s.sweeping++
			notify(st.refetchSignal)
			s.upkeepWithin(sweepUpkeep)
		}
		s.stopIfDue(st)
	}
}

// wouldParkingHelp reports whether reading on could find a record that is better to send than those in memory.
func (s *scheduler) wouldParkingHelp() bool {
	d := s.only
	if d == nil {
		return !s.pauses.has("")
	}
	switch d.State(s.now) {
	case gate.Held:
		return false
	case gate.Probing:
		s.releaseAll()
		return !d.hasUntried() || s.looksFurther(d)
	default:
		// The buffer is always short while a backlog is read, and a search of it would cost 4% of the CPU.
		return len(d.backingOff)+len(d.failedBatches)+len(s.letters) > 0 || s.isIdle()
	}
}

// looksFurther reports whether a probing destination's untried records are parked by their keys. The main reader then
// goes on, and its newest records are the probes. That finds the end of a long run of bad records.
func (s *scheduler) looksFurther(d *destination) bool {
	return d.IsRefusing() && s.parkedGroups < maxUntriedKeys
}

// isIdle reports whether a connection is free and has nothing to send. Each record then waits for its own key or destination.
func (s *scheduler) isIdle() bool {
	if s.sendsAt() > s.now || s.only != nil && s.only.OpensAt(false) > s.now {
		return false
	}
	s.releaseAll()
	return s.sharing.choose() == nil
}

// eviction is one search for records to park.
type eviction struct {
	*scheduler
	isIdle bool
	// failedBytes counts what stays in memory of one stream's failed records.
	failedBytes int
}

// evict parks a stream's records that would wait for long. If a record goes, the later ones of its lane go too.
func (e *eviction) evict(st *Stream) {
	if st.draining {
		return
	}
	e.failedBytes = 0
	cutLanes := map[uint64]bool{}
	// firsts has the destinations that are parked whole, each with the offset from which that is possible.
	firsts := map[uint32]int64{}
	for it := st.oldest; it != nil; it = it.newer {
		if it.kind == failed && it.job != nil && it.job.isInFlight() {
			e.failedBytes += it.size
		}
		if it.job != nil && (it.job.isInFlight() || it.job.destination == nil) || it.stops() || e.lacksDestination(it) {
			continue
		}
		id := uint32(it.destinationHash)
		_, isWhole := firsts[id]
		leaves, isForDestination := e.judge(it)
		if isForDestination && e.options.ParksDestinations() && !isWhole {
			firsts[id], isWhole = st.parking.SettledEnd(id), true
		}
		switch {
		case cutLanes[it.laneID] || isWhole && it.kind == live:
			it.isLeaving = true
		case leaves:
			it.isLeaving = isWhole || e.hasRoomForKey(it)
		}
		if it.isLeaving {
			cutLanes[it.laneID] = true
		}
	}
	if len(cutLanes) > 0 || len(firsts) > 0 {
		e.parkLeaving(st, firsts)
	}
}

// judge reports whether a record should be parked, and whether it waits for its destination rather than for its key.
// If a record that would wait is worth keeping, judge moves it out of the live part of the buffer.
func (e *eviction) judge(it *Item) (leaves, isForDestination bool) {
	j, d := it.job, it.destination
	if it.lane != nil {
		j = it.lane.job
	}
	state := gate.Open
	if d != nil && e.now-d.BlockedSince() >= parkAfter {
		state = d.State(e.now)
	}
	isBlocked := state != gate.Open
	isForDestination = isBlocked && (state == gate.Held || !e.looksFurther(d))
	isFirst := it.job != nil
	switch {
	case j != nil && j.Tries > 0 && e.now-j.failingSince >= parkAfter && (!isFirst || it.failure != nil):
		// A batch that is being retried is about to be split, and must not lose that progress.
		return !isFirst || (j.hasOwnFailures || isBlocked) && !e.keepsFailed(it), isForDestination
	case isFirst && it.kind == probe && state != gate.Held:
		return false, false
	case isBlocked && it.kind == failed:
		return true, false
	case isBlocked && e.only != nil:
		// Each buffer of untried records gives one probe.
		return e.looksFurther(d) && e.instantOf(it.rendered.Received) < d.sentAt, false
	case isBlocked:
		return true, isForDestination
	}
	// What was fetched again has an amount that suits its speed, unless too many groups have some.
	isSlow := e.isIdle && e.clock.Sub(it.rendered.Received) >= slowAfter && (it.kind == live || it.kind == refetched && e.buffer.free(refetched) <= 0)
	isWholeStream := it.stream.ordering == ByPartition && !e.options.ParksDestinations()
	return isSlow && !isWholeStream && (!isFirst || e.isDue(j)), isSlow && j != nil && j.Tries == 0 && e.isDue(j)
}

// keepsFailed keeps the oldest failed records, so that /status can describe them. The other half of their part of the buffer is for the retries of the rest.
func (e *eviction) keepsFailed(it *Item) bool {
	// Every partition counts, because one without parked records may keep failed ones too.
	if 2*(e.failedBytes+it.size)*len(e.partitions) > e.buffer.limit/kindDivisors[failed] {
		return false
	}
	e.failedBytes += it.size
	e.changeKind(it, failed)
	return true
}

// isDue reports whether a job waits only for its destination or for a connection.
// A batch that has stopped lingering is due, although it goes on filling until it is sent.
func (s *scheduler) isDue(j *job) bool {
	return j.state == ready || j.state == filling && instant(j.destination.filling[j.slot].first) <= s.now
}

func (e *eviction) hasRoomForKey(it *Item) bool {
	limit := maxUntriedKeys
	if it.lane != nil && it.lane.job.Tries > 0 {
		limit = MaxParkedKeys
	}
	if it.stream.parking.HasKey(it.laneID) {
		return true
	}
	if e.parkedGroups >= limit {
		e.isParkingFull = true
		return false
	}
	e.parkedGroups++
	return true
}

// parkLeaving parks the records that are marked as leaving. firsts has the destinations to park whole.
func (s *scheduler) parkLeaving(st *Stream, firsts map[uint32]int64) {
	// The second reader would repeat a record of a destination's group that stays in memory.
	for it := st.oldest; it != nil && len(firsts) > 0; it = it.newer {
		if first, isWhole := firsts[uint32(it.destinationHash)]; isWhole && !it.isLeaving {
			firsts[uint32(it.destinationHash)] = max(first, it.position+1)
		}
	}
	event := Event{Kind: Parked}
	for it := st.newest; it != nil; {
		older := it.older
		if it.isLeaving {
			r := it.parked()
			first, isWhole := firsts[r.Destination]
			// A failed record keeps its key's group, and so do its later outputs. Otherwise the destination's next probe would be the same record.
			hasFailed := it.lane != nil && it.lane.job.hasOwnFailures && it.lane.inJob == 1
			isWhole = isWhole && it.position >= first && (!hasFailed || s.parkedGroups >= MaxParkedKeys)
			if isWhole {
				st.parking.ParkDestination(r, st.next)
			}
			// A key's group must begin at the key's first parked output, or it would take the earlier ones for settled.
			if !isWhole || st.parking.HasKey(r.Key) {
				st.parking.ParkKey(r, s.retryOf(it))
			}
			st.noteParked(it)
			event.Record, event.Records = it.id(), event.Records+1
			if it.destination != nil {
				event.Destination = it.destination.name
			}
			s.withdraw(it)
		}
		it = older
	}
	for id := range firsts {
		st.parking.ParkDestination(parking.Record{Destination: id, Offset: st.next}, st.next)
	}
	if event.Records > 0 {
		s.note(event)
	}
}

// retryOf returns what parking keeps of a record's own failure, or nil.
func (s *scheduler) retryOf(it *Item) *parking.Retry {
	j := it.job
	if j == nil || !j.hasOwnFailures || it.lane.inJob > 1 {
		return nil
	}
	retry := &parking.Retry{Attempts: j.Attempts, WasAnswered: !j.MayHang(), HasEvidence: j.destination.HasEvidence(&j.History), Due: s.now}
	if j.state == backingOff {
		retry.Due = instant(j.destination.backingOff[j.slot].first)
	}
	return retry
}

func (st *Stream) noteParked(it *Item) {
	st.parkedRecords++
	if it.rendered.Value == nil {
		st.parkedTombstones++
	}
}
