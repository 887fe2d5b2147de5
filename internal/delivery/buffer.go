package delivery

// buffer shares a limit in bytes between streams.
//
// Streams are asked to stop reading when live records fill half of the buffer. Of that
// half a stream may take an even share, or as much as it leaves free for the others if
// that is more. So a stuck stream cannot take the memory of the rest.
//
// The other half is for reads that are in flight, and for the records that are set aside:
// those that stay in memory when their key or destination is parked, and those that are
// fetched again. They do not count toward a stream's share, so they do not stop its reader.
type buffer struct {
	limit, used, aside int
	// paused holds the streams that were told to stop reading.
	paused map[*Stream]struct{}
	// freed counts the live bytes that were given back since those streams were last looked at.
	freed int
}

func (b *buffer) live() int { return b.used - b.aside }

// charge counts a record's memory, for its stream and its destination too.
func (s *scheduler) charge(it *Item) {
	s.buffer.used += it.size
	it.stream.bytes += it.size
	if d := it.destination; d != nil {
		d.users++
		d.bytes += it.size
	}
	if sh := it.share; sh != nil {
		sh.untriedBytes += it.size
		sh.records++
	}
}

// discharge gives a record's memory back.
func (s *scheduler) discharge(it *Item) {
	s.buffer.used -= it.size
	s.buffer.freed += it.size
	if it.isAside {
		s.buffer.aside -= it.size
	} else {
		it.stream.bytes -= it.size
	}
	if d := it.destination; d != nil {
		d.users--
		if d.bytes, d.usedAt = d.bytes-it.size, s.now; it.hasFailed {
			d.failedBytes -= it.size
		}
	}
	if sh := it.share; sh != nil {
		if sh.records--; !it.hasFailed {
			sh.untriedBytes -= it.size
		}
		it.stream.forgetShare(sh)
	}
}

func (s *scheduler) markFailed(it *Item) {
	if !it.hasFailed {
		it.hasFailed = true
		if it.destination.failedBytes += it.size; it.share != nil {
			it.share.untriedBytes -= it.size
		}
	}
}

func (s *scheduler) setAside(it *Item) {
	if !it.isAside {
		it.isAside = true
		it.stream.bytes -= it.size
		s.buffer.aside += it.size
		s.buffer.freed += it.size
	}
}

// streamShare shrinks when the buffer is nearly full, because each stream may exceed it by one record.
func (s *scheduler) streamShare() int {
	shared := s.buffer.limit / 2
	if s.buffer.used >= s.buffer.limit-s.buffer.limit/4 {
		shared /= 2
	}
	return max(1, shared/max(1, len(s.streams)))
}

// room returns how many more bytes the stream should read before it pauses.
func (s *scheduler) room(st *Stream) int {
	b := &s.buffer
	return min(b.limit-b.used, max(s.streamShare(), b.limit/2-b.live())-st.bytes)
}

// takes reports whether a record that has been read is admitted, given the stream's
// ceiling. A record may exceed the limit, or a large one would never be admitted.
func (s *scheduler) takes(st *Stream, ceiling int) bool {
	b := &s.buffer
	return b.used < b.limit && (b.live() < ceiling || st.bytes < s.streamShare())
}

// ceiling is how many live bytes there may be for a stream that is past its share to add more.
// It leaves what the other streams lack of their shares, and a quarter for streams that are yet to come.
func (s *scheduler) ceiling(st *Stream) int {
	limit, share := s.buffer.limit, s.streamShare()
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
		if s.stopLingering(); st.resumable {
			s.upkeepWithin(busyUpkeep)
		}
	}
}

// resumeReading tells the streams that have room again. With many of them it waits
// until enough is free, so that a request does not cost a walk over all of them.
func (s *scheduler) resumeReading() {
	b := &s.buffer
	wasFull := b.used+b.freed >= b.limit
	if len(b.paused) == 0 || b.freed == 0 || len(b.paused) > 8 && b.freed < s.streamShare()/4 && b.live() > 0 && !wasFull {
		return
	}
	b.freed = 0
	for st := range b.paused {
		// A partition's reader is woken for more than a record or two. Upkeep wakes it for less.
		if room := s.room(st); room > 0 && (!st.resumable || st.bytes == 0 || room >= s.streamShare()/4) {
			s.unpause(st)
		}
	}
}

func (s *scheduler) unpause(st *Stream) {
	st.paused = false
	delete(s.buffer.paused, st)
	notify(st.roomSignal)
}

func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
