// Package rig runs the built binary for tests and benchmarks. It starts a broker, a
// schema registry and an HTTP endpoint on loopback, and observes the worker from outside.
//
//	r := rig.New(t, rig.Config{Partitions: 4})
//	r.Produce(rig.Orders{Count: 1000, Keys: 50, Partitions: 4}.Records()...)
//	worker := r.Start(rig.PerRecord)
//	r.Finish()
//	worker.Stop()
//
// FIREHOSE_TEST_BINARY names a binary to use instead of building one.
// FIREHOSE_TEST_KAFKA names a cluster's folder, made by scripts/kafka/kafka.sh,
// to use instead of the embedded broker.
package rig

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Env is a set of environment variables. When a Rig starts a worker, it replaces
// {{SINK}} in a value with the endpoint's URL.
type Env map[string]string

// These settings give the two most common kinds of request. A ledger can read the
// order ids from both.
var (
	// PerRecord sends a small JSON object for each order.
	PerRecord = Env{
		"SINK_HTTP_SERVICE_URL":        "{{SINK}}/orders",
		"INPUT_SCHEMA_PROTO_CLASS":     OrderClass,
		"SINK_HTTP_DATA_FORMAT":        "json",
		"SINK_HTTP_JSON_BODY_TEMPLATE": `{"id":"$.order_id"}`,
	}
	// Batched sends arrays of base64 envelopes.
	Batched = Env{
		"SINK_HTTP_SERVICE_URL":    "{{SINK}}/orders",
		"INPUT_SCHEMA_PROTO_CLASS": OrderClass,
	}
)

// Config chooses a rig's broker. The zero value gives one partition.
type Config struct {
	Partitions int32
	// EmbeddedBrokers, if set, starts that many embedded brokers, even when
	// FIREHOSE_TEST_KAFKA is set. Set it if the test uses Kafka.Fake, or needs the
	// topic and the group to be named "orders" and "firehose".
	EmbeddedBrokers int
	// Cluster, if set, is a real cluster to use instead of the one in FIREHOSE_TEST_KAFKA.
	Cluster *Cluster
	// Host, if set, is the address of the endpoint and the embedded brokers, for workers that have another loopback.
	Host string
}

// Rig holds the servers and the workers of one test.
type Rig struct {
	Kafka    *Kafka
	Endpoint *Endpoint
	Stencil  *Stencil
	Ledger   *Ledger
	// Env holds the settings that every worker gets. A test may change it between starts.
	Env Env

	t       T
	mu      sync.Mutex
	workers []*Worker
}

// New starts a rig. It is stopped when the test ends.
func New(t T, config Config) *Rig {
	t.Helper()
	r := NewForPods(t, config)
	r.Stencil = NewStencil(t)
	r.Env = Env{
		"SINK_TYPE":                      "http",
		"SOURCE_KAFKA_BROKERS":           r.Kafka.Brokers,
		"SOURCE_KAFKA_TOPIC":             r.Kafka.Topic,
		"SOURCE_KAFKA_CONSUMER_GROUP_ID": r.Kafka.Group,
		"SCHEMA_REGISTRY_STENCIL_ENABLE": "true",
		"SCHEMA_REGISTRY_STENCIL_URLS":   r.Stencil.SchemaURL,

		"SOURCE_KAFKA_CONSUMER_CONFIG_AUTO_OFFSET_RESET": "earliest",
		// Frequent heartbeats make rebalances quick, because a member learns of one at its next heartbeat.
		"SOURCE_KAFKA_CONSUMER_CONFIG_HEARTBEAT_INTERVAL_MS": "200",
	}
	return r
}

// NewForPods starts only the broker, the endpoint and the ledger, which need no file of the checkout. It is for
// workers that something else starts.
func NewForPods(t T, config Config) *Rig {
	t.Helper()
	r := &Rig{t: t, Kafka: NewKafka(t, config), Endpoint: newEndpoint(t, config)}
	r.Ledger = newLedger(t, r.Kafka)
	r.Endpoint.onAccept(func(request *Request) { r.Ledger.recordArrivals(request.IDs()) })
	return r
}

// Produce writes orders and tells the ledger to expect them. For records that the
// ledger should not expect, use Kafka.Produce.
func (r *Rig) Produce(orders ...*kgo.Record) {
	r.t.Helper()
	r.Kafka.Produce(orders...)
	r.Ledger.Expect(orders...)
}

// Start runs a worker with r.Env and envs. If a variable is set twice, the later value wins.
func (r *Rig) Start(envs ...Env) *Worker {
	r.t.Helper()
	return r.StartCommand(Command{Env: Merge(envs...)})
}

// StartCommand is like Start, but also takes arguments, standard input or a working folder.
func (r *Rig) StartCommand(command Command) *Worker {
	r.t.Helper()
	command.Env = Merge(r.Env, command.Env)
	for name, value := range command.Env {
		command.Env[name] = strings.ReplaceAll(value, "{{SINK}}", r.Endpoint.URL)
	}
	worker := Start(r.t, command)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.workers = append(r.workers, worker)
	return worker
}

// Await is like the function Await, but it also fails the test as soon as a worker exits
// unexpectedly. An exit is expected if the test has signalled the worker or waited for it.
func (r *Rig) Await(what string, done func() bool) {
	r.t.Helper()
	Await(r.t, what, func() bool {
		r.t.Helper()
		r.mu.Lock()
		anyExited := slices.ContainsFunc(r.workers, (*Worker).exitedUnexpectedly)
		r.mu.Unlock()
		finished := done()
		if anyExited && !finished {
			r.t.Fatalf("a worker exited during the wait for %s", what)
		}
		return finished
	})
}

// awaitBacklog starts the time limit again after each thousand orders, so that a large backlog does not fail on a slow machine.
func (r *Rig) awaitBacklog(what string, done func() bool) {
	r.t.Helper()
	for !done() {
		step := r.Ledger.Arrived() + 1000
		r.Await(what, func() bool { return done() || r.Ledger.Arrived() >= step })
	}
}

// AwaitArrived waits until the endpoint has accepted n distinct orders.
func (r *Rig) AwaitArrived(n int) {
	r.t.Helper()
	r.awaitBacklog("orders to arrive", func() bool { return r.Ledger.Arrived() >= n })
}

// Finish waits until every expected order is committed, and checks the ledger.
func (r *Rig) Finish() {
	r.t.Helper()
	r.awaitBacklog("every order to be committed", r.Ledger.AllCommitted)
	r.Ledger.Check()
}

// Merge combines environments into a new one. If a variable is set twice, the later value wins.
func Merge(envs ...Env) Env {
	merged := Env{}
	for _, env := range envs {
		maps.Copy(merged, env)
	}
	return merged
}

func (c Config) partitions() int32 { return cmp.Or(c.Partitions, 1) }

func (c Config) listen(network, _ string) (net.Listener, error) {
	return net.Listen(network, net.JoinHostPort(cmp.Or(c.Host, "127.0.0.1"), "0"))
}
