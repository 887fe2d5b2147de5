package main

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firehose/firehose/internal/testing/rig"
	"github.com/firehose/firehose/parser"
)

// requestKind is a kind of request. env holds the settings that make Firehose send it,
// and plainArg is the argument that makes the plain worker send it.
type requestKind struct {
	name, plainArg string
	env            rig.Env
}

var (
	batched = requestKind{"batches of JSON", "batched", rig.Env{"SINK_HTTP_SERVICE_URL": "{{SINK}}/orders", "SINK_HTTP_SIMPLE_DATE_FORMAT_ENABLE": "false"}}
	single  = requestKind{"a request a record", "single", rig.Env{
		"SINK_HTTP_SERVICE_URL":        "{{SINK}}/orders/{$.order_id}",
		"SINK_HTTP_JSON_BODY_TEMPLATE": `{"id":"$.order_id","customer":"$.customer_id","status":"$.status","total":"$.total","at":"$.created_at","city":"$.address.city"}`,
	}}
)

// city appears once in the JSON of each order, in every kind of request. The endpoint
// counts it to learn how many orders have arrived.
const city = "Lisbon"

// fixture is a broker, and an endpoint that counts the orders and stores nothing.
type fixture struct {
	t          rig.T
	kafka      *rig.Kafka
	endpoint   *rig.Endpoint
	partitions int32
	// commonFields holds encoded fields that are appended to every order.
	commonFields []byte
	arrived      atomic.Int64
	groups       int
}

// newFixture starts a fixture whose orders have the given number of items. An order
// has about 300 bytes with 4 items, and about 3,000 bytes with 72.
func newFixture(t rig.T, partitions int32, items int) *fixture {
	f := &fixture{t: t, kafka: rig.NewKafka(t, rig.Config{Partitions: partitions}), endpoint: rig.NewEndpoint(t), partitions: partitions}
	schema, err := parser.ParseDescriptorSet(rig.Descriptors(t))
	rig.Must(t, err)
	order, err := schema.Message(rig.OrderClass)
	rig.Must(t, err)
	list := strings.Repeat(`,{"sku":"SKU-4471-BLUE-XL","quantity":2,"unit_price":24.95,"packed_at":"2026-03-05T14:07:09Z"}`, items)
	f.commonFields, err = order.FromJSON(nil, fmt.Appendf(nil, `{"gift":true,"note":"leave it with the neighbour","tags":["express","fragile"],"labels":{"channel":"app"},
		"address":{"street":"12 Rua Augusta","city":%q,"geo":{"lat":38.7107,"lng":-9.1365}},"items":[%s]}`, city, list[1:]))
	rig.Must(t, err)
	f.endpoint.DiscardRequests()
	f.answerAfter(0, func(*rig.Request) {})
	return f
}

func (f *fixture) answerAfter(wait time.Duration, observe func(*rig.Request)) {
	f.endpoint.Answer(func(request *rig.Request) rig.Reply {
		observe(request)
		time.Sleep(wait)
		f.arrived.Add(int64(bytes.Count(request.Body, []byte(city))))
		return rig.OK
	})
}

func (f *fixture) orders(first, count, keys int) []*kgo.Record {
	records := rig.Orders{First: first, Count: count, Keys: keys, Partitions: f.partitions}.Records()
	for _, r := range records {
		r.Value = append(r.Value, f.commonFields...)
	}
	return records
}

// produce writes orders in batches of 16 KiB, as Java's producer does, and returns the size of one.
func (f *fixture) produce(count, keys int) (size int) {
	client := f.kafka.Client(kgo.ProducerBatchMaxBytes(16 << 10))
	for first := 0; first < count; first += 10_000 {
		records := f.orders(first, min(10_000, count-first), keys)
		rig.Must(f.t, client.ProduceSync(context.Background(), records...).FirstErr())
		size = len(records[0].Value)
	}
	return size
}

// start runs a worker in a new consumer group. If plainBinary is empty, the worker is Firehose.
func (f *fixture) start(plainBinary string, kind requestKind, more rig.Env) *rig.Worker {
	f.groups++
	f.arrived.Store(0)
	env := rig.Merge(rig.Env{
		"SINK_TYPE": "http", "SINK_HTTP_DATA_FORMAT": "json",
		"SOURCE_KAFKA_BROKERS": f.kafka.Brokers, "SOURCE_KAFKA_TOPIC": f.kafka.Topic, "SOURCE_KAFKA_CONSUMER_GROUP_ID": fmt.Sprint(f.kafka.Group, f.groups),
		"SOURCE_KAFKA_CONSUMER_CONFIG_AUTO_OFFSET_RESET": "earliest",
		"INPUT_SCHEMA_PROTO_CLASS":                       rig.OrderClass, "INPUT_SCHEMA_PROTO_PATH": rig.Path(f.t, "testdata/schema/descriptors.bin"),
	}, kind.env, more)
	env["SINK_HTTP_SERVICE_URL"] = strings.ReplaceAll(env["SINK_HTTP_SERVICE_URL"], "{{SINK}}", f.endpoint.URL)
	command := rig.Command{Binary: plainBinary, Env: env}
	if plainBinary != "" {
		command.Args = []string{kind.plainArg}
	}
	return rig.Start(f.t, command)
}

func (f *fixture) await(count int) {
	rig.Await(f.t, "the orders to arrive", func() bool { return f.arrived.Load() >= int64(count) })
}

// usage is what a whole process used: µs of CPU for each record, and its peak memory in MiB.
type usage struct {
	cpu float64
	mib int64
}

// measure delivers the backlog three times, and returns the median usage.
func (f *fixture) measure(plainBinary string, kind requestKind, count int) usage {
	var cpus []float64
	var peaks []int64
	for range 3 {
		worker := f.start(plainBinary, kind, nil)
		f.await(count)
		worker.Kill()
		cpus, peaks = append(cpus, float64(worker.CPU().Microseconds())/float64(count)), append(peaks, mib(worker.PeakMemory()))
	}
	return usage{median(cpus), median(peaks)}
}
