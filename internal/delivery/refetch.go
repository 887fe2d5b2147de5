package delivery

import (
	"context"
	"slices"
	"time"

	"github.com/firehose/firehose/internal/delivery/gate"
	"github.com/firehose/firehose/internal/delivery/parking"
	"github.com/firehose/firehose/record"
)

// Refetch is one step of the second reader, which fetches parked records.
type Refetch struct {
	// From is the offset to read from. No record from To on is wanted.
	From, To int64
	// Fetched is for the source to set to the size of a fetch that it has made for the step.
	Fetched int
	sweep   *parking.Sweep
	// isIdle reports whether connections had nothing to send when the step began.
	isIdle bool
}

// MayRefetch signals when NextRefetch may have something to read.
func (st *Stream) MayRefetch() <-chan struct{} { return st.refetchSignal }

// NextRefetch returns what the source should read again now, or nil. The source gives the records to
// OfferRefetched, in order, and then calls Refetched. It must not have two refetches of a stream at once.
func (st *Stream) NextRefetch() (r *Refetch) {
	st.engine.update(func(s *scheduler) { r = s.nextRefetch(st) })
	return r
}

// OfferRefetched takes a record if it is parked and is wanted now. It renders only such a record, if it can tell.
// It returns false if it has not dealt with the record, and the step must end there. Its errors are those of Prepare.
// isSameRoute reports whether records still get the destinations that they had when the stream was opened.
func (st *Stream) OfferRefetched(ctx context.Context, r *Refetch, offered *record.Record, isSameRoute func() bool) (goesOn bool, err error) {
	e, isWanted := st.engine, true
	found, isKnown := e.route(ctx, offered)
	if e.scheduler.options.ParksDestinations() && !isSameRoute() {
		return false, nil
	}
	e.withLock(func(s *scheduler) {
		goesOn = s.canRefetch(st, r, offered.Offset)
		if goesOn && isKnown {
			isWanted = s.meetTenant(st, r, found)
		}
	})
	if !goesOn || !isWanted {
		return goesOn, nil
	}
	first, err := e.prepare(ctx, offered, true)
	if err != nil || !isSameRoute() {
		return false, err
	}
	// Waking a sender for each record would make the batches small. Refetched does that.
	e.withLock(func(s *scheduler) { s.takeRefetched(st, r, first) })
	return true, nil
}

// Refetched says that every record before an offset has been offered, or no longer exists. If it
// reports true, the source may go on from there with the same refetch.
func (st *Stream) Refetched(r *Refetch, reached int64) (goesOn bool) {
	st.engine.update(func(s *scheduler) { goesOn = s.refetched(st, r, reached) })
	return goesOn
}

// sweepEnd is the offset that the second reader must not pass. After the main reader's, it would deliver records twice.
func (st *Stream) sweepEnd() int64 {
	if st.stopsAt != nil {
		return st.stopsAt.position
	}
	return st.next
}

func (s *scheduler) nextRefetch(st *Stream) *Refetch {
	for !st.draining && st.parking.Len() > 0 {
		r := &Refetch{isIdle: s.isIdle()}
		r.sweep = st.parking.Next(parking.Demand{
			Now: s.now, Partitions: max(1, s.sweeping), CatchUp: s.hasRoomToCatchUp(st, r.isIdle, 2), Retries: s.hasRoomToRetry(st),
			IsDue: func(g parking.Group) bool { return s.isGroupDue(st, g) },
		})
		if r.sweep == nil {
			return nil
		}
		r.From, r.To = r.sweep.Range()
		r.To = min(r.To, st.sweepEnd())
		if r.From < r.To {
			return r
		}
		s.refetched(st, r, r.From) // there is nothing to read, so this ends the pass
		if st.stopsAt != nil {
			return nil
		}
	}
	return nil
}

// hasRoomToCatchUp reports whether a stream's sweep may go on. While the connections are busy, it waits with half of its
// memory free, so that no group runs out of room and drops out of the pass. A margin of 2 asks for room for more than a few records.
func (s *scheduler) hasRoomToCatchUp(st *Stream, isIdle bool, margin int) bool {
	return s.hasRoom(st, refetched) && (isIdle || margin*st.bytes[refetched] <= s.sweepShare(refetched)/2)
}

func (s *scheduler) hasRoomToRetry(st *Stream) bool {
	return s.hasRoom(st, failed) && st.bytes[failed] <= s.sweepShare(failed)
}

func (s *scheduler) canRefetch(st *Stream, r *Refetch, offset int64) bool {
	if st.draining || offset >= st.sweepEnd() {
		return false
	}
	if r.sweep.IsForRetries() {
		return s.hasRoomToRetry(st)
	}
	return s.hasRoomToCatchUp(st, r.isIdle, 1)
}

// isGroupDue leaves out the groups of a destination that is probing. inviteProbes chooses among those.
func (s *scheduler) isGroupDue(st *Stream, g parking.Group) bool {
	isExpiring := s.isExpiring(st, g.Next, g.Since, g.MayHaveTombstone, s.destinationByID(g.Destination))
	if st.isAfterStop(g.Next) || g.IsOrphan || g.HasFailed && g.Due > s.now && !isExpiring {
		return false
	}
	room := s.roomFor(st, parking.Record{Key: g.Key, Destination: g.Destination}, g.HasFailed, isExpiring, 2)
	return room.Destination && !room.OnlyMembers && (room.Key || g.IsDestination)
}

func (s *scheduler) destinationByID(id uint32) *destination {
	if s.only != nil {
		return s.only
	}
	return s.sharing.byID[id]
}

// kindFor returns the part of the buffer for a record that is fetched again.
func (s *scheduler) kindFor(d *destination, isRetry, isExpiring bool) memoryKind {
	switch {
	case d != nil && d.State(s.now) == gate.Probing && !isExpiring:
		return probe
	case isRetry:
		return failed
	}
	return refetched
}

// roomFor says whether a record's key and destination can use it now. Each may take as much memory as it leaves free,
// so the slow ones settle at equal amounts without being counted. A group is due again with a margin of 2, at half of that.
func (s *scheduler) roomFor(st *Stream, r parking.Record, isRetry, isExpiring bool, margin int) (room parking.Room) {
	d, l, free := s.destinationByID(r.Destination), st.lanes[r.Key], s.buffer.free(refetched)
	room.Key = l == nil || margin*l.bytes <= free && (isExpiring || !s.isStuck(l.job))
	switch kind := s.kindFor(d, isRetry, isExpiring); {
	case kind == probe:
		room.Destination, room.OnlyMembers = s.wantsProbe(d, isRetry), true
	case d == nil:
		room.Destination = true
	case d.State(s.now) == gate.Open || isExpiring:
		room.Destination = isRetry || d == s.only || margin*d.refetchedBytes <= free
	}
	return room
}

// isStuck reports whether a job has failed, or waits for a destination that is not open.
func (s *scheduler) isStuck(j *job) bool {
	return j.Tries > 0 || j.destination != nil && j.destination.State(s.now) != gate.Open
}

// meet reports whether a record that the second reader has read is parked, and should be taken.
func (s *scheduler) meet(st *Stream, r *Refetch, offered parking.Record) bool {
	return st.parking.Meet(r.sweep, offered, func(mayHaveTombstone bool) parking.Room {
		isExpiring := s.isExpiring(st, offered.Offset, offered.Time, mayHaveTombstone, s.destinationByID(offered.Destination))
		return s.roomFor(st, offered, r.sweep.IsForRetries(), isExpiring, 1)
	})
}

// takeRefetched takes those of a record's outputs that are parked and wanted, and discards the others.
func (s *scheduler) takeRefetched(st *Stream, r *Refetch, first *Item) {
	first = s.subscribe(first, s.removed)
	if st.draining || !first.isPending() {
		return
	}
	// lanes has the record's outputs, lane by lane. Every lane is met before any is taken, because two of them can share a group.
	var lanes [][]*Item
	indexOf := map[uint64]int{}
	s.identify(st, first)
	for it := first; it != nil; it = it.sibling {
		i, isKnown := indexOf[it.laneID]
		if !isKnown {
			i, indexOf[it.laneID], lanes = len(lanes), len(lanes), append(lanes, nil)
		}
		lanes[i] = append(lanes[i], it)
	}
	if s.lacksDestination(first) {
		// If it had a destination when it was parked, no group would ever take it. It is better
		// to dead-letter such a record twice than to lose it.
		if _, isKnown := st.unrouted[first.position]; !isKnown && r.sweep.IsFollowed() {
			st.noteUnrouted(first)
			s.unpark(first, refetched, nil)
		}
		return
	}
	// An output that is settled may be for another destination, which must not decide whether the rest are taken.
	for i, outputs := range lanes {
		from := st.parking.FirstOutput(outputs[0].parked())
		lanes[i] = slices.DeleteFunc(outputs, func(it *Item) bool {
			return from.Before > 0 && it.outputsVersion() == from.Version && it.rendered.Output.Number <= int32(from.Before)
		})
	}
	lanes = slices.DeleteFunc(lanes, func(outputs []*Item) bool { return len(outputs) == 0 || !s.meet(st, r, outputs[0].parked()) })
	for _, outputs := range lanes {
		head := outputs[0].parked()
		_, mayHaveTombstone := st.parking.Behind(head)
		d := s.destinationByID(head.Destination)
		kind := s.kindFor(d, r.sweep.IsForRetries(), s.isExpiring(st, head.Offset, head.Time, mayHaveTombstone, d))
		retry := st.parking.Take(r.sweep, head, len(outputs), kind == probe, s.now)
		for _, it := range outputs {
			s.unpark(it, kind, retry)
			retry = nil
		}
	}
}

// unpark puts a record back in memory, and releases it at once.
func (s *scheduler) unpark(it *Item, kind memoryKind, retry *parking.Retry) {
	st := it.stream
	if st.parkedRecords > 0 {
		st.parkedRecords--
	} else {
		st.inheritedRecords = max(0, st.inheritedRecords-1)
		s.counts.Consumed++
		s.counts.InFlight++
	}
	if it.rendered.Value == nil {
		st.parkedTombstones--
	}
	if it.stops() {
		kind = live // it waits for the records before it, so it must not take the memory that they are fetched into
	}
	it.kind, it.rendered.WasParked = kind, true
	// An earlier record of its lane may not have been released yet.
	for st.canRelease() && st.unreleased.position <= it.position {
		s.releaseFrom(st)
	}
	s.keep(it)
	s.release(it, retry)
}

func (s *scheduler) refetched(st *Stream, r *Refetch, reached int64) (goesOn bool) {
	if st.draining {
		return false
	}
	if r.Fetched > 0 {
		r.sweep.NoteFetch(r.Fetched)
		r.Fetched = 0
	}
	goesOn = st.parking.Reach(r.sweep, reached, st.sweepEnd(), st.next)
	s.writeOffIfNoneIsParked(st)
	s.stopIfDue(st)
	s.closeIfDone(st)
	_, r.To = r.sweep.Range()
	r.To = min(r.To, st.sweepEnd())
	return goesOn && s.canRefetch(st, r, reached)
}

// writeOffIfNoneIsParked settles what is still counted as parked, and did not come back: the source has deleted it, or it is no longer wanted.
func (s *scheduler) writeOffIfNoneIsParked(st *Stream) {
	if st.parking.Len() > 0 {
		return
	}
	if st.parkedTombstones > 0 {
		s.note(Event{Kind: TombstonesGone, Record: RecordID{st.topic, st.partition, st.next}, Records: int(st.parkedTombstones)})
	}
	s.writeOffParked(st, &s.counts.Skipped)
	st.inheritedRecords, st.parkedTombstones = 0, 0
}

func (s *scheduler) writeOffParked(st *Stream, count *int64) {
	*count += st.parkedRecords
	s.counts.InFlight -= st.parkedRecords
	st.parkedRecords, st.inheritedRecords = 0, st.inheritedRecords+st.parkedRecords
}

// refetchSignalInterval keeps a fast catch-up from waking the second reader for each record.
const refetchSignalInterval = 2 * time.Millisecond

// askToRefetch signals the second reader after a record has left memory. Upkeep repeats a signal that is left out here.
func (s *scheduler) askToRefetch(st *Stream) {
	if s.now >= st.signalsAt {
		st.signalsAt = s.now + refetchSignalInterval
		notify(st.refetchSignal)
	}
}

// maxUnrouted limits the memory of Stream.unrouted. Past it, a refetch may dead-letter a record again.
const maxUnrouted = 10_000

func (st *Stream) noteUnrouted(it *Item) {
	if len(st.unrouted) < maxUnrouted {
		st.unrouted[it.position] = struct{}{}
	}
}
