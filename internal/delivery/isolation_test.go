package delivery

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/firehose/firehose/internal/delivery/gate"
	"github.com/firehose/firehose/internal/delivery/policy"
	"github.com/firehose/firehose/record"
)

// spread returns records with a key each, for the destinations 0 to destinations-1 in turn.
func spread(count, destinations int) (records []string) {
	for i := range count {
		records = append(records, fmt.Sprintf("%d=%d/", i, i%destinations))
	}
	return records
}

func TestDestinationsThatHangCannotTakeEveryConnection(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.Senders, h.options.Destinations.Routing = 16, OrderAcrossDestinations
		var hangs atomic.Bool
		h.answer = func(r request) (time.Duration, *record.Failure) {
			if r.destination != "0" && hangs.Load() {
				return 10 * time.Second, timedOut
			}
			return 10 * ms, nil
		}
		st := h.partition(spread(900, 3)...) // all three earn connections
		h.wait(5 * time.Second)
		hangs.Store(true)
		h.put(st, 900, slices.DeleteFunc(spread(300, 3), func(r string) bool { return r[len(r)-2] == '0' })...)
		h.wait(time.Second)
		h.put(st, 2000, slices.Repeat([]string{"=0/"}, 100)...)
		h.wait(1100 * ms)
		equal(h, "delivered", h.counts().Delivered, 1000)
	})
}

func TestLoneDestinationReachesTheTotalWithinAFewRoundTrips(t *testing.T) {
	for _, destinations := range []Destinations{{Routing: OrderAcrossDestinations}, {InitialConnections: 10}} {
		onFakeTime(t, func(h *harness) {
			h.options.Senders, h.options.Destinations = 128, destinations
			// Each request takes a few nanoseconds longer than the one before it. If answers came at the
			// same instant, the growth would depend on the order in which their goroutines run.
			h.answer = func(r request) (time.Duration, *record.Failure) { return 10*ms + time.Duration(r.offsets[0]), nil }
			h.partition(spread(3000, 1)...)
			h.wait(85 * ms)
			equal(h, "requests in the ninth round trip", len(h.times(func(r request) bool { return r.at >= 80*ms })), 128)
		})
	}
}

// serveAtMost answers like an endpoint that takes 20 ms, and refuses at once what is beyond its capacity.
// Requests that start together overtake each other on the way, in the same order in every run.
func (h *harness) serveAtMost(capacity int64, refusal *record.Failure) (refused *atomic.Int64) {
	var busy atomic.Int64
	refused = new(atomic.Int64)
	h.answer = func(r request) (time.Duration, *record.Failure) {
		time.Sleep(time.Duration(rand.NewPCG(uint64(r.offsets[0]), uint64(r.at)).Uint64() % uint64(100*time.Microsecond)))
		if busy.Add(1) > capacity {
			busy.Add(-1)
			refused.Add(1)
			return ms, refusal
		}
		time.Sleep(20 * ms)
		busy.Add(-1)
		return 0, nil
	}
	return refused
}

func TestOverloadLowersTheLimitAndSpendsNoAttempt(t *testing.T) {
	for retryAfter, within := range map[time.Duration]time.Duration{0: 9 * time.Second, time.Second: 13 * time.Second} {
		onFakeTime(t, func(h *harness) {
			h.options.Senders, h.options.Policy.DLQ, h.options.Policy.MaxRetries = 200, policy.DurableDLQ, 0
			refusal := *overloaded
			refusal.RetryAfter = retryAfter
			refused := h.serveAtMost(20, &refusal)
			h.partition(keys(8000)...)
			h.wait(within) // 8 s is the best possible
			equal(h, "delivered", h.counts().Delivered, 8000)
			between(h, "refusals", refused.Load(), 180, 1600)
		})
	}
}

func TestOneSlowRefusalAtTheHeadOfABurstLowersTheLimitByOne(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.Senders = 20
		refusal := *overloaded
		refusal.RetryAfter = 30 * time.Second
		h.answer = func(r request) (time.Duration, *record.Failure) {
			if r.offsets[0] == 0 {
				return 300 * ms, &refusal
			}
			return 10 * ms, nil
		}
		h.partition(keys(20)...)
		h.wait(time.Second)
		equal(h, "limit", h.engine.Snapshot().ConnectionLimit, 19)
	})
}

func TestSuddenLossOfCapacityDeadLettersNothing(t *testing.T) {
	for _, capacity := range []int64{20, 100} {
		for _, backlog := range []int{300, 700, 1500} {
			onFakeTime(t, func(h *harness) {
				h.options.Senders, h.options.Policy.DLQ, h.options.Policy.MaxRetries, h.options.Backoff.Initial = 512, policy.DurableDLQ, 2, ms
				st := h.partition(keys(2000)...)
				h.wait(time.Second)
				h.serveAtMost(capacity, overloaded)
				h.put(st, 2000, keys(backlog)...)
				h.wait(5 * time.Second)
				equal(h, fmt.Sprintf("delivered of %d with room for %d", backlog, capacity), h.counts().Delivered-2000, int64(backlog))
			})
		}
	}
}

func TestRunOfRecordsThatAreAlwaysRefusedStillUsesUpItsAttempts(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.Senders, h.options.Policy.DLQ, h.options.Policy.MaxRetries = 64, policy.DurableDLQ, 2
		h.fail(overloaded, func(r request) bool { return r.offsets[0] >= 500 && r.offsets[0] < 700 })
		h.partition(keys(3000)...)
		h.wait(10 * time.Second)
		equal(h, "delivered", h.counts().Delivered, 2800)
		equal(h, "dead letters", len(h.letters), 200)
	})
}

func TestRecordsThatAreRefusedInAQuietTimeDoNotSlowTheNextBurst(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.Senders = 100
		h.answer = func(r request) (time.Duration, *record.Failure) {
			if r.key == "bad-1" || r.key == "bad-2" {
				return 10 * ms, overloaded
			}
			return 10 * ms, nil
		}
		st := h.partition(slices.Concat(keys(1950), []string{"bad-1", "bad-2"}, keys(150))...)
		h.wait(10 * time.Second)
		h.put(st, 2102, keys(2000)...)
		h.wait(250 * ms) // 200 ms is the best possible
		equal(h, "delivered", h.counts().Delivered, 4100)
	})
}

func TestUsedUpQuotaLeavesTheLimitForTheNextPeriod(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.Senders = 100
		var used [6]atomic.Int64
		h.answer = func(r request) (time.Duration, *record.Failure) {
			if used[r.at/time.Second].Add(1) > 500 {
				return 5 * ms, overloaded
			}
			return 100 * ms, nil
		}
		h.partition(keys(2500)...)
		h.wait(5 * time.Second)
		between(h, "delivered", h.counts().Delivered, 2250, 2500)
	})
}

func TestLatencyAloneLowersNoLimit(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.Senders = 50
		h.answer = func(r request) (time.Duration, *record.Failure) { return time.Duration(1+r.offsets[0]) * ms, nil }
		h.partition(keys(2000)...)
		h.wait(20 * time.Second)
		equal(h, "limit", h.engine.Snapshot().ConnectionLimit, 50)
	})
}

func TestRecordThatIsAlwaysRefusedUnderLoadStillUsesUpItsAttempts(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.Policy.DLQ, h.options.Policy.MaxRetries, h.options.Backoff.Growth = policy.DurableDLQ, 1, policy.Constant
		h.fail(overloaded, carries(50))
		h.partition(keys(5000)...)
		h.wait(5 * time.Second)
		equal(h, "dead letters", len(h.letters), 1)
		between(h, "attempts", len(h.times(carries(50))), 2, 2+5)
	})
}

func TestBadDeployDoesNotEmptyTheTopicIntoTheDLQ(t *testing.T) {
	const letters = 20
	for _, batch := range []int{1, 50} {
		onFakeTime(t, func(h *harness) {
			h.options.Policy.DLQ, h.options.Destinations.Hold, h.options.Batch.Records = policy.DurableDLQ, 5*time.Minute, batch
			h.fail(notFound, func(r request) bool { return r.at < 4*time.Minute })
			h.partition(keys(1000)...)
			h.wait(6 * time.Minute)
			equal(h, "dead letters", len(h.letters), letters)
			equal(h, "delivered", h.counts().Delivered, int64(1000-letters))
		})
	}
}

func TestStatusesAreBelievedAfterTheHoldAndUntilTheNextSuccess(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.Policy.DLQ, h.options.Destinations.Hold = policy.DurableDLQ, time.Minute
		h.fail(notFound, func(r request) bool { return r.key != "good" })
		st := h.partition(keys(500)...)
		h.wait(59 * time.Second)
		equal(h, "dead letters during the hold", len(h.letters), 20)
		h.wait(5 * time.Second)
		between(h, "dead letters after it, at one a second", len(h.letters), 23, 25)
		h.wait(10 * time.Minute)
		h.put(st, 500, "good")
		h.wait(time.Second)
		h.put(st, 501, keys(500)...)
		h.wait(30 * time.Second)
		equal(h, "dead letters after a success", len(h.letters), 520)
	})
}

func TestRunOfBadRecordsDoesNotDelayTheGoodOnesBehindIt(t *testing.T) {
	for _, failure := range []*record.Failure{unavailable, conflict} {
		onFakeTime(t, func(h *harness) {
			h.options.Policy.DLQ, h.options.Policy.MaxRetries = policy.DurableDLQ, 3
			h.fail(failure, func(r request) bool { return r.offsets[0] < 300 })
			h.partition(keys(600)...)
			h.wait(5 * time.Second)
			equal(h, "delivered", h.counts().Delivered, 300)
		})
	}
}

func TestOldRecordsLeaveWhileTheBreakerIsOpenAndNewerOnesWait(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.Policy.DLQ, h.options.Policy.MaxAge = policy.DurableDLQ, time.Minute
		h.fail(unavailable, func(r request) bool { return r.at < 80*time.Second })
		st := h.partition(slices.Concat(keys(100), slices.Repeat([]string{"hot"}, 400))...)
		h.wait(50 * time.Second)
		h.put(st, 500, keys(100)...)
		equal(h, "dead letters before the limit", len(h.letters), 0)
		h.wait(15 * time.Second)
		equal(h, "dead letters after it", len(h.letters), 500)
		h.wait(30 * time.Second)
		equal(h, "delivered", h.counts().Delivered, 100)
	})
}

func TestUnknownDestinationWaitsAndKnownOnesKeepTheirOwnLimits(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.Policy.DLQ, h.options.Policy.MaxRetries, h.options.Senders = policy.DurableDLQ, 0, 10
		limits := map[string]gate.Limits{"1": {Rate: 10}, "2": {Connections: 1}}
		h.options.Destinations.Routing, h.options.Destinations.Directory = OrderWithinDestinations, directoryOf(limits)
		h.partition(spread(600, 3)...)
		h.wait(995 * ms)
		for name, want := range map[string]int{"0": 0, "1": 10, "2": 100} {
			equal(h, "requests for "+name, len(h.times(func(r request) bool { return r.destination == name })), want)
		}
		equal(h, "why it waits", h.engine.Snapshot().BlockedDestinations[0].Reason, UnknownDestination)
		limits["0"] = gate.Limits{}
		h.engine.SetDirectory(directoryOf(limits))
		h.wait(time.Minute)
		equal(h, "counts", h.counts(), Counts{Consumed: 600, Delivered: 600})
		h.wait(forgetHealthyAfter + forgetInterval)
		equal(h, "destinations that are remembered", h.engine.Snapshot().Destinations, 0)
	})
}

func TestKeysOrderCrossesDestinationsOnlyWithoutTheSetting(t *testing.T) {
	for routing, want := range map[Routing]int64{OrderAcrossDestinations: 0, OrderWithinDestinations: 1} {
		onFakeTime(t, func(h *harness) {
			h.options.Destinations.Routing = routing
			h.fail(unavailable, carries(0))
			h.partition("a=down/", "a=up/")
			h.wait(time.Minute)
			equal(h, "delivered", h.counts().Delivered, want)
		})
	}
}

func TestBatchThatKeepsFailingIsHalvedUntilItsBadKeyIsAlone(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.Batch.Records = 64
		h.fail(unavailable, carries(37))
		h.partition(keys(64)...)
		h.wait(time.Minute)
		equal(h, "delivered", h.counts().Delivered, 63)
	})
}

func TestOnlyTheFailedItemsOfABatchAreRetriedOrDeadLettered(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.Policy.DLQ, h.options.Batch.Records, h.options.Batch.OnePerKey = policy.DurableDLQ, 10, true
		h.fail(record.Classified(record.OfItems([]*record.Failure{nil, unavailable, conflict}), ""), func(r request) bool { return len(r.offsets) == 3 && r.offsets[0] == 0 })
		st := h.partition("a", "b", "c", "b")
		h.wait(time.Second)
		equal(h, "requests", h.sent(), [][]int64{{0, 1, 2}, {1}, {3}})
		equal(h, "dead letters", h.letters, []string{"2 SINK_4XX_ERROR after 1"})
		equal(h, "position", st.Position(), 4)
	})
}

func TestItemBehindAFailedOneOfItsKeyIsSentAgain(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.Batch.Records = 10
		h.fail(record.Classified(record.OfItems([]*record.Failure{nil, unavailable, nil, nil}), ""), func(r request) bool { return r.at == 0 })
		h.partition("a", "a", "a", "b")
		h.wait(time.Second)
		equal(h, "requests", h.sent(), [][]int64{{0, 1, 2, 3}, {1}, {2}})
		equal(h, "delivered", h.counts().Delivered, 4)
	})
}

func TestLettersThatWereStoredAreNotWrittenAgain(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.Policy.DLQ = policy.DurableDLQ
		var written []int64
		h.store = func(letters []Letter) error {
			results := make([]*record.Failure, len(letters))
			for i, letter := range letters {
				if letter.Record.Offset == 1 {
					results[i] = unavailable
				} else {
					written = append(written, letter.Record.Offset)
				}
			}
			return record.OfItems(results)
		}
		st := h.partition("a=bad", "a=bad", "a=bad", "b=bad")
		h.wait(time.Minute)
		slices.Sort(written)
		equal(h, "letters", written, []int64{0, 2, 3})
		equal(h, "position", st.Position(), 1)
	})
}

func TestNoRequestStartsAfterTheLeaseHasEnded(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		st := h.open(StreamOptions{})
		h.engine.AllowUntil(time.Now().Add(95 * ms))
		h.put(st, 0, keys(100)...)
		h.wait(time.Minute)
		equal(h, "delivered during the lease", h.counts().Delivered, 40)
		h.engine.AllowUntil(time.Now().Add(time.Second))
		h.wait(time.Second)
		equal(h, "delivered once it is renewed", h.counts().Delivered, 100)
	})
}
