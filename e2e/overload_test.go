package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/firehose/firehose/internal/testing/rig"
)

func awaitStuckDestination(r *rig.Rig, worker *rig.Worker, want stuckDestination) status {
	return awaitStatus(r, worker, fmt.Sprintf("%+v", want), func(s status) bool { return slices.Contains(s.StuckDestinations, want) })
}

func TestBadDeployDeadLettersTwentyRecordsAndKeepsTheRest(t *testing.T) {
	markLong(t)
	t.Parallel()
	for _, status := range []int{http.StatusNotFound, http.StatusFound} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			r, dlq := newRig(t), newFileDLQ(t)
			r.Produce(orders(300)...)
			r.Endpoint.Answer(always(rig.Reply{Status: status}))
			worker := r.Start(rig.PerRecord, retryOnly5xx, dlq.env)
			awaitStuckDestination(r, worker, stuckDestination{r.Endpoint.URL[len("http://"):], "breaker_open", status})
			opened := r.Endpoint.Received()
			r.Await("a probe to fail", func() bool { return r.Endpoint.Count(status) > max(opened, 19) })
			r.Endpoint.Answer(always(rig.OK))
			r.Await("every order to be committed", r.Ledger.AllCommitted)
			r.Ledger.Exempt(mapped(dlq.letters(), func(l deadLetter) int { return int(l.Offset) })...)
			r.Ledger.Check()
			equal(t, "the balance", worker.Stop(), rig.Balance{Consumed: 300, Delivered: 280, DeadLettered: 20})
		})
	}
}

func TestRecordsAreDeadLetteredOnceTheHoldIsOver(t *testing.T) {
	markLong(t)
	r, dlq := newRig(t), newFileDLQ(t)
	r.Endpoint.Answer(always(rig.Reply{Status: http.StatusNotFound}))
	// The destination is still probing after the hold, so it loses only one record a second.
	deliver(r, orders(24), rig.PerRecord, retryOnly5xx, dlq.env, rig.Env{"SINK_HTTP_CIRCUIT_BREAKER_HOLD_MS": "1500"})
	equal(t, "dead letters", len(dlq.letters()), 24)
	requests := r.Endpoint.Requests()
	if waited := requests[len(requests)-1].At.Sub(requests[0].At); waited < 1500*time.Millisecond {
		t.Errorf("the records were kept back for only %v", waited)
	}
}

func TestRunOfBadRecordsNeverOpensTheBreaker(t *testing.T) {
	r, dlq := newRig(t), newFileDLQ(t)
	r.Kafka.Produce(orders(300)...)
	r.Endpoint.Answer(func(request *rig.Request) rig.Reply {
		if request.IDs()[0] < 200 {
			return rig.Reply{Status: http.StatusBadRequest}
		}
		return rig.OK
	})
	worker := r.Start(rig.PerRecord, retryOnly5xx, dlq.env, exitAtEnd)
	equal(t, "the balance", worker.WaitClean(), rig.Balance{Consumed: 300, Delivered: 100, DeadLettered: 200})
	lacks(t, worker.Output(), "circuit breaker")
}

func TestRetryAfterPausesOnlyItsDestination(t *testing.T) {
	markLong(t)
	r := newRig(t)
	r.Produce(tenantOrders(0, 400, 1)...)
	r.Endpoint.Answer(func(request *rig.Request) rig.Reply {
		if request.Target == "/tenant-3" {
			return rig.Reply{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"300"}}}
		}
		if request.Target == "/tenant-2" && len(requestsTo(r.Endpoint, request.Target)) == 0 {
			return rig.Reply{Status: http.StatusServiceUnavailable, Header: http.Header{"Retry-After": {"1"}}}
		}
		return rig.OK
	})
	worker := r.Start(rig.PerRecord, byTenant)
	r.AwaitArrived(300)
	// A destination starts with one connection, so no other request was in flight when its pause began.
	if requests := requestsTo(r.Endpoint, "/tenant-2"); requests[1].At.Sub(requests[0].At) < time.Second {
		t.Errorf("a request came %v after the pause began", requests[1].At.Sub(requests[0].At))
	}
	equal(t, "the stuck destinations", statusOf(worker).StuckDestinations, []stuckDestination{{"tenant-3", "retry_after", 429}})
	equal(t, "the balance", worker.Stop(), rig.Balance{Consumed: 400, Delivered: 300, Abandoned: 100})
	equal(t, "requests to the paused destination", len(requestsTo(r.Endpoint, "/tenant-3")), 1)
}

func TestAutoConnectionsGrowFromTenAndShrinkToWhatTheEndpointServes(t *testing.T) {
	markLong(t)
	r, dlq := newRig(t), newFileDLQ(t)
	const limitSeries = `firehose_connection_limit{route=""}`
	worker := r.Start(rig.PerRecord, dlq.env, rig.Env{"SINK_HTTP_MAX_CONNECTIONS": "auto", "RETRY_MAX_ATTEMPTS": "2"})
	worker.AwaitOutput("partition assigned")
	equal(t, "the first limit", metric(t, worker, limitSeries), 10)
	var open concurrency
	serve := func(capacity int32, latency time.Duration) {
		r.Endpoint.Answer(func(*rig.Request) rig.Reply {
			if open.enter() > capacity {
				open.leave()
				return rig.Reply{Status: http.StatusTooManyRequests}
			}
			defer open.leave()
			time.Sleep(latency)
			return rig.OK
		})
	}
	serve(1000, 200*time.Millisecond)
	r.Produce(orders(600)...)
	r.Finish()
	if peak := open.peak.Load(); peak < 60 {
		t.Fatalf("an endpoint with room got only %d requests at once", peak)
	}

	serve(20, 30*time.Millisecond)
	// The first orders let the limit fall. How many requests are refused meanwhile depends on the machine's speed.
	r.Produce(rig.Orders{First: 600, Count: 1000}.Records()...)
	r.Finish()
	whileFalling := r.Endpoint.Count(http.StatusTooManyRequests)
	r.Produce(rig.Orders{First: 1600, Count: 1000}.Records()...)
	r.Finish()
	afterwards, limit := r.Endpoint.Count(http.StatusTooManyRequests)-whileFalling, metric(t, worker, limitSeries)
	// The limit comes to rest where about one request in nine is refused. A busy machine sends in bursts, which
	// can double that, so the simulator checks the share. Without any limit, most requests would be refused.
	if whileFalling == 0 || afterwards > 400 || limit > 40 {
		t.Errorf("an endpoint that serves 20 at once refused %d requests and then %d more, and the limit is now %v", whileFalling, afterwards, limit)
	}
	equal(t, "the balance", worker.Stop(), rig.Balance{Consumed: 2600, Delivered: 2600})
}

// Only age decides. Old records of a working destination arrive, and young records of a dead one wait.
func TestOldRecordsOfADeadDestinationOrKeyAreDeadLettered(t *testing.T) {
	markLong(t)
	t.Parallel()
	for _, name := range []string{"a key", "a destination", "a destination in batches"} {
		t.Run(name, func(t *testing.T) {
			r, dlq, c := newRig(t), newFileDLQ(t), stuckCases[name]
			records := tenantOrders(0, 4000, 1)
			for _, record := range records[:3000] {
				record.Timestamp = time.Now().Add(-2 * time.Hour)
			}
			r.Produce(records...)
			r.Endpoint.Answer(failWhere(c.isStuck))
			worker := r.Start(quickParking, c.env, dlq.env, rig.Env{"RETRY_MAX_AGE_MS": "3600000"})
			expired := idsWhere(3000, c.isStuck)
			r.Ledger.Exempt(expired...)
			awaitAllBut(r, 4000, c.isStuck)
			// A batch expires only if all of its records are old, and each of the 5 keys can be in such a batch.
			waiting := 0
			if c.env["SINK_HTTP_BATCH_SIZE"] != "" {
				waiting = 5 * 9
			}
			r.Await("the old records to expire", func() bool { return worker.Balance().DeadLettered >= len(expired)-waiting })
			finishWithoutRepeats(t, r)
			worker.Stop()
			letters := mapped(dlq.letters(), func(l deadLetter) int { return int(l.Offset) })
			slices.Sort(letters)
			equal(t, "the dead letters", letters, slices.DeleteFunc(expired, r.Ledger.Has))
		})
	}
}
