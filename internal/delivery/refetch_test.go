package delivery

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/firehose/firehose/internal/delivery/gate"
	"github.com/firehose/firehose/internal/delivery/parking"
	"github.com/firehose/firehose/internal/delivery/policy"
	"github.com/firehose/firehose/record"
)

// follow opens a resumable stream, and reads a log into it with two readers, as the Kafka source does.
func (h *harness) follow(log []string) *Stream {
	return h.readInto(h.open(StreamOptions{Checkpoint: &parking.Checkpoint{}}), log, 0)
}

// readInto starts the two readers of a stream. The main reader begins at an offset.
func (h *harness) readInto(st *Stream, log []string, start int) *Stream {
	ctx := h.Context()
	var readers sync.WaitGroup
	h.Cleanup(readers.Wait)
	readers.Go(func() {
		for offset := start; offset < len(log) && st.Put(ctx, h.prepare(st, int64(offset), log[offset])) == nil; {
			offset++
		}
	})
	readers.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-st.MayRefetch():
			}
			for r := st.NextRefetch(); r != nil && pause(ctx, ms); r = st.NextRefetch() {
				st.Refetched(r, h.offerAgain(st, r, log, r.From))
			}
		}
	})
	return st
}

// offerAgain offers up to 500 records of the log to a refetch, and returns the offset that it has reached.
func (h *harness) offerAgain(st *Stream, r *Refetch, log []string, from int64) int64 {
	end := min(r.To, from+500)
	for offset := from; offset < end; offset++ {
		key, value, _ := strings.Cut(log[offset], "=")
		offered := &record.Record{Topic: st.topic, Offset: offset, Key: []byte(key), Value: []byte(value)}
		if goesOn, _ := st.OfferRefetched(h.Context(), r, offered, func() bool { return true }); !goesOn {
			return offset
		}
	}
	return end
}

// With many dead destinations, each keeps only a few records in memory. If those all have one
// bad key, the destination's probes could never succeed.
func TestBadKeyDoesNotKeepARecoveredDestinationParked(t *testing.T) {
	badRecord := &record.Failure{Type: record.SinkRetryableError, Status: 400, Err: conflict.Err}
	for _, refusal := range []*record.Failure{badRecord, unavailable} {
		onFakeTime(t, func(h *harness) {
			h.options.Senders, h.options.BufferBytes, h.options.Destinations.Routing = 32, 1<<20, OrderWithinDestinations
			h.options.Backoff.Max = time.Second
			const dead, records = 30, 200
			log := slices.Repeat([]string{"bad=0/"}, 15)
			log = append(log, spread(dead*records, dead)...)
			h.answer = func(r request) (time.Duration, *record.Failure) {
				switch {
				case r.destination != "0" || r.at < time.Minute:
					return ms, unavailable
				case r.key == "bad":
					return ms, refusal
				}
				return ms, nil
			}
			h.follow(log)
			h.wait(59 * time.Second)
			equal(h, "parked destinations", h.engine.Snapshot().Parked.Destinations, dead)
			h.wait(time.Minute)
			equal(h, fmt.Sprint("delivered, with a key that gets ", refusal.Status), h.counts().Delivered, records)
		})
	}
}

// A batch that is not full stays open until it is sent. Its records wait for their destination like any others.
func TestSlowDestinationsWithBatchesThatAreNotFullDoNotDelayTheOthers(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.Senders, h.options.BufferBytes, h.options.Batch.Records = 32, 1<<20, 500
		const destinations, records = 20, 400
		limits := map[string]gate.Limits{"0": {}}
		for i := 1; i < destinations; i++ {
			limits[fmt.Sprint(i)] = gate.Limits{Rate: 0.01}
		}
		h.options.Destinations.Routing, h.options.Destinations.Directory = OrderWithinDestinations, directoryOf(limits)
		h.follow(spread(destinations*records, destinations))
		h.wait(30 * time.Second)
		delivered := 0
		for _, r := range h.requests {
			if r.destination == "0" {
				delivered += len(r.offsets)
			}
		}
		equal(h, "records of the destination without a limit", delivered, records)
	})
}

func TestKeysWhoseBatchesWaitForASlowHostAreParked(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.BufferBytes, h.options.Batch.Records = 1<<20, 5000
		h.options.Destinations.Routing, h.options.Destinations.Directory = OrderAcrossDestinations, directoryOf(map[string]gate.Limits{"slow": {Rate: 0.01}, "fast": {}})
		log := []string{"first=slow/"}
		for i := range 4000 {
			log = append(log, fmt.Sprintf("%d=slow/", i%200))
		}
		h.follow(append(log, "last=fast/"))
		h.wait(30 * time.Second)
		equal(h, "requests to the other host", len(h.times(func(r request) bool { return r.destination == "fast" })), 1)
	})
}

// No group has a quota for a record whose destination cannot be rendered, so the buffer's limit must end the refetch.
func TestRefetchOfRecordsWithoutADestinationStopsWhenTheBufferIsFull(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.BufferBytes, h.options.Destinations.Routing, h.options.Policy.DLQ = 1<<20, OrderWithinDestinations, policy.DurableDLQ
		h.store = func([]Letter) error { return unavailable }
		const records = 10_000
		st := h.open(StreamOptions{Start: records, Checkpoint: &parking.Checkpoint{High: records, Exceptions: []parking.Exception{{IsDestination: true, Destination: 1}}}})
		h.readInto(st, slices.Repeat([]string{"a=bad"}, records), records)
		h.wait(time.Minute)
		between(h, "bytes in the buffer", h.engine.Snapshot().BufferBytes, 1, 1<<20)
	})
}
