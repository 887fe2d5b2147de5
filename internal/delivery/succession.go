package delivery

import (
	"bytes"
	"slices"

	"github.com/firehose/firehose/internal/delivery/parking"
	"github.com/firehose/firehose/internal/delivery/policy"
)

// These functions follow a change of the directory, also one that has happened between two owners of a partition.
//
// The records of a tenant without an entry wait under the tenant's name. When entries are added, they take over
// whatever waits for a destination that is not listed. Records that no entry wants any longer count as filtered.
//
// A new owner cannot tell a removed entry from one that its own directory lacks so far. So the records that a
// checkpoint has for such an entry wait until it is listed again.

// inherit gives the records that a checkpoint has for a tenant to each of that tenant's entries.
func (d *Directory) inherit(exceptions []parking.Exception) (inherited []parking.Exception) {
	// A key without a destination was stored under a tenant's name. No record would be found for it if no entry has that name.
	if i := slices.IndexFunc(exceptions, func(e parking.Exception) bool { return !e.IsDestination && e.Destination == 0 }); i >= 0 {
		var unnamed []parking.Exception
		for _, e := range d.entries {
			if d.entryOf(e.Tenant, e.Tenant) == nil {
				unnamed = append(unnamed, parking.Exception{From: exceptions[i].From, Destination: e.id(), IsDestination: true})
			}
		}
		exceptions = slices.Concat(exceptions[:i], unnamed, exceptions[i:])
	}
	for _, e := range exceptions {
		var heirs []*Entry
		if e.IsForTenant {
			heirs = d.byWaitingID()[e.Destination]
		}
		if len(heirs) == 0 {
			inherited = append(inherited, e)
		}
		for _, heir := range heirs {
			if id := heir.id(); id == e.Destination {
				inherited = append(inherited, e)
			} else {
				inherited = append(inherited, parking.Exception{From: e.From, Destination: id, IsDestination: true})
			}
		}
	}
	return inherited
}

// mayWaitForTenant reports whether an id is neither that of an entry, nor that of a tenant with entries.
func (d *Directory) mayWaitForTenant(id uint32) bool {
	return !d.ids[id] && d.byWaitingID()[id] == nil
}

// letsEnd reports whether it is certain that a destination wants no more of the parked records, if none is found for it.
func (d *Directory) letsEnd(id uint32) bool { return d.ids[id] || d.skipsUnknown }

// SetDirectory replaces the directory that the engine was started with.
func (e *Engine) SetDirectory(d *Directory) { e.update(func(s *scheduler) { s.setDirectory(d) }) }

func (s *scheduler) setDirectory(next *Directory) {
	last := s.directory
	gone := slices.DeleteFunc(slices.Clone(last.entries), func(e *Entry) bool { return next.entryOf(e.Tenant, e.Name) != nil })
	heirs, ended := s.succession(next, gone)
	s.directory = next
	s.removed = NewDirectory(slices.DeleteFunc(slices.Concat(s.removed.entries, gone), func(e *Entry) bool {
		return !next.letsWait(e.Tenant, e.Name) || bytes.Equal(e.Name, e.Tenant) || s.sharing.byName[string(e.Name)] == nil
	}), false)
	for _, d := range s.sharing.byName {
		entry := next.entry([]byte(d.name))
		if entry == last.entry([]byte(d.name)) {
			continue
		}
		s.refreshLimits(d)
		if entry != nil {
			d.tenant = entry.Tenant
			s.sharing.setID(d, entry.id())
			s.reconsider(d)
		}
	}
	for st := range s.streams {
		s.handOver(st, heirs)
		if st.isResumable() {
			st.directory = next
			for _, e := range gone {
				st.parking.NoteRemoved(e.id())
			}
			st.parking.Forget(ended)
			st.parking.Doubt(next.letsEnd, st.next)
			s.writeOffIfNoneIsParked(st)
		}
	}
	s.mayHaveUnwanted = true
	s.filterUnwanted()
	s.upkeepWithin(0)
}

// succession says what a new directory does with the records that wait for destinations which it, or the last one, does
// not list. heirs has the new entries that get them, and ended the destinations that no longer keep them.
func (s *scheduler) succession(next *Directory, gone []*Entry) (heirs map[uint32][]*Entry, ended map[uint32]bool) {
	type place struct{ tenant, name []byte }
	last, unlisted := s.directory, map[uint32]place{}
	for _, e := range gone {
		unlisted[e.id()] = place{e.Tenant, e.Name}
	}
	for _, d := range s.sharing.byName {
		if !last.ids[d.id] && !next.ids[d.id] {
			unlisted[d.id] = place{d.tenant, []byte(d.name)}
		}
	}
	for _, e := range next.entries {
		if last.waitsFor(e.Tenant) {
			waiting := last.waitingEntry(e.Tenant)
			unlisted[waiting.id()] = place{e.Tenant, waiting.Name}
		}
	}
	heirs, ended = map[uint32][]*Entry{}, map[uint32]bool{}
	for id, p := range unlisted {
		for _, e := range next.entriesOf(p.tenant) {
			if !last.ids[e.id()] && e.id() != id {
				heirs[id] = append(heirs[id], e)
			}
		}
		ended[id] = !next.ids[id] && !next.letsWait(p.tenant, p.name)
		if ended[id] && next.waitsFor(p.tenant) {
			heirs[id] = []*Entry{next.waitingEntry(p.tenant)} // the name has gone to another tenant
		}
	}
	return heirs, ended
}

// reconsider ends the waits of a destination whose entry has changed, because the change may have repaired or disabled it.
func (s *scheduler) reconsider(d *destination) {
	d.ProbeNow(s.now)
	waiting := slices.Concat(d.backingOff, d.failedBatches)
	if d.IsDisabled() {
		waiting = slices.Concat(waiting, d.ready, d.filling)
	}
	for _, j := range waiting {
		s.dequeue(j.value)
		s.enqueue(j.value, backingOff, s.now)
	}
	s.sharing.review(d, s.now)
}

// handOver gives each destination's waiting records to its heirs, which are the new entries of its tenant.
func (s *scheduler) handOver(st *Stream, heirs map[uint32][]*Entry) {
	if len(heirs) == 0 {
		return
	}
	// firsts has each destination's first waiting record, and ends the position after its last one in memory.
	firsts, ends := map[uint32]int64{}, map[uint32]int64{}
	var copies []*Item
	for it := st.oldest; it != nil; it = it.newer {
		id := uint32(it.destinationHash)
		ends[id] = max(ends[id], it.position+1)
		if first, isKnown := firsts[id]; !isKnown || it.position < first {
			firsts[id] = it.position
		}
		for _, heir := range heirs[id] {
			if !st.isResumable() && !st.draining && !it.stops() && heir.wants(&it.rendered) {
				copies = append(copies, it.shareBytes())
				copies[len(copies)-1].addressTo(heir)
			}
		}
	}
	if !st.isResumable() {
		s.insertCopies(st, copies)
		return
	}
	for g := range st.parking.Groups {
		if first, isKnown := firsts[g.Destination]; heirs[g.Destination] != nil && (!isKnown || g.Next < first) {
			firsts[g.Destination] = g.Next
		}
	}
	for id, first := range firsts {
		for _, heir := range heirs[id] {
			st.parking.Adopt(heir.id(), max(first, ends[heir.id()]), st.next)
		}
	}
}

// insertCopies adds records to a stream that cannot read them again.
func (s *scheduler) insertCopies(st *Stream, copies []*Item) {
	for st.canRelease() && len(copies) > 0 {
		s.releaseFrom(st)
	}
	for _, it := range copies {
		st.hasCopies = true
		s.counts.Consumed++
		s.counts.InFlight++
		s.identify(st, it)
		it.rendered.WasParked = true // it is released at once, like a record that is fetched again
		s.keep(it)
		s.release(it, nil)
	}
}

// filterUnwanted takes out the records in memory that their entries no longer want. For one in flight, it looks again later.
func (s *scheduler) filterUnwanted() {
	if !s.mayHaveUnwanted {
		return
	}
	s.mayHaveUnwanted = false
	for st := range s.streams {
		var older *Item
		for it := st.newest; it != nil; it = older {
			older = it.older
			switch {
			case it.rendered.Tenant == nil || it.verdict != policy.Send || s.directory.keeps(&it.rendered):
			case it.job != nil && it.job.isInFlight():
				s.mayHaveUnwanted = true
				s.upkeepWithin(busyUpkeep)
			default:
				s.counts.Filtered++
				s.counts.InFlight--
				st.endSkip(it)
				s.withdraw(it)
			}
		}
	}
}
