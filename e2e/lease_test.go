package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/firehose/firehose/internal/testing/rig"
)

// named gives a worker a client id, and a path by which the endpoint tells its requests from those of others.
func named(name string) rig.Env {
	return rig.Merge(clientID(name), rig.Env{"SINK_HTTP_SERVICE_URL": "{{SINK}}/" + name})
}

func TestWorkerCutOffFromTheBrokerStopsBeforeTheNextOwnerStarts(t *testing.T) {
	markLong(t)
	r := newRigWithBacklog(t, rig.Config{}, 4000)
	r.Env = rig.Merge(r.Env, rig.PerRecord, shortSession)
	r.Endpoint.Answer(func(request *rig.Request) rig.Reply {
		if request.Target == "/old" {
			time.Sleep(50 * time.Millisecond) // so that its buffer lasts for much longer than its session
		}
		return rig.OK
	})
	proxy := rig.NewBrokerProxy(t, r.Kafka)
	old := r.Start(named("old"), proxy.Env())
	r.Await("the whole backlog to be read", func() bool { return old.Balance().Consumed == 4000 })
	restore := proxy.Cut()
	r.Start(named("new"))
	r.Finish()
	awaitCause(r, old, "broker")
	if left := old.Balance().InFlight; left < 1000 {
		t.Fatalf("the old owner has only %d records left, so it may have stopped for lack of them", left)
	}

	// Back in touch, it must discard those records, and then work again.
	restore()
	awaitMembers(r, 2, 4)
	r.Produce(keyedOrders(4000, 40)...)
	r.Finish()
	takeover := requestsTo(r.Endpoint, "/new")[0].Number
	var late, fresh int
	for _, request := range requestsTo(r.Endpoint, "/old") {
		if request.IDs()[0] >= 4000 {
			fresh++
		} else if request.Number > takeover {
			late++
		}
	}
	if inFlight := 10; late > inFlight || fresh == 0 {
		t.Errorf("after the takeover, the old owner sent %d old orders and %d new ones", late, fresh)
	}
	old.Stop()
}

func TestCutThatIsShorterThanTheSessionRepeatsNothing(t *testing.T) {
	r := newRigWithBacklog(t, rig.Config{}, 400)
	release := make(chan struct{})
	r.Endpoint.Answer(func(request *rig.Request) rig.Reply { return request.Hold(release) })
	proxy := rig.NewBrokerProxy(t, r.Kafka)
	worker := r.Start(rig.PerRecord, proxy.Env(), rig.Env{"SOURCE_KAFKA_CONSUMER_CONFIG_SESSION_TIMEOUT_MS": "120000", "SINK_HTTP_REQUEST_TIMEOUT_MS": "120000"})
	r.Await("the backlog to be read, and a request", func() bool { return worker.Balance().Consumed == 400 && r.Endpoint.Received() > 0 })
	restore := proxy.Cut()
	close(release)
	r.Produce(keyedOrders(400, 400)...)
	r.AwaitArrived(400)
	equal(t, "the orders and the commit during the cut", []int{r.Ledger.Arrived(), int(r.Kafka.Committed(0))}, []int{400, 0})
	restore()
	finishWithoutRepeats(t, r)
	equal(t, "assignments", strings.Count(worker.Output(), "partition assigned"), 4)
}

// No request fails while a broker is frozen, and an idle worker has no record that could be seen to wait.
func TestFrozenBrokerIsBlamedByAnIdleWorkerUntilItAnswersAgain(t *testing.T) {
	markLong(t)
	r := newRigWithBacklog(t, rig.Config{}, 40)
	proxy := rig.NewBrokerProxy(t, r.Kafka)
	worker := r.Start(rig.PerRecord, proxy.Env(), shortSession)
	r.Finish()
	restore := proxy.Cut()
	s := awaitCause(r, worker, "broker")
	contains(t, s.Summary, "no heartbeat has succeeded")
	equal(t, "the cause in the metrics", metric(t, worker, `firehose_held_up{cause="broker"}`), 1)
	r.Await("readiness to fail, and health to pass", func() bool { return slices.Equal(probes(worker), []int{200, 503}) })
	r.Await("the group to remove the worker", func() bool { return len(r.Kafka.Assignment()) == 0 })

	restore()
	r.Produce(keyedOrders(40, 40)...)
	finishWithoutRepeats(t, r)
	awaitStatus(r, worker, "good health", func(s status) bool { return s.State == "healthy" && s.Ready })
	worker.Stop()
}

func TestStaticMembersReplacementWaitsForTheLeaseUnlessThatMemberStopped(t *testing.T) {
	markLong(t)
	r := newRigWithBacklog(t, rig.Config{}, 4000)
	r.Env = rig.Merge(r.Env, rig.PerRecord, shortSession, rig.Env{"SOURCE_KAFKA_CONSUMER_CONFIG_GROUP_INSTANCE_ID": "worker-0"})
	const waiting = "waiting for the lease"
	slow := rig.Env{"SINK_HTTP_RATE_LIMIT": "50"}
	awaitClaims := func(w *rig.Worker) {
		r.Await("a claim of every partition", func() bool { return strings.Count(w.Output(), "partition assigned") == 4 })
	}
	first := r.Start(slow)
	r.AwaitArrived(10)
	// A stop in the middle of a claim can leave its first commit, which does not say that the worker has stopped.
	awaitClaims(first)
	first.Stop()

	proxy := rig.NewBrokerProxy(t, r.Kafka)
	old := r.Start(named("old"), slow, proxy.Env())
	r.Await("a request of the second worker", func() bool { return len(requestsTo(r.Endpoint, "/old")) > 0 })
	// A partition that it has not claimed yet is known to be free, and the replacement would begin with it at once.
	awaitClaims(old)
	lacks(t, old.Output(), waiting)

	proxy.Cut()
	replacement := r.Start(named("new"))
	r.Finish()
	contains(t, replacement.Output(), waiting)
	late := requestsTo(r.Endpoint, "/old")
	if takeover := requestsTo(r.Endpoint, "/new")[0]; late[len(late)-1].Number > takeover.Number {
		t.Errorf("the old worker sent request %d after its replacement had begun with request %d", late[len(late)-1].Number, takeover.Number)
	}
	old.Kill()
}
