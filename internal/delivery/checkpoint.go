package delivery

import (
	"context"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/firehose/firehose/internal/delivery/parking"
	"github.com/firehose/firehose/record"
)

// The hashes of keys and destinations are part of the stored format. A worker meets far more keys than
// destinations, and a key that has the hash of a stuck one waits with it, so a key's hash is longer.

func hashOf(text []byte) uint64 {
	if len(text) == 0 {
		return 0
	}
	return xxhash.Sum64(text)
}

// laneIDOf names the records that keep their order. Two keys with the same id share a lane, which costs speed but never order.
func (o *Options) laneIDOf(ordering Ordering, keyHash, destinationHash uint64, position int64) uint64 {
	switch ordering {
	case ByKey:
	case Unordered:
		keyHash = uint64(position) // the outputs of one record still keep their order
	case ByPartition:
		keyHash = 0
	}
	if !o.ParksDestinations() {
		destinationHash = 0
	}
	// One hash is multiplied, so that swapping a key and a destination gives another lane.
	return (keyHash + 3*destinationHash) & (1<<48 - 1)
}

// parked returns what parking needs to know of an item.
func (it *Item) parked() parking.Record {
	r := parking.Record{
		Offset: it.position, Key: it.laneID, Destination: uint32(it.destinationHash), Time: it.producedAt(),
		HasOneKey: !it.hasOtherLanes, IsTombstone: it.rendered.Value == nil,
	}
	if output := it.rendered.Output; output.Number > 1 {
		r.Output = parking.Output{Before: uint32(output.Number - 1), Version: it.outputsVersion()}
	}
	return r
}

// outputsVersion changes if the numbers of a record's outputs may have come to mean other outputs.
func (it *Item) outputsVersion() uint32 {
	return it.rendered.Program + uint32(it.rendered.Output.Count)
}

// LanesOf returns the keys that parking.Checkpoint.Resolve needs for a record. Its errors are those of Prepare.
// It ignores the directory, which may have changed. So only a lane of the tenant's own name can be found by its record.
func (e *Engine) LanesOf(ctx context.Context, r *record.Record) ([]parking.Lane, error) {
	o, lanes := &e.scheduler.options, map[parking.Lane]struct{}{}
	add := func(found route) {
		parked := found.parkedFor(o, found.destinationHash)
		if !o.ParksDestinations() {
			parked.Destination = 0 // or one key could be listed with several
		}
		lanes[parking.Lane{Key: parked.Key, Destination: parked.Destination}] = struct{}{}
	}
	var err error
	if found, isKnown := e.route(ctx, r); isKnown {
		add(found)
	} else {
		var first *Item
		first, err = e.prepare(ctx, r, true)
		for it := first; it != nil && it.isPending() && !it.isUnrouted(); it = it.sibling {
			add(route{record: r, keyHash: it.keyHash, destinationHash: it.destinationHash})
		}
	}
	return slices.Collect(maps.Keys(lanes)), err
}

// Checkpoint returns how far a resumable stream is settled.
func (st *Stream) Checkpoint() (c parking.Checkpoint) {
	st.engine.withLock(func(s *scheduler) { c = s.checkpoint(st) })
	return c
}

func (s *scheduler) checkpoint(st *Stream) parking.Checkpoint {
	high := min(st.next, st.firstAbandoned)
	var inMemory []parking.Record
	for it := st.oldest; it != nil; it = it.newer {
		// Records after the highest settled one need no exception, so High stops there. High also stops at a
		// record without a destination: the next owner might render its destination, and so compute another hash.
		if it.position >= st.settledEnd || s.lacksDestination(it) {
			high = min(high, it.position)
		} else {
			inMemory = append(inMemory, it.parked())
		}
	}
	c := st.parking.Checkpoint(inMemory, st.settledEnd, high, st.parkedRecords+st.inheritedRecords)
	for i := range c.Exceptions {
		switch e := &c.Exceptions[i]; {
		case st.directory != nil:
			e.IsForTenant = st.directory.mayWaitForTenant(e.Destination)
		case e.IsDestination:
			e.IsForTenant = true // to a later worker that has a directory
		default:
			e.Destination = 0 // only a directory can lack a key's destination, so the bytes are saved
		}
	}
	maps.DeleteFunc(st.unrouted, func(position int64, _ struct{}) bool { return position < c.Offset })
	return c
}

// lacksDestination reports whether a record's lane depends on a destination that could not be rendered. Such a record is never parked.
func (s *scheduler) lacksDestination(it *Item) bool {
	return it.isUnrouted() && s.options.ParksDestinations()
}
