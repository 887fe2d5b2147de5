package parser_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/firehose/firehose/internal/testing/testschema"
	"github.com/firehose/firehose/parser"
	"github.com/firehose/firehose/record"
)

func decoded(t *testing.T, client *parser.Confluent, r record.Record) (string, error) {
	t.Helper()
	decoder, err := client.ValueDecoder(t.Context(), &r)
	if err != nil {
		return "", err
	}
	text, err := decoder.AppendJSON(nil, r.Value)
	return string(text), err
}

func wantDecoded(t *testing.T, client *parser.Confluent, topic string, value []byte, want string) {
	t.Helper()
	if got, err := decoded(t, client, record.Record{Topic: topic, Value: value}); got != want {
		t.Errorf("% x in %s: got %s, %v, want %s", value, topic, got, err, want)
	}
}

func enumOf(symbol string) testschema.Stored {
	return testschema.Stored{Text: `{"type":"enum","name":"E","symbols":["` + symbol + `"]}`}
}

func TestOneIDMeansAnotherSchemaInEachContext(t *testing.T) {
	server, client := newConfluent(t)
	shared := []testschema.Reference{{Name: "E", Subject: "e", Version: 1}}
	server.Store("/schemas/ids/1?subject=us-value", enumOf("US"))
	server.Store("/schemas/ids/1?subject=eu-value", testschema.Stored{Subject: ":.eu:eu-value", Text: `"E"`, References: shared})
	server.Store("/subjects/:.eu:e/versions/1", enumOf("EU"))
	server.Store("/schemas/ids/1?", enumOf("ANY"))
	server.Store("/schemas/ids/1?subject=%3A.eu%3A", testschema.Stored{Text: `"E"`, References: shared})
	for topic, want := range map[string]string{"us": `"US"`, "eu": `"EU"`, "copied": `"ANY"`} {
		wantDecoded(t, client, topic, testschema.WithID(1, "\x00"), want)
	}
	for _, context := range []string{"eu", ".eu", ":.eu:"} {
		wantDecoded(t, parser.NewConfluent(parser.ConfluentConfig{URL: server.URL, Context: context}), "us", testschema.WithID(1, "\x00"), `"EU"`)
	}
}

func TestTheNextURLIsTriedAndThenPreferred(t *testing.T) {
	ill, well := testschema.NewConfluent(t), testschema.NewConfluent(t)
	ill.Answer(http.StatusServiceUnavailable, "")
	well.Store("/schemas/ids/1", enumOf("A"))
	well.Store("/schemas/ids/2", enumOf("B"))
	client := parser.NewConfluent(parser.ConfluentConfig{URL: ill.URL + "\n" + well.URL})
	wantDecoded(t, client, "t", testschema.WithID(1, "\x00"), `"A"`)
	wantDecoded(t, client, "t", testschema.WithID(2, "\x00"), `"B"`)
	if asked := ill.Requests(); len(asked) != 1 {
		t.Errorf("the server that is down was asked for %q", asked)
	}
	well.Answer(http.StatusUnauthorized, "")
	_, err := decoded(t, client, record.Record{Value: testschema.WithID(3, "\x00")})
	if !errors.Is(err, record.ErrUnavailable) {
		t.Errorf("got %v, want an outage", err)
	}
	wantErrorWith(t, err, "status 401")
	wantErrorWith(t, err, "status 503")
}

func TestBytesThatLookLikeAGUIDDoNotStopATopicWhoseRegistryHasNone(t *testing.T) {
	server, client := newConfluent(t)
	r := record.Record{Value: []byte("\x01" + strings.Repeat("x", 20))}
	server.Answer(http.StatusNotFound, "a wrong URL")
	if _, err := decoded(t, client, r); !errors.Is(err, record.ErrUnavailable) {
		t.Errorf("with a wrong URL: got %v, want an outage", err)
	}
	server.Intercept(nil)
	if _, err := decoded(t, client, r); errors.Is(err, record.ErrUnavailable) || !strings.Contains(fmt.Sprint(err), "by its GUID") {
		t.Errorf("got %v, want a bad record", err)
	}
}

func TestASchemaThatOnlyImportsAnotherPubliclyStandsForIt(t *testing.T) {
	server, client := newConfluent(t)
	inner := testschema.Reference{Name: "inner.proto", Subject: "inner", Version: 1}
	server.RegisterAs(inner, testschema.Text(`import "confluent/type/variant.proto"; message A {} message B { confluent.type.Variant v = 1; }`),
		testschema.Reference{Name: "confluent/type/variant.proto", Subject: "not-registered", Version: 1})
	server.Register(1, `syntax = "proto3"; import public "inner.proto";`, inner)
	wantRecord(t, client, testschema.Prefixed(1, []byte("\x0a\x06\x0a\x01m\x12\x01v"), 1), `{"v":{"metadata":"bQ==","value":"dg=="}}`)
}

func TestMoreSchemasThanTheCacheHoldsAreFetchedAgain(t *testing.T) {
	const count = 1100
	server, client := newConfluent(t)
	server.Answer(http.StatusOK, `{"schema":"\"null\""}`)
	for id := range uint32(2 * count) {
		wantDecoded(t, client, "", testschema.WithID(id%count, ""), "null")
	}
	if asked := len(server.Requests()); asked < count+100 || asked == 2*count {
		t.Errorf("reading %d schemas twice took %d requests", count, asked)
	}
}
