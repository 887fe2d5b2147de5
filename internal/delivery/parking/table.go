// Package parking knows which records of a partition are parked: unsettled, but not in memory. It plans how
// a second reader fetches them again, and describes them in a checkpoint. It does no I/O and reads no clock.
//
// Records are parked in groups, by their key or by their destination. A record is parked while either of its groups
// covers its offset. So a key's parked records are always its last ones, and taking them in the order of their
// offsets keeps the key's order. Groups are named by hashes. If two keys have the same one, they are parked together.
package parking

import (
	"math"
	"time"
)

// Record is what parking knows of a record, or of one of its outputs.
type Record struct {
	Offset int64
	// Key has 48 bits. It names the records that keep their order, so it may include the destination.
	Key         uint64
	Destination uint32
	Output      Output
	Time        time.Time
	// HasOneKey reports whether all of the record's outputs have this Key.
	HasOneKey, IsTombstone bool
}

// Output is a place among a record's outputs. The zero Output is the first.
type Output struct {
	// Before counts the earlier outputs. It means nothing for outputs with another Version.
	Before, Version uint32
}

// Retry is what is kept of a failure when its record is parked.
type Retry struct {
	Attempts                 int
	WasAnswered, HasEvidence bool
	Due                      time.Duration
}

// Table holds the groups of one partition.
type Table struct {
	groups groups
	// outputs has the keys whose first parked record has earlier outputs that are not parked.
	outputs map[uint64]Output
	// settledEnds has, for each destination that this owner has served, an offset from which none of its records is
	// settled. It is nil unless destinations can be parked. For the others, that offset is in inheritedEnds, or is inheritedEnd.
	// A destination may not have had all the records before an inherited end, because its tenant may have been waiting for them.
	settledEnds, inheritedEnds map[uint32]int64
	inheritedEnd               int64

	catchUp, retries Sweep
	// retriedLast makes the two sweeps take turns.
	retriedLast bool
}

// NewTable returns the table of a partition that is read from a checkpoint's High. The checkpoint must be resolved.
// byDestination says that a key keeps its order only within a destination, so that whole destinations can be parked.
func NewTable(c Checkpoint, byDestination bool) *Table {
	t := &Table{outputs: map[uint64]Output{}, inheritedEnd: c.High, retries: Sweep{isForRetries: true}}
	if byDestination {
		t.settledEnds, t.inheritedEnds = map[uint32]int64{}, map[uint32]int64{}
	}
	for _, e := range c.Exceptions {
		// A checkpoint does not say which records are tombstones.
		g := group{id: e.Key, destination: e.Destination, flags: tombstone | e.anchor}
		g.flags.set(oneDestination, e.Destination != 0)
		if e.IsDestination {
			g.id = destinationID(e.Destination)
		}
		if t.groups.find(g.id) != nil {
			continue // any tool can write a checkpoint, and the earlier exception covers this one
		}
		g.setRange(e.From, c.High-1)
		t.groups.add(g)
		t.setOutput(g.id, e.Output)
		if e.IsDestination && byDestination {
			t.inheritedEnds[g.destination] = e.From
		}
	}
	return t
}

// Len counts the groups. A nil table has none.
func (t *Table) Len() int {
	if t == nil {
		return 0
	}
	return t.groups.count
}

// HasKey reports whether a key has a group.
func (t *Table) HasKey(key uint64) bool { return t.groups.find(key) != nil }

// Oldest returns the lowest offset at which a record may be parked, or math.MaxInt64.
func (t *Table) Oldest() int64 {
	oldest := int64(math.MaxInt64)
	for i := range t.Len() {
		oldest = min(oldest, t.groups.at(i).next)
	}
	return oldest
}

// NoteSettled must be told of each record that is settled.
func (t *Table) NoteSettled(destination uint32, offset int64) {
	if t.settledEnds != nil {
		t.settledEnds[destination] = max(t.SettledEnd(destination), offset+1)
	}
}

// SettledEnd returns the lowest offset from which a destination may be parked. No later record of it is settled.
func (t *Table) SettledEnd(destination uint32) int64 {
	if end, isKnown := t.settledEnds[destination]; isKnown {
		return end
	}
	if end, isKnown := t.inheritedEnds[destination]; isKnown {
		return end
	}
	return t.inheritedEnd
}

// covering returns the groups that cover a record. Either may be nil.
func (t *Table) covering(r Record) (key, destination *group) {
	if g := t.groups.find(r.Key); g != nil && g.next <= r.Offset {
		key = g
	}
	if g := t.groups.find(destinationID(r.Destination)); g != nil && g.next <= r.Offset {
		destination = g
	}
	return key, destination
}

// PassOver reports whether a record that the main reader has just read is parked, and adds it to its groups if so.
func (t *Table) PassOver(r Record) bool {
	key, destination := t.covering(r)
	for _, g := range [...]*group{key, destination} {
		if g != nil {
			g.note(r)
			t.catchUp.extendFor(g)
		}
	}
	if destination != nil {
		destination.records++
	} else if key != nil {
		key.records++
	}
	return key != nil || destination != nil
}

// ParkKey parks a record with all the later ones of its key, which the caller must park too. retry is nil unless the record has failed.
func (t *Table) ParkKey(r Record, retry *Retry) {
	g := t.groups.find(r.Key)
	if g == nil {
		g = t.groups.add(group{id: r.Key, next: r.Offset, destination: r.Destination, flags: oneDestination})
	}
	t.leave(g)
	g.note(r)
	g.records++
	if r.Offset < g.next || r.Offset == g.next && (g.records == 1 || r.Output.Before < t.outputs[g.id].Before) {
		g.startAt(r)
		t.setOutput(g.id, r.Output)
	}
	if retry != nil {
		g.flags.set(failed, true)
		g.flags.set(evidence, retry.HasEvidence)
		g.flags.set(answered, retry.WasAnswered)
		g.due, g.attempts = ticksOf(retry.Due), uint16(min(retry.Attempts, math.MaxUint16))
	}
}

// ParkDestination parks all of a destination's records from r on. None of those may be settled or stay in memory.
// end is the offset that the main reader reads next. If r has that offset, only the records that are yet to be read are parked.
func (t *Table) ParkDestination(r Record, end int64) {
	id := destinationID(r.Destination)
	g := t.groups.find(id)
	if g == nil {
		g = t.groups.add(group{id: id, next: r.Offset})
	} else if r.Offset == end {
		return
	}
	t.leave(g)
	g.note(r)
	if r.Offset <= g.next {
		g.startAt(r)
	}
	if r.Offset < end {
		g.records++
	}
	// Its later records may be parked only by their keys so far, and the group covers those too.
	g.setRange(g.next, max(g.last(), end-1))
}

func (t *Table) setOutput(key uint64, output Output) {
	if output.Before > 0 {
		t.outputs[key] = output
	} else {
		delete(t.outputs, key)
	}
}

func (t *Table) remove(g *group) {
	delete(t.outputs, g.id)
	t.groups.remove(g.id)
}

// Group describes a group.
type Group struct {
	// Key is 0 if IsDestination is set. Destination is 0 if it is not known.
	Key         uint64
	Destination uint32
	// Next is the lowest offset that may be parked. Since is the timestamp of the first record, or zero.
	Next    int64
	Since   time.Time
	Records int64
	// Due is when the first record may be tried again if it has failed, and otherwise when the group was last served.
	Due time.Duration
	// HasFailed reports whether the first record has failed, and MayHaveTombstone whether any record may be one.
	IsDestination, HasFailed, MayHaveTombstone bool
	// IsOrphan reports whether the group waits for the settings to list its destination again. See Table.Doubt.
	IsOrphan bool
}

func (g *group) describe() Group {
	d := Group{
		Destination: g.destination, Next: g.next, Records: int64(g.records), Due: time.Duration(g.due) * tick,
		IsDestination: g.isDestination(), HasFailed: g.flags.has(failed), MayHaveTombstone: g.flags.has(tombstone), IsOrphan: g.flags.has(orphan),
	}
	if !d.IsDestination {
		d.Key = g.id
	}
	if g.since > 0 {
		d.Since = time.Unix(int64(g.since), 0)
	}
	return d
}

// Groups yields every group.
func (t *Table) Groups(yield func(Group) bool) {
	for i := 0; i < t.Len() && yield(t.groups.at(i).describe()); i++ {
	}
}

// Behind describes what is parked behind a record that is in memory: its key's group, and whether a tombstone may wait in any of its groups.
func (t *Table) Behind(r Record) (records int64, mayHaveTombstone bool) {
	r.Offset = math.MaxInt64
	key, destination := t.covering(r)
	if key != nil {
		records = int64(key.records)
	}
	return records, key != nil && key.flags.has(tombstone) || destination != nil && destination.flags.has(tombstone)
}

// Invite makes a group a member of its sweep's next pass. A key that begins inside its destination's group
// can give no record before that group has, so that group is invited in its place. The key then counts as served
// at the time now, so that it is not chosen again at once.
func (t *Table) Invite(described Group, now time.Duration) {
	g := t.groups.find(destinationID(described.Destination))
	if g == nil || g.next > described.Next {
		g = t.groups.find(described.Key)
	} else if !described.IsDestination && !described.HasFailed {
		t.groups.find(described.Key).due = ticksOf(now)
	}
	g.flags.set(invited, true)
}

// Hurry makes a failed record at an offset due, if there is one. It returns the number of that record's outputs before the failed one.
func (t *Table) Hurry(offset int64) (before uint32, isFound bool) {
	for g := range t.groups.all {
		if g.next == offset && g.flags.has(failed) {
			g.due = 0
			return t.outputs[g.id].Before, true
		}
	}
	return 0, false
}
