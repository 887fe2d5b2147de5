package delivery

import (
	"cmp"
	"slices"

	"github.com/firehose/firehose/internal/delivery/gate"
	"github.com/firehose/firehose/internal/delivery/parking"
	"github.com/firehose/firehose/internal/delivery/policy"
)

// giveTurn has the stream's next record looked at again, after something has changed for it.
func (s *scheduler) giveTurn(st *Stream) {
	if !st.inTurn && st.unreleased != nil {
		st.inTurn = true
		s.releasable = append(s.releasable, st)
	}
}

// shouldRelease reports whether a record that is not released yet may deserve the next
// connection more than any job does: because it is older, because its destination may
// have fewer requests in flight or a better standing, or because a probe needs the newest record.
func (s *scheduler) shouldRelease() bool {
	if len(s.releasable) == 0 {
		return false
	}
	d := s.only
	if d == nil {
		d = s.sharing.choose()
		if d == nil || d.InFlight() > 0 || d.Standing() == gate.Silent {
			return true
		}
	}
	next := s.releasable[0].unreleased
	return len(d.ready) == 0 || d.State(s.now) == gate.Probing || next == nil || next.arrival < d.ready[0].first
}

// releaseAll releases every record that may deserve the next connection.
func (s *scheduler) releaseAll() {
	for s.shouldRelease() {
		s.releaseNext()
		s.tidy()
	}
}

// releaseNext gives the first stream its turn, which lasts until one of its records has made a job ready.
func (s *scheduler) releaseNext() {
	st := s.releasable[0]
	more := st.canRelease()
	for madeReady := false; more && !madeReady; {
		it := s.releaseFrom(st)
		more, madeReady = st.canRelease(), it.job != nil && it.job.state != filling
	}
	if more && len(s.releasable) == 1 {
		return
	}
	if st.stopsAt != nil {
		s.stopLingering() // the records before that one are all that will come
	}
	s.releasable[0] = nil
	if len(s.releasable) == 1 {
		s.releasable = s.releasable[:0] // keeps the room, which the next record needs again
	} else {
		s.releasable = s.releasable[1:]
	}
	st.inTurn = more
	if more {
		s.releasable = append(s.releasable, st)
	}
}

func (st *Stream) canRelease() bool {
	return st.unreleased != nil && !st.isAfterStop(st.unreleased.position)
}

func (s *scheduler) releaseFrom(st *Stream) *Item {
	it := st.unreleased
	st.skipUnreleased()
	s.release(it, nil)
	return it
}

// release moves a record into a job, or into its lane's queue. retry is nil unless the record had failed when it was parked.
func (s *scheduler) release(it *Item, retry *parking.Retry) {
	st := it.stream
	if it.stops() {
		return
	}
	l, isBusy := st.lanes[it.laneID]
	if !isBusy {
		l = s.spareLanes.get()
		st.lanes[it.laneID] = l
	}
	it.lane = l
	l.bytes += it.size
	if it.rendered.Value == nil {
		l.lastTombstone = it.position
	}
	switch {
	case !isBusy && it.verdict == policy.Send && (retry != nil || it.kind == probe):
		s.placeAlone(it, retry)
	case !isBusy:
		s.place(it)
	case l.queued == 0 && s.joins(l.job, it):
		s.add(l.job, it)
	default:
		l.pushBack(it)
		s.stopLingeringFor(l.job)
	}
}

// placeAlone gives a job of its own to a probe, or to a record that has failed.
func (s *scheduler) placeAlone(it *Item, retry *parking.Retry) {
	j := s.newJob(it.destination, it.arrival)
	j.append(it)
	j.destination.invitedAt = s.now
	if retry == nil {
		s.enqueue(j, ready, 0)
		return
	}
	// Evidence may also have come while the record was parked. Otherwise the same bad records would start the probing again after each good one.
	hasEvidence := retry.HasEvidence || j.destination.HasAcceptedAfter(retry.Due)
	j.History, j.hasOwnFailures, j.failingSince = gate.Resumed(retry.Attempts, retry.WasAnswered, hasEvidence), true, s.now-parkAfter
	it.isRetried, j.destination.wantsParkedRetry = true, false
	s.enqueue(j, backingOff, min(retry.Due, s.now))
}

// place finds a job for a record whose lane is free.
func (s *scheduler) place(it *Item) {
	d, batch := it.destination, s.options.Batch
	switch {
	case it.verdict == policy.DeadLetter:
		j := s.newJob(nil, it.arrival)
		j.append(it)
		s.enqueue(j, letterQueued, s.now)
	case it.rendered.Alone || batch.Records <= 1 || d.IsDisabled():
		j := s.newJob(d, it.arrival)
		j.append(it)
		s.enqueue(j, ready, 0)
	default:
		j := s.byTarget[targetID{d, string(it.rendered.Target)}]
		if j != nil && !batch.HasRoom(j.bytes, &it.rendered) {
			s.seal(j)
			j = nil
		}
		if j == nil {
			j = s.newJob(d, it.arrival)
			j.target = string(it.rendered.Target)
			s.enqueue(j, filling, s.instantOf(it.rendered.Received)+batch.Linger)
		}
		s.add(j, it)
	}
}

// joins reports whether a record may join the job that has earlier records of its lane.
func (s *scheduler) joins(j *job, it *Item) bool {
	if it.verdict == policy.DeadLetter {
		return j.state == letterQueued && j.Tries == 0 && len(j.items) < maxLetters
	}
	return j.state == filling && !s.options.Batch.OnePerKey && !it.rendered.Alone && j.destination == it.destination &&
		j.target == string(it.rendered.Target) && s.options.Batch.HasRoom(j.bytes, &it.rendered)
}

func (j *job) append(it *Item) {
	j.items = append(j.items, it)
	j.bytes += len(it.rendered.Body) + 1 // and its separator
	it.job, it.lane.job = j, j
	it.lane.inJob++
}

// add appends a record to a job that is in a queue, and seals a batch that is full.
func (s *scheduler) add(j *job, it *Item) {
	j.append(it)
	if j.state != filling {
		return
	}
	switch batch := s.options.Batch; {
	case len(j.items) >= j.destination.batchSize || it.rendered.PreambleBytes+j.bytes >= batch.Bytes:
		s.seal(j)
	case it.stream.paused || it.stream.draining:
		s.stopLingeringFor(j) // no more is coming from this stream until the batch has gone
	}
}

// seal ends the filling of a batch.
func (s *scheduler) seal(j *job) {
	s.dequeue(j)
	j.sortItems()
	s.enqueue(j, ready, 0)
}

func (j *job) sortItems() {
	slices.SortFunc(j.items, func(a, b *Item) int { return cmp.Compare(a.arrival, b.arrival) })
	j.arrival = j.items[0].arrival
}

// stopLingeringFor lets a batch go as soon as a connection is free. Until then it goes on filling.
func (s *scheduler) stopLingeringFor(j *job) {
	if j.state != filling {
		return
	}
	if d := j.destination; instant(d.filling[j.slot].first) > s.now {
		d.filling.remove(j.slot)
		d.filling.push(j, &j.slot, rank{int64(s.now), j.arrival})
		s.sharing.review(d, s.now)
	}
}

// stopLingering ends the wait of every batch that waits for more records.
func (s *scheduler) stopLingering() {
	if len(s.lingering) == 0 {
		return
	}
	for j := range s.lingering {
		s.stopLingeringFor(j)
	}
	s.lingering = map[*job]struct{}{} // a walk over a cleared map would take as long as when it was full
}

// advanceLane gives a lane whose job is done with it to the records in its queue.
func (s *scheduler) advanceLane(st *Stream, id uint64, l *lane) {
	if l.queued == 0 {
		delete(st.lanes, id)
		*l = lane{}
		s.spareLanes.put(l, 8192)
		return
	}
	s.place(l.remove(l.first))
	for l.queued > 0 && s.joins(l.job, l.first) {
		s.add(l.job, l.remove(l.first))
	}
	if l.queued > 0 {
		s.stopLingeringFor(l.job)
	}
}

// withdraw takes a record that is not in flight out of the engine. A caller that
// withdraws several records of a lane must begin with the newest, or the lane would
// pass to a record that is about to go.
func (s *scheduler) withdraw(it *Item) {
	switch j := it.job; {
	case j != nil:
		at := len(j.items) - 1
		for j.items[at] != it {
			at--
		}
		j.items = slices.Delete(j.items, at, at+1)
		j.bytes -= len(it.rendered.Body) + 1
		// Whoever is deciding on a job finds it empty, and recycles it.
		if d := j.destination; len(j.items) == 0 && j.state != deciding {
			s.dequeue(j)
			s.recycle(j)
			if d != nil {
				s.sharing.review(d, s.now)
			}
		}
	case it.lane != nil:
		it.lane.remove(it)
	case it == it.stream.unreleased:
		it.stream.skipUnreleased()
	}
	s.retire(it)
}

// retire takes a record out of its lane, its stream and the buffer, after it has left its job or queue.
func (s *scheduler) retire(it *Item) {
	st := it.stream
	if l := it.lane; l != nil {
		l.bytes -= it.size
		if it.job != nil {
			l.inJob--
			if l.inJob == 0 {
				s.advanceLane(st, it.laneID, l)
			}
		}
	}
	st.unlink(it)
	s.count(it, -1)
	if it.kind != live && st.parking.Len() > 0 {
		s.askToRefetch(st)
	}
	if st.stopsAt == it {
		st.stopsAt = nil
	}
	it.recycle()
	s.stopIfDue(st)
	s.closeIfDone(st)
}
