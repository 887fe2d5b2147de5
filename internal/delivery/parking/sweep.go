package parking

import (
	"math"
	"slices"
	"time"
)

// Sweep is the second reader's way through the parked range. In each pass it moves forward, serves every group
// that has room as it comes by, and jumps over the offsets that no group needs.
//
// A table has two. One fetches only the first records of the keys that have failed, so that a long wait for
// those retries never delays the other groups.
type Sweep struct {
	isForRetries bool
	// The pass has read every record from offset from to before cursor, and ends at to.
	from, cursor, to int64
	// starts has the offsets, in order, of the members that the cursor has not reached. following counts the others.
	starts    []int64
	following int

	// lookedAt is when the groups were last looked at, and plannedAt when that last started a pass.
	lookedAt, plannedAt time.Duration
	// first is where the pass began. fetched counts its bytes, and lastFetch those of its last fetch.
	first              int64
	fetched, lastFetch int
}

const (
	// These are the bytes a second that the worker's sweeps fetch again after going back: their share of the bandwidth.
	// A sweep that must rest for that then serves all the groups that have become due meanwhile.
	catchUpRate, retryRate = 6 << 20, 2 << 20
	maxRest                = 30 * time.Second
	// planTime is the rest for each group between two plans. A plan looks at them all, in a small part of this time.
	planTime = time.Microsecond
)

// Demand is what a table needs to know to plan a pass.
type Demand struct {
	Now time.Duration
	// Partitions counts those that share the bandwidth.
	Partitions int
	// CatchUp and Retries report whether there is memory for the records of each sweep.
	CatchUp, Retries bool
	// IsDue reports whether a group wants records now.
	IsDue func(Group) bool
}

// Next returns the sweep that should go on now, or nil.
func (t *Table) Next(d Demand) *Sweep {
	sweeps := [...]*Sweep{&t.retries, &t.catchUp}
	if t.retriedLast {
		slices.Reverse(sweeps[:])
	}
	for _, s := range sweeps {
		hasRoom := s.isForRetries && d.Retries || !s.isForRetries && d.CatchUp
		if hasRoom && (s.cursor < s.to || t.plan(s, d)) {
			t.retriedLast = s.isForRetries
			return s
		}
	}
	return nil
}

// Range returns the offset to read from, and one from which no record is wanted.
func (s *Sweep) Range() (from, to int64) { return s.cursor, s.to }

// IsForRetries reports whether the sweep fetches only records that have failed.
func (s *Sweep) IsForRetries() bool { return s.isForRetries }

// IsFollowed reports whether any group may have a record at the cursor.
func (s *Sweep) IsFollowed() bool { return s.following > 0 }

func (t *Table) sweepOf(g *group) *Sweep {
	if g.flags.has(failed) {
		return &t.retries
	}
	return &t.catchUp
}

// plan starts a pass, if a group is due and the sweep has rested.
func (t *Table) plan(s *Sweep, d Demand) bool {
	if d.Now < s.lookedAt+time.Duration(t.Len())*planTime {
		return false
	}
	s.lookedAt = d.Now
	var members []*group
	first := int64(math.MaxInt64)
	for g := range t.groups.all {
		if t.sweepOf(g) == s && (g.flags.has(invited) || d.IsDue(g.describe())) {
			members, first = append(members, g), min(first, g.next)
		}
	}
	if len(members) == 0 || d.Now < s.plannedAt+s.rest(first, d.Partitions) {
		return false
	}

	for g := range t.groups.all {
		if t.sweepOf(g) == s {
			g.flags.set(passed, false)
		}
	}
	*s = Sweep{isForRetries: s.isForRetries, first: first, from: first, cursor: first, starts: make([]int64, 0, len(members)), lookedAt: d.Now, plannedAt: d.Now}
	for _, g := range members {
		g.flags.set(invited, false)
		g.flags.set(member, true)
		s.starts, s.to = append(s.starts, g.next), max(s.to, g.next+1)
		s.extendFor(g)
	}
	slices.Sort(s.starts)
	s.moveTo(first)
	return true
}

// NoteFetch counts the bytes that the source has fetched for the sweep.
func (s *Sweep) NoteFetch(bytes int) { s.fetched, s.lastFetch = s.fetched+bytes, bytes }

// rest returns how long after the start of the last pass the next one may start at an offset. It pays for the part that is fetched again.
func (s *Sweep) rest(first int64, partitions int) time.Duration {
	rate := catchUpRate
	if s.isForRetries {
		rate = retryRate
	}
	part := min(max(0, float64(s.cursor-first))/float64(max(1, s.cursor-s.first)), 1)
	bytes := max(part*float64(s.fetched), float64(s.lastFetch))
	return min(time.Duration(bytes*float64(partitions)/float64(rate)*float64(time.Second)), maxRest)
}

// extendFor makes the pass go on to a member's last record.
func (s *Sweep) extendFor(g *group) {
	if !s.isForRetries && g.flags&(member|failed) == member {
		s.to = max(s.to, g.last()+1)
	}
}

func (s *Sweep) moveTo(offset int64) {
	s.cursor = offset
	for len(s.starts) > 0 && s.starts[0] <= offset {
		s.starts = s.starts[1:]
		s.following++
	}
}

// follows reports whether the pass has given a group all its records before the cursor.
func (t *Table) follows(s *Sweep, g *group) bool {
	if t.sweepOf(g) != s {
		// The catch-up takes a failed record too, if it is due as the pass comes by.
		return !s.isForRetries && g.next == s.cursor && g.due <= ticksOf(s.plannedAt)
	}
	return g.next >= s.from && !g.flags.has(passed)
}

// leave ends a group's part in the present pass.
func (t *Table) leave(g *group) {
	if s := t.sweepOf(g); g.flags.has(member) {
		if i, isAhead := slices.BinarySearch(s.starts, g.next); isAhead {
			s.starts = slices.Delete(s.starts, i, i+1)
		} else {
			s.following--
		}
	}
	g.flags.set(member, false)
	g.flags.set(passed, true)
}

// Room says what can take more records. With OnlyMembers, a group that was not due at the start of the pass takes none.
type Room struct{ Key, Destination, OnlyMembers bool }

// Meet must be told of each record that a sweep reads, in order, and of each key among its outputs. It reports whether
// the record is parked and should be taken. If so, the caller calls Take, or meets the record again later.
// room is called only for a parked record.
func (t *Table) Meet(s *Sweep, r Record, room func(mayHaveTombstone bool) Room) bool {
	s.moveTo(r.Offset)
	key, destination := t.covering(r)
	if key == nil && destination == nil || s.isForRetries && (key == nil || !key.flags.has(member) || !t.follows(s, key)) {
		return false
	}
	_, mayHaveTombstone := t.Behind(r)
	has := room(mayHaveTombstone)
	if s.isForRetries && destination == nil && has.Destination && r.Offset == key.next {
		return true
	}
	if has.Destination && key != nil && key.flags.has(member) && t.sweepOf(key) == s {
		key.due = max(key.due, ticksOf(s.plannedAt)) // it has had its turn, even if the record cannot be taken
	}
	if s.isForRetries {
		t.leave(key)
		key.flags.set(failed, r.Offset == key.next) // otherwise the broker has deleted the failed record
		return false
	}

	isMember := key != nil && key.flags.has(member) || destination != nil && destination.flags.has(member)
	destinationGoesOn := has.Destination && (isMember || !has.OnlyMembers) && (destination == nil || t.follows(s, destination))
	if destinationGoesOn && has.Key && (key == nil || t.follows(s, key)) {
		return true
	}
	if key != nil {
		key.note(r)
		t.passBy(s, key, r)
	}
	if destination != nil && !destinationGoesOn {
		t.passBy(s, destination, r)
	} else if destination != nil {
		// Only this key has to wait, so it keeps the record and the destination's other keys go on.
		t.join(s, destination)
		destination.records -= min(1, destination.records)
		t.ParkKey(r, nil)
	}
	return false
}

// passBy leaves a record parked. If that is the first one that its group misses, the group now begins there.
func (t *Table) passBy(s *Sweep, g *group, r Record) {
	if t.follows(s, g) {
		t.leave(g)
		if r.Offset > g.next {
			delete(t.outputs, g.id)
		}
		g.startAt(r)
	}
}

// join makes a member of a group that has become due during the pass.
func (t *Table) join(s *Sweep, g *group) {
	if !g.flags.has(member) {
		g.flags.set(member, true)
		s.following++
		s.extendFor(g)
	}
}

// FirstOutput returns the first of a record's outputs with its key that can be parked.
func (t *Table) FirstOutput(r Record) (first Output) {
	if key := t.groups.find(r.Key); key != nil && key.next == r.Offset {
		first = t.outputs[key.id]
	}
	return first
}

// Take removes a record from its groups after Meet has asked for it, for the count of its outputs that have its key.
// With isProbe, the groups take no more in this pass. Take returns the record's failure, if it had one.
func (t *Table) Take(s *Sweep, r Record, outputs int, isProbe bool, now time.Duration) (retry *Retry) {
	key, destination := t.covering(r)
	if key != nil && key.next == r.Offset && key.flags.has(failed) {
		retry = &Retry{Attempts: int(key.attempts), WasAnswered: key.flags.has(answered), HasEvidence: key.flags.has(evidence), Due: time.Duration(key.due) * tick}
	}
	for _, id := range [...]uint64{r.Key, destinationID(r.Destination)} {
		if id == r.Key && key == nil || id != r.Key && destination == nil {
			continue
		}
		g := t.groups.find(id) // removing the key's group may have moved the destination's
		if !t.follows(s, g) {
			continue // another output has the same hash of its destination, and stays parked
		}
		if t.sweepOf(g) != s {
			t.leave(g)
			g.flags.set(failed|passed, false)
		}
		t.join(s, g)
		isDone := g.last() <= r.Offset
		if isDone || isProbe || s.isForRetries {
			t.leave(g)
		}
		if isDone {
			t.remove(g)
			continue
		}
		delete(t.outputs, id)
		g.note(r)
		g.setRange(r.Offset+1, g.last())
		g.records -= min(uint32(outputs), g.records)
		g.due, g.since = ticksOf(now), uint32(max(0, r.Time.Unix()))
		g.flags.set(failed|recordAtNext, false)
		g.flags.set(recordBeforeNext, r.HasOneKey)
	}
	return retry
}

// Reach tells a sweep that it has met every record before an offset, and reports whether the pass goes on from there.
// The pass ends at limit. end is the offset that the main reader reads next.
func (t *Table) Reach(s *Sweep, offset, limit, end int64) (goesOn bool) {
	s.moveTo(max(s.cursor, min(offset, limit)))
	switch {
	case s.cursor >= min(s.to, limit) || s.following <= 0 && len(s.starts) == 0:
		t.endPass(s, end)
	case s.following <= 0:
		s.from, s.cursor, s.following = s.starts[0], s.starts[0], 0
		s.moveTo(s.cursor)
	default:
		return true
	}
	return false
}

// endPass removes the members that have no more records, although they did not know which would be their last.
func (t *Table) endPass(s *Sweep, end int64) {
	for g := range t.groups.all {
		if t.sweepOf(g) != s || !g.flags.has(member) {
			continue
		}
		g.flags.set(member, false)
		switch {
		case !t.follows(s, g):
		case g.flags.has(doubtful) && g.next < s.cursor:
			g.flags = g.flags&^doubtful | orphan
		case g.last() < s.cursor || s.cursor >= end:
			t.remove(g)
		case g.next < s.cursor:
			// If its first record had failed, the broker has deleted that one, or a filter now rejects it.
			delete(t.outputs, g.id)
			g.setRange(s.cursor, g.last())
			g.flags.set(failed|recordAtNext|recordBeforeNext, false)
			g.flags.set(passed, s.isForRetries)
		}
	}
	s.starts, s.following, s.to = nil, 0, s.cursor
}
