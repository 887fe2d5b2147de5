package delivery

import "math"

// tracker knows which records of a stream are in memory. It keeps the records themselves
// and not a range, because compaction and transactions leave gaps in the offsets.
type tracker struct {
	oldest, newest *Item
	// next is the position after the last record that the main reader has offered.
	next int64
	// firstAbandoned is the lowest position that was abandoned.
	firstAbandoned int64
}

func newTracker(start int64) tracker { return tracker{next: start, firstAbandoned: math.MaxInt64} }

// link puts a record after another, or first if that is nil.
func (t *tracker) link(it, after *Item) {
	if it.older = after; after == nil {
		it.newer, t.oldest = t.oldest, it
	} else {
		it.newer, after.newer = after.newer, it
	}
	if it.newer == nil {
		t.newest = it
	} else {
		it.newer.older = it
	}
}

func (t *tracker) unlink(it *Item) {
	if it.older == nil {
		t.oldest = it.newer
	} else {
		it.older.newer = it.newer
	}
	if it.newer == nil {
		t.newest = it.older
	} else {
		it.newer.older = it.older
	}
}

// position is the offset below which every record is settled or parked.
func (t *tracker) position() int64 {
	if t.oldest != nil {
		return min(t.oldest.position, t.firstAbandoned)
	}
	return min(t.next, t.firstAbandoned)
}

func (t *tracker) abandonedAny() bool { return t.firstAbandoned != math.MaxInt64 }
