package delivery

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// modelEntry is a record of a log, and whether it is in memory, parked or settled.
type modelEntry struct {
	labels
	state string
}

func TestParkingGivesEachRecordBackOnceAndInItsKeysOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var p parking
		var log []modelEntry
		var r *Refetch
		groupOf := func(t *rapid.T) labels {
			key, destination := rapid.Uint64Range(0, 2).Draw(t, "key"), rapid.Uint64Range(0, 1).Draw(t, "destination")
			return labels{{KeyGroup, 2*key + destination}, {DestinationGroup, destination}}
		}
		take := func(t *rapid.T, offset int) {
			for i, earlier := range log[:offset] {
				if earlier.labels == log[offset].labels && earlier.state == "parked" {
					t.Fatalf("offset %d overtakes offset %d", offset, i)
				}
			}
			log[offset].state = "in memory"
		}
		answer := func(t *rapid.T, count int, hasRoom func(*group) bool) {
			reached := min(len(log), int(r.From)+count)
			p.begin(r)
			for offset := int(r.From); offset < reached; offset++ {
				if p.claim(r, log[offset].labels, int64(offset), hasRoom) == nil {
					continue
				}
				if log[offset].state != "parked" {
					t.Fatalf("offset %d comes back, although it is %s", offset, log[offset].state)
				}
				take(t, offset)
			}
			p.end(r, int64(reached))
			r = nil
		}
		t.Repeat(map[string]func(*rapid.T){
			"read": func(t *rapid.T) {
				for range 4 {
					log = append(log, modelEntry{groupOf(t), "parked"})
					if last := len(log) - 1; p.passOver(log[last].labels, int64(last)) == nil {
						take(t, last)
					}
				}
			},
			"settle": func(t *rapid.T) {
				l := groupOf(t)
				if i := slices.IndexFunc(log, func(e modelEntry) bool { return e.labels == l && e.state == "in memory" }); i >= 0 {
					log[i].state = "settled"
				}
			},
			"park": func(t *rapid.T) {
				id := groupOf(t)[rapid.IntRange(0, 1).Draw(t, "kind")]
				p.park(id, int64(len(log)), int64(len(log)))
				for i, left := len(log)-1, rapid.IntRange(0, 9).Draw(t, "count"); i >= 0 && left > 0; i-- {
					if e := &log[i]; e.labels[id.Kind] == id && e.state == "settled" {
						break
					} else if e.labels[id.Kind] == id && e.state == "in memory" {
						e.state, left = "parked", left-1
						p.park(id, int64(i), int64(len(log)))
					}
				}
			},
			"plan": func(t *rapid.T) {
				demands := rapid.SliceOfN(rapid.SampledFrom([]demand{wantsNow, wantsIfRead, wantsNone}), 8, 8).Draw(t, "demands")
				r = p.plan(func(g *group) demand { return demands[6*uint64(g.id.Kind)+g.id.Hash] })
			},
			"answer": func(t *rapid.T) {
				if room := rapid.IntRange(0, 9).Draw(t, "room"); r != nil {
					answer(t, rapid.IntRange(0, 12).Draw(t, "count"), func(*group) bool { room--; return room >= 0 })
				}
			},
			"": func(t *rapid.T) {
				if i := slices.IndexFunc(log, func(e modelEntry) bool { return e.state == "parked" }); i >= 0 && p.oldest() > int64(i) {
					t.Fatalf("offset %d is parked, and the oldest is said to be %d", i, p.oldest())
				}
			},
		})
		for range 100 {
			if r = p.plan(func(*group) demand { return wantsNow }); r != nil {
				answer(t, len(log), func(*group) bool { return true })
			}
		}
		if len(p.groups) > 0 || slices.ContainsFunc(log, func(e modelEntry) bool { return e.state == "parked" }) {
			t.Fatalf("records are left: %v", log)
		}
	})
}
