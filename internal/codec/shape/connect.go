package shape

import (
	"github.com/firehose/firehose/internal/codec/jsontext"
	"github.com/firehose/firehose/internal/codec/logical"
)

// textAt returns the text of an object's member, or "".
func textAt(object []byte, name string) string {
	return string(jsontext.Text(jsontext.Member(object, name)))
}

// OfConnect returns the dates, times and decimals that the member "schema" of Kafka Connect's JSON wrapper
// describes, or nil if it has none. The schema must be valid, compact JSON. The other parts are left out,
// because this schema comes from a record, and their shapes could take a hundred times its size.
func OfConnect(schema []byte) *Shape {
	if !jsontext.IsObject(schema) {
		return nil
	}
	s := &Shape{Logical: logical.OfConnect(textAt(schema, "name"), textAt(jsontext.Member(schema, "parameters"), "scale"))}
	for fields := jsontext.ItemsOf(jsontext.Member(schema, "fields")); fields.Next(); {
		if field := OfConnect(fields.Value); field != nil {
			s.Add(textAt(fields.Value, "field"), field)
		}
	}
	// A map whose keys are not strings is written as an array of pairs, which is left as it is.
	s.Items, s.Values = OfConnect(jsontext.Member(schema, "items")), OfConnect(jsontext.Member(schema, "values"))
	if s.Logical.Kind == logical.None && s.Fields == nil && s.Items == nil && s.Values == nil {
		return nil
	}
	return s
}

// OfSample returns the shape of one valid, compact JSON value. An array has the shape of its first element.
func OfSample(value []byte) *Shape {
	items := jsontext.ItemsOf(value)
	switch {
	case jsontext.IsObject(value):
		s := &Shape{Type: "object", IsOpen: true}
		for items.Next() {
			s.Add(string(jsontext.Text(items.Name)), OfSample(items.Value))
		}
		return s
	case jsontext.IsArray(value):
		s := &Shape{Type: "array"}
		if items.Next() {
			s.Items = OfSample(items.Value)
		}
		return s
	case jsontext.IsString(value):
		return &Shape{Type: "string"}
	case len(value) == 0 || jsontext.IsNull(value):
		return nil
	case value[0] == 't' || value[0] == 'f':
		return &Shape{Type: "boolean"}
	}
	return &Shape{Type: "number"}
}
