package parser

import (
	"bytes"
	"fmt"
	"sync"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/firehose/firehose/internal/codec/wire"
)

// Message reads records of one message type. It is safe for concurrent use.
// A record whose messages nest more than 100 deep is refused.
type Message struct {
	desc  protoreflect.MessageDescriptor
	types *dynamicpb.Types
	compiled
}

type compiled = wire.Holder

// newMessage compiles desc. The types resolve Any and extensions; unwrap, if not
// nil, is applied to every record before it is read.
func newMessage(desc protoreflect.MessageDescriptor, types *dynamicpb.Types, unwrap func([]byte) ([]byte, error)) *Message {
	return &Message{desc: desc, types: types, compiled: wire.Hold(wire.Compile(desc, types, unwrap))}
}

// Descriptor describes the message type.
func (m *Message) Descriptor() protoreflect.MessageDescriptor { return m.desc }

var docs = sync.Pool{New: func() any { return new(wire.Doc) }}

func release(doc *wire.Doc) {
	doc.Release()
	docs.Put(doc)
}

// Decode builds the message that data encodes. It costs many times more than
// the other methods, which build nothing.
func (m *Message) Decode(data []byte) (message *dynamicpb.Message, err error) {
	doc := docs.Get().(*wire.Doc)
	defer release(doc)
	if err := doc.Read(wire.PlanOf(m), data); err != nil {
		return nil, err
	}
	defer func() {
		// The library panics on a map entry that repeats its key with another wire type.
		if recover() != nil {
			message, err = nil, fmt.Errorf("not a valid %s", m.desc.FullName())
		}
	}()
	message = dynamicpb.NewMessage(m.desc)
	if err := (proto.UnmarshalOptions{Resolver: m.types}).Unmarshal(doc.Bytes(), message); err != nil {
		return nil, err
	}
	return message, nil
}

// Unknown reports whether data holds, at any depth outside an Any, fields or enum
// numbers that the schema lacks. Data that does not decode has neither.
func (m *Message) Unknown(data []byte) (fields, enums bool) {
	doc := docs.Get().(*wire.Doc)
	defer release(doc)
	if doc.Read(wire.PlanOf(m), data) != nil {
		return false, false
	}
	return doc.HasUnknownFields(), doc.HasUnknownEnums()
}

// AppendJSON appends data as protobuf JSON, with proto names and no defaults.
func (m *Message) AppendJSON(dst, data []byte) ([]byte, error) {
	doc := docs.Get().(*wire.Doc)
	defer release(doc)
	if err := doc.Read(wire.PlanOf(m), data); err != nil {
		return dst, err
	}
	text, err := doc.Root().AppendJSON(dst, wire.Style{ProtoNames: true})
	if err != nil {
		return dst, err
	}
	return text, nil
}

// FromJSON appends the wire form of a message given as protobuf JSON, without a
// registry's prefix. An empty message appends nothing, yet the result is not nil.
func (m *Message) FromJSON(dst, json []byte) ([]byte, error) {
	message := dynamicpb.NewMessage(m.desc)
	options := protojson.UnmarshalOptions{Resolver: m.types, RecursionLimit: wire.MaxDepth}
	if err := options.Unmarshal(bytes.TrimPrefix(json, []byte("\uFEFF")), message); err != nil {
		return dst, err
	}
	if dst == nil {
		dst = []byte{} // A nil value would be a tombstone.
	}
	return proto.MarshalOptions{Deterministic: true}.MarshalAppend(dst, message)
}
