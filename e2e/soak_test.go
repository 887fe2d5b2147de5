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
	// load produces a round's records. A fault calls it while it is in force.
	load func()
}

func (s *soak) start(n int) {
	s.workers[n] = s.Start(rig.Batched, named(fmt.Sprint("worker-", n)), rig.Env{
		"SINK_HTTP_BATCH_SIZE": "20", "SINK_HTTP_REQUEST_TIMEOUT_MS": "2000", "SOURCE_KAFKA_CONSUMER_CONFIG_SESSION_TIMEOUT_MS": "6000",
	})
}

// signalWorker strikes while the worker is in the middle of a round's records.
func (s *soak) signalWorker(n int, signal syscall.Signal) {
	s.load()
	awaitMore(s.Rig, 500)
	s.workers[n].Signal(signal)
	if signal == syscall.SIGSTOP {
		time.Sleep(8 * time.Second) // past its session
		s.workers[n].Signal(syscall.SIGCONT)
		return
	}
	if code := s.workers[n].Wait(); signal == syscall.SIGTERM && code != 0 {
		s.t.Logf("exit code %d after SIGTERM", code)
	}
	s.start(n)
}

func (s *soak) signalBroker(n int, signal string) {
	s.load()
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

// failEndpoint gives one request in so many the fault, until it has fired 30 times.
func (s *soak) failEndpoint(oneIn int, fault func(*rig.Request) rig.Reply) {
	var fired atomic.Int32
	s.Endpoint.Answer(func(request *rig.Request) rig.Reply {
		if request.Number%oneIn == 0 && fired.Add(1) <= 30 {
			return fault(request)
		}
		return healthy(request)
	})
	s.load()
	s.Await("the fault to fire", func() bool { return fired.Load() >= 30 })
}

var healthy = slowly(60 * time.Millisecond)

func TestSoak(t *testing.T) {
	cluster := rig.StartCluster(t, 3)
	s := &soak{Rig: rig.New(t, rig.Config{Cluster: cluster, Partitions: soakPartitions}), t: t, cluster: cluster}
	s.Endpoint.Forget()
	s.Endpoint.Answer(healthy)
	for n := range s.workers {
		s.start(n)
	}
	faults := []struct {
		name   string
		strike func(n int)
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
		{"hangs", func(int) { s.failEndpoint(5, func(request *rig.Request) rig.Reply { return request.Hold(nil) }) }},
	}
	random, struck, duplicates, started := rand.New(rand.NewPCG(1, 2)), map[string]int{}, map[string]int{}, time.Now()
	for round := range soakRounds {
		first, end := round*soakRecords/soakRounds, (round+1)*soakRecords/soakRounds
		s.load = func() {
			s.Produce(rig.Orders{First: first, Count: end - first, Keys: 5000, Partitions: soakPartitions}.Records()...)
		}
		fault, before := faults[random.IntN(len(faults))], s.Ledger.Duplicates()
		fault.strike(random.IntN(3))
		// The next fault comes before this one's records are all through.
		s.AwaitArrived(end - 2000)
		struck[fault.name]++
		duplicates[fault.name] += s.Ledger.Duplicates() - before
		t.Logf("round %d: %s, %d duplicates", round+1, fault.name, s.Ledger.Duplicates()-before)
	}
	s.Finish()
	findings := s.Ledger.Audit()
	t.Logf("%d records and %d faults in %v: %d lost, %d out of order, %d committed early, %d duplicates\nfaults: %v\nduplicates by the round's fault: %v",
		s.Ledger.Arrived(), soakRounds, time.Since(started).Round(time.Second), len(findings.Lost), len(findings.OutOfOrder), len(findings.CommittedEarly),
		s.Ledger.Duplicates(), struck, duplicates)
}
