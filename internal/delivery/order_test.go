package delivery

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/firehose/firehose/record"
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

// With many busy partitions, a record can wait in its stream for longer than its key is parked.
func TestRefetchedRecordDoesNotOvertakeAnOutputThatWaitsForItsTurn(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.Senders, h.options.BufferBytes, h.options.Backoff.Initial = 1, 1<<20, time.Second
		h.answer = func(r request) (time.Duration, *record.Failure) {
			if r.at == 0 {
				return 100 * ms, unavailable
			}
			return 100 * ms, nil
		}
		st := h.open(StreamOptions{Resumable: true})
		h.engine.AllowUntil(time.Now())
		log := slices.Repeat([]string{"hot"}, 2000)
		outputs := h.prepare(st, 0, "hot")
		outputs[0].sibling = h.prepare(st, 0, "hot")[0]
		st.Offer(outputs)
		for partition := range int32(50) {
			h.put(h.open(StreamOptions{Partition: 1 + partition}), 0, keys(2)...)
		}
		h.readInto(st, log, 1)
		h.wait(0)
		h.engine.AllowUntil(time.Now().Add(time.Hour))
		h.wait(20 * time.Second)
		between(h, "times that records were parked", h.events[Parked], 1, 1000)
		equal(h, "the key's first requests", h.offsetsOf("hot")[:5], []int64{0, 0, 0, 1, 2})
	})
}

// A refetched record of one key is released at once, and its destination is then parked from behind it.
// An earlier record of another key may still wait in the stream, here because no request may start.
func TestRefetchedRecordDoesNotOvertakeARecordThatWaitsForItsTurn(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		var isListed atomic.Bool
		h.options.BufferBytes, h.options.Destinations.Routing = 1<<20, OrderWithinDestinations
		h.options.Destinations.Limits = func(string) Limits { return Limits{Unknown: !isListed.Load()} }
		inherited := GroupID{KeyGroup, laneIDOf(hashOf([]byte("a")), hashOf([]byte("to")))}
		st := h.open(StreamOptions{Start: 1, Resumable: true, Checkpoint: &Checkpoint{High: 1, Exceptions: []Exception{{Group: inherited}}}})
		h.engine.AllowUntil(time.Now())
		log := append([]string{"a=filter", "b=to/", "a=to/"}, slices.Repeat([]string{"b=to/"}, 2000)...)
		h.readInto(st, log, 1)
		h.wait(5 * time.Second)
		isListed.Store(true)
		h.engine.RefreshLimits()
		h.wait(5 * time.Second)
		h.engine.AllowUntil(time.Now().Add(time.Hour))
		h.wait(time.Minute)
		equal(h, "delivered", h.counts().Delivered, 2002)
		equal(h, "the key's first requests", h.offsetsOf("b")[:3], []int64{1, 3, 4})
	})
}
