package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	library "github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firehose/firehose/internal/codec/framing"
	"github.com/firehose/firehose/internal/testing/rig"
)

// avroOrder has the fields that the fixture's protobuf orders set.
const avroOrder = `{"type":"record","name":"Order","fields":[
	{"name":"order_id","type":"string"},
	{"name":"customer_id","type":"long"},
	{"name":"status","type":{"type":"enum","name":"Status","symbols":["PLACED","PAID","SHIPPED"]}},
	{"name":"total","type":"double"},
	{"name":"created_at","type":{"type":"long","logicalType":"timestamp-millis"}},
	{"name":"gift","type":"boolean"},
	{"name":"note","type":["null","string"]},
	{"name":"address","type":["null",{"type":"record","name":"Address","fields":[
		{"name":"street","type":"string"},
		{"name":"city","type":"string"},
		{"name":"geo","type":{"type":"record","name":"Geo","fields":[{"name":"lat","type":"double"},{"name":"lng","type":"double"}]}}]}]},
	{"name":"items","type":{"type":"array","items":{"type":"record","name":"Item","fields":[
		{"name":"sku","type":"string"},
		{"name":"quantity","type":"int"},
		{"name":"unit_price","type":"double"},
		{"name":"packed_at","type":{"type":"long","logicalType":"timestamp-millis"}}]}}},
	{"name":"tags","type":{"type":"array","items":"string"}},
	{"name":"labels","type":{"type":"map","values":"string"}}]}`

// orderFields is read from a protobuf order's JSON and then written as Avro, so that both have the same content.
type orderFields struct {
	OrderID    string    `avro:"order_id" json:"order_id"`
	CustomerID int64     `avro:"customer_id" json:"customer_id,string"`
	Status     string    `avro:"status"`
	Total      float64   `avro:"total"`
	CreatedAt  time.Time `avro:"created_at" json:"created_at"`
	Gift       bool      `avro:"gift"`
	Note       *string   `avro:"note"`
	Address    *struct {
		Street string `avro:"street"`
		City   string `avro:"city"`
		Geo    struct {
			Lat float64 `avro:"lat"`
			Lng float64 `avro:"lng"`
		} `avro:"geo"`
	} `avro:"address"`
	Items []struct {
		SKU       string    `avro:"sku"`
		Quantity  int32     `avro:"quantity"`
		UnitPrice float64   `avro:"unit_price" json:"unit_price"`
		PackedAt  time.Time `avro:"packed_at" json:"packed_at"`
	} `avro:"items"`
	Tags   []string          `avro:"tags"`
	Labels map[string]string `avro:"labels"`
}

// useAvro makes the fixture produce its orders in Confluent's Avro format, and its workers use a registry.
func (f *fixture) useAvro() {
	schema, err := library.Parse(avroOrder)
	rig.Must(f.t, err)
	f.change = func(_ int, order *kgo.Record) {
		text, err := f.order.AppendJSON(nil, order.Value)
		rig.Must(f.t, err)
		var fields orderFields
		rig.Must(f.t, json.Unmarshal(text, &fields))
		order.Value, err = schema.AppendEncode(framing.AppendID(nil, 1), &fields)
		rig.Must(f.t, err)
	}
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]string{"schema": avroOrder}) // the worker asks again after an error
	}))
	f.t.Cleanup(registry.Close)
	f.env = rig.Env{"SCHEMA_REGISTRY_CONFLUENT_URL": registry.URL, "INPUT_SCHEMA_PROTO_CLASS": "", "INPUT_SCHEMA_PROTO_PATH": ""}
}

// avro compares orders in Avro, which name their schema in a registry, with the same orders in protobuf.
func avro(t rig.T) {
	const count = 300_000
	asProtobuf, asAvro := newFixture(t, 8, usualItems), newFixture(t, 8, usualItems)
	asAvro.useAvro()
	protobufSize, avroSize := asProtobuf.produce(count, count/10), asAvro.produce(count, count/10)
	for _, format := range []string{"message", "json"} {
		env := rig.Env{"SINK_HTTP_DATA_FORMAT": format, "SINK_HTTP_REQUEST_MODE": "batch"}
		baseline, u := asProtobuf.measure("", batched, count, env), asAvro.measure("", batched, count, env)
		report(fmt.Sprintf("batches in the format %s: Avro of %d bytes %.1f µs a record in %d MiB; protobuf of %d bytes %.1f µs in %d MiB; %.2f times the CPU",
			format, avroSize, u.cpu, u.mib, protobufSize, baseline.cpu, baseline.mib, u.cpu/baseline.cpu), "at most 1.5 times", u.cpu <= 1.5*baseline.cpu)
	}
}
