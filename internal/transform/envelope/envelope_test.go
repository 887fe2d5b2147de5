package envelope

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/firehose/firehose/internal/pipeline"
	"github.com/firehose/firehose/record"
)

func TestEachKindOfValue(t *testing.T) {
	const day = `{"type":"struct","fields":[{"field":"d","type":"int32","name":"org.apache.kafka.connect.data.Date"}]}`
	for _, c := range []struct {
		kind        Kind
		hasSchema   bool
		value, want string
	}{
		{Connect, false, `{"schema":` + day + `,"payload":{"d":1}}`, `{"d":"1970-01-02"}`},
		{Connect, false, `{"payload":7}`, `7`},
		{Connect, false, `{"schema":null,"payload":null}`, "a tombstone"},
		{Connect, false, `{"id":1,"payload":2}`, "DESERIALIZATION_ERROR: the value is not Kafka Connect's wrapper"},
		{Connect, true, `{"payload":2}`, `{"payload":2}`},
		{Debezium, false, `{"op":"c","after":"{\"_id\": 1}"}`, `{"_id":1}`},
		{Debezium, false, `{"op":"u","after":null}`, "INVALID_MESSAGE_ERROR: the change event has no row"},
		{Debezium, false, `{"op":"u","after":null,"source":{"connector":"mongodb"}}`, "skipped, as Debezium's update of a MongoDB document"},
		{Debezium, false, `{"op":"u","after":""}`, "skipped, as Debezium's update of a MongoDB document"},
		{Debezium, false, `{"op":"u","after":null,"patch":"{}","source":{"connector":"mongodb"}}`, "INVALID_MESSAGE_ERROR: the change event has no row"},
		{Debezium, false, `{"op":"c","after":"{"}`, "DESERIALIZATION_ERROR: the document"},
		{Debezium, false, `{"op":"x","after":{}}`, "INVALID_MESSAGE_ERROR: the change event's op"},
		{Debezium, false, `{"source":{},"ddl":"drop table t"}`, "skipped, as Debezium's schema change"},
		// A row that the connector has already extracted must never be taken for a heartbeat.
		{Debezium, false, `{"id":1,"ts_ms":2}`, "DESERIALIZATION_ERROR: the value is not one of Debezium's"},
		{Debezium, false, `[1]`, "DESERIALIZATION_ERROR"},
	} {
		decoded := pipeline.Decoded{Value: []byte(c.value)}
		err := New(c.kind, nil).Open(new(Buffers), &decoded, new(record.Record), c.hasSchema)
		got := string(decoded.Value)
		if err != nil {
			got = err.Error()
		} else if decoded.Value == nil {
			got = "a tombstone"
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.value, got, c.want)
		}
	}
}

// Debezium 3.6 writes most of these, in a snapshot or from the log, with one of its modes of time.precision.mode.
func TestPostgreSQLsInfinityIsNoDate(t *testing.T) {
	const dates, millis = "-622191234,-625821272,-2147472692,-2147472691", "9223372036825200,-9223372036832400,9223372036825200000,-9223372036832400000"
	for name, pairs := range map[string]string{
		"io.debezium.time.Date": dates, "org.apache.kafka.connect.data.Date": dates,
		"io.debezium.time.Timestamp": millis, "org.apache.kafka.connect.data.Timestamp": millis,
		"io.debezium.time.MicroTimestamp": "9223372036825200000,-9223372036832400000",
		"io.debezium.time.NanoTimestamp":  "9223372036854775807,-9223372036854775808,-29575808000,22375808000",
		"io.debezium.time.IsoDate":        `"+292278994-08-16Z","+292269055-12-02Z","-5877611-06-21Z","-5877611-06-22Z"`,
		"io.debezium.time.IsoTimestamp":   `"+294247-01-10T04:00:25.2Z","-290308-12-21T19:59:27.6Z"`,
		"io.debezium.time.ZonedTimestamp": `"infinity","-infinity","infinity","+292269055-12-02T23:00:00.000000Z"`,
	} {
		d := pipeline.Decoded{Value: fmt.Appendf(nil, `{"schema":{"items":{"name":%q}},"payload":[%s,null]}`, name, pairs)}
		want := "[" + strings.Repeat(`"infinity","-infinity",`, strings.Count(pairs, ",")/2+1) + "null]"
		if err := New(Connect, nil).Open(new(Buffers), &d, new(record.Record), false); string(d.Value) != want || err != nil {
			t.Errorf("%s: got %s and %v", name, d.Value, err)
		}
	}
}

func TestRecordsWithEverNewSchemasDoNotFillTheMemory(t *testing.T) {
	opener, doc := New(Connect, nil), strings.Repeat("x", 100_000)
	for i := range 100 {
		if err := opener.Open(new(Buffers), &pipeline.Decoded{Value: fmt.Appendf(nil, `{"schema":{"doc":"%s%d"},"payload":1}`, doc, i)}, new(record.Record), false); err != nil {
			t.Fatal(err)
		}
	}
	if held := len(opener.shapes) * len(doc); held > maxCachedBytes {
		t.Errorf("the cache holds %d bytes", held)
	}
}

func TestAWrappersPlainFieldsAreNotKept(t *testing.T) {
	const day = `{"field":"d","name":"io.debezium.time.Date"}`
	schema := `{"fields":[` + strings.Repeat(`{"items":{}},`, 10_000) + day + `]}`
	if kept := len(New(Connect, nil).shapeOf([]byte(schema)).Fields); kept != 1 {
		t.Errorf("%d fields are cached", kept)
	}
}

func TestAnUpdateWithoutItsDocumentIsRefusedOnceAnEarlierOnesDeleteIsOverdue(t *testing.T) {
	bodies := map[string]string{
		"update": `"op":"u","after":null,"updateDescription":{}`, "full": `"op":"u","after":"{}","updateDescription":{}`,
		"replace": `"op":"u","after":"{}","updateDescription":null`, "delete": `"op":"d"`,
	}
	// An event is its offset, its kind, its key, and the seconds at which it has happened and was written.
	for events, want := range map[string]string{
		"0 update a 1 1, 1 update b 2 2, 2 update a 12 12, 3 delete a 13 13, 9 update c 14 14": "2 9",
		"0 update a 1 1, 2 replace a 12 12, 3 delete b 12 12, 4 update b 12 12":                "4",
		"0 update a 1 1, 1 update a 12 12, 0 update a 1 1, 1 update a 12 12":                   "1 1",
		// The connector has been corrected.
		"0 update a 1 1, 1 update a 12 12, 2 full a 13 13, 3 update a 14 14": "1",
		// The connector lags, so that many documents have been deleted.
		"0 update a 1 99, 1 update b 50 99, 2 delete a 90 99, 3 delete b 91 99, 4 update c 200 200": "",
		// Compaction has removed the delete, or another worker has read it.
		"0 update a 1 1, 2 tombstone a 0 0, 3 update b 50 50": "",
		"0 update a 1 1, 3 update b 50 50":                    "",
	} {
		opener := New(Debezium, nil)
		var refused []string
		for event := range strings.SplitSeq(events, ", ") {
			var r record.Record
			var d pipeline.Decoded
			var kind string
			var happened, written int
			if _, err := fmt.Sscan(event, &r.Offset, &kind, &r.Key, &happened, &written); err != nil {
				t.Fatal(err)
			}
			if kind != "tombstone" {
				d.Value = fmt.Appendf(nil, `{%s,"source":{"connector":"mongodb","ts_ms":%d},"ts_ms":%d}`, bodies[kind], happened*1000, written*1000)
			}
			if err := opener.Open(new(Buffers), &d, &r, false); errors.Is(err, errNoLookups) {
				refused = append(refused, fmt.Sprint(r.Offset))
			}
		}
		if got := strings.Join(refused, " "); got != want {
			t.Errorf("%s: the offsets %q are refused, want %q", events, got, want)
		}
	}
}

func TestWhatADeleteSaysOfItsRow(t *testing.T) {
	for value, want := range map[string]string{
		`{"op":"d","before":{"a":0},"source":{"connector":"postgresql"}}`:   `{"a":0} true false`,
		`{"op":"d","before":{"a":0},"source":{"connector":"mysql"}}`:        `{"a":0} false false`,
		`{"op":"d","before":"{\"a\": 0}","source":{"connector":"mongodb"}}`: `{"a":0} false false`,
		`{"op":"d","before":null}`:                                          ` true false`,
		`{"schema":null,"payload":null}`:                                    ` false true`,
	} {
		d := pipeline.Decoded{Value: []byte(value)}
		err := New(Debezium, nil).Open(new(Buffers), &d, new(record.Record), false)
		if got := fmt.Sprintf("%s %t %t", d.Deleted, d.MayHaveFillers, d.FollowsDelete); got != want || err != nil || d.Value != nil {
			t.Errorf("%s: got %s and %v, want %s", value, got, err, want)
		}
	}
}

// The end-to-end tests have Debezium's own events. These are the forms that its other settings and converters give.
func TestOnlyAWholePlaceholderMakesAColumnUnavailable(t *testing.T) {
	for column, want := range map[string]bool{
		`{"P":"P"}`:                 true,
		`[{"key":"P","value":"P"}]`: true,
		`"5f5f646562657a69756d5f756e617661696c61626c655f76616c7565"`: true,
		`["P","b"]`:                              false,
		`{"a":"P"}`:                              false,
		`"P "`:                                   false,
		`"b68a35a7-17ad-35b3-af2a-ae46edb4545a"`: false,
	} {
		d := pipeline.Decoded{Value: []byte(`{"op":"u","after":{"a":` + strings.ReplaceAll(column, "P", pipeline.UnavailableValue) + `}}`)}
		if err := New(Debezium, nil).Open(new(Buffers), &d, new(record.Record), false); d.HasUnavailable() != want || err != nil {
			t.Errorf("%s: the unavailable columns are %q, and the error is %v", column, d.Unavailable, err)
		}
	}
}
