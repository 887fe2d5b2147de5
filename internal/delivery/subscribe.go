package delivery

import (
	"slices"

	"github.com/firehose/firehose/internal/delivery/policy"
	"github.com/firehose/firehose/record"
)

// With a directory, a record is rendered once, for its tenant. The engine then gives it an output for each entry that
// wants it, under its lock, so that every record meets exactly one version of the directory. From there on an entry
// is a destination like any other. Checkpoints name only the destinations that still need records, so they outlast any change.

// Subscribe returns the item with an output for each entry that wants it. The engine does that itself
// when it takes an item, so this is only for a caller that looks at the outputs first.
func (e *Engine) Subscribe(first *Item) *Item {
	e.withLock(func(s *scheduler) { first = s.subscribe(first, nil) })
	return first
}

// Receivers returns the names of the entries that want one output of a record. isWaiting reports whether its tenant is unknown, and it waits.
func (d *Directory) Receivers(r *record.Rendered) (names [][]byte, isWaiting bool) {
	for _, entry := range d.entriesOf(r.Destination) {
		if entry.wants(r) {
			names = append(names, entry.Name)
		}
	}
	return names, d.waitsFor(r.Destination)
}

// subscribe replaces each output of a record with one for each entry that wants it. The second reader also passes
// the removed entries, which may still have parked records. Other callers pass nil.
func (s *scheduler) subscribe(first *Item, removed *Directory) (head *Item) {
	if s.directory == nil || !first.isPending() || first.isUnrouted() || first.rendered.Tenant != nil {
		return first
	}
	link, tenant, hasOtherTenants := &head, first.destinationHash, false
	var next *Item
	for it := first; it != nil; it = next {
		next, it.sibling = it.sibling, nil
		r := &it.rendered
		r.Tenant = r.Destination
		hasOtherTenants = hasOtherTenants || it.destinationHash != tenant
		output, entries := it, s.directory.entriesOf(r.Tenant)
		if s.directory.waitsFor(r.Tenant) {
			entries = append([]*Entry{s.directory.waitingEntry(r.Tenant)}, removed.entriesOf(r.Tenant)...)
		}
		for _, entry := range entries {
			if entry.wants(r) {
				if output == nil {
					output = it.shareBytes()
				}
				output.addressTo(entry)
				*link, link, output = output, &output.sibling, nil
			}
		}
	}
	if head == nil {
		head = settledItem(&first.rendered.Record, policy.Filter)
		head.Place(first.position)
	}
	head.hasOtherLanes = hasOtherTenants // LanesOf also finds the outputs that no entry wants
	return head
}

// shareBytes returns a new item with the same bytes. Neither can give its storage back for reuse after that.
// Each has the whole size, because either may be the last to stay in memory.
func (it *Item) shareBytes() *Item {
	it.storage, it.hasSiblings = nil, true
	other := items.Get().(*Item)
	*other = Item{
		rendered: it.rendered, size: it.size, position: it.position, failure: it.failure, keyHash: it.keyHash,
		verdict: it.verdict, hasSiblings: true,
	}
	return other
}

func (it *Item) addressTo(e *Entry) {
	it.rendered.Destination, it.destinationHash = e.Name, e.hash
}

// meetTenant reports whether the second reader should render a record. Its event type is not known yet, so it may be parked for any of its tenant's entries.
func (s *scheduler) meetTenant(st *Stream, r *Refetch, found route) bool {
	if s.directory == nil {
		return s.meet(st, r, found.parkedFor(&s.options, found.destinationHash))
	}
	entries := s.directory.byTenant[found.destinationHash]
	if len(entries) == 0 && !s.directory.skipsUnknown {
		// If another tenant's entry has this name, rendering finds the one that is used instead.
		if s.directory.byName[uint32(found.destinationHash)] != nil || s.meet(st, r, found.parkedFor(&s.options, found.destinationHash)) {
			return true
		}
		entries = s.removed.byTenant[found.destinationHash]
	}
	return slices.ContainsFunc(entries, func(e *Entry) bool { return s.meet(st, r, found.parkedFor(&s.options, e.hash)) })
}
