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

// A shape is a kind of request, as each worker is asked for it.
type shape struct {
	name, plain string
	env         rig.Env
}

var (
	batched = shape{"batches of JSON", "batched", rig.Env{"SINK_HTTP_SERVICE_URL": "{{SINK}}/orders", "SINK_HTTP_SIMPLE_DATE_FORMAT_ENABLE": "false"}}
	single  = shape{"a request a record", "single", rig.Env{
		"SINK_HTTP_SERVICE_URL":        "{{SINK}}/orders/{$.order_id}",
		"SINK_HTTP_JSON_BODY_TEMPLATE": `{"id":"$.order_id","customer":"$.customer_id","status":"$.status","total":"$.total","at":"$.created_at","city":"$.address.city"}`,
	}}
)

// city stands once in the JSON of each order, whatever the shape.
const city = "Lisbon"

// world is a broker and an endpoint that only counts.
type world struct {
	t          rig.T
	kafka      *rig.Kafka
	endpoint   *rig.Endpoint
	partitions int32
	// details follow each order's own fields.
	details []byte
	arrived atomic.Int64
	groups  int
}

// newWorld makes orders of about 300 bytes with 4 items, and of about 3,000 with 72.
func newWorld(t rig.T, partitions int32, items int) *world {
	w := &world{t: t, kafka: rig.NewKafka(t, rig.Config{Partitions: partitions}), endpoint: rig.NewEndpoint(t), partitions: partitions}
	schema, err := parser.ParseDescriptorSet(rig.Descriptors(t))
	rig.Must(t, err)
	order, err := schema.Message(rig.OrderClass)
	rig.Must(t, err)
	list := strings.Repeat(`,{"sku":"SKU-4471-BLUE-XL","quantity":2,"unit_price":24.95,"packed_at":"2026-03-05T14:07:09Z"}`, items)
	w.details, err = order.FromJSON(nil, fmt.Appendf(nil, `{"gift":true,"note":"leave it with the neighbour","tags":["express","fragile"],"labels":{"channel":"app"},
		"address":{"street":"12 Rua Augusta","city":%q,"geo":{"lat":38.7107,"lng":-9.1365}},"items":[%s]}`, city, list[1:]))
	rig.Must(t, err)
	w.endpoint.Forget()
	w.answerAfter(0, func(*rig.Request) {})
	return w
}

func (w *world) answerAfter(wait time.Duration, see func(*rig.Request)) {
	w.endpoint.Answer(func(request *rig.Request) rig.Reply {
		see(request)
		time.Sleep(wait)
		w.arrived.Add(int64(bytes.Count(request.Body, []byte(city))))
		return rig.OK
	})
}

func (w *world) orders(first, count, keys int) []*kgo.Record {
	records := rig.Orders{First: first, Count: count, Keys: keys, Partitions: w.partitions}.Records()
	for _, r := range records {
		r.Value = append(r.Value, w.details...)
	}
	return records
}

// produce writes orders in batches of 16 KiB, as Java's producer does, and returns the size of one.
func (w *world) produce(count, keys int) (size int) {
	client := w.kafka.Client(kgo.ProducerBatchMaxBytes(16 << 10))
	for first := 0; first < count; first += 10_000 {
		records := w.orders(first, min(10_000, count-first), keys)
		rig.Must(w.t, client.ProduceSync(context.Background(), records...).FirstErr())
		size = len(records[0].Value)
	}
	return size
}

// start runs a worker in a new group. With no binary it is Firehose.
func (w *world) start(plainBinary string, s shape, more rig.Env) *rig.Worker {
	w.groups++
	w.arrived.Store(0)
	env := rig.Merge(rig.Env{
		"SINK_TYPE": "http", "SINK_HTTP_DATA_FORMAT": "json",
		"SOURCE_KAFKA_BROKERS": w.kafka.Brokers, "SOURCE_KAFKA_TOPIC": w.kafka.Topic, "SOURCE_KAFKA_CONSUMER_GROUP_ID": fmt.Sprint(w.kafka.Group, w.groups),
		"SOURCE_KAFKA_CONSUMER_CONFIG_AUTO_OFFSET_RESET": "earliest",
		"INPUT_SCHEMA_PROTO_CLASS":                       rig.OrderClass, "INPUT_SCHEMA_PROTO_PATH": rig.Path(w.t, "testdata/schema/descriptors.bin"),
	}, s.env, more)
	env["SINK_HTTP_SERVICE_URL"] = strings.ReplaceAll(env["SINK_HTTP_SERVICE_URL"], "{{SINK}}", w.endpoint.URL)
	command := rig.Command{Binary: plainBinary, Env: env}
	if plainBinary != "" {
		command.Args = []string{s.plain}
	}
	return rig.Start(w.t, command)
}

func (w *world) await(count int) {
	rig.Await(w.t, "the orders to arrive", func() bool { return w.arrived.Load() >= int64(count) })
}

// usage is a whole process's: µs of CPU a record, and peak MiB.
type usage struct {
	cpu float64
	mib int64
}

// measure gives the medians of three runs through the backlog.
func (w *world) measure(plainBinary string, s shape, count int) usage {
	var cpus []float64
	var peaks []int64
	for range 3 {
		worker := w.start(plainBinary, s, nil)
		w.await(count)
		worker.Kill()
		cpus, peaks = append(cpus, float64(worker.CPU().Microseconds())/float64(count)), append(peaks, mib(worker.PeakMemory()))
	}
	return usage{median(cpus), median(peaks)}
}
