package parking

// These methods follow the changes of a list of destinations.

// Adopt parks the records of a new destination from an offset on, leaving out any that it has had already.
// end is the offset that the main reader reads next.
func (t *Table) Adopt(destination uint32, from, end int64) {
	from = max(from, t.settledEnds[destination])
	if from < end {
		t.settledEnds[destination] = min(from, t.SettledEnd(destination))
		t.ParkDestination(Record{Destination: destination, Offset: from}, end)
	}
}

// NoteRemoved must be told of a destination that leaves the list. If it comes back, it must not adopt the records that earlier owners have settled.
func (t *Table) NoteRemoved(destination uint32) {
	t.settledEnds[destination] = t.SettledEnd(destination)
}

// Forget removes the groups that are known to have records only for these destinations.
func (t *Table) Forget(destinations map[uint32]bool) {
	for g := range t.groups.all {
		switch {
		case !destinations[g.destination]:
		case g.isDestination() || g.flags.has(oneDestination):
			t.leave(g)
			t.remove(g)
		default:
			g.destination = 0 // so it does not wait for that one, and the next pass finds what else it has
		}
	}
}

// Doubt must follow each change of the list. A group names its destination only by a hash, so no record can be found for it
// while that is missing, as when another worker has a newer list. mayEnd reports whether a destination's groups may end
// without a record. end is the offset that the main reader reads next.
func (t *Table) Doubt(mayEnd func(destination uint32) bool, end int64) {
	for g := range t.groups.all {
		if g.flags.has(doubtful | orphan) {
			// Either reader may have gone by its records without knowing them.
			t.leave(g)
			g.setRange(g.next, max(g.last(), end-1))
		}
		if g.destination == 0 || mayEnd(g.destination) {
			g.flags.set(doubtful|orphan, false)
		} else {
			g.flags.set(doubtful, true)
		}
	}
}
