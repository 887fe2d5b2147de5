package delivery

import (
	"slices"

	"github.com/firehose/firehose/record"
)

// A drain has one rule: the records of a stream above its cutoff are abandoned.
// The cutoff starts at the highest record already sent, and falls below any
// record that fails, since the next owner will send all that follows that
// record again anyway.

func (s *scheduler) drain(streams ...*Stream) {
	for _, st := range streams {
		st.beginDrain(st.highestSent)
	}
	s.abandonWaiting(streams...)
	s.sealAll()
	for _, st := range streams {
		s.closeIfDone(st)
	}
}

// abort is for a stream that is no longer ours: nothing more is sent or settled.
func (s *scheduler) abort(st *Stream) {
	st.gone = true
	st.beginDrain(-1)
	s.shed(nil, st)
	s.closeIfDone(st)
}

// halt stops the worker because of a record.
func (s *scheduler) halt(it *Item, failure *record.Failure, remedy string) {
	if s.stop == nil {
		r := &it.rendered
		s.stop = &StopError{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Failure: failure, Remedy: remedy}
	}
	streams := make([]*Stream, 0, len(s.streams))
	for st := range s.streams {
		streams = append(streams, st)
	}
	s.drain(streams...)
}

// abandonBehindBreaker keeps a drain from waiting for an open breaker, which
// any outcome can have put more of its records behind.
func (s *scheduler) abandonBehindBreaker() {
	if !s.breaker.open {
		return
	}
	var draining []*Stream
	for st := range s.streams {
		if st.draining {
			draining = append(draining, st)
		}
	}
	s.abandonWaiting(draining...)
}

// abandonWaiting gives up on the records of draining streams that wait for a
// retry, or for the breaker.
func (s *scheduler) abandonWaiting(streams ...*Stream) {
	for _, st := range streams {
		for it := st.oldest; it != nil && it.index <= st.cutoff; it = it.newer {
			if j := it.job; j != nil && s.waits(j) {
				st.cutoff = it.index - 1
			}
		}
	}
	s.shed(nil, streams...)
}

func (s *scheduler) waits(j *job) bool {
	switch j.state {
	case backingOff:
		return true
	case letterQueued:
		return j.tries > 0
	case filling, ready:
		return s.breaker.open
	default:
		return false
	}
}

// abandonFailed gives up on the records of draining streams in a job that has
// just failed. It reports whether the job has any records left.
func (s *scheduler) abandonFailed(j *job) bool {
	var streams []*Stream
	for _, it := range j.items {
		if st := it.stream; st.draining {
			st.cutoff = min(st.cutoff, it.index-1)
			if !slices.Contains(streams, st) {
				streams = append(streams, st)
			}
		}
	}
	s.shed(j, streams...)
	if len(j.items) == 0 {
		s.recycle(j)
		return false
	}
	return true
}

// shed abandons the streams' records above their cutoffs: all that are not in
// flight, and those of a failed job, if there is one.
func (s *scheduler) shed(failed *job, streams ...*Stream) {
	if len(streams) == 0 {
		return
	}
	// Queued records go first, or a lane that is let go would pass to them.
	for _, st := range streams {
		for it := st.unreleased; it != nil && it.index > st.cutoff; it = st.unreleased {
			st.unreleased = it.newer
			s.abandon(it)
		}
		for _, l := range st.lanes {
			for range l.queued {
				if it := l.popFront(); it.index > st.cutoff {
					s.abandon(it)
				} else {
					l.pushBack(it)
				}
			}
		}
	}
	if failed != nil {
		s.shedFrom(failed)
	}
	for _, q := range [...]*queue{&s.filling, &s.ready, &s.backingOff, &s.letters} {
		*q = slices.DeleteFunc(*q, func(j *job) bool {
			if s.shedFrom(j); len(j.items) > 0 {
				return false
			}
			if j.state == filling {
				delete(s.byTarget, j.target)
			}
			s.recycle(j)
			return true
		})
	}
	s.resumeReading()
}

func (s *scheduler) shedFrom(j *job) {
	j.items = slices.DeleteFunc(j.items, func(it *Item) bool {
		above := it.index > it.stream.cutoff
		if above {
			j.bytes -= len(it.rendered.Body) + 1
			s.abandon(it)
		}
		return above
	})
}

func (s *scheduler) abandon(it *Item) {
	it.stream.firstAbandoned = min(it.stream.firstAbandoned, it.position)
	s.counts.Abandoned++
	s.retire(it)
}
