package e2e

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firehose/firehose/internal/testing/rig"
	"github.com/firehose/firehose/internal/testing/testschema"
)

func deleteFrom(connector, before string) string {
	return `{"op":"d","before":` + before + `,"after":null,"source":{"connector":"` + connector + `"}}`
}

func toPath(path string) rig.Env { return rig.Env{"SINK_HTTP_SERVICE_URL": "{{SINK}}" + path} }

// lifeOfADocument has an update that the connector has read only after the document was deleted.
func lifeOfADocument(id string) []*kgo.Record {
	key, source := `{"id":`+strconv.Quote(id)+`}`, `,"source":{"connector":"mongodb"}}`
	return keyed(key+`={"op":"c","after":`+strconv.Quote(`{"_id": `+id+`,"id": 5,"at": {"$date": 0}}`)+source,
		key+`={"op":"u","after":null,"updateDescription":{"updatedFields":"{}"}`+source, key+"="+deleteFrom("mongodb", "null"), key)
}

func TestEachKindOfMongoDBsIDsNamesItsDocument(t *testing.T) {
	r := newRig(t)
	for _, id := range []string{`{"$oid": "65f0c0ffee0000000000abcd"}`, `"A-1"`, `1234`} {
		r.Kafka.Produce(lifeOfADocument(id)...)
	}
	worker := r.Start(debeziumToREST, toPath("/{$._key_.id}"), exitAtEnd)
	worker.WaitClean()
	const rest = `,"id":5,"at":"1970-01-01T00:00:00Z"}`
	equal(t, "the requests", requestLines(r.Endpoint.Accepted()), []string{
		`PUT /65f0c0ffee0000000000abcd {"_id":"65f0c0ffee0000000000abcd"` + rest, "DELETE /65f0c0ffee0000000000abcd ", "DELETE /65f0c0ffee0000000000abcd ",
		`PUT /A-1 {"_id":"A-1"` + rest, "DELETE /A-1 ", "DELETE /A-1 ", `PUT /1234 {"_id":1234` + rest, "DELETE /1234 ", "DELETE /1234 ",
	})
	contains(t, worker.Output(), "capture.mode")
	again := deliver(r, nil, debeziumToREST, toPath("/{$._id}"), rig.Env{"SOURCE_KAFKA_CONSUMER_GROUP_ID": "again"})
	equal(t, "the requests by the document's own _id", methodsAt(again[len(again)-6:]),
		map[string]string{"/65f0c0ffee0000000000abcd": "PUT DELETE", "/A-1": "PUT DELETE", "/1234": "PUT DELETE"})
}

// Each id is as the connector writes it in a key, and then in a document.
func TestAMongoDBKeyAndItsDocumentGiveOneURL(t *testing.T) {
	ids := [][2]string{
		{`9007199254740993`, `{"$numberLong": "9007199254740993"}`}, {`1.0E10`, `1.0E10`}, {`true`, `true`}, {`"7"`, `"7"`},
		{`{"$numberDecimal": "1.50"}`, `{"$numberDecimal": "1.50"}`}, {`{"$date": "2024-03-05T14:07:09.1Z"}`, `{"$date": 1709647629100}`},
		{`{"$binary": {"base64": "AAECAwQFBgcICQoLDA0ODw==","subType": "04"}}`, `{"$binary": "AAECAwQFBgcICQoLDA0ODw==","$type": "04"}`},
		{`{"a": 1,"b": {"$oid": "ab"}}`, `{"a": {"$numberLong": "1"},"b": {"$oid": "ab"}}`},
	}
	records := func() (records []*kgo.Record) {
		for _, id := range ids {
			key := []byte(`{"id":` + strconv.Quote(id[0]) + `,"__dbz__physicalTableIdentifier":"shop.orders"}`)
			records = append(records, &kgo.Record{Key: key, Value: []byte(`{"op":"c","after":` + strconv.Quote(`{"_id": `+id[1]+`}`) + `}`)},
				&kgo.Record{Key: key, Value: []byte(deleteFrom("mongodb", "null"))}, &kgo.Record{Key: key})
		}
		return records
	}
	for path, want := range map[string]string{"/{$._id}": "PUT DELETE", "/{$._key_.id}": "PUT DELETE DELETE"} {
		t.Run(path, func(t *testing.T) {
			got := methodsAt(deliver(newRig(t), records(), debeziumToREST, toPath(path)))
			equal(t, "the methods at each URL", slices.Collect(maps.Values(got)), slices.Repeat([]string{want}, len(ids)))
		})
	}
}

// The key's id is the document's _id, so the tombstone must not delete another document whose member id is 1234.
func TestATombstoneIsReadAsTheEventsOfItsTopicAre(t *testing.T) {
	const key = `{"id":"1234"}`
	for name, c := range map[string]struct{ records, want []string }{
		"MongoDB":    {[]string{key + "=" + deleteFrom("mongodb", `"{\"_id\": 1234,\"id\": 5}"`), key}, []string{"DELETE /orders/5 "}},
		"PostgreSQL": {[]string{key + "=" + deleteFrom("postgresql", key), key}, []string{"DELETE /orders/1234 ", "DELETE /orders/1234 "}},
		"not known":  {[]string{key, `{"id":"A-1"}`}, []string{"DELETE /orders/A-1 "}},
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, "the requests", requestLines(deliver(newRig(t), keyed(c.records...), debeziumToREST)), c.want)
		})
	}
}

func TestAConnectorThatGivesNoUpdatedDocumentsStopsTheWorker(t *testing.T) {
	r := newRig(t)
	for _, at := range []string{"1000", "60000"} {
		r.Kafka.Produce(keyed(`{"id":"1"}={"op":"u","after":null,"updateDescription":{},"source":{"ts_ms":` + at + `},"ts_ms":` + at + `}`)...)
	}
	exitsWith(t, r.Start(debeziumToREST), 1, "set the connector's capture.mode to change_streams_update_full, and take a new snapshot")
}

// A previewCase gives a record to firehose preview. It wants a text in the output, and the exit code that goes with it.
type previewCase struct {
	env        rig.Env
	key, value string
	code       int
	want       string
}

func previewEach(t *testing.T, base rig.Env, cases map[string]previewCase) {
	t.Helper()
	r := newRig(t)
	for name, c := range cases {
		t.Log(name)
		exitsWith(t, command(r, rig.Merge(base, c.env), "preview", "--key", c.key, "--record", c.value), c.code, c.want)
	}
}

func TestADeleteReadsItsRow(t *testing.T) {
	const id, unknown = `{"id":1}`, "what to delete is not known"
	whole, partial := deleteFrom("postgresql", `{"id":1,"shop":"a","n":0}`), deleteFrom("postgresql", `{"id":1,"shop":"","note":null}`)
	program := func(text string) rig.Env { return rig.Env{"TRANSFORM_JQ": text} }
	sending := rig.Merge(toPath("/events"), rig.Env{"SINK_HTTP_TOMBSTONE": "send", "SINK_HTTP_REQUEST_METHOD": "POST"})
	previewEach(t, debeziumToREST, map[string]previewCase{
		"a column in the URL":             {toPath("/{$.shop}/{$.id}"), id, whole, 0, "/a/1\n"},
		"a filler in the URL":             {toPath("/{$.shop}/{$.id}"), id, partial, 1, unknown},
		"a table without a key":           {toPath("/{$.shop}?n={$.n}"), "", whole, 0, "/a?n=0\n"},
		"MongoDB's other id":              {nil, `{"id":"7"}`, deleteFrom("mongodb", "null"), 1, unknown},
		"MongoDB's pre-image":             {nil, `{"id":"7"}`, deleteFrom("mongodb", `"{\"_id\": 7,\"id\": 5}"`), 0, "/orders/5\n"},
		"another database's key":          {nil, `{"id":"\"a\""}`, deleteFrom("mysql", "null"), 0, "/orders/%22a%22\n"},
		"an id from a program":            {program(`{id: "\(.shop)-\(.id)", n}`), id, whole, 0, "/orders/a-1\n"},
		"an id from a filler":             {program(`{id: "\(.shop)-\(.id)"}`), id, partial, 1, unknown},
		"an id from a null":               {program(`{id: "\(.note)-\(.id)"}`), id, partial, 1, unknown},
		"an id from a null, beside a sum": {program(`{id: "\(.note)-\(.id)", n: (.n + 1)}`), id, deleteFrom("postgresql", `{"id":1,"note":null,"n":null}`), 1, unknown},
		"MongoDB's id from a program":     {program(`{id: "a-\(._id)", name, n: (.n + 1)}`), `{"id":"0"}`, deleteFrom("mongodb", "null"), 0, "/orders/a-0\n"},
		"MongoDB's unknown member":        {program(`{id: "\(.shop.name)-\(._id)"}`), `{"id":"7"}`, deleteFrom("mongodb", "null"), 1, unknown},
		"each output":                     {program(`{id: (.id, .id + 1)}`), id, partial, 0, "/orders/2\n"},
		"a program that fails":            {program(`{id, note: (.note | ascii_upcase)}`), id, partial, 0, "/orders/1\n"},
		"a program that leaves it out":    {program(`select(.note)`), id, partial, 0, "/orders/1\n"},
		"a webhook":                       {rig.Merge(sending, program(`{op: $envelope.op, shop}`)), id, whole, 0, `{"op":"d","shop":"a"}`},
		"a webhook without the row":       {sending, id, deleteFrom("mysql", "null"), 0, "\n" + id},
		"a webhook's unknown host":        {rig.Merge(sending, rig.Env{"SINK_HTTP_SERVICE_URL": "http://127.0.0.1:{$.n}/", "SINK_HTTP_ALLOWED_HOSTS": "127.0.0.1"}), id, whole, 1, "destination is not known"},
		"a webhook without events":        {rig.Merge(sending, rig.Env{"INPUT_ENVELOPE": "connect"}), id, whole, 2, "send needs INPUT_ENVELOPE=debezium"},
	})
}

func TestARowIsDeletedOnceIfItsTombstoneCannotNameIt(t *testing.T) {
	t.Parallel()
	const row = `{"id":1,"shop":"a"}`
	for name, c := range map[string]struct {
		key  string
		env  rig.Env
		want string
	}{
		"no key":                  {"", nil, "DELETE /orders/1 "},
		"a program":               {`{"id":1}`, rig.Env{"TRANSFORM_JQ": `.id += 1`}, "DELETE /orders/2 "},
		"a webhook with a filter": {`{"id":1}`, rig.Env{"SINK_HTTP_TOMBSTONE": "send", "FILTER_ENGINE": "cel", "FILTER_CEL_EXPRESSION": "message.total > 5"}, "PUT /orders/1 " + row},
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, "the requests", requestLines(deliver(newRig(t), keyed(c.key+"="+deleteFrom("postgresql", row), c.key), debeziumToREST, c.env)), []string{c.want})
		})
	}
}

func TestAFlattenedRowThatIsMarkedAsDeletedIsADelete(t *testing.T) {
	const id, marked = `{"id":1}`, `{"id":1,"shop":"a", "__deleted": "true"}`
	deletes := rig.Merge(toPath("/{$.shop}/{$.id}"), rig.Env{"SINK_HTTP_TOMBSTONE": "delete"})
	previewEach(t, rig.Merge(jsonInput, deletes), map[string]previewCase{
		"without schemas":  {nil, id, marked, 0, "DELETE http"},
		"with schemas":     {rig.Env{"INPUT_ENVELOPE": "connect"}, id, `{"schema":null,"payload":` + marked + `}`, 0, "DELETE http"},
		"from MongoDB":     {toPath("/{$._key_.id}"), id, `{"__deleted":true}`, 0, "DELETE http"},
		"a row that stays": {nil, id, `{"id":1,"shop":"a","__deleted":"false","b":{"__deleted":"true"}}`, 0, "PUT http"},
		"without deletes":  {rig.Env{"SINK_HTTP_TOMBSTONE": "skip"}, id, marked, 0, "PUT http"},
	})
	t.Run("in Avro", func(t *testing.T) {
		registry := testschema.NewConfluent(t)
		registry.Store("/schemas/ids/1", testschema.Stored{Text: `{"type":"record","name":"Value","fields":[{"name":"id","type":"int"},{"name":"shop","type":"string"},` +
			`{"name":"until","type":{"type":"string","connect.name":"io.debezium.time.IsoDate"}},{"name":"__deleted","type":"string"}]}`})
		const row = "\x02\x02a\x1e-5877611-06-21Z"
		got := deliver(newRig(t), []*kgo.Record{{Value: testschema.WithID(1, row+"\x0afalse")}, {Value: testschema.WithID(1, row+"\x08true")}},
			usingRegistry(registry), deletes, rig.Env{"SINK_HTTP_DATA_FORMAT": "json", "SINK_HTTP_JSON_BODY_TEMPLATE": `["$.until"]`})
		equal(t, "the requests", requestLines(got), []string{`PUT /a/1 ["infinity"]`, "DELETE /a/1 "})
	})
}

func TestKeysFromConnectAndFromKafkasSerializers(t *testing.T) {
	t.Parallel()
	const id = "00010203-0405-0607-0809-0a0b0c0d0e0f"
	for class, c := range map[string]struct{ keys, want []string }{
		"":       {[]string{`"A-1"`, `"caf\u00e9"`, `"a" b`, `7`}, []string{"A-1", "caf%C3%A9", "%22a%22%20b", "7"}},
		"string": {[]string{`"A-1"`}, []string{"%22A-1%22"}},
		"int":    {[]string{"\xff\xff\xff\xfe", "1234"}, []string{"-2", "825373492"}},
		"Long":   {[]string{"\x00\x20\x00\x00\x00\x00\x00\x01"}, []string{"9007199254740993"}},
		"uuid":   {[]string{"00010203-0405-0607-0809-0A0B0C0D0E0F", "\x00\x01\x02\x03\x04\x05\x06\x07\x08\x09\x0a\x0b\x0c\x0d\x0e\x0f"}, []string{id, id}},
	} {
		t.Run(class, func(t *testing.T) {
			var records []*kgo.Record
			var want []string
			for i, key := range c.keys {
				records = append(records, &kgo.Record{Key: []byte(key), Value: []byte("{}")}, &kgo.Record{Key: []byte(key)})
				want = append(want, "PUT /"+c.want[i]+" {}", "DELETE /"+c.want[i]+" ")
			}
			env := rig.Env{"INPUT_SCHEMA_PROTO_KEY_CLASS": class, "SINK_HTTP_TOMBSTONE": "delete"}
			equal(t, "the requests", requestLines(deliver(newRig(t), records, jsonInput, inOrder, toPath("/{$._key_}"), env)), want)
		})
	}
}

func TestALongKeyIsANumberEverywhere(t *testing.T) {
	long := rig.Env{"INPUT_SCHEMA_PROTO_KEY_CLASS": "long", "SINK_HTTP_SERVICE_URL": "{{SINK}}/{$._key_}"}
	previewEach(t, rig.Merge(protobufInput, long), map[string]previewCase{
		"a filter and a program": {rig.Env{"FILTER_ENGINE": "cel", "FILTER_CEL_EXPRESSION": "key > 41", "TRANSFORM_JQ": "[$key + 1]"}, "42", "{}", 0, "[43]"},
		"a field":                {toPath("/{$._key_.id}"), "42", "{}", 2, "has no fields"},
	})
	t.Run("a key of another size", func(t *testing.T) {
		r := newRig(t)
		r.Kafka.Produce(keyed("abc={}")...)
		exitsWith(t, r.Start(jsonInput, long), 1, "it has 3 bytes, and not 8, although INPUT_SCHEMA_PROTO_KEY_CLASS is long")
	})
}

func TestAConflictWithANewerVersionIsASuccess(t *testing.T) {
	r := newRig(t)
	r.Endpoint.Answer(always(jsonReply(`{"items":[{"index":{"status":` + strconv.Itoa(http.StatusConflict) + `}}]}`)))
	r.Kafka.Produce(keyed("a={}", "a")...)
	equal(t, "the balance", r.Start(jsonInput, bulkByKey, rig.Env{"SINK_HTTP_BULK_VERSION": "{$._offset_}"}, exitAtEnd).WaitClean(), rig.Balance{Consumed: 2, Delivered: 2})
}
