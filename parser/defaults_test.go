package parser_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/firehose/firehose/internal/testing/testschema"
	"github.com/firehose/firehose/parser"
)

func TestRegistryClientsNeedOnlyAURL(t *testing.T) {
	const declaration = "message Order { int32 number = 1; }"
	set := testschema.Proto3(declaration).Set(t)
	stencil := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/versions" {
			_, _ = w.Write([]byte(`{"versions":[1]}`))
			return
		}
		_, _ = w.Write(set)
	}))
	defer stencil.Close()
	schema, err := parser.NewStencil(parser.StencilConfig{URL: stencil.URL}).Fetch(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if _, err := schema.Message("t.Order"); err != nil {
		t.Error(err)
	}

	confluent := testschema.NewConfluent(t)
	confluent.Register(1, testschema.Text(declaration))
	message, err := parser.NewConfluent(parser.ConfluentConfig{URL: confluent.URL}).Message(t.Context(), testschema.Prefixed(1, nil))
	if err != nil || message.Descriptor().FullName() != "t.Order" {
		t.Errorf("got %v and %v", message, err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestZeroValuesSayWhatIsMissing(t *testing.T) {
	const noURL, noType = "URL of the schema registry is not set", "has no type"
	ctx, prefixed := t.Context(), testschema.Prefixed(1, nil)
	var message parser.Message
	for _, c := range []struct {
		name string
		err  error
		want string
	}{
		{"zero StencilConfig", errorOf(parser.NewStencil(parser.StencilConfig{}).Fetch(ctx)), noURL},
		{"zero Stencil", errorOf(new(parser.Stencil).Fetch(ctx)), noURL},
		{"zero ConfluentConfig", errorOf(parser.NewConfluent(parser.ConfluentConfig{}).Message(ctx, prefixed)), noURL},
		{"zero Confluent, Message", errorOf(new(parser.Confluent).Message(ctx, prefixed)), noURL},
		{"zero Confluent, Ping", new(parser.Confluent).Ping(ctx), noURL},
		{"zero Schema", errorOf(new(parser.Schema).Message("t.Order")), "the schema is empty"},
		{"zero Message, Decode", errorOf(message.Decode(nil)), noType},
		{"zero Message, AppendJSON", errorOf(message.AppendJSON(nil, nil)), noType},
		{"zero Message, FromJSON", errorOf(message.FromJSON(nil, []byte("{}"))), noType},
		{"no paths", errorOf(parser.LoadFiles(ctx, nil)), "no schema files"},
		{"no descriptor set", errorOf(parser.ParseDescriptorSet(nil)), "not a binary FileDescriptorSet"},
	} {
		if c.err == nil || !strings.Contains(c.err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.name, c.err, c.want)
		}
	}
	if fields, enums := message.Unknown([]byte{8, 1}); fields || enums {
		t.Errorf("the zero Message reports unknown fields (%t) or enums (%t)", fields, enums)
	}
}
