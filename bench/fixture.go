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
	t        rig.T
	kafka    *rig.Kafka
	endpoint *rig.Endpoint
	// url is where workers reach the endpoint, and env is what else they need for that.
	url        string
	env        rig.Env
	partitions int32
	order      *parser.Message
	// change, if set, is applied to each order before it is produced.
	change func(id int, order *kgo.Record)
	// commonFields holds encoded fields that are appended to every order.
	commonFields []byte
	// arrived counts the accepted orders. first and last are when requests came, in Unix nanoseconds.
	arrived, first, last atomic.Int64
	groups               int
}

// newFixture starts a fixture whose orders have the given number of items. An order
// has about 300 bytes with 4 items, and about 3,000 bytes with 72.
func newFixture(t rig.T, partitions int32, items int) *fixture {
	f := &fixture{t: t, kafka: rig.NewKafka(t, rig.Config{Partitions: partitions}), endpoint: rig.NewEndpoint(t), partitions: partitions}
	schema, err := parser.ParseDescriptorSet(rig.Descriptors(t))
	rig.Must(t, err)
	f.url = f.endpoint.URL
	f.order, err = schema.Message(rig.OrderClass)
	rig.Must(t, err)
	list := strings.Repeat(`,{"sku":"SKU-4471-BLUE-XL","quantity":2,"unit_price":24.95,"packed_at":"2026-03-05T14:07:09Z"}`, items)
	f.commonFields = f.encode(fmt.Sprintf(`{"gift":true,"note":"leave it with the neighbour","tags":["express","fragile"],"labels":{"channel":"app"},
		"address":{"street":"12 Rua Augusta","city":%q,"geo":{"lat":38.7107,"lng":-9.1365}},"items":[%s]}`, city, list[1:]))
	f.endpoint.DiscardRequests()
	f.answer(func(*rig.Request) rig.Reply { return rig.OK })
	return f
}

// encode returns fields of an order. Appended to an order, they replace its own.
func (f *fixture) encode(json string) []byte {
	fields, err := f.order.FromJSON(nil, []byte(json))
	rig.Must(f.t, err)
	return fields
}

// protocol is a way to reach the endpoint.
type protocol string

const (
	plainHTTP protocol = "HTTP"
	https     protocol = "HTTPS"
	// offersHTTP2 is what most servers do. The worker chooses the version.
	offersHTTP2 protocol = "HTTPS that offers HTTP/2"
)

func (f *fixture) use(p protocol) {
	f.url, f.env = f.endpoint.URL, nil
	if p != plainHTTP {
		f.url, f.env = f.endpoint.Secure(f.t, p == offersHTTP2)
	}
}

func (f *fixture) answer(reply func(*rig.Request) rig.Reply) {
	f.endpoint.Answer(func(request *rig.Request) rig.Reply {
		f.first.CompareAndSwap(0, request.At.UnixNano())
		answer := reply(request)
		if answer.Status == rig.OK.Status {
			f.last.Store(time.Now().UnixNano())
			f.arrived.Add(int64(bytes.Count(request.Body, []byte(city))))
		}
		return answer
	})
}

func (f *fixture) orders(first, count, keys int) []*kgo.Record {
	records := rig.Orders{First: first, Count: count, Keys: keys, Partitions: f.partitions}.Records()
	for i, r := range records {
		r.Value = append(r.Value, f.commonFields...)
		if f.change != nil {
			f.change(first+i, r)
		}
	}
	return records
}

// produce writes orders in batches of 16 KiB, as Java's producer does, and returns the size of one.
func (f *fixture) produce(count, keys int, options ...kgo.Opt) (size int) {
	client := f.kafka.Client(append(options, kgo.ProducerBatchMaxBytes(16<<10))...)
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
	f.first.Store(0)
	env := rig.Merge(rig.Env{
		"SINK_TYPE": "http", "SINK_HTTP_DATA_FORMAT": "json",
		"SOURCE_KAFKA_BROKERS": f.kafka.Brokers, "SOURCE_KAFKA_TOPIC": f.kafka.Topic, "SOURCE_KAFKA_CONSUMER_GROUP_ID": fmt.Sprint(f.kafka.Group, f.groups),
		"SOURCE_KAFKA_CONSUMER_CONFIG_AUTO_OFFSET_RESET": "earliest",
		"INPUT_SCHEMA_PROTO_CLASS":                       rig.OrderClass, "INPUT_SCHEMA_PROTO_PATH": rig.Path(f.t, "testdata/schema/descriptors.bin"),
	}, f.env, kind.env, more)
	env["SINK_HTTP_SERVICE_URL"] = strings.ReplaceAll(env["SINK_HTTP_SERVICE_URL"], "{{SINK}}", f.url)
	command := rig.Command{Binary: plainBinary, Env: env}
	if plainBinary != "" {
		command.Args = []string{kind.plainArg}
	}
	return rig.Start(f.t, command)
}

// end kills a worker, and lets the endpoint finish its last replies before the next run.
func (f *fixture) end(worker *rig.Worker) {
	worker.Kill()
	time.Sleep(500 * time.Millisecond)
}

func (f *fixture) await(count int) {
	rig.Await(f.t, "the orders to arrive", func() bool { return f.arrived.Load() >= int64(count) })
}

// usage is what a whole process used: µs of CPU for each record, and the peak of its own memory in MiB.
// rate is the records a second, from its first request.
type usage struct {
	cpu, rate float64
	mib       int64
}

// run starts a worker, and ends it when count orders have arrived.
func (f *fixture) run(plainBinary string, kind requestKind, count int, more rig.Env) usage {
	worker := f.start(plainBinary, kind, more)
	f.await(count)
	rate := float64(f.arrived.Load()) / time.Duration(f.last.Load()-f.first.Load()).Seconds()
	f.end(worker)
	return usage{float64(worker.CPU().Microseconds()) / float64(count), rate, mib(worker.PeakMemory())}
}

// runs returns a function that calls run.
func (f *fixture) runs(plainBinary string, kind requestKind, count int, more rig.Env) func() usage {
	return func() usage { return f.run(plainBinary, kind, count, more) }
}

// measure delivers the backlog three times, and returns the medians.
func (f *fixture) measure(plainBinary string, kind requestKind, count int, more rig.Env) usage {
	var cpus, rates []float64
	var peaks []int64
	for range 3 {
		u := f.run(plainBinary, kind, count, more)
		cpus, rates, peaks = append(cpus, u.cpu), append(rates, u.rate), append(peaks, u.mib)
	}
	return usage{median(cpus), median(rates), median(peaks)}
}

// isolated gives a run its own cleanup, so that its backlog is freed before the next one is produced.
func isolated(t rig.T, run func(rig.T) usage) (u usage) {
	if !rig.Run(func(t rig.T) { u = run(t) }) {
		t.Fatalf("a run failed")
	}
	return u
}
