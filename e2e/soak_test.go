//go:build soak

package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/firehose/firehose/internal/testing/rig"
)

const (
	soakRounds     = 60
	soakRecords    = 1_000_000
	soakPartitions = 12
)

type soak struct {
	*rig.Rig
	t       *testing.T
	cluster *rig.Cluster
	workers [3]*rig.Worker
	// produceRound produces the records of the current round. Each fault calls it, so that
	// the fault happens under load.
	produceRound func()
}

func (s *soak) start(n int) {
	s.workers[n] = s.Start(rig.Batched, clientID(fmt.Sprint("worker-", n)), rig.Env{
		"SINK_HTTP_BATCH_SIZE": "20", "SINK_HTTP_REQUEST_TIMEOUT_MS": "2000", "SOURCE_KAFKA_CONSUMER_CONFIG_SESSION_TIMEOUT_MS": "6000",
	})
}

// signalWorker sends the signal while the worker is delivering the round's records.
func (s *soak) signalWorker(n int, signal syscall.Signal) {
	s.produceRound()
	awaitMore(s.Rig, 500)
	s.workers[n].Signal(signal)
	if signal == syscall.SIGSTOP {
		time.Sleep(8 * time.Second) // longer than the session timeout
		s.workers[n].Signal(syscall.SIGCONT)
		return
	}
	if code := s.workers[n].Wait(); signal == syscall.SIGTERM && code != 0 {
		s.t.Logf("exit code %d after SIGTERM", code)
	}
	s.start(n)
}

func (s *soak) signalBroker(n int, signal string) {
	s.produceRound()
	s.cluster.StopBroker(n+1, signal)
	s.cluster.StartBroker(n + 1)
	s.Await("the replicas to catch up", func() bool {
		topics, err := s.Kafka.Admin.ListTopicsWithInternal(s.t.Context())
		for _, topic := range topics {
			for _, partition := range topic.Partitions {
				if len(partition.ISR) < 3 {
					return false
				}
			}
		}
		return err == nil
	})
}

// failEndpoint answers every oneIn-th request with the fault, until it has done so 30 times.
func (s *soak) failEndpoint(oneIn int, fault func(*rig.Request) rig.Reply) {
	var fired atomic.Int32
	s.Endpoint.Answer(func(request *rig.Request) rig.Reply {
		if request.Number%oneIn == 0 && fired.Add(1) <= 30 {
			return fault(request)
		}
		return healthyReply(request)
	})
	s.produceRound()
	s.Await("the fault to fire", func() bool { return fired.Load() >= 30 })
}

var healthyReply = acceptAfter(60 * time.Millisecond)

func TestSoak(t *testing.T) {
	cluster := rig.StartCluster(t, 3)
	s := &soak{Rig: rig.New(t, rig.Config{Cluster: cluster, Partitions: soakPartitions}), t: t, cluster: cluster}
	s.Endpoint.DiscardRequests()
	s.Endpoint.Answer(healthyReply)
	for n := range s.workers {
		s.start(n)
	}
	faults := []struct {
		name   string
		inject func(n int)
	}{
		{"worker SIGTERM", func(n int) { s.signalWorker(n, syscall.SIGTERM) }},
		{"worker SIGKILL", func(n int) { s.signalWorker(n, syscall.SIGKILL) }},
		{"worker frozen", func(n int) { s.signalWorker(n, syscall.SIGSTOP) }},
		{"broker SIGTERM", func(n int) { s.signalBroker(n, "TERM") }},
		{"broker SIGKILL", func(n int) { s.signalBroker(n, "KILL") }},
		{"outage", func(int) { s.failEndpoint(1, always(rig.Unavailable)) }},
		{"429", func(int) {
			s.failEndpoint(5, always(rig.Reply{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"1"}}}))
		}},
		{"resets", func(int) { s.failEndpoint(5, always(rig.Reset)) }},
		{"hangs", func(int) { s.failEndpoint(5, hang) }},
	}
	random, injected, duplicates, started := rand.New(rand.NewPCG(1, 2)), map[string]int{}, map[string]int{}, time.Now()
	for round := range soakRounds {
		first, end := round*soakRecords/soakRounds, (round+1)*soakRecords/soakRounds
		s.produceRound = func() {
			s.Produce(rig.Orders{First: first, Count: end - first, Keys: 5000, Partitions: soakPartitions}.Records()...)
		}
		fault, before := faults[random.IntN(len(faults))], s.Ledger.Duplicates()
		fault.inject(random.IntN(3))
		// Start the next fault before all of this round's records have arrived.
		s.AwaitArrived(end - 2000)
		injected[fault.name]++
		duplicates[fault.name] += s.Ledger.Duplicates() - before
		t.Logf("round %d: %s, %d duplicates", round+1, fault.name, s.Ledger.Duplicates()-before)
	}
	s.Finish()
	violations := s.Ledger.Audit()
	t.Logf("%d records and %d faults in %v: %d lost, %d out of order, %d committed early, %d duplicates\nfaults: %v\nduplicates by the round's fault: %v",
		s.Ledger.Arrived(), soakRounds, time.Since(started).Round(time.Second), len(violations.Lost), len(violations.OutOfOrder), len(violations.CommittedEarly),
		s.Ledger.Duplicates(), injected, duplicates)
}
