package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/firehose/firehose/internal/client/httpclient"
	"github.com/firehose/firehose/internal/testing/rig"
)

// A feature is a way to render records. It is compared with the tuned case, which sends the same
// records from protobuf, as batches of JSON. A feature that needs a request for each record is compared with
// the same requests in that way.
type feature struct {
	name string
	env  rig.Env
	// on has the encodings to read. limits are the targets for usual records and for large ones, in
	// times the tuned case. docs/reference/performance.md gives the reason for each one over 3.
	on     []encoding
	limits [2]float64
	// marker is what the endpoint counts, if a body does not show the city. A record gives as many as it has outputs.
	marker  string
	outputs int
	// isSingle sends a request for each record.
	isSingle bool
	// reply, if set, gives the response's body for a request with so many records.
	reply func(records int) []byte
}

// tunedCase returns what the feature is compared with.
func (f feature) tunedCase() feature { return feature{name: "the tuned case", isSingle: f.isSingle} }

var (
	fromProtobuf, fromJSON = []encoding{inProtobuf}, []encoding{inJSON}
	fromBoth, fromAll      = []encoding{inProtobuf, inJSON}, []encoding{inProtobuf, inJSON, inAvro}
	usualLimits            = [2]float64{3, 3}
)

func format(name string) rig.Env { return rig.Env{"SINK_HTTP_DATA_FORMAT": name} }

func body(members string) rig.Env {
	return rig.Env{"SINK_HTTP_JSON_BODY_TEMPLATE": `{"city":"$.address.city",` + members + "}"}
}

func filtered(engine, setting, condition string) rig.Env {
	return rig.Merge(format("message"), rig.Env{"FILTER_ENGINE": engine, setting: condition})
}

func program(text string) rig.Env { return rig.Merge(format("message"), rig.Env{"TRANSFORM_JQ": text}) }

// ofAnyShape are the features that every dataset is tried with.
func ofAnyShape(on []encoding) []feature {
	return []feature{
		{name: "the format message", env: format("message"), on: on},
		{name: "a template with ..", env: body(`"all":"$..total"`), on: on, limits: [2]float64{5, 5}},
		{name: "a CEL filter on two fields", env: filtered("cel", "FILTER_CEL_EXPRESSION", `message.total > 10.0 && message.address.city != "Porto"`), on: on, limits: [2]float64{2, 2}},
		{name: "a JSON Schema filter", on: on, limits: [2]float64{4, 4}, env: filtered("json", "FILTER_JSON_SCHEMA",
			`{"required":["order_id"],"properties":{"total":{"minimum":10},"address":{"properties":{"city":{"enum":["Lisbon","Faro"]}}}}}`)},
		{name: "jq that picks two fields", env: program(`{id: .order_id, city: .address.city}`), on: on},
		{name: "bulk requests", env: rig.Merge(format("message"), rig.Env{"SINK_HTTP_BATCH_FORMAT": "bulk"}), on: on, reply: bulkReply},
		{name: "a form in each request", env: format("form"), on: on, isSingle: true},
		{name: "gzip", env: compressed("gzip"), on: fromProtobuf},
		{name: "zstd", env: compressed("zstd"), on: fromProtobuf},
	}
}

func compressed(encoding string) rig.Env {
	return rig.Env{"SINK_HTTP_COMPRESSION": encoding, "SINK_HTTP_COMPRESSION_THRESHOLD_BYTES": "1"}
}

// bulkReply has the members that Elasticsearch sends for a document that it has stored.
func bulkReply(records int) []byte {
	const item = `,{"index":{"_index":"orders","_id":"orders-3-104857-8f14e45fceea167a","_version":1,"result":"created",` +
		`"_shards":{"total":2,"successful":2,"failed":0},"_seq_no":104857,"_primary_term":1,"status":201}}`
	return []byte(`{"took":30,"errors":false,"items":[` + strings.Repeat(item, records)[1:] + "]}")
}

func ofOrders(int) []feature {
	return append(ofAnyShape(fromAll), []feature{
		{name: "the format proto", env: format("proto"), on: fromProtobuf, marker: "log_message"},
		{name: "the format csv", env: rig.Merge(format("csv"), rig.Env{"SINK_HTTP_CSV_COLUMNS": "order_id,total,address.city"}), on: fromBoth},
		{name: "plain JSON as lines", env: rig.Merge(format("message"), rig.Env{"SINK_HTTP_JSON_STYLE": "plain", "SINK_HTTP_BATCH_FORMAT": "ndjson"}), on: fromProtobuf},
		{name: "a cast", env: rig.Merge(format("message"), rig.Env{"SINK_HTTP_SERIALIZER_JSON_TYPECAST": `[{"jsonPath":"$.items[*].quantity","type":"STRING"}]`}), on: fromProtobuf},
		{name: "a template with [*]", env: body(`"skus":"$.items[*].sku"`), on: fromBoth},
		{name: "a template with [?()]", env: body(`"skus":"$.items[?(@.quantity>1)].sku"`), on: fromBoth, limits: [2]float64{5, 5}},
		{name: "a CEL filter on each item", env: filtered("cel", "FILTER_CEL_EXPRESSION", `message.items.all(item, item.quantity > 0)`), on: fromBoth, limits: [2]float64{3, 5}},
		{name: "a JEXL filter", env: filtered("jexl", "FILTER_JEXL_EXPRESSION", `order.getTotal() > 10 && order.getAddress().getCity() != "Porto"`), on: fromProtobuf},
		{name: "a JEXL filter", env: filtered("jexl", "FILTER_JEXL_EXPRESSION", `message.getTotal() > 10 && message.getAddress().getCity() != "Porto"`), on: fromJSON},
		{name: "a timestamp filter", on: fromBoth, env: rig.Merge(filtered("timestamp", "FILTER_TIMESTAMP_PROTO_FIELD_NAME", "created_at"),
			rig.Env{"FILTER_TIMESTAMP_PAST_WINDOW_SECONDS": "2000000000"})},
		{name: "jq that changes one field and keeps the rest", env: program(`.total += 1`), on: fromBoth, limits: [2]float64{10, 10}},
		{name: "a URL with three fields", on: fromAll, isSingle: true, env: rig.Env{"SINK_HTTP_SERVICE_URL": "{{SINK}}/cities/{$.address.city}/orders/{$.order_id}?note={$.note}"}},
		{name: "three headers with fields", on: fromAll, isSingle: true, env: rig.Env{"SINK_HTTP_HEADERS": "X-Order:{$.order_id},X-City:{$.address.city},X-Note:{$.note}"}},
		{name: "gzip for each request", on: fromProtobuf, isSingle: true, env: compressed("gzip")},
		{name: "zstd for each request", on: fromProtobuf, isSingle: true, env: compressed("zstd")},
		{name: "the format message", env: format("message"), on: []encoding{inEnvelope}},
		{name: "the format raw", env: format("raw"), on: []encoding{inJSONFile, inParquetFile}},
		{name: "the format raw", env: format("raw"), on: []encoding{inAvroFile}, limits: [2]float64{2, 2}},
	}...)
}

func ofFanOut(int) []feature {
	limits := [2]float64{12, 12}
	return []feature{
		{name: "jq with an output for each item", env: program(`.address.city as $city | .items[] | {sku, quantity, $city}`), on: fromBoth, limits: limits, outputs: fanOut},
		{name: "the same with a template that reads $._input_", on: fromBoth, limits: limits, outputs: fanOut, env: rig.Merge(program(`.items[] | {sku, quantity}`),
			rig.Env{"SINK_HTTP_JSON_BODY_TEMPLATE": `{"sku":"$.sku","quantity":"$.quantity","city":"$._input_.address.city"}`})},
	}
}

func ofWide(scale int) []feature {
	name := fmt.Sprintf("a template with %d paths", wideFields*scale)
	paths := body(joined(wideFields*scale, ",", func(i int) string { return fmt.Sprintf(`"g%d":"$.f%d"`, i, wideFields*scale-1-i) }))
	return append(ofAnyShape(fromBoth), feature{name: name, env: paths, on: fromJSON, limits: [2]float64{3, 5}}, feature{name: name, env: paths, on: fromProtobuf, limits: [2]float64{3, 4}})
}

func ofOtherShapes(int) []feature { return ofAnyShape(fromBoth) }

// features times every way to render a record, and every command that renders one.
func features(t rig.T) {
	for _, c := range []struct {
		dataset
		features func(scale int) []feature
		scales   []int
	}{
		{orders, ofOrders, []int{1, 10}}, {fanningOut, ofFanOut, []int{10}}, {wide, ofWide, []int{1, 10}},
		{deep, ofOtherShapes, []int{1, 10}}, {longList, ofOtherShapes, []int{1, 10}}, {longString, ofOtherShapes, []int{1, 10}},
	} {
		for _, scale := range c.scales {
			c.compare(t, scale, c.features(scale))
		}
	}
	commands(t)
}

const (
	// recordsAtScale1 makes a run of the tuned case last about half a second.
	recordsAtScale1 = 50_000
	// A figure below this share of its target needs no more runs.
	nearLimit = 0.6
)

func (d dataset) compare(t rig.T, scale int, features []feature) {
	startup, count := commandCPU(t, rig.Command{Args: []string{"version"}}), recordsAtScale1/scale
	withRecords := func(t rig.T, e encoding) (*fixture, sample) {
		f := d.newFixture(t, scale)
		s := d.sample(f, scale)
		e.fill(f, s, count)
		return f, s
	}
	isolated(t, func(t rig.T) usage {
		reference, s := withRecords(t, inProtobuf)
		fmt.Printf("%s, of %d bytes as protobuf and %d as JSON:\n", d.name, len(s.protobuf), len(s.json))
		// lastTuned has the tuned case's latest run, by isSingle.
		lastTuned := map[bool]usage{}
		compare := func(f *fixture, e encoding, feature feature) {
			run := func() usage { return f.usageOf(feature, count, startup) }
			runTuned := func() usage {
				lastTuned[feature.isSingle] = reference.usageOf(feature.tunedCase(), count, startup)
				return lastTuned[feature.isSingle]
			}
			tuned, found := lastTuned[feature.isSingle]
			if !found {
				tuned = runTuned()
			}
			runs, limit := pair{run(), tuned}, cmp.Or(feature.limits, usualLimits)[min(scale-1, 1)]
			if runs.cpuRatio() > nearLimit*limit {
				runs = inTurn(pair.cpuRatio, limit, run, runTuned)
			}
			report(fmt.Sprintf("  %s, from %s: %.1f µs, %.1f times the tuned case's %.1f", feature.name, e, runs.measured.cpu, runs.cpuRatio(), runs.reference.cpu),
				fmt.Sprint("at most ", limit), runs.cpuRatio() <= limit)
		}
		for _, e := range []encoding{inProtobuf, inJSON, inAvro, inEnvelope, inJSONFile, inAvroFile, inParquetFile} {
			chosen := slices.DeleteFunc(slices.Clone(features), func(f feature) bool { return !slices.Contains(f.on, e) })
			isolated(t, func(t rig.T) usage {
				f := reference
				if e != inProtobuf && len(chosen) > 0 {
					f, _ = withRecords(t, e)
				}
				for _, feature := range chosen {
					compare(f, e, feature)
				}
				return usage{}
			})
		}
		return usage{}
	})
}

func (d dataset) newFixture(t rig.T, scale int) *fixture {
	if d.items == nil {
		return newFixture(t, 8, usualItems)
	}
	return newFixture(t, 8, d.items(scale))
}

// usageOf returns only the CPU time. The runs are short, so it leaves out what a worker needs to start.
func (f *fixture) usageOf(feature feature, count int, startup time.Duration) usage {
	marker := []byte(cmp.Or(feature.marker, city))
	f.endpoint.Answer(func(request *rig.Request) rig.Reply {
		records, reply := bytes.Count(plainBody(f.t, request), marker), rig.OK
		if feature.reply != nil {
			reply.Body = feature.reply(records)
		}
		f.arrived.Add(int64(records))
		return reply
	})
	env := rig.Merge(batched.env, rig.Env{"SINK_HTTP_REQUEST_MODE": "batch"}, feature.env)
	if feature.isSingle {
		env["SINK_HTTP_REQUEST_MODE"] = "single"
	}
	worker := f.start("", requestKind{env: env}, nil)
	hasAll := func() bool { return f.arrived.Load() >= int64(count*max(1, feature.outputs)) }
	rig.Await(f.t, "the records to arrive", func() bool { return hasAll() || worker.Exited() })
	if f.env["SOURCE_TYPE"] == "file" {
		worker.Wait() // only then does its CPU include that of the process which reads Parquet
	}
	worker.Kill()
	if !hasAll() {
		f.t.Fatalf("the worker has ended early with %s", feature.name)
	}
	return usage{cpu: float64((worker.CPU() - startup).Microseconds()) / float64(count)}
}

func plainBody(t rig.T, request *rig.Request) []byte {
	encoding := request.Header.Get("Content-Encoding")
	if encoding == "" {
		return request.Body
	}
	decoder, err := httpclient.Decompress(bytes.NewReader(request.Body), encoding)
	rig.Must(t, err)
	defer decoder.Close()
	body, err := io.ReadAll(decoder)
	rig.Must(t, err)
	return body
}

func commandCPU(t rig.T, command rig.Command) time.Duration {
	worker := rig.Start(t, command)
	if code := worker.Wait(); code != 0 {
		t.Fatalf("%v has ended with code %d:\n%s", command.Args, code, worker.Output())
	}
	return worker.CPU()
}

// commands times the commands that compile templates or render records. A person waits for each, so its target is a time.
func commands(t rig.T) {
	const cases, limit = 100, time.Second
	for _, d := range []dataset{orders, wide, deep, longList, longString} {
		for _, scale := range []int{1, 10} {
			isolated(t, func(t rig.T) usage {
				f := d.newFixture(t, scale)
				s := d.sample(f, scale)
				env := rig.Merge(s.env, program(`.total += 1`), rig.Env{"SINK_TYPE": "http", "SINK_HTTP_SERVICE_URL": f.url + "/orders/{$.order_id}",
					"SOURCE_KAFKA_BROKERS": f.kafka.Brokers, "SOURCE_KAFKA_TOPIC": f.kafka.Topic, "SOURCE_KAFKA_CONSUMER_GROUP_ID": f.kafka.Group})
				records := joined(cases, ",", func(int) string { return `{"value":` + string(s.json) + "}" })
				folder := filepath.Dir(writeFile(t, "case.json", []byte(`{"records":[`+records+"]}")))
				var figures []string
				var slowest time.Duration
				for _, args := range [][]string{{"check", "--offline"}, {"schema"}, {"preview", "--record", string(s.json)}, {"test", "--update", folder}} {
					cpu := commandCPU(t, rig.Command{Args: args, Env: env})
					figures, slowest = append(figures, fmt.Sprintf("%s %d ms", args[0], cpu.Milliseconds())), max(slowest, cpu)
				}
				report(fmt.Sprintf("commands on %s, of %d bytes: %s for %d records", d.name, len(s.protobuf), strings.Join(figures, ", "), cases), "a second of CPU each", slowest <= limit)
				return usage{}
			})
		}
	}
}
