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

// Confluent's registry reads an id as a signed number. For a larger one it gives a plain 404, as a wrong URL does.
func TestAnIDThatNoRegistryCanHaveDoesNotStopATopic(t *testing.T) {
	server, client := newConfluent(t)
	server.Answer(http.StatusNotFound, `{"error_code":404,"message":"HTTP 404 Not Found"}`)
	for id, isOutage := range map[uint32]bool{1<<31 - 1: true, 1 << 31: false, 1<<32 - 1: false} {
		if _, err := decoded(t, client, record.Record{Value: testschema.WithID(id, "x")}); err == nil || errors.Is(err, record.ErrUnavailable) != isOutage {
			t.Errorf("the id %d gives %v", id, err)
		}
	}
}

func TestOneServersStatusIsNotTakenForAnothers(t *testing.T) {
	ill, well := testschema.NewConfluent(t), testschema.NewConfluent(t)
	client := parser.NewConfluent(parser.ConfluentConfig{URL: ill.URL + "\n" + well.URL})
	well.Store("/schemas/ids/1", enumOf("A"))
	well.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.URL.Query().Has("subject"):
			w.WriteHeader(http.StatusForbidden)
		case strings.Contains(r.URL.Path, "guids"):
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			return false
		}
		return true
	})
	ill.Answer(http.StatusNotFound, "a proxy with no route")
	if _, err := decoded(t, client, record.Record{Value: []byte("\x01" + strings.Repeat("x", 20))}); !errors.Is(err, record.ErrUnavailable) {
		t.Errorf("a GUID gives %v, want an outage", err)
	}
	client = parser.NewConfluent(parser.ConfluentConfig{URL: ill.URL + "\n" + well.URL})
	wantDecoded(t, client, "t", testschema.WithID(1, "\x00"), `"A"`)
}

func TestAGUIDIsFoundByARegistryThatHasJustComeBack(t *testing.T) {
	server, client := newConfluent(t)
	server.Store("/schemas/guids/78787878-7878-7878-7878-787878787878", enumOf("A"))
	server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		server.Intercept(nil)
		http.Error(w, "a proxy with no route", http.StatusNotFound)
		return true
	})
	wantDecoded(t, client, "t", []byte("\x01"+strings.Repeat("x", 16)+"\x00"), `"A"`)
}
