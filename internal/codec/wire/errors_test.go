package wire_test

import (
	"strings"
	"testing"

	"github.com/firehose/firehose/internal/codec/wire"
)

func TestAValueWithoutAJSONFormNamesItsFieldAndItsType(t *testing.T) {
	s := compile(t, `edition = "2023";`, `
message M0 {
  string name = 1;
  Inner inner = 2;
  repeated google.protobuf.Any events = 3;
  map<string, google.protobuf.Timestamp> times = 4;
  google.protobuf.Value value = 5;
  google.protobuf.FieldMask mask = 6;
  google.protobuf.Duration took = 7;
}
message Inner { google.protobuf.Timestamp at = 1; }`)
	late := number(1, 1709647629000)
	event := func(url string, content ...[]byte) []byte { return nested(3, text(1, url), nested(2, content...)) }
	for want, data := range map[string][]byte{
		"t.Inner.at: a google.protobuf.Timestamp is out of range":                        nested(2, nested(1, late)),
		"t.Inner.at: a google.protobuf.Timestamp":                                        event("x/t.Inner", nested(1, late)),
		"t.M0.times: a google.protobuf.Timestamp":                                        nested(4, text(1, "k"), nested(2, late)),
		"t.M0.took: a google.protobuf.Duration is out of range":                          nested(7, number(1, 1), number(2, -1)),
		"t.M0.mask: a google.protobuf.FieldMask holds a path":                            nested(6, text(1, "camelCase")),
		"t.M0.value: a google.protobuf.Value holds nothing":                              nested(5, nested(5, nested(1, text(1, "k"), nested(2)))),
		"t.M0.events: a google.protobuf.Timestamp":                                       event("x/google.protobuf.Timestamp", late),
		"t.M0.events: a google.protobuf.Any holds a type that the schema lacks, t.Other": join(event("x/t.Inner", nested(1)), event("x/t.Other")),
		"t.M0.events: a google.protobuf.Any has a type URL that does not end":            event("x/card 4111"),
		"t.M0.events: in a google.protobuf.Any of t.Inner: not a valid":                  event("x/t.Inner", []byte{0}),
	} {
		var doc wire.Doc
		if err := doc.Read(s.plan, data); err != nil {
			t.Fatal(err)
		}
		if _, err := doc.Root().AppendJSON(nil, wire.Style{}); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "4111") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
