package wire

import (
	"errors"
	"fmt"
	"math"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/firehose/firehose/internal/codec/jsontext"
)

// A form says how a message type is printed as JSON.
type form uint8

const (
	objectForm form = iota
	timestampForm
	durationForm
	wrapperForm
	collectionForm // Struct and ListValue
	valueForm
	fieldMaskForm
	anyForm
)

var wellKnown = map[form][]proto.Message{
	timestampForm:  {&timestamppb.Timestamp{}},
	durationForm:   {&durationpb.Duration{}},
	collectionForm: {&structpb.Struct{}, &structpb.ListValue{}},
	valueForm:      {&structpb.Value{}},
	fieldMaskForm:  {&fieldmaskpb.FieldMask{}},
	anyForm:        {&anypb.Any{}},
	wrapperForm: {
		&wrapperspb.BoolValue{}, &wrapperspb.BytesValue{}, &wrapperspb.StringValue{},
		&wrapperspb.FloatValue{}, &wrapperspb.DoubleValue{},
		&wrapperspb.Int32Value{}, &wrapperspb.Int64Value{}, &wrapperspb.UInt32Value{}, &wrapperspb.UInt64Value{},
	},
}

func formOf(desc protoreflect.MessageDescriptor) form {
	for form, types := range wellKnown {
		for _, known := range types {
			// Compare the fields too, because a schema may define another type with the same name.
			if original := known.ProtoReflect().Descriptor(); original.FullName() == desc.FullName() && sameFields(original, desc) {
				return form
			}
		}
	}
	return objectForm
}

func sameFields(a, b protoreflect.MessageDescriptor) bool {
	for i := range a.Fields().Len() {
		f := a.Fields().Get(i)
		if g := b.Fields().ByNumber(f.Number()); g == nil || g.Kind() != f.Kind() || g.Cardinality() != f.Cardinality() {
			return false
		}
	}
	return a.Fields().Len() == b.Fields().Len()
}

func (w *writer) message(dst []byte, m *message, id nodeID) []byte {
	w.depth++
	switch m.form {
	case objectForm:
		start := len(dst)
		dst = jsontext.Enclose(w.members(dst, m, id), start, '{', '}')
	case timestampForm:
		dst = w.timestamp(dst, m, id, w.Dates == AllSimpleDates)
	case durationForm:
		dst = w.duration(dst, m, id)
	case wrapperForm:
		dst = w.single(dst, m.fields[0], w.nodes[id].first)
	case collectionForm:
		dst = w.repeated(dst, m.fields[0], w.nodes[id].first)
	case valueForm:
		dst = w.dynamicValue(dst, w.nodes[id].first)
	case fieldMaskForm:
		dst = w.fieldMask(dst, w.nodes[id].first)
	case anyForm:
		dst = w.anyMessage(dst, m, id)
	}
	w.depth--
	return dst
}

func (w *writer) dynamicValue(dst []byte, kind nodeID) []byte {
	n := w.nodes[kind]
	if kind == unset {
		return w.fail(dst, errors.New("a google.protobuf.Value holds nothing"))
	}
	if f := math.Float64frombits(n.bits); n.field.kind == protoreflect.DoubleKind && (math.IsNaN(f) || math.IsInf(f, 0)) {
		return w.fail(dst, errors.New("a google.protobuf.Value holds a number that is not finite"))
	}
	return w.single(dst, n.field, kind)
}

func (w *writer) fieldMask(dst []byte, paths nodeID) []byte {
	dst = w.quote(dst)
	for id := w.nodes[paths].first; id != unset; id = w.nodes[id].next {
		if id != w.nodes[paths].first {
			dst = append(dst, ',')
		}
		var ok bool
		if dst, ok = appendCamelPath(dst, w.bytes(w.nodes[id].bits)); !ok {
			return w.fail(dst, errors.New("a google.protobuf.FieldMask holds a path with no JSON form"))
		}
	}
	return w.quote(dst)
}

// appendCamelPath converts a path of snake_case names to camelCase. It reports false
// if the result could not be converted back to the same path.
func appendCamelPath(dst, path []byte) ([]byte, bool) {
	previous := byte('.')
	for _, c := range path {
		switch lower := 'a' <= c && c <= 'z'; {
		case lower && previous == '_':
			dst = append(dst, c-'a'+'A')
		case previous == '_':
			return dst, false
		case c == '_':
		case lower, previous != '.' && (c == '.' || ('0' <= c && c <= '9')):
			dst = append(dst, c)
		default:
			return dst, false
		}
		previous = c
	}
	return dst, previous != '.' && previous != '_'
}

// anyMessage reads the message inside an Any, and prints it with its type URL.
func (w *writer) anyMessage(dst []byte, m *message, id nodeID) []byte {
	urlNode := w.child(id, m.fields[0])
	url, content := w.bytes(w.nodes[urlNode].bits), w.nodes[w.child(id, m.fields[1])].bits
	if len(url) == 0 && len(w.bytes(content)) == 0 {
		return append(dst, '{', '}')
	}
	inner := w.plan.typeOfAny(url)
	if inner == nil {
		return w.fail(dst, errors.New("a google.protobuf.Any holds a type that the schema lacks"))
	}
	root := w.newNode(nil)
	if _, err := w.readMessage(inner, root, int(content>>32), int(uint32(content)), 0, w.depth+1); err != nil {
		return w.fail(dst, fmt.Errorf("in a google.protobuf.Any: %w", err))
	}
	dst = append(w.plainString(append(dst, '{'), "@type"), ':')
	dst = w.single(dst, m.fields[0], urlNode)
	if inner.form != objectForm {
		dst = append(w.plainString(append(dst, ','), "value"), ':')
		return append(w.message(dst, inner, root), '}')
	}
	w.depth++
	dst = w.members(dst, inner, root)
	w.depth--
	return append(dst, '}')
}
