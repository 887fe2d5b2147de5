package delivery

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/firehose/firehose/internal/delivery/gate"
	"github.com/firehose/firehose/internal/delivery/parking"
	"github.com/firehose/firehose/internal/delivery/policy"
	"github.com/firehose/firehose/record"
)

// directoryOf lists one entry for each tenant, under the tenant's name.
func directoryOf(limits map[string]gate.Limits) *Directory {
	var entries []*Entry
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		entries = append(entries, &Entry{Name: []byte(name), Tenant: []byte(name), Limits: limits[name]})
	}
	return NewDirectory(entries, false)
}

func entryOf(name, tenant string, hold gate.Hold) *Entry {
	return &Entry{Name: []byte(name), Tenant: []byte(tenant), Limits: gate.Limits{Hold: hold, MayBeAbandoned: true}}
}

func (h *harness) list(entries ...*Entry) {
	h.options.Destinations.Routing, h.options.Destinations.Directory = OrderWithinDestinations, NewDirectory(entries, false)
	if h.engine != nil {
		h.engine.SetDirectory(h.options.Destinations.Directory)
	}
}

func (h *harness) offsetsFor(destination string) (offsets []int64) {
	for _, r := range h.requests {
		if r.destination == destination {
			offsets = append(offsets, r.offsets...)
		}
	}
	return offsets
}

func TestEventPatterns(t *testing.T) {
	for pattern, wanted := range map[string][]string{
		"order.*": {"order.", "order.paid", "order.paid/late"}, "*": {"", "a", "aa", "order", "order.", "order.paid", "order.paid/late"},
		"order": {"order"}, "*.paid": {"order.paid"}, "a*a": {"aa"}, "o*.*/*e": {"order.paid/late"}, "order?paid": nil,
	} {
		var matched []string
		for _, event := range []string{"", "a", "aa", "order", "order.", "order.paid", "order.paid/late"} {
			if matches(pattern, []byte(event)) {
				matched = append(matched, event)
			}
		}
		equal(t, pattern, matched, wanted)
	}
}

func TestAStreamThatCannotBeReadAgainGivesWaitingRecordsToNewEntries(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.list()
		st := h.partition("k=a/", "k=b/", "k=a/")
		h.wait(time.Second)
		h.list(entryOf("a-1", "a", gate.NotHeld), entryOf("a-2", "a", gate.Paused), entryOf("b", "b", gate.NotHeld))
		h.put(st, 3, "k=a/")
		h.wait(time.Second)
		equal(h, "the position while one entry is paused", st.Position(), 0)
		h.list(entryOf("a-1", "a", gate.NotHeld), entryOf("a-2", "a", gate.NotHeld))
		h.wait(time.Second)
		for name, want := range map[string][]int64{"a-1": {0, 2, 3}, "a-2": {0, 2, 3}, "b": {1}, "a": nil} {
			equal(h, name, h.offsetsFor(name), want)
		}
		equal(h, "the position", st.Position(), 4)
	})
}

func TestAnEntryWithATenantsNameDoesNotGetItsRecords(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.list()
		st := h.partition("k=a/")
		h.list(entryOf("a", "b", gate.NotHeld))
		h.put(st, 1, "k=a/", "k=b/")
		h.wait(time.Second)
		h.list(entryOf("a", "b", gate.NotHeld), entryOf("own", "a", gate.NotHeld))
		h.wait(time.Second)
		equal(h, "what b's entry got", h.offsetsFor("a"), []int64{2})
		equal(h, "what a's entry got", h.offsetsFor("own"), []int64{0, 1})
	})
}

func TestADisabledEntrysRecordsGoToTheDLQ(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.Policy.DLQ, h.options.Batch.Records, h.options.BufferBytes = policy.DurableDLQ, 10, 1<<18
		h.list(entryOf("0", "0", gate.Paused), entryOf("1", "1", gate.NotHeld))
		h.follow(spread(4000, 2))
		h.wait(time.Minute)
		equal(h, "delivered beside the paused entry", h.counts().Delivered, 2000)
		h.list(entryOf("0", "0", gate.Disabled), entryOf("1", "1", gate.NotHeld))
		h.wait(time.Minute)
		equal(h, "counts", h.counts(), Counts{Consumed: 4000, Delivered: 2000, DeadLettered: 2000})
	})
}

func TestAnEntryThatStaysDownIsProbedRarelyUntilItChanges(t *testing.T) {
	gone := &record.Failure{Type: record.SinkRetryableError, Status: 410, Err: errors.New("status 410")}
	for failure, rarestAfter := range map[*record.Failure]time.Duration{unavailable: time.Hour, gone: time.Second} {
		onFakeTime(t, func(h *harness) {
			h.fail(failure, always)
			h.list(entryOf("a", "a", gate.NotHeld))
			h.partition("k=a/")
			h.wait(rarestAfter)
			before := len(h.requests)
			h.wait(time.Hour + time.Minute)
			between(h, "probes in an hour", len(h.requests)-before, 12, 13)
			before = len(h.requests)
			h.list(entryOf("a", "a", gate.NotHeld))
			h.wait(ms)
			equal(h, "probes after a change", len(h.requests)-before, 1)
		})
	}
}

// restart stops the worker, and gives its checkpoint to a new one with these entries.
func (h *harness) restart(st *Stream, log []string, entries ...*Entry) *Stream {
	st.Drain()
	<-st.Done()
	written := st.Checkpoint()
	read, err := parking.Decode(written.Encode(4096))
	equal(h, "the checkpoint's error", err, nil)
	h.engine.Close()
	h.engine, h.requests = nil, nil
	h.fail(nil, always)
	h.list(entries...)
	return h.readInto(h.open(StreamOptions{Checkpoint: &read}), log, int(read.High))
}

func TestACheckpointsRecordsWaitForAnEntryThatThisWorkerLacks(t *testing.T) {
	sibling, log := entryOf("a-1", "a", gate.NotHeld), []string{"stuck=a/", "k=a/", "stuck=a/", "k=a/", "stuck=a/"}
	for lack, entries := range map[string][]*Entry{
		"it is not listed":                      {sibling},
		"its tenant has no entry":               nil,
		"it is broken, and its tenant is wrong": {sibling, entryOf("a-2", "a-2", gate.Unknown)},
	} {
		for key, want := range map[string][]int64{"stuck": {0, 2, 4}, "": {0, 1, 2, 3, 4}} {
			t.Run(lack+"/"+cmp.Or(key, "every key"), func(t *testing.T) {
				onFakeTime(t, func(h *harness) {
					h.list(sibling, entryOf("a-2", "a", gate.NotHeld))
					h.fail(unavailable, func(r request) bool { return r.destination == "a-2" && strings.HasPrefix(r.key, key) })
					st := h.follow(log[:4])
					h.wait(time.Minute)
					st = h.restart(st, log, entries...)
					h.wait(time.Minute)
					equal(h, "the position", st.Position(), 0)
					h.list(sibling, entryOf("a-2", "a", gate.NotHeld))
					h.wait(time.Minute)
					equal(h, "what the entry got", slices.Sorted(slices.Values(h.offsetsFor("a-2"))), want)
					equal(h, "what its sibling got", h.offsetsFor("a-1"), []int64{4})
					equal(h, "the last position", st.Position(), 5)
				})
			})
		}
	}
}

func TestEveryEntryGetsWhatWaitedForItsTenantBeforeARestart(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		log, other := []string{"k=a/", "k=a/", "k=b/"}, entryOf("b", "b", gate.NotHeld)
		h.list(other)
		st := h.follow(log)
		h.wait(time.Minute)
		st.Drain()
		<-st.Done()
		// The stream has finished, but its last checkpoint is yet to be made.
		entries := []*Entry{other, entryOf("a", "a", gate.NotHeld), entryOf("a-2", "a", gate.NotHeld)}
		h.list(entries...)
		h.restart(st, log, entries...)
		h.wait(time.Minute)
		for name, want := range map[string][]int64{"a": {0, 1}, "a-2": {0, 1}, "b": nil} {
			equal(h, name, h.offsetsFor(name), want)
		}
	})
}

func TestARemovedEntrysRecordsGoToNoSiblingAtLaterRestarts(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		log, sibling := []string{"k=a/", "k=a/"}, entryOf("a-2", "a", gate.NotHeld)
		h.list(entryOf("a", "a", gate.Paused), sibling)
		st := h.follow(log)
		for range 2 {
			h.wait(time.Minute)
			st = h.restart(st, log, sibling)
		}
		h.wait(time.Minute)
		equal(h, "requests", len(h.requests), 0)
		equal(h, "the position", st.Position(), 0)
	})
}

func TestAnEntryThatIsRenamedKeepsTheStuckKeysOfACheckpoint(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		log := []string{"k=a/", "stuck=a/", "k=a/"}
		h.list(entryOf("old", "a", gate.NotHeld))
		h.fail(unavailable, func(r request) bool { return r.key == "stuck" })
		st := h.follow(log)
		h.wait(time.Minute)
		st = h.restart(st, log, entryOf("old", "a", gate.NotHeld))
		h.list(entryOf("new", "a", gate.NotHeld)) // before the second reader has found the key's record
		h.wait(time.Minute)
		equal(h, "the first record under the new name", h.offsetsFor("new")[0], 1)
		equal(h, "the position", st.Position(), 3)
	})
}
