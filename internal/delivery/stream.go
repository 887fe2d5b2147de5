package delivery

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/firehose/firehose/internal/delivery/parking"
	"github.com/firehose/firehose/internal/delivery/policy"
	"github.com/firehose/firehose/record"
)

// ErrAbandoned says that a stream ended with records that are not settled.
var ErrAbandoned = errors.New("records were abandoned")

// StreamOptions describe a stream.
type StreamOptions struct {
	Topic     string
	Partition int32
	// Start is the offset from which the stream is read.
	Start int64
	// OneLane keeps the whole stream in order, unless the engine keeps no order.
	OneLane bool
	// Returnable says that a caller waits and still has the records. If the sink refuses
	// one for good, the stream ends and the record is not dropped.
	Returnable bool
	// OneShot ends the stream at its first failure.
	OneShot bool
	// Checkpoint makes the stream resumable: its source stores checkpoints and serves NextRefetch, so its records can be
	// parked. It is what the stream's last owner stored, after Resolve. Its High takes the place of Start.
	Checkpoint *parking.Checkpoint
}

// Stream is a run of records with rising offsets: a Kafka partition, a file, or one
// HTTP request. One goroutine at a time offers its records. The other methods are safe in parallel.
type Stream struct {
	engine              *Engine
	topic               string
	partition           int32
	ordering            Ordering
	returnable, oneShot bool
	roomSignal, done    chan struct{}

	tracker
	resumable
	// unreleased is the oldest record that is in no job and no lane yet.
	unreleased *Item
	lanes      map[uint64]*lane
	// highestSent and cutoff are positions. See drain.go.
	highestSent, cutoff int64
	drainingSince       instant
	bytes               [memoryKinds]int
	// stopsAt is the first record that stops the worker, once those before it are settled. Nothing after it is released.
	stopsAt *Item
	refusal *record.Failure
	skips   map[skipID]*skipOrder

	inTurn, paused                  bool
	ended, draining, gone, finished bool
}

// resumable is what a resumable stream knows besides its records in memory.
type resumable struct {
	parking *parking.Table
	// directory is the one that the parked groups agree with. A stream that has finished follows no more changes.
	directory *Directory
	// refetchSignal tells the source to call NextRefetch. signalsAt is the earliest time for askToRefetch to do so again.
	refetchSignal chan struct{}
	signalsAt     instant
	retention     Retention
	// settledEnd is the position after the highest one that was sent and settled, by this owner or an earlier one.
	settledEnd int64
	// unrouted holds the positions of the records that are known to have no destination.
	unrouted map[int64]struct{}
	// parkedRecords counts the records that this owner has parked. inheritedRecords
	// estimates those that an earlier owner left, which are not in the engine's counts yet.
	parkedRecords, parkedTombstones, inheritedRecords int64
}

func (r *resumable) isResumable() bool { return r.parking != nil }

func (s *scheduler) open(options StreamOptions) *Stream {
	st := &Stream{
		topic: options.Topic, partition: options.Partition, ordering: s.options.Ordering,
		returnable: options.Returnable, oneShot: options.OneShot,
		roomSignal: make(chan struct{}, 1), done: make(chan struct{}),
		tracker: newTracker(options.Start), lanes: map[uint64]*lane{},
		highestSent: math.MinInt64, cutoff: math.MaxInt64,
	}
	if options.OneLane && st.ordering != Unordered {
		st.ordering = ByPartition
	}
	s.streams[st] = struct{}{}
	if options.Checkpoint != nil {
		c := *options.Checkpoint
		if s.directory != nil {
			c.Exceptions = s.directory.inherit(c.Exceptions)
		}
		// The checkpoint's exceptions become parked groups, so a restart needs no rules of its own.
		st.next, st.resumable = c.High, resumable{
			parking: parking.NewTable(c, s.options.ParksDestinations()), directory: s.directory, refetchSignal: make(chan struct{}, 1),
			settledEnd: c.High, unrouted: map[int64]struct{}{}, inheritedRecords: c.Unsettled,
		}
		if s.directory != nil {
			st.parking.Doubt(s.directory.letsEnd, st.next)
		}
		s.partitions = append(s.partitions, st)
		if len(c.Exceptions) > 0 {
			notify(st.refetchSignal)
			s.upkeepWithin(busyUpkeep)
		}
	}
	if s.stop != nil {
		s.drain(st, st.highestSent)
	}
	return st
}

// admit takes records in order for as long as there is room, and returns how many.
func (s *scheduler) admit(st *Stream, offered []*Item) (taken int) {
	// Computing the exact ceiling visits every stream. It is never below half of the buffer, so that is tried first.
	ceiling, isExact := s.buffer.limit/2, false
	for _, first := range offered {
		if !isExact && !s.takes(st, ceiling) {
			ceiling, isExact = s.ceiling(st), true
		}
		if st.ended || !s.takes(st, ceiling) {
			break
		}
		taken++
		st.next = first.position + 1
		first = s.subscribe(first, nil)
		s.identify(st, first)
		for it := first; it != nil; {
			sibling := it.sibling
			s.admitOutput(st, it)
			it = sibling
		}
	}
	s.giveTurn(st)
	return taken
}

func (s *scheduler) admitOutput(st *Stream, it *Item) {
	s.counts.Consumed++
	switch it.verdict {
	case policy.Filter:
		s.counts.Filtered++
	case policy.Skip:
		s.counts.Skipped++
	case policy.Drop:
		s.counts.Dropped++
		s.note(Event{Kind: Dropped, Record: it.id(), Records: 1, Failure: it.failure})
	default:
		s.counts.InFlight++
		if !s.passOver(it) {
			s.keep(it)
			if st.unreleased == nil {
				st.unreleased = it
			}
			return
		}
	}
	it.recycle()
}

// passOver reports whether a record that the main reader has read is parked.
func (s *scheduler) passOver(it *Item) bool {
	st := it.stream
	switch {
	case !st.isResumable():
	case s.lacksDestination(it):
		st.noteUnrouted(it)
	case st.parking.Len() > 0 && st.parking.PassOver(it.parked()):
		st.noteParked(it)
		return true
	}
	return false
}

// identify gives a record's outputs their stream and their lanes' ids.
func (s *scheduler) identify(st *Stream, first *Item) {
	hasOtherLanes := first.hasOtherLanes
	for it := first; it != nil; it = it.sibling {
		it.stream, it.rendered.Received = st, s.clock
		it.laneID = s.options.laneIDOf(st.ordering, it.keyHash, it.destinationHash, it.position)
		hasOtherLanes = hasOtherLanes || it.laneID != first.laneID || it.rendered.Tenant != nil && !bytes.Equal(it.rendered.Tenant, it.rendered.Destination)
	}
	for it := first; it != nil && hasOtherLanes; it = it.sibling {
		it.hasOtherLanes = true
	}
}

// keep puts a record in memory.
func (s *scheduler) keep(it *Item) {
	st := it.stream
	s.arrivals++
	s.lastItemSize = it.size
	it.sibling, it.arrival, it.destination = nil, s.arrivals, s.destinationOf(it)
	if len(st.skips) > 0 {
		it.applySkip()
	}
	if it.stops() && (st.stopsAt == nil || it.position < st.stopsAt.position) {
		st.stopsAt = it
	}
	st.link(it)
	s.count(it, 1)
}

// skipUnreleased moves on to the next record that is not released. Records that were parked are released at once.
func (st *Stream) skipUnreleased() {
	st.unreleased = st.unreleased.newer
	for st.unreleased != nil && st.unreleased.rendered.WasParked {
		st.unreleased = st.unreleased.newer
	}
}

func (st *Stream) noteSettled(it *Item) {
	if len(st.skips) > 0 {
		st.endSkip(it)
	}
	if st.isResumable() {
		st.settledEnd = max(st.settledEnd, it.position+1)
		st.parking.NoteSettled(uint32(it.destinationHash), it.position)
	}
}

func (s *scheduler) closeIfDone(st *Stream) {
	if st.ended && st.oldest == nil && !st.finished && (st.draining || st.parking.Len() == 0) {
		st.finished = true
		delete(s.streams, st)
		delete(s.draining, st)
		delete(s.buffer.paused, st)
		s.buffer.freed++ // the other streams' shares have grown
		if st.isResumable() {
			// Its groups stay, for its last checkpoint.
			s.partitions = slices.DeleteFunc(slices.Clone(s.partitions), func(other *Stream) bool { return other == st })
			s.writeOffParked(st, &s.counts.Abandoned)
		}
		close(st.done)
	}
}

// Offer hands over items without blocking. It takes the first of them, as many as
// there is room for, and none once the stream has ended. room is how many more bytes
// the stream wants. If it is not positive, the source should stop reading until Room signals.
func (st *Stream) Offer(offered []*Item) (taken, room int) {
	st.engine.update(func(s *scheduler) { taken, room = s.offer(st, offered) })
	return taken, room
}

func (s *scheduler) offer(st *Stream, offered []*Item) (taken, room int) {
	taken = s.admit(st, offered)
	s.stopIfDue(st)
	if st.ended {
		return taken, 0
	}
	room = s.room(st)
	if room <= 0 {
		s.pauseReading(st)
	}
	return taken, room
}

// Put hands over all the items, and waits for room if it must. It returns
// ErrAbandoned if the stream ends first.
func (st *Stream) Put(ctx context.Context, offered []*Item) error {
	for {
		taken, _ := st.Offer(offered)
		offered = offered[taken:]
		if len(offered) == 0 {
			return nil
		}
		select {
		case <-st.roomSignal:
		case <-st.done:
			return ErrAbandoned
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Room signals when a stream that was told to stop reading may go on. The signal can be out of date: Offer decides.
func (st *Stream) Room() <-chan struct{} { return st.roomSignal }

// Pass moves the stream on to an offset before which there are no more records.
func (st *Stream) Pass(offset int64) {
	st.engine.withLock(func(*scheduler) {
		if !st.ended {
			st.next = max(st.next, offset)
		}
	})
}

// Position returns the offset below which every record is settled.
func (st *Stream) Position() (offset int64) {
	st.engine.withLock(func(*scheduler) { offset = st.position() })
	return offset
}

// End says that no more records are coming. Those that were taken are all delivered.
func (st *Stream) End() {
	st.engine.withLock(func(s *scheduler) {
		st.ended = true
		s.closeIfDone(st)
	})
}

// Drain ends the stream soon and without duplicates. It finishes the records below the
// highest one already sent, and abandons the rest and any that fail.
func (st *Stream) Drain() {
	st.engine.update(func(s *scheduler) { s.drain(st, st.highestSent) })
}

// Finish is a Drain that sends every record that was taken, up to the first that fails.
func (st *Stream) Finish() {
	st.engine.update(func(s *scheduler) { s.drain(st, st.next) })
}

// Abort ends the stream now. No attempt starts for it, and the results of those in flight are ignored.
func (st *Stream) Abort() {
	st.engine.update(func(s *scheduler) { s.abort(st) })
}

// Done is closed once the stream has ended and none of its records is in the engine.
func (st *Stream) Done() <-chan struct{} { return st.done }

// Err is nil if the engine has abandoned no record of the stream. Otherwise it is the
// *record.Failure that ended the stream, or ErrAbandoned.
func (st *Stream) Err() (err error) {
	st.engine.withLock(func(*scheduler) {
		if st.refusal != nil {
			err = st.refusal
		} else if st.firstAbandoned != math.MaxInt64 || st.gone && st.oldest != nil || st.draining && st.parking.Len() > 0 {
			err = ErrAbandoned
		}
	})
	return err
}
