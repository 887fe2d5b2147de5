package delivery

import (
	"testing"
	"time"

	"github.com/firehose/firehose/internal/delivery/gate"
	"github.com/firehose/firehose/internal/delivery/policy"
	"github.com/firehose/firehose/record"
)

func TestFailingKeyHoldsUpOnlyItself(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.Senders = 1
		h.fail(unavailable, func(r request) bool { return carries(1)(r) && r.at < 500*ms })
		st := h.partition("a", "b", "b", "c", "a")
		h.wait(400 * ms)
		equal(h, "position", st.Position(), 1)
		equal(h, "counts", h.counts(), Counts{Consumed: 5, Delivered: 3, InFlight: 2, Retries: 2})
		equal(h, "what it waits for", h.engine.Snapshot().FailingRecords, []*Unsettled{{
			RecordID: RecordID{Topic: "orders", Offset: 1}, Key: []byte("b"), Timestamp: h.started, Received: h.started, Behind: 1, BatchSize: 1,
			Destination: &DestinationSnapshot{Connections: 1, MaxConnections: 1},
			Attempts:    3, Failure: unavailable, FailingSince: h.started.Add(10 * ms), NextTry: h.started.Add(710 * ms),
		}})
		h.wait(time.Second)
		equal(h, "attempts", h.times(carries(1)), []time.Duration{10 * ms, 110 * ms, 310 * ms, 710 * ms})
		equal(h, "the key's next record", h.times(carries(2)), []time.Duration{720 * ms})
		equal(h, "position", st.Position(), 5)
	})
}

func TestKeysThatTimeOutDoNotTakeEverySender(t *testing.T) {
	for senders, least := range map[int]int64{1: 4, 4: 1000} {
		onFakeTime(t, func(h *harness) {
			h.options.Senders, h.options.Backoff.Growth = senders, policy.Constant
			h.answer = func(r request) (time.Duration, *record.Failure) {
				if r.offsets[0] < 8 {
					return time.Second, unavailable
				}
				return 10 * ms, nil
			}
			h.partition(keys(1008)...)
			h.wait(25 * time.Second)
			between(h, "healthy records delivered", h.counts().Delivered, least, 1000)
			between(h, "retries", h.counts().Retries, 8, 100)
		})
	}
}

func TestRetryAfterOutlastsTheBackoff(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		busy := *unavailable
		busy.RetryAfter = 2 * time.Minute
		h.fail(&busy, func(r request) bool { return r.at == 0 })
		h.partition("a")
		h.wait(time.Hour)
		equal(h, "attempts", h.times(always), []time.Duration{0, 2 * time.Minute})
	})
}

func TestRateLimitCountsRetriesAndSavesNoBurst(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.RateLimit = 4
		h.fail(unavailable, carries(0))
		st := h.open(StreamOptions{})
		h.wait(time.Minute)
		h.put(st, 0, keys(100)...)
		h.wait(5*time.Second + ms)
		equal(h, "requests", len(h.requests), 21)
		equal(h, "throttled", h.engine.Snapshot().Throttled, true)
		between(h, "retries", h.counts().Retries, 2, 6)
		for i, r := range h.requests[1:] {
			between(h, "gap", r.at-h.requests[i].at, 250*ms, 251*ms)
		}
	})
}

func TestAWorkerTakesItsShareOfEachRateLimit(t *testing.T) {
	for name, setLimit := range map[string]func(*Options){
		"the worker's": func(o *Options) { o.RateLimit = 40 },
		"a destination's": func(o *Options) {
			o.Destinations.Name, o.Destinations.Directory = "api", directoryOf(map[string]gate.Limits{"api": {Rate: 40}})
		},
	} {
		onFakeTime(t, func(h *harness) {
			setLimit(&h.options)
			st := h.open(StreamOptions{})
			h.engine.SetRateShare(0.25)
			h.put(st, 0, keys(200)...)
			h.wait(0)
			for _, step := range []struct {
				share float64
				rate  int
			}{{0.25, 10}, {1, 40}, {0.5, 20}} {
				before := len(h.requests)
				h.engine.SetRateShare(step.share)
				h.wait(time.Second)
				between(h, name+" requests in a second", len(h.requests)-before, step.rate-1, step.rate+2)
			}
		})
	}
}

func TestOutageIsProbedAndFillsNoDLQ(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.Senders, h.options.Policy.DLQ, h.options.Policy.MaxRetries = 1, policy.DurableDLQ, 1
		h.fail(unavailable, func(r request) bool { return r.at < time.Minute })
		st := h.partition(keys(100)...)
		h.wait(59 * time.Second)
		if blocked := h.engine.Snapshot().BlockedDestinations; len(blocked) != 1 || blocked[0].Reason != BreakerOpen || blocked[0].Failure != unavailable {
			h.Fatalf("blocked: %+v", blocked)
		}
		equal(h, "the first probes, from both ends", h.sent()[10:14], [][]int64{{99}, {10}, {98}, {11}})
		equal(h, "probes from the third second on", len(h.times(func(r request) bool { return r.at > 3*time.Second })), 56)
		h.wait(13 * time.Second)
		equal(h, "position", st.Position(), 100)
		equal(h, "dead letters", h.letters, nil)
		equal(h, "opened, closed", []int{h.events[BreakerOpened], h.events[BreakerClosed]}, []int{1, 1})
	})
}

func TestBreakerStaysClosed(t *testing.T) {
	for name, c := range map[string]struct {
		records int
		failure *record.Failure
		fails   func(request) bool
		change  func(*Options)
	}{
		"for nine requests, however often they fail": {9, unavailable, always, func(*Options) {}},
		"for failures between successes": {60, unavailable, func(r request) bool { return r.offsets[0]%5 > 0 && r.at < time.Second },
			func(o *Options) { o.Senders, o.Backoff.Initial = 1, time.Minute }},
		"for statuses that are believed at once": {60, notFound, always, func(o *Options) { o.Destinations.Hold = 0 }},
		"when it is off":                         {60, unavailable, always, func(o *Options) { o.Destinations.Breaker = false }},
		"for halving": {64, &record.Failure{Type: record.SinkRetryableError, Err: refusedBatch.Err, Split: true},
			func(r request) bool { return len(r.offsets) > 1 }, func(o *Options) { o.Batch.Records = 64 }},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(h *harness) {
				c.change(&h.options)
				h.fail(c.failure, c.fails)
				h.partition(keys(c.records)...)
				h.wait(10 * time.Minute)
				equal(h, "opened", h.events[BreakerOpened], 0)
				between(h, "failed requests", len(h.times(c.fails)), 40, 1200)
			})
		})
	}
}

func TestRetryAfterOfAFirstAttemptPausesTheDestination(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		busy := *unavailable
		busy.RetryAfter, busy.Overload, h.options.Senders = 30*time.Second, true, 1
		h.fail(&busy, always)
		h.partition(keys(50)...)
		h.wait(70 * time.Second)
		equal(h, "requests", h.times(always), []time.Duration{0, 30 * time.Second, time.Minute})
	})
}

func TestAbortIsNotTakenForAnOutage(t *testing.T) {
	onFakeTime(t, func(h *harness) {
		h.options.Senders = 12
		st := h.partition(keys(20)...)
		h.wait(ms)
		h.engine.Close()
		equal(h, "events", h.events, map[EventKind]int{})
		equal(h, "counts", h.counts(), Counts{Consumed: 20, Abandoned: 20})
		equal(h, "position", st.Position(), 0)
	})
}
