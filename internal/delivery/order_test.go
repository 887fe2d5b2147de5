package delivery

import (
	"slices"
	"testing"
	"time"

	"github.com/firehose/firehose/internal/delivery/gate"
	"github.com/firehose/firehose/internal/delivery/parking"
)

// offsetsOf returns the offsets that were sent for a key of partition 0, in the order of their requests.
func (h *harness) offsetsOf(key string) (offsets []int64) {
	for _, r := range h.requests {
		if r.partition == 0 && r.key == key {
			offsets = append(offsets, r.offsets...)
		}
	}
	return offsets
}

// A refetched record of one key is released at once, and its destination is then parked from behind it.
// An earlier record of another key may still wait in the stream, here because no request may start.
func TestRefetchedRecordDoesNotOvertakeARecordThatWaitsForItsTurn(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.BufferBytes, h.options.Destinations.Routing = 1<<20, OrderWithinDestinations
		h.options.Destinations.Directory = directoryOf(nil)
		inherited := h.options.laneIDOf(ByKey, hashOf([]byte("a")), hashOf([]byte("to")), 0)
		st := h.open(StreamOptions{Start: 1, Checkpoint: &parking.Checkpoint{High: 1, Exceptions: []parking.Exception{{Key: inherited}}}})
		h.engine.AllowUntil(time.Now())
		log := append([]string{"a=filter", "b=to/", "a=to/"}, slices.Repeat([]string{"b=to/"}, 2000)...)
		h.readInto(st, log, 1)
		h.wait(5 * time.Second)
		h.engine.SetDirectory(directoryOf(map[string]gate.Limits{"to": {}}))
		h.wait(5 * time.Second)
		h.engine.AllowUntil(time.Now().Add(time.Hour))
		h.wait(time.Minute)
		equal(h, "delivered", h.counts().Delivered, 2002)
		equal(h, "the key's first requests", h.offsetsOf("b")[:3], []int64{1, 3, 4})
	})
}
