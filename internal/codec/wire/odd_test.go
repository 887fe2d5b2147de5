package wire_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/firehose/firehose/internal/codec/wire"
)

const oddSchema = `
message M0 {
  string name = 1;
  repeated sint32 numbers = 2;
  M0 child = 3;
  map<string, M0> children = 4;
  oneof choice { string word = 5; M0 chosen = 6; }
  google.protobuf.Any packed = 7;
  google.protobuf.Timestamp at = 8;
  google.protobuf.Duration took = 9;
  google.protobuf.Value value = 10;
  google.protobuf.FieldMask mask = 11;
  M0 group = 12 [features.message_encoding = DELIMITED];
  map<int32, Strict> strict = 13;
  string loose = 14 [features.utf8_validation = NONE];
  repeated E kinds = 15;
  extensions 100 to 110;
}
message Strict { int32 id = 1 [features.field_presence = LEGACY_REQUIRED]; }
enum E { NONE = 0; ONE = 1; }
extend M0 { string note = 100; repeated int32 marks = 101; }
`

// oddRecords are inputs that no ordinary encoder writes, with their expected
// results. They also seed the fuzzer.
var oddRecords = []struct {
	name string
	data []byte
	// want is the JSON, or a part of the error.
	want string
}{
	{"the last scalar wins", join(text(1, "a"), number(2, 1), text(1, "b")), `{"name":"b","numbers":[-1]}`},
	{"packed and unpacked mix", join(text(2, "\x02\x04"), text(1, ""), number(2, 6), text(2, "")), `{"name":"","numbers":[1,2,3]}`},
	{"an empty packed run is no list", text(2, ""), `{}`},
	{"messages merge", join(nested(3, number(2, 2)), nested(3, text(1, "a"), number(2, 4))), `{"child":{"name":"a","numbers":[1,2]}}`},
	{"a oneof forgets what it replaced", join(nested(6, text(1, "a")), text(5, "x"), nested(6)), `{"chosen":{}}`},
	{"a repeated key replaces", join(nested(4, text(1, "k"), nested(2, text(1, "a"))), nested(4), nested(4, text(1, "k"))), `{"children":{"k":{},"":{}}}`},
	{"a key of another wire type is skipped", nested(4, text(1, "k"), number(1, 1)), `{"children":{"k":{}}}`},
	{"a group", join([]byte{12<<3 | 3}, text(1, "a"), []byte{12<<3 | 4}), `{"group":{"name":"a"}}`},
	{"extensions", join(number(101, 1), text(100, "a"), number(102, 1)), `{"[t.note]":"a","[t.marks]":[1]}`},
	{"an Any", nested(7, text(1, "x/t.M0"), nested(2, text(1, "a"))), `{"packed":{"@type":"x/t.M0","name":"a"}}`},
	{"an Any of Empty has no value", nested(7, text(1, "google.protobuf.Empty")), `{"packed":{"@type":"google.protobuf.Empty"}}`},
	{"an Any needs no required field", nested(7, text(1, "t.Strict")), `{"packed":{"@type":"t.Strict"}}`},
	{"a negative duration under a second", nested(9, number(2, -5000)), `{"took":"-0.000005s"}`},
	{"a Value of a list", nested(10, nested(6, nested(1, number(1, 0)), nested(1, nested(5)))), `{"value":[null,{}]}`},
	{"a FieldMask", nested(11, text(1, "a_b.c"), text(1, "d")), `{"mask":"aB.c,d"}`},
	{"a replaced entry may lack a required field", join(nested(13), nested(13, nested(2, number(1, 7)))), `{"strict":{"0":{"id":7}}}`},

	{"a group left open", []byte{12<<3 | 3}, "not a valid t.M0: malformed or cut short at byte 1"},
	{"a length past the end", []byte("\x0a\x05abc"), "malformed or cut short at byte 0"},
	{"field zero", []byte{0, 0}, "malformed"},
	{"a packed run cut short", text(2, "\x80"), "malformed"},
	{"invalid UTF-8 that is replaced", join(text(1, "\xff"), text(1, "a")), "t.M0.name is not valid UTF-8"},
	{"invalid UTF-8 that the schema allows", text(14, "\xff"), "t.M0.loose is not valid UTF-8"},
	{"an entry without its required field", nested(13, number(1, 1)), "the required field t.Strict.id is not set"},
	{"an Any of an unknown type", nested(7, text(1, "x/t.Other")), "holds a type that the schema lacks"},
	{"a timestamp past 9999", nested(8, number(1, 253402300800)), "Timestamp is out of range"},
	{"a duration of mixed signs", nested(9, number(1, 1), number(2, -1)), "Duration is out of range"},
	{"an empty Value", nested(10), "holds nothing"},
	{"a FieldMask that camel case would lose", nested(11, text(1, "a_1")), "no JSON form"},
}

func (s *schema) print(data []byte, style wire.Style) (string, error) {
	var doc wire.Doc
	if err := doc.Read(s.plan, data); err != nil {
		return "", err
	}
	text, err := doc.Root().AppendJSON(nil, style)
	return string(text), err
}

func TestOddRecords(t *testing.T) {
	s := compile(t, editions, oddSchema)
	for _, c := range oddRecords {
		got, err := s.print(c.data, wire.Style{})
		if (err == nil && got != c.want) || (err != nil && !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %s, %v; want %s", c.name, got, err, c.want)
		}
	}
}

func TestNestingIsLimited(t *testing.T) {
	s := compile(t, editions, oddSchema)
	for name, c := range map[string]struct {
		levels int
		wrap   func(inner []byte) []byte
	}{
		"messages": {1, func(inner []byte) []byte { return nested(3, inner) }},
		"groups":   {1, func(inner []byte) []byte { return join([]byte{12<<3 | 3}, inner, []byte{12<<3 | 4}) }},
		"maps":     {2, func(inner []byte) []byte { return nested(4, nested(2, inner)) }},
		"Any":      {2, func(inner []byte) []byte { return nested(7, text(1, "t.M0"), nested(2, inner)) }},
	} {
		var data []byte
		for range (wire.MaxDepth - 1) / c.levels {
			data = c.wrap(data)
		}
		if _, err := s.print(data, wire.Style{}); err != nil {
			t.Errorf("%s at the limit: %v", name, err)
		}
		if _, err := s.print(c.wrap(data), wire.Style{}); !errors.Is(err, wire.ErrTooDeep) {
			t.Errorf("%s past the limit: %v", name, err)
		}
	}
	if _, err := s.print(bytes.Repeat([]byte{1<<3 | 3}, 1<<20), wire.Style{}); err == nil {
		t.Error("a million unknown groups were accepted")
	}
}

func TestLargeMapKeepsTheLastValueOfEachKey(t *testing.T) {
	s := compile(t, editions, oddSchema)
	var data []byte
	for i := range 3000 {
		data = append(data, nested(4, text(1, fmt.Sprint(i%700)), nested(2, number(2, int64(i))))...)
		data = append(data, nested(13, number(1, int64(i%50)), nested(2, number(1, int64(i))))...)
	}
	if !s.agree(t, new(wire.Doc), data) {
		t.Error("refused")
	}
}

func TestUnknownFieldsAndEnums(t *testing.T) {
	s := compile(t, editions, oddSchema)
	var doc wire.Doc
	for name, c := range map[string]struct {
		data          []byte
		fields, enums bool
	}{
		"neither":            {join(text(1, "a"), number(15, 1), text(100, "a")), false, false},
		"a nested field":     {nested(3, number(99, 1)), true, false},
		"another wire type":  {number(1, 1), true, false},
		"a packed enum":      {nested(4, nested(2, text(15, "\x01\x09"))), false, true},
		"inside an Any only": {nested(7, text(1, "t.M0"), nested(2, number(99, 1), number(15, 9))), false, false},
	} {
		if err := doc.Read(s.plan, c.data); err != nil || doc.HasUnknownFields() != c.fields || doc.HasUnknownEnums() != c.enums {
			t.Errorf("%s: fields %t, enums %t, %v", name, doc.HasUnknownFields(), doc.HasUnknownEnums(), err)
		}
	}
}

func TestLookalikeOfAWellKnownTypeIsAnOrdinaryMessage(t *testing.T) {
	s := compile(t, proto3, "message M0 { Timestamp at = 1; } message Timestamp { int64 seconds = 1; int32 nanos = 2; }")
	if got, err := s.print(nested(1, number(1, 5)), wire.Style{}); got != `{"at":{"seconds":"5"}}` {
		t.Error(got, err)
	}
}
