package delivery

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/firehose/firehose/internal/delivery/gate"
	"github.com/firehose/firehose/internal/delivery/policy"
)

// A tenant with an even number has one entry of its own name. Any other has one for all events, and one for some.
// Each of those must get all that it subscribes to. Every tenant may also have an extra entry, which keeps changing.

const extraSuffix = "-extra"

func (r *simRecord) eventOf(part int) string {
	return []string{"order.paid", "user.made", "order.lost"}[(int(r.Offset%3)+part)%3]
}

// receiversOf names the destinations that may get one of a record's rendered outputs.
func (c scenario) receiversOf(tenant int, r *simRecord, part int) []string {
	name := fmt.Sprint("to", tenant)
	switch {
	case !c.HasDirectory || r.isUnreadable:
		return []string{name}
	case tenant%2 == 0:
		return []string{name, name + extraSuffix}
	case r.eventOf(part) == "user.made":
		return []string{name + "-all", name + extraSuffix}
	}
	return []string{name + "-all", name + "-orders", name + extraSuffix}
}

// downDestinations counts those that an outage is for.
func (c scenario) downDestinations() int {
	if c.HasDirectory {
		return 2
	}
	return 1
}

// simEntries is the list from which the simulator makes directories.
type simEntries struct {
	fixed, extras []*Entry
	// missing has the tenants that the list lacks for now.
	missing map[string]int
	// If a worker stops or starts while a tenant is missing, the next one cannot tell the records that waited for the entry of that
	// name from those that waited for any entry. It gives them all to the tenant's other entries, which may have had some.
	wasIncompleteAtHandover bool
	// A worker with an old list lacks the entries for all events. They would not get what it reads meanwhile, so it reads nothing new.
	isListOld bool
}

func (e *simEntries) start(m *simulator) {
	e.missing = map[string]int{}
	for number := range m.Destinations {
		tenant := fmt.Sprint("to", number)
		add := func(suffix string, events ...string) {
			e.fixed = append(e.fixed, &Entry{Name: []byte(tenant + suffix), Tenant: []byte(tenant), Events: events, Limits: m.Limits})
		}
		if number%2 == 0 {
			add("")
		} else {
			add("-all")
			add("-orders", "order.*")
		}
	}
	e.publish(m)
	if m.Seed%3 == 1 {
		e.removeTenants(m)
	}
}

func (e *simEntries) listed() []*Entry {
	return slices.DeleteFunc(slices.Concat(e.fixed, e.extras), func(entry *Entry) bool {
		return e.missing[string(entry.Tenant)] > 0 || e.isListOld && bytes.HasSuffix(entry.Name, []byte("-all"))
	})
}

func (e *simEntries) noteHandover(m *simulator) {
	e.wasIncompleteAtHandover = e.wasIncompleteAtHandover || m.now > 0 && !e.isListOld && len(e.listed()) < len(e.fixed)+len(e.extras)
}

// startWorker must come before a worker is made.
func (e *simEntries) startWorker(m *simulator) {
	e.noteHandover(m)
	if m.worker == nil || !m.startsWithOldLists() || e.isListOld {
		return
	}
	m.worker, e.isListOld = nil, true // the last worker never sees that list
	e.publish(m)
	m.at(m.now+time.Second, nil, func() {
		e.isListOld = false
		e.publish(m)
	})
}

func (e *simEntries) publish(m *simulator) {
	m.Options.Destinations.Directory = NewDirectory(e.listed(), false)
	if m.worker != nil {
		m.worker.setDirectory(m.Options.Destinations.Directory)
		m.ledger.forgetOutage() // a destination whose entry comes back is probed anew
	}
}

func (e *simEntries) isActive(m *simulator, name string) bool {
	if !m.HasDirectory {
		return true
	}
	entry := m.Options.Destinations.Directory.entry([]byte(name))
	return entry != nil && entry.Limits.Hold == gate.NotHeld
}

// startsWithOldLists reports whether each later worker has an old list for a second. No tenant is ever missing then.
func (c scenario) startsWithOldLists() bool { return c.HasDirectory && c.Seed%3 == 2 }

func (e *simEntries) removeTenants(m *simulator) {
	if !m.HasDirectory || m.startsWithOldLists() {
		return
	}
	first := m.random.IntN(m.Destinations)
	count := func(change int) {
		for number := range first + 1 {
			e.missing[fmt.Sprint("to", number)] += change
		}
		e.publish(m)
	}
	count(1)
	m.at(m.now+2*time.Second, nil, func() { count(-1) })
}

func (e *simEntries) changeExtras(m *simulator) {
	if !m.HasDirectory {
		return
	}
	holds := []gate.Hold{gate.NotHeld, gate.NotHeld, gate.Paused, gate.Unknown}
	if m.Options.Policy.DLQ == policy.DurableDLQ {
		holds = append(holds, gate.Disabled)
	}
	e.extras = nil
	for number := range m.Destinations {
		tenant := fmt.Sprint("to", number)
		if events := [][]string{nil, {"user.*"}, {"*.paid", "*.lost"}, {}}[m.random.IntN(4)]; m.random.IntN(4) > 0 {
			limits := gate.Limits{Hold: holds[m.random.IntN(len(holds))]}
			e.extras = append(e.extras, &Entry{Name: []byte(tenant + extraSuffix), Tenant: []byte(tenant), Events: events, Limits: limits})
		}
	}
	e.publish(m)
	// The operator does not leave an entry held for ever.
	m.at(m.now+2*time.Second, nil, func() {
		e.extras = slices.DeleteFunc(e.extras, func(entry *Entry) bool { return entry.Limits.Hold == gate.Paused || entry.Limits.Hold == gate.Unknown })
		e.publish(m)
	})
}

// endExtras does what /status advises if a checkpoint has records for an entry that is no longer listed.
func (e *simEntries) endExtras(m *simulator) {
	if !m.HasDirectory {
		return
	}
	e.extras = nil
	for number := range m.Destinations {
		tenant := fmt.Sprint("to", number)
		e.extras = append(e.extras, &Entry{Name: []byte(tenant + extraSuffix), Tenant: []byte(tenant), Events: []string{}})
	}
	e.publish(m)
}
