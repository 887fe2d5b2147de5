package delivery

// buffer shares a limit in bytes between streams.
//
// Streams are asked to stop reading when the buffer is half full, which leaves
// the other half for reads that are under way. Of the first half a stream may
// take an even share, or as much as it leaves free for the others if that is
// more. A stuck stream therefore cannot starve the rest.
type buffer struct {
	limit, used int
	// paused holds the streams that were told to stop reading.
	paused map[*Stream]struct{}
	// freed counts the bytes given back since those streams were last looked at.
	freed int
}

func (b *buffer) take(st *Stream, size int) {
	b.used += size
	st.bytes += size
}

func (b *buffer) give(st *Stream, size int) {
	b.used -= size
	st.bytes -= size
	b.freed += size
}

// share shrinks when the buffer is nearly full, since each stream may pass it by a record.
func (s *scheduler) share() int {
	shared := s.buffer.limit / 2
	if s.buffer.used >= s.buffer.limit-s.buffer.limit/4 {
		shared /= 2
	}
	return max(1, shared/max(1, len(s.streams)))
}

// wants reports whether the stream should read on.
func (s *scheduler) wants(st *Stream) bool {
	b := &s.buffer
	return b.used < b.limit && st.bytes < max(s.share(), b.limit/2-b.used)
}

// takes reports whether a record that has been read is admitted, given the
// stream's ceiling. A record may pass the limit, or a large one would never get in.
func (s *scheduler) takes(st *Stream, ceiling int) bool {
	b := &s.buffer
	return b.used < ceiling || b.used < b.limit && st.bytes < s.share()
}

// ceiling is how full a stream that is past its share may make the buffer. It
// keeps what the others lack of theirs, and a quarter for streams yet to come.
func (s *scheduler) ceiling(st *Stream) int {
	limit, share := s.buffer.limit, s.share()
	ceiling := limit - limit/4
	for other := range s.streams {
		if other != st {
			ceiling -= max(0, share-other.bytes)
		}
	}
	return max(ceiling, limit/2)
}

// pauseReading notes that the stream has stopped reading, so that it is told when to go on.
func (s *scheduler) pauseReading(st *Stream) {
	if !st.paused {
		st.paused = true
		s.buffer.paused[st] = struct{}{}
		s.sealAll()
	}
}

// resumeReading tells the streams that have room again. With many of them it
// waits until enough is free, so that a request does not cost a pass over all.
func (s *scheduler) resumeReading() {
	b := &s.buffer
	wasFull := b.used+b.freed >= b.limit
	if len(b.paused) == 0 || len(b.paused) > 8 && b.freed < s.share()/4 && b.used > 0 && !wasFull {
		return
	}
	b.freed = 0
	for st := range b.paused {
		if s.wants(st) {
			st.paused = false
			delete(b.paused, st)
			notify(st.room)
		}
	}
}

func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
