package delivery

import (
	"context"
	"errors"
	"math"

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
	// Resumable says that the source stores checkpoints and serves NextRefetch. Only then are records parked.
	Resumable bool
	// Checkpoint is what the stream's last owner stored, if anything. Start must be its High.
	Checkpoint *Checkpoint
}

// Stream is a run of records with rising offsets: a Kafka partition, a file, or one
// HTTP request. One goroutine at a time offers its records. The other methods are safe in parallel.
type Stream struct {
	engine                         *Engine
	topic                          string
	partition                      int32
	ordering                       Ordering
	returnable, oneShot, resumable bool
	roomSignal, done               chan struct{}

	tracker
	progress
	// unreleased is the oldest record that is in no job and no lane yet.
	unreleased *Item
	lanes      map[uint64]*lane
	// highestSent and cutoff are positions. See drain.go.
	highestSent, cutoff int64
	drainingSince       instant
	// bytes is the memory of the stream's live records.
	bytes   int
	refusal *record.Failure
	skips   map[skipID]*skipOrder

	inTurn, paused                  bool
	ended, draining, gone, finished bool
}

func (s *scheduler) open(options StreamOptions) *Stream {
	st := &Stream{
		topic: options.Topic, partition: options.Partition, ordering: s.options.Ordering,
		returnable: options.Returnable, oneShot: options.OneShot, resumable: options.Resumable,
		roomSignal: make(chan struct{}, 1), done: make(chan struct{}),
		tracker: newTracker(options.Start), lanes: map[uint64]*lane{},
		highestSent: math.MinInt64, cutoff: math.MaxInt64,
	}
	if options.OneLane && st.ordering != Unordered {
		st.ordering = ByPartition
	}
	s.streams[st] = struct{}{}
	if st.resumable {
		s.resume(st, options.Checkpoint)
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
	case filter:
		s.counts.Filtered++
	case skip:
		s.counts.Skipped++
	case drop:
		s.counts.Dropped++
		s.note(Event{Kind: Dropped, Record: it.id(), Records: 1, Failure: it.failure})
	default:
		s.counts.InFlight++
		if s.identify(st, it); !s.passOver(it) {
			if s.keep(it, st.newest, it.position); st.unreleased == nil {
				st.unreleased = it
			}
			return
		}
	}
	it.recycle()
}

// identify gives a record its stream and its lane's id. Two keys with the same id
// share a lane, which costs speed but never order.
func (s *scheduler) identify(st *Stream, it *Item) {
	it.stream, it.sibling, it.rendered.Received = st, nil, s.clock
	var key, destination uint64
	switch st.ordering {
	case ByKey:
		key = it.keyHash
	case Unordered:
		key = uint64(it.position) // the outputs of one record still keep their order
	case ByPartition:
	}
	if s.options.parksDestinations() {
		destination = it.destinationHash
	}
	it.laneID = laneIDOf(key, destination)
}

// keep puts a record in memory, after another of its stream. If its destination has no
// other record here, nothing is known of that destination's records before unsettledFrom.
func (s *scheduler) keep(it, after *Item, unsettledFrom int64) {
	st := it.stream
	s.arrivals++
	it.arrival, it.destination = s.arrivals, s.destinationOf(it)
	if st.shares != nil {
		st.attachShare(it, unsettledFrom)
	}
	if len(st.skips) > 0 {
		it.applySkip()
	}
	st.link(it, after)
	s.charge(it)
}

// skipUnreleased moves on to the next record that is not released. Records that were fetched again are released at once.
func (st *Stream) skipUnreleased() {
	for st.unreleased = st.unreleased.newer; st.unreleased != nil && st.unreleased.isReleased; {
		st.unreleased = st.unreleased.newer
	}
}

// position is the offset below which every record is settled.
func (st *Stream) position() int64 { return min(st.tracker.position(), st.parking.oldest()) }

func (s *scheduler) closeIfDone(st *Stream) {
	if st.ended && st.oldest == nil && !st.finished && (st.draining || st.parking.oldest() == math.MaxInt64) {
		st.finished = true
		delete(s.streams, st)
		delete(s.draining, st)
		delete(s.buffer.paused, st)
		s.buffer.freed++ // the other streams' shares have grown
		s.closeParking(st)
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
	if taken = s.admit(st, offered); st.ended {
		return taken, 0
	}
	if room = s.room(st); room <= 0 {
		s.pauseReading(st)
	}
	return taken, room
}

// Put hands over all the items, and waits for room if it must. It returns
// ErrAbandoned if the stream ends first.
func (st *Stream) Put(ctx context.Context, offered []*Item) error {
	for {
		taken, _ := st.Offer(offered)
		if offered = offered[taken:]; len(offered) == 0 {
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
		} else if st.abandonedAny() || st.gone && st.oldest != nil || st.draining && st.parking.oldest() != math.MaxInt64 {
			err = ErrAbandoned
		}
	})
	return err
}
