package delivery

import (
	"context"
	"errors"
	"hash/maphash"
	"math"
	"time"

	"github.com/firehose/firehose/record"
)

// ErrAbandoned says that a stream ended with records that are not settled.
var ErrAbandoned = errors.New("records were abandoned")

// StreamOptions describes a stream.
type StreamOptions struct {
	Topic     string
	Partition int32
	// Start is the offset from which the stream is read.
	Start int64
	// OneLane keeps the whole stream in order, unless the engine keeps none.
	OneLane bool
	// Returnable says that a caller waits and still has the records. One that the
	// sink refuses for good ends the stream, rather than being dropped.
	Returnable bool
	// OneShot ends the stream at its first failure.
	OneShot bool
}

// Stream is a run of records with rising offsets: a Kafka partition, a file,
// or one HTTP request. One goroutine offers its records; the other methods are
// safe in parallel.
type Stream struct {
	engine              *Engine
	topic               string
	partition           int32
	ordering            Ordering
	returnable, oneShot bool
	room, done          chan struct{}

	tracker
	// unreleased is the oldest record that is in no job and no lane yet.
	unreleased *Item
	lanes      map[uint64]*lane
	// taken, highestSent and cutoff are indexes of records.
	taken, highestSent, cutoff int64
	bytes                      int
	refusal                    *record.Failure

	inTurn, paused                  bool
	ended, draining, gone, finished bool
}

var keySeed = maphash.MakeSeed()

func (s *scheduler) open(options StreamOptions) *Stream {
	st := &Stream{
		topic: options.Topic, partition: options.Partition, ordering: s.options.Ordering,
		returnable: options.Returnable, oneShot: options.OneShot,
		room: make(chan struct{}, 1), done: make(chan struct{}),
		tracker: newTracker(options.Start), lanes: map[uint64]*lane{},
		highestSent: -1, cutoff: math.MaxInt64,
	}
	if options.OneLane && st.ordering != Unordered {
		st.ordering = ByPartition
	}
	s.streams[st] = struct{}{}
	if s.stop != nil {
		s.drain(st)
	}
	return st
}

// admit takes items in order for as long as there is room, and returns how many.
func (s *scheduler) admit(st *Stream, offered []*Item, now time.Time) (taken int) {
	// The true ceiling takes a pass over the streams, and is never below this.
	ceiling, isTrue := s.buffer.limit/2, false
	for _, it := range offered {
		if !isTrue && !s.takes(st, ceiling) {
			ceiling, isTrue = s.ceiling(st), true
		}
		if st.ended || !s.takes(st, ceiling) {
			break
		}
		taken++
		s.counts.Consumed++
		st.next = it.position + 1
		it.index = st.taken
		st.taken++
		switch it.verdict {
		case filter:
			s.counts.Filtered++
		case skip:
			s.counts.Skipped++
		case drop:
			s.counts.Dropped++
			s.note(Event{Kind: Dropped, Record: it.id(), Records: 1, Failure: it.failure})
		default:
			s.enqueue(st, it, now)
			continue
		}
		it.recycle()
	}
	s.giveTurn(st)
	return taken
}

func (s *scheduler) enqueue(st *Stream, it *Item, now time.Time) {
	s.arrivals++
	it.stream, it.arrival, it.rendered.Received = st, s.arrivals, now
	// Two keys with one hash share a lane, which costs speed and never order.
	if st.ordering == ByKey && len(it.rendered.Key) > 0 {
		it.key = maphash.Bytes(keySeed, it.rendered.Key)
	}
	st.link(it)
	if st.unreleased == nil {
		st.unreleased = it
	}
	s.buffer.take(st, it.Size())
	s.counts.InFlight++
}

func (st *Stream) beginDrain(cutoff int64) {
	st.ended, st.draining, st.cutoff = true, true, min(st.cutoff, cutoff)
}

// refuse hands the stream back to its caller. The failed job must be shed next.
func (st *Stream) refuse(failure *record.Failure) {
	if st.refusal == nil {
		st.refusal = failure
	}
	st.beginDrain(-1)
}

func (s *scheduler) closeIfDone(st *Stream) {
	if st.ended && st.oldest == nil && !st.finished {
		st.finished = true
		delete(s.streams, st)
		delete(s.buffer.paused, st)
		close(st.done)
	}
}

// Offer hands over items without blocking. It takes the first of them, as many
// as there is room for and none once the stream has ended. If more is false the
// source should stop reading until Room says so.
func (st *Stream) Offer(offered []*Item) (taken int, more bool) {
	st.engine.update(func(s *scheduler, now time.Time) {
		taken = s.admit(st, offered, now)
		if more = !st.ended && s.wants(st); !more && !st.ended {
			s.pauseReading(st)
		}
	})
	return taken, more
}

// Put hands over all the items, waiting for room. It returns ErrAbandoned if
// the stream ends first.
func (st *Stream) Put(ctx context.Context, offered []*Item) error {
	for {
		taken, _ := st.Offer(offered)
		if offered = offered[taken:]; len(offered) == 0 {
			return nil
		}
		select {
		case <-st.room:
		case <-st.done:
			return ErrAbandoned
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Room signals when a stream that was told to stop reading may go on. The
// signal can be stale: Offer has the last word.
func (st *Stream) Room() <-chan struct{} { return st.room }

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

// End says that no more records are coming. Those taken are all seen through.
func (st *Stream) End() {
	st.engine.withLock(func(s *scheduler) {
		st.ended = true
		s.closeIfDone(st)
	})
}

// Drain ends the stream soon and without duplicates: it finishes the records
// below the highest one already sent, and abandons the rest and any that fail.
func (st *Stream) Drain() {
	st.engine.update(func(s *scheduler, _ time.Time) { s.drain(st) })
}

// Finish is a Drain that sees through every record taken, up to the first that fails.
func (st *Stream) Finish() {
	st.engine.update(func(s *scheduler, _ time.Time) {
		st.highestSent = st.taken - 1
		s.drain(st)
	})
}

// Abort ends the stream now. No attempt starts for it, and the results of
// those under way are ignored.
func (st *Stream) Abort() {
	st.engine.update(func(s *scheduler, _ time.Time) { s.abort(st) })
}

// Done is closed once the stream has ended and none of its records is in the engine.
func (st *Stream) Done() <-chan struct{} { return st.done }

// Err is nil if no record that the stream took has been given up. Otherwise it
// is the *record.Failure that ended the stream, or ErrAbandoned.
func (st *Stream) Err() (err error) {
	st.engine.withLock(func(*scheduler) {
		if st.refusal != nil {
			err = st.refusal
		} else if st.abandonedAny() || st.gone && st.oldest != nil {
			err = ErrAbandoned
		}
	})
	return err
}
