package parking

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// Checkpoint says how far a partition is settled: every record below High is, except those that an exception
// names. It names what is unsettled, so if two hashes are equal a record is repeated, and never skipped.
type Checkpoint struct {
	Origin
	Owner
	// Offset is the oldest record that may be unsettled.
	Offset, High int64
	// Unsettled estimates how many records below High are not settled.
	Unsettled int64
	// Exceptions are in the order of their offsets, once the checkpoint has been encoded or decoded.
	Exceptions []Exception
	// Unlisted estimates the settled records from High on, for which there was no room. It is not stored.
	Unlisted int64

	// keySum is the sum of the keys that a stored checkpoint names by an offset, if hasKeySum is set.
	keySum    uint32
	hasKeySum bool
}

// Exception says that the records of a key or of a destination are unsettled from an offset on.
type Exception struct {
	From int64
	// Key is 0 if IsDestination is set. A key's Destination is 0 if it is not known.
	Key         uint64
	Destination uint32
	// Output is the first that is unsettled of the record at From.
	Output        Output
	IsDestination bool
	// IsForTenant reports whether Destination stands for a tenant, all of whose entries want the records.
	IsForTenant bool
	// anchor is recordAtNext or recordBeforeNext if the key can be read from a record. isUnresolved is set until it has been.
	anchor       flags
	isUnresolved bool
}

// Origin says which records a checkpoint is about, and how they were hashed.
type Origin struct {
	// TopicID is zero if the broker has no topic ids.
	TopicID   [16]byte
	Partition int32
	// Fingerprint is a hash of the settings and the schema's fields that decide a record's key and destination.
	Fingerprint uint64
}

// Owner is what the worker that has stored a checkpoint tells the partition's next owner.
type Owner struct {
	// Subscription is zero until the group has had an offset for every partition that it reads.
	// From then on it is a hash of the pattern of topics.
	Subscription uint32
	// HasStopped reports whether the worker is known to send no more of the partition's records.
	HasStopped bool
}

// maxExceptions limits the work for one commit. More would fit its metadata only if their offsets were very regular.
const maxExceptions = 32_768

// Checkpoint describes the partition. inMemory has the unsettled records below high that are not parked, with each
// record's outputs in order. No record from settledEnd on has been settled. parked counts the parked records.
func (t *Table) Checkpoint(inMemory []Record, settledEnd, high, parked int64) Checkpoint {
	c := Checkpoint{Offset: min(high, t.Oldest()), High: high}
	for _, r := range inMemory {
		c.Offset = min(c.Offset, r.Offset)
	}
	for g := range t.groups.all {
		if g.next >= settledEnd {
			c.High = min(c.High, g.next) // from there on, no exceptions are needed
		}
	}
	c.Unsettled = min(int64(len(inMemory))+parked, c.High-c.Offset)

	// One exception for a destination stands for all its records after its last settled one.
	destinations := map[uint32]int64{}
	listDestination := func(destination uint32, from int64) {
		if earlier, isListed := destinations[destination]; !isListed || from < earlier {
			destinations[destination] = from
		}
	}
	isForDestination := func(destination uint32, from int64) bool {
		if t.settledEnds == nil || from < t.SettledEnd(destination) {
			return false
		}
		listDestination(destination, from)
		return true
	}
	// A key's first unsettled record can be anywhere. One that stops the worker stays in memory while earlier ones are parked.
	firsts := map[uint64]Exception{}
	isFirst := func(key uint64, offset int64) bool {
		first, isKnown := firsts[key]
		return offset < c.High && (!isKnown || offset < first.From)
	}
	for _, r := range inMemory {
		if r.Offset < c.High && !isForDestination(r.Destination, r.Offset) && isFirst(r.Key, r.Offset) {
			e := Exception{From: r.Offset, Key: r.Key, Destination: r.Destination, Output: r.Output}
			e.anchor.set(recordAtNext, r.HasOneKey)
			firsts[r.Key] = e
		}
	}
	for g := range t.groups.all {
		switch {
		case !isFirst(g.id, g.next) || g.flags.has(oneDestination) && isForDestination(g.destination, g.next):
		case g.isDestination():
			listDestination(g.destination, g.next)
		default:
			delete(firsts, g.id)
			c.add(Exception{From: g.next, Key: g.id, Destination: g.destination, Output: t.outputs[g.id], anchor: g.flags & (recordAtNext | recordBeforeNext)})
		}
	}
	for _, e := range firsts {
		c.add(e)
	}
	for destination, from := range destinations {
		c.add(Exception{From: from, Destination: destination, IsDestination: true})
	}
	if c.Offset >= t.inheritedEnd {
		maps.DeleteFunc(t.settledEnds, func(_ uint32, end int64) bool { return end < c.Offset })
	}
	return c
}

// add lists an exception. If there are far too many, it lowers High, so that their memory has a limit.
func (c *Checkpoint) add(e Exception) {
	if e.From >= c.High {
		return
	}
	c.Exceptions = append(c.Exceptions, e)
	if len(c.Exceptions) >= 2*maxExceptions {
		c.sort()
		c.lowerTo(c.Exceptions[maxExceptions].From)
	}
}

func (c *Checkpoint) sort() {
	slices.SortFunc(c.Exceptions, func(a, b Exception) int {
		if a.From != b.From {
			return cmp.Compare(a.From, b.From)
		}
		return cmp.Or(cmp.Compare(a.Destination, b.Destination), cmp.Compare(a.Key, b.Key))
	})
}

// lowerTo lowers High, and removes the exceptions from there on. They must be sorted.
// Its estimates assume that the unsettled records are spread evenly over the offsets.
func (c *Checkpoint) lowerTo(high int64) {
	unsettled := int64(float64(c.Unsettled) * float64(high-c.Offset) / float64(max(1, c.High-c.Offset)))
	c.Unlisted += max(1, c.High-high-(c.Unsettled-unsettled))
	count, _ := slices.BinarySearchFunc(c.Exceptions, high, func(e Exception, high int64) int { return cmp.Compare(e.From, high) })
	c.High, c.Unsettled, c.Exceptions = high, unsettled, c.Exceptions[:count]
}

func (e Exception) anchorOffset() int64 {
	if e.anchor == recordBeforeNext {
		return e.From - 1
	}
	return e.From
}

// Unresolved returns the offsets, in order, of the records from which Resolve needs the keys.
func (c *Checkpoint) Unresolved() (offsets []int64) {
	for _, e := range c.Exceptions {
		if e.isUnresolved {
			offsets = append(offsets, e.anchorOffset())
		}
	}
	slices.Sort(offsets)
	return slices.Compact(offsets)
}

// Lane is a key with its destination.
type Lane struct {
	Key         uint64
	Destination uint32
}

// Resolve gives their keys to the exceptions that were stored as offsets. lanes has those of each record's outputs. If a
// record is gone or has another key now, nothing is known of the records after it. Resolve then lowers High, and reports false.
func (c *Checkpoint) Resolve(lanes map[int64][]Lane) bool {
	var resolved []Exception
	var sum uint32
	first, isComplete := int64(math.MaxInt64), true
	for _, e := range c.Exceptions {
		if !e.isUnresolved {
			resolved = append(resolved, e)
			continue
		}
		found := lanes[e.anchorOffset()]
		first, isComplete = min(first, e.From), isComplete && len(found) > 0
		for _, lane := range found {
			known := Exception{From: e.From, Key: lane.Key, Destination: lane.Destination, IsForTenant: e.IsForTenant}
			known.anchor.set(e.anchor, len(found) == 1)
			resolved, sum = append(resolved, known), sum+uint32(lane.Key)
		}
	}
	c.Exceptions = resolved
	if !isComplete || c.hasKeySum && sum != c.keySum {
		c.lowerTo(first)
		return false
	}
	return true
}
