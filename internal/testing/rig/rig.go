// Package rig runs the built binary among a broker, a registry and an endpoint,
// all on loopback, and watches it from outside.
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
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Env is a set of environment variables. In a rig, {{SINK}} in a value stands
// for the endpoint's URL.
type Env map[string]string

// The two usual shapes of request. A ledger can read both.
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
	// EmbeddedBrokers, if set, asks for so many embedded brokers, whatever the
	// environment says. Kafka.Fake and the names "orders" and "firehose" need it.
	EmbeddedBrokers int
	// Cluster is a real cluster to use, whatever the environment says.
	Cluster *Cluster
}

// Rig is the world of one test.
type Rig struct {
	Kafka    *Kafka
	Endpoint *Endpoint
	Stencil  *Stencil
	Ledger   *Ledger
	// Env is what every worker is given. It may be changed between starts.
	Env Env

	t       T
	mu      sync.Mutex
	workers []*Worker
}

// New starts a rig, which lasts until t's cleanup.
func New(t T, config Config) *Rig {
	t.Helper()
	r := &Rig{t: t, Kafka: NewKafka(t, config), Endpoint: NewEndpoint(t), Stencil: NewStencil(t)}
	r.Ledger = newLedger(t, r.Kafka)
	r.Endpoint.onAccept(func(request *Request) { r.Ledger.arrive(request.IDs()) })
	r.Env = Env{
		"SINK_TYPE":                      "http",
		"SOURCE_KAFKA_BROKERS":           r.Kafka.Brokers,
		"SOURCE_KAFKA_TOPIC":             r.Kafka.Topic,
		"SOURCE_KAFKA_CONSUMER_GROUP_ID": r.Kafka.Group,
		"SCHEMA_REGISTRY_STENCIL_ENABLE": "true",
		"SCHEMA_REGISTRY_STENCIL_URLS":   r.Stencil.SchemaURL,

		"SOURCE_KAFKA_CONSUMER_CONFIG_AUTO_OFFSET_RESET": "earliest",
		// A member learns of a rebalance at its next heartbeat.
		"SOURCE_KAFKA_CONSUMER_CONFIG_HEARTBEAT_INTERVAL_MS": "200",
	}
	return r
}

// Produce writes orders and enters them in the ledger. Kafka.Produce writes
// records that the ledger should not expect.
func (r *Rig) Produce(orders ...*kgo.Record) {
	r.t.Helper()
	r.Kafka.Produce(orders...)
	r.Ledger.Expect(orders...)
}

// Start runs a worker. Later environments override earlier ones, and r.Env.
func (r *Rig) Start(envs ...Env) *Worker {
	r.t.Helper()
	return r.StartCommand(Command{Env: Merge(envs...)})
}

// StartCommand is Start with arguments, an input or a folder.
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

// Await is like the function Await, but gives up as soon as a worker has ended
// that nobody signalled or waited for.
func (r *Rig) Await(what string, done func() bool) {
	r.t.Helper()
	Await(r.t, what, func() bool {
		r.t.Helper()
		r.mu.Lock()
		died := slices.ContainsFunc(r.workers, (*Worker).died)
		r.mu.Unlock()
		finished := done()
		if died && !finished {
			r.t.Fatalf("a worker exited during the wait for %s", what)
		}
		return finished
	})
}

// AwaitArrived waits until the endpoint has accepted n different orders.
func (r *Rig) AwaitArrived(n int) {
	r.t.Helper()
	r.Await("orders to arrive", func() bool { return r.Ledger.Arrived() >= n })
}

// Finish waits until every expected order is committed, and checks the ledger.
func (r *Rig) Finish() {
	r.t.Helper()
	r.Await("every order to be committed", r.Ledger.AllCommitted)
	r.Ledger.Check()
}

// Merge joins environments into a new one. Later ones win.
func Merge(envs ...Env) Env {
	merged := Env{}
	for _, env := range envs {
		maps.Copy(merged, env)
	}
	return merged
}

func (c Config) partitions() int32 { return cmp.Or(c.Partitions, 1) }
