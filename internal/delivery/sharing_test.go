package delivery

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/firehose/firehose/record"
)

// A connection that is lent to a hanging destination is gone for a whole timeout.
func TestHangingDestinationsBorrowNoConnectionsFromABusyWorker(t *testing.T) {
	for _, gap := range []time.Duration{0, 30 * ms} {
		onFakeTime(t, func(h *harness) {
			const connections, perRound, rounds = 32, 320, 60
			h.options.Senders, h.options.Destinations.Routing = connections, OrderWithinDestinations
			h.answer = func(r request) (time.Duration, *record.Failure) {
				if strings.HasPrefix(r.destination, "ill") {
					return time.Second, timedOut
				}
				return 10 * ms, nil
			}
			var records []string
			for i := range 200 {
				records = append(records, fmt.Sprintf("%d=ill%d/", i, i%20))
			}
			st, offset := h.partition(records...), int64(len(records))
			// Each round is 100 ms of work for all the connections. With a gap, the worker is briefly idle after it.
			for round := range rounds {
				records = records[:0]
				for i := range perRound {
					records = append(records, fmt.Sprintf("%d-%d=%d/", round, i, i%100))
				}
				h.put(st, offset, records...)
				offset += perRound
				h.wait(100*ms + gap)
			}
			lent := h.times(func(r request) bool {
				return strings.HasPrefix(r.destination, "ill") && r.at >= 4*time.Second && r.at < 5*time.Second
			})
			between(t, fmt.Sprint("requests to hanging destinations in a second, with gaps of ", gap), len(lent), 1, connections/16)
		})
	}
}
