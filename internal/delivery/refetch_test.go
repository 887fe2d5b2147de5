package delivery

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/firehose/firehose/record"
)

// follow opens a resumable stream, and reads a log into it with two readers, as the Kafka source does.
func (h *harness) follow(log []string) *Stream {
	st, ctx := h.open(StreamOptions{Resumable: true}), h.Context()
	var readers sync.WaitGroup
	h.Cleanup(readers.Wait)
	readers.Go(func() {
		for offset := 0; offset < len(log) && st.Put(ctx, h.prepare(st, int64(offset), log[offset])) == nil; {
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
				reached := min(r.To, r.From+500)
				st.OfferRefetched(r, h.prepare(st, r.From, log[r.From:reached]...), reached)
			}
		}
	})
	return st
}

// With many dead destinations, each keeps only a few records in memory. If those all have one
// bad key, the destination's probes could never succeed.
func TestBadKeyDoesNotKeepARecoveredDestinationParked(t *testing.T) {
	badRecord := &record.Failure{Type: record.SinkRetryableError, Status: 400, Err: conflict.Err, AboutRecord: true}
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
