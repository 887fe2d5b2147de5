package parking

import (
	"cmp"
	"math"
	"time"
)

// group is the parked records of one key or one destination. A million keys can be stuck, so it takes only 40 bytes.
type group struct {
	id uint64
	// The group's records from offset next on are parked. None of them is more than span after that offset.
	next int64
	span uint32
	// destination is that of the first parked record, or 0 if that is not known.
	destination uint32
	// records estimates their number. since is the timestamp of the first in seconds, or 0.
	records, since uint32
	// due is when the first record may be tried again if it has failed, and otherwise when the group was last served.
	due      ticks
	attempts uint16
	flags    flags
}

type flags uint16

const (
	// failed means that the first record has failed, answered that it got a status, and evidence that this was its own fault.
	failed flags = 1 << iota
	answered
	evidence
	// A member is due in the present pass of its sweep. A group that was passed has missed a record in that pass.
	member
	passed
	// invited means that the group is due in the next pass, to give its destination a probe.
	invited
	// recordAtNext and recordBeforeNext say where a record is that has the group's key and no other. A checkpoint can name the key by it.
	recordAtNext
	recordBeforeNext
	// oneDestination means that all the records have the group's destination.
	oneDestination
	// tombstone means that a record may be a tombstone.
	tombstone
	// A doubtful group is for a destination that the settings do not list. It becomes an orphan if a pass finds none of its records.
	doubtful
	orphan
)

func (f flags) has(some flags) bool { return f&some != 0 }

func (f *flags) set(some flags, isOn bool) {
	*f &^= some
	if isOn {
		*f |= some
	}
}

// ticks is a time in tenths of a second, which 32 bits can count for 13 years.
type ticks uint32

const tick = 100 * time.Millisecond

func ticksOf(t time.Duration) ticks { return ticks((t + tick - 1) / tick) }

// A key's id has keyBits. A destination's has the bit above them.
const (
	keyBits        = 48
	destinationBit = 1 << keyBits
)

func destinationID(destination uint32) uint64 { return destinationBit | uint64(destination) }

func (g *group) isDestination() bool { return g.id&destinationBit != 0 }

// last returns an offset after which the group has no record.
func (g *group) last() int64 {
	if g.span == math.MaxUint32 {
		return math.MaxInt64 - 1
	}
	return g.next + int64(g.span)
}

func (g *group) setRange(next, last int64) {
	g.next, g.span = next, uint32(min(max(0, last-next), math.MaxUint32))
}

// startAt makes a record the group's first.
func (g *group) startAt(r Record) {
	g.setRange(r.Offset, g.last())
	g.note(r)
	g.destination, g.since = r.Destination, uint32(max(0, r.Time.Unix()))
	g.flags.set(recordBeforeNext, false)
	g.flags.set(recordAtNext, r.HasOneKey)
}

// note must be told of each record that the group covers. Keys of two destinations can have the same hash.
func (g *group) note(r Record) {
	g.setRange(g.next, max(g.last(), r.Offset))
	g.flags.set(doubtful|orphan, false)
	if r.Destination != g.destination {
		g.destination = cmp.Or(g.destination, r.Destination)
		g.flags.set(oneDestination, false)
	}
	if r.IsTombstone {
		g.flags.set(tombstone, true)
	}
}

// groups is a hash table of groups. Go's map would take about twice the memory, and would be walked in a random order.
// A pointer to a group is valid until a group is removed.
type groups struct {
	// pages hold the groups without gaps. They are never copied, so growth needs no second copy of them all.
	pages []*[pageSize]group
	count int
	// slots has one more than the index of a group, or 0. It uses linear probing, and is at most three quarters full.
	slots []uint32
}

const pageSize = 128

func (t *groups) at(i int) *group { return &t.pages[i/pageSize][i%pageSize] }

func (t *groups) home(id uint64) int {
	const fibonacci = 0x9e3779b97f4a7c15 // spreads the ids of an unordered stream, which are offsets
	return int(id * fibonacci >> 32 & uint64(len(t.slots)-1))
}

// slotOf returns the slot that has the id, or else the empty one where it belongs.
func (t *groups) slotOf(id uint64) int {
	slot := t.home(id)
	for t.slots[slot] != 0 && t.at(int(t.slots[slot]-1)).id != id {
		slot = (slot + 1) & (len(t.slots) - 1)
	}
	return slot
}

func (t *groups) find(id uint64) *group {
	if t.count == 0 {
		return nil
	}
	if index := t.slots[t.slotOf(id)]; index != 0 {
		return t.at(int(index - 1))
	}
	return nil
}

// add stores a group whose id is new.
func (t *groups) add(g group) *group {
	if 4*t.count >= 3*len(t.slots) {
		t.slots = make([]uint32, max(8, 2*len(t.slots)))
		for i := range t.count {
			t.slots[t.slotOf(t.at(i).id)] = uint32(i + 1)
		}
	}
	if t.count == len(t.pages)*pageSize {
		t.pages = append(t.pages, new([pageSize]group))
	}
	added := t.at(t.count)
	t.count++
	*added, t.slots[t.slotOf(g.id)] = g, uint32(t.count)
	return added
}

// remove puts the last group in the place of the one with that id.
func (t *groups) remove(id uint64) {
	mask, empty := len(t.slots)-1, t.slotOf(id)
	index, last := t.slots[empty], t.at(t.count-1)
	t.slots[t.slotOf(last.id)] = index
	*t.at(int(index - 1)) = *last
	// Later groups move back, or a search for them would stop at the empty slot.
	for slot := (empty + 1) & mask; t.slots[slot] != 0; slot = (slot + 1) & mask {
		if home := t.home(t.at(int(t.slots[slot] - 1)).id); (slot-home)&mask >= (slot-empty)&mask {
			t.slots[empty], empty = t.slots[slot], slot
		}
	}
	t.slots[empty] = 0
	t.count--
	if t.count == 0 {
		*t = groups{}
	} else if spare := len(t.pages) - 1; t.count < (spare-1)*pageSize {
		t.pages[spare], t.pages = nil, t.pages[:spare]
	}
}

// all yields the groups from the last to the first, so the caller may remove the one that it has been given.
func (t *groups) all(yield func(*group) bool) {
	for i := t.count - 1; i >= 0 && yield(t.at(i)); i-- {
	}
}
