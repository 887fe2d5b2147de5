package delivery

import (
	"bytes"
	"slices"
	"sync"

	"github.com/firehose/firehose/internal/delivery/gate"
	"github.com/firehose/firehose/record"
)

// Entry is a destination that the settings list. It must not be changed once it is in a Directory.
type Entry struct {
	// Name and Tenant are not empty. The entry gets the records that are rendered with Tenant as their Destination.
	Name, Tenant []byte
	// Events are patterns for a record's event type, in which * stands for any text. Nil stands for all.
	Events []string
	Limits gate.Limits
	// hash is of the name and the tenant, so that an entry which moves to another tenant is another destination to parking.
	hash uint64
}

// waitingEntry stands for a tenant that has no entry.
func (d *Directory) waitingEntry(tenant []byte) *Entry {
	name := d.waitingName(tenant)
	return &Entry{Name: name, Tenant: tenant, hash: hashOf(name)}
}

func (e *Entry) id() uint32 { return uint32(e.hash) }

// wants reports whether the entry subscribes to a record of its tenant. A record whose event type is not known, such as a tombstone, goes to every entry.
func (e *Entry) wants(r *record.Rendered) bool {
	return e.Events == nil || !r.HasEvent || slices.ContainsFunc(e.Events, func(pattern string) bool { return matches(pattern, r.Event) })
}

// matches is not path.Match, in which * does not match a slash, and other characters are special too.
func matches(pattern string, text []byte) bool {
	first, rest, hasStar := bytes.Cut([]byte(pattern), []byte("*"))
	text, isMatch := bytes.CutPrefix(text, first)
	if !isMatch || !hasStar {
		return isMatch && len(text) == 0
	}
	for isMatch {
		part, more, isInner := bytes.Cut(rest, []byte("*"))
		if !isInner {
			return bytes.HasSuffix(text, part)
		}
		_, text, isMatch = bytes.Cut(text, part)
		rest = more
	}
	return false
}

// Directory lists the destinations, and says which records each of them gets. It never changes.
// Parking and checkpoints know a destination only by its id, which is a short hash.
type Directory struct {
	entries []*Entry
	ids     map[uint32]bool
	// byName and byTenant go by hashes. So a name must still be compared.
	byName   map[uint32][]*Entry
	byTenant map[uint64][]*Entry
	// skipsUnknown filters the records of a tenant that has no entry. Otherwise they wait, under the tenant's name.
	skipsUnknown bool
	// byWaitingID has each tenant's entries under the id of its waitingName. Few directories need it, so it is made at its first use.
	byWaitingID func() map[uint32][]*Entry
}

// NewDirectory returns a directory of entries with different names. An entry that was also
// in the last directory must be the same pointer, or the engine takes it for changed.
func NewDirectory(entries []*Entry, skipsUnknown bool) *Directory {
	d := &Directory{entries: entries, skipsUnknown: skipsUnknown}
	d.ids, d.byName, d.byTenant = make(map[uint32]bool, len(entries)), make(map[uint32][]*Entry, len(entries)), make(map[uint64][]*Entry, len(entries))
	for i, e := range entries {
		switch {
		case e.hash != 0:
		case bytes.Equal(e.Name, e.Tenant):
			e.hash = hashOf(e.Name)
		default:
			e.hash = hashOf(slices.Concat(e.Tenant, []byte{0}, e.Name))
		}
		d.ids[e.id()] = true
		addTo(d.byName, uint32(hashOf(e.Name)), entries[i:i+1:i+1])
		addTo(d.byTenant, hashOf(e.Tenant), entries[i:i+1:i+1])
	}
	d.byWaitingID = sync.OnceValue(func() map[uint32][]*Entry {
		lists := map[uint32][]*Entry{}
		for i, e := range entries {
			addTo(lists, uint32(hashOf(d.waitingName(e.Tenant))), entries[i:i+1:i+1])
		}
		return lists
	})
	return d
}

// addTo allocates no list for a hash that has only one entry, as most have.
func addTo[Hash uint32 | uint64](lists map[Hash][]*Entry, hash Hash, one []*Entry) {
	if list := lists[hash]; list != nil {
		one = append(list, one...)
	}
	lists[hash] = one
}

// entry returns nil for a name that is not listed.
func (d *Directory) entry(name []byte) *Entry {
	for _, e := range d.byName[uint32(hashOf(name))] {
		if bytes.Equal(e.Name, name) {
			return e
		}
	}
	return nil
}

// entriesOf returns a tenant's entries, which the caller must not change. d may be nil.
func (d *Directory) entriesOf(tenant []byte) []*Entry {
	if d == nil {
		return nil
	}
	entries, isOther := d.byTenant[hashOf(tenant)], func(e *Entry) bool { return !bytes.Equal(e.Tenant, tenant) }
	if slices.ContainsFunc(entries, isOther) {
		return slices.DeleteFunc(slices.Clone(entries), isOther)
	}
	return entries
}

// waitsFor reports whether a tenant's records wait, because it has no entry.
func (d *Directory) waitsFor(tenant []byte) bool {
	return !d.skipsUnknown && len(d.entriesOf(tenant)) == 0
}

// entryOf returns the entry that a tenant's records under a name go to, or nil. Another tenant's entry of that name must not get them.
func (d *Directory) entryOf(tenant, name []byte) *Entry {
	if e := d.entry(name); e != nil && bytes.Equal(e.Tenant, tenant) {
		return e
	}
	return nil
}

// keeps reports whether a record that was given to a destination should still go there, or wait.
func (d *Directory) keeps(r *record.Rendered) bool {
	if e := d.entryOf(r.Tenant, r.Destination); e != nil {
		return e.wants(r)
	}
	return d.letsWait(r.Tenant, r.Destination)
}

// letsWait reports whether a tenant's records may wait under a name that is not one of its entries.
func (d *Directory) letsWait(tenant, name []byte) bool {
	return d.waitsFor(tenant) && d.entry(name) == nil
}

// waitingName returns the name under which a tenant's records wait while it has no entry. That is
// the tenant's own, unless an entry of another tenant has that name, and would be sent them.
func (d *Directory) waitingName(tenant []byte) []byte {
	name := tenant
	for e := d.entry(name); e != nil && !bytes.Equal(e.Tenant, tenant); e = d.entry(name) {
		name = slices.Concat([]byte("tenant "), name)
	}
	return name
}
